import pyarrow.parquet as pq

from redoline.core.config.export import ExportEntry, checked
from redoline.operations.transfers.export import export
from redoline.reader import Reader


class Store:
    """Exports from a replica's ClickHouse database."""

    def __init__(self, replica):
        self.replica, self.server, self.directory = replica, replica.clickhouse, replica.directory

    def run(self, *statements):
        for statement in statements:
            self.replica.client.execute(statement.replace("{db}", self.replica.database))

    def numbers(self, engine="MergeTree", parts=4, layout="ORDER BY id"):
        """Make `numbers`, with the ids from 0 in unmerged parts of 100."""
        self.run(
            f"CREATE TABLE {{db}}.numbers (id Int64, n Int64) ENGINE = {engine} {layout} "
            "SETTINGS index_granularity = 8, max_bytes_to_merge_at_max_space_in_pool = 1",
            *(f"INSERT INTO {{db}}.numbers SELECT number, 0 FROM numbers({100 * it}, 100)" for it in range(parts)),
        )

    def export(self, to="out.parquet", **entry):
        return export(self.replica.pipeline, checked(ExportEntry, {"name": "test", "to": to, **entry}))

    def exported(self, **entry):
        """Return the rows of an export to Parquet, and how they were read."""
        (file,) = self.export(**entry)
        rows = pq.read_table(file.path)
        assert len(rows) == file.rows
        return rows, file.how

    def reader(self, **options):
        return Reader.from_config(self.replica.path, **options)

    def before(self, is_due, action, times=1):
        """Act before the first queries that are due."""
        turns = iter(range(times))

        def hook(sql, run):
            if is_due(sql) and next(turns, None) is not None:
                action()
            run()

        self.server.around_query = hook


def ids(rows):
    return sorted(rows["id"].to_pylist())


def is_data_query(sql):
    return sql.endswith("FORMAT ArrowStream")
