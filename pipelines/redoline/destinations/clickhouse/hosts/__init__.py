"""Routes each statement to a server that can run it correctly: a single server, a replica, or ClickHouse Cloud."""
