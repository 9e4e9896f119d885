# ${NAME} takes a value from the environment. `redoline check` tests both ends.

# Names the cursors and the Dagster asset group. Configs that share a Dagster home need different names.
name: sales

source:
  dsn: db.example.com:1521/ORCLPDB1
  user: cdc_user
  password: ${ORACLE_PASSWORD}
  # fetch_size: 10000       # rows in each pull
  # max_sessions: 4         # caps all of Redoline's work on Oracle

target:
  url: https://clickhouse.example.com:8443
  user: default
  password: ${CLICKHOUSE_PASSWORD}
  database: sales

tables:
  - SALES.%                 # % stands for any text
  # - source: SALES.ORDERS  # the more specific entry wins
  #   target: orders        # or database.table, or a template such as "{schema}_{table}"
  #   order_by: [customer_id, order_id]
  #   partition_by: toYYYYMM(order_date)

# exclude:
#   - SALES.TMP_%
