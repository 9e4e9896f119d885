"""An Oracle, a ClickHouse database and a config between them, driven without Dagster so that a scenario takes
milliseconds. `tests/commands` drives the same through the CLI and a real Dagster instance."""

import uuid
from collections import Counter
from functools import partial
from types import SimpleNamespace

import yaml

from redoline.destinations.clickhouse.client import Client, quote
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline.discovery.matching import tables_named
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.operations.transfers.poll import due_for_poll, poll
from redoline.operations.verification.count import compare_counts
from redoline.operations.verification.repair import repair
from redoline.operations.verification.verify import Verifier
from redoline.pipeline import Pipeline, on_one_machine
from redoline.runtime.waiting import catch_up
from redoline.state.due_loads import not_loaded
from redoline.state.records import CHUNKS
from redoline.state.status import table_statuses
from redoline_sandbox.compare import clickhouse_rows, oracle_rows


class MemoryStorage(dict):
    def get(self, keys):
        return {key: self[key] for key in keys if key in self}

    def set(self, key, text):
        self[key] = text

    def purge(self):
        pass


def sinks_on(client):
    return {name: SimpleNamespace(engine_for=partial(engine, client)) for name, engine in ENGINES.items()}


class Replica:
    def __init__(self, oracle, clickhouse, directory):
        self.oracle, self.clickhouse, self.directory = oracle, clickhouse, directory
        self.database = f"test_{uuid.uuid4().hex[:12]}"
        self.path = directory / "redoline.yaml"
        self.storage = MemoryStorage()
        self.app = oracle.session()
        self.config = {
            "source": {"dsn": oracle.capture_dsn, "user": "cdc", "password": "capture-secret"},
            "target": {"url": clickhouse.url, "password": clickhouse.password, "database": self.database},
            "tables": ["APP.%"],
            "retry": {"attempts": 4, "first_wait_seconds": 0.01, "longest_wait_seconds": 0.05},
        }
        self.configure()
        self.client = Client(self.pipeline.config.target)
        self.sinks = sinks_on(self.client)

    def close(self):
        self.clickhouse.around_query = None
        self.client.execute(f"DROP DATABASE IF EXISTS {self.database} SYNC")
        self.client.close()

    def configure(self, **sections):
        for name, value in sections.items():
            self.config[name] = self.config.get(name, {}) | value if isinstance(value, dict) else value
        self.path.write_text(yaml.safe_dump(self.config, allow_unicode=True))
        self.pipeline = Pipeline(self.path, on_one_machine(self.storage, self.directory / "locks"))

    def commit(self, *statements):
        for statement in statements:
            self.app.execute(statement)
        self.app.commit()

    def route(self, table):
        return tables_named(self.pipeline.state, self.pipeline.state.all_routes(), [table])[0]

    def load(self):
        for route in not_loaded(self.pipeline.state, discover(self.pipeline).routes):
            ChunkLoad(self.pipeline, plan_load(self.pipeline, route), range(CHUNKS)).write_to(self.sinks[route.engine])

    def catch_up(self):
        catch_up(self.pipeline, self.sinks, self.pipeline.state.routes())

    def sync(self):
        self.load()
        self.catch_up()
        if not_loaded(self.pipeline.state, self.pipeline.state.routes()):
            self.sync()

    def reload(self, table):
        discover(self.pipeline)
        plan_load(self.pipeline, self.route(table), afresh=True)
        self.sync()

    def counts(self, table):
        ((_, counts),) = compare_counts(self.pipeline, self.sinks, [self.route(table)])
        return counts

    def poll(self, **options):
        """Return each polled table's result, by its target."""
        discover(self.pipeline)
        polled = due_for_poll(self.pipeline, by_the_clock=False)
        return {it.route.name: poll(self.pipeline, self.sinks[it.route.engine], it, **options) for it in polled}

    def verify(self, table, depth="checksums", **options):
        return Verifier(self.pipeline, self.sinks, **options).verify(self.route(table), depth)

    def repair(self, table, **options):
        return repair(Verifier(self.pipeline, self.sinks, **options), self.route(table))

    def status(self, table):
        return next(it for it in table_statuses(self.pipeline.state) if it.route == self.route(table))

    def query(self, sql):
        """Return ClickHouse's rows, sorted. `{db}` stands for this test's database."""
        return sorted(clickhouse_rows(self.clickhouse, sql.replace("{db}", self.database)).elements(), key=repr)

    def fetch(self, sql):
        """As `query`, but quicker and unsorted, for text and numbers only."""
        batches = self.client.stream(sql.replace("{db}", self.database), {"output_format_arrow_string_as_string": 1})
        return [row for it in batches for row in zip(*(column.to_pylist() for column in it.columns), strict=True)]

    def rows(self, target):
        return self.query(f"SELECT * FROM {{db}}.{quote(target + '_current')}")

    def assert_equal(self, table, target=None):
        copy = Counter(self.rows(target or table.lower()))
        source = oracle_rows(self.oracle.dsn, f"SELECT * FROM {table}")
        assert copy == source, (copy - source, source - copy, self.pipeline.state.cursors())
