# Redoline copies this into a Dagster home that has no settings yet.
telemetry:
  enabled: false

run_queue:
  dequeue_interval_seconds: 1

# The sensor ticks every few seconds, and Dagster would keep most ticks for ever.
retention:
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30
      success: 7

# The health sensor may wait for a database, and must not keep the other sensor from starting a writer.
sensors:
  use_threads: true
  num_workers: 4
