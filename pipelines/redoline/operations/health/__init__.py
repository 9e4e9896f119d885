"""The health checks, and their outputs: the status table, Prometheus metrics and the webhook."""
