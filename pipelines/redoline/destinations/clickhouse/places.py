"""The former name of `table_names`, which only `delivery` still uses."""

from redoline.destinations.clickhouse.table_names import new_batch_table

__all__ = ["new_batch_table"]
