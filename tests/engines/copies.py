"""Every engine side by side, as targets of one Oracle table, each judged by Oracle's own answer."""

from collections import Counter
from contextlib import closing, contextmanager
from datetime import datetime
from pprint import pformat

import clickhouse_connect

from redoline.destinations.clickhouse.client import quote
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline.operations.loading.planning import plan_load
from redoline.operations.verification.count import compare_counts
from redoline.runtime.coordinator import Coordinator
from redoline.state.status import table_statuses
from redoline_sandbox.compare import oracle_rows

# By target. An engine joins the suite by being registered.
VARIANTS = {name: {"engine": name} for name in ENGINES} | {
    "soft": {"engine": "replacing", "deletes": "soft"},
    "mutating": {"engine": "merge", "deletes": "mutation"},
    "audited": {"engine": "append", "before_images": True, "audit": True},
}
ITEMS = (
    "CREATE TABLE items (id NUMBER(9) PRIMARY KEY, grp VARCHAR2(9), amount NUMBER(9,2), note VARCHAR2(20), due DATE)"
)
# Each engine is given those that it takes.
ROLLUP = {"group_by": ["grp"], "sum": ["amount"], "count": ["note", "*"], "min": ["amount"], "max": ["note"]}


def insert(id, grp="'a'", amount=None, note="'new'", due="NULL"):
    return f"INSERT INTO items VALUES ({id}, {grp}, {id if amount is None else amount}, {note}, {due})"


def entry(target, **options):
    variant = VARIANTS[target]
    taken = ENGINES[variant["engine"]].options
    options = {key: value for key, value in (ROLLUP | options).items() if key in taken or key not in ROLLUP}
    return {"source": "APP.ITEMS", "target": target} | variant | options


class Copies:
    def __init__(self, replica):
        self.replica = replica
        self.commit, self.sync = replica.commit, replica.sync
        server = replica.clickhouse
        self.driver = clickhouse_connect.get_client(dsn=server.url, username=server.user, password=server.password)
        replica.configure(upload={"inserts_per_second": 100_000})

    def configure(self, targets=VARIANTS, **options):
        self.replica.configure(tables=[entry(target, **options) for target in targets])

    def start(self, targets=VARIANTS, **options):
        """Load six rows, in the groups a, b and NULL."""
        self.commit(ITEMS, *(insert(id, ("'a'", "'b'", "NULL")[id % 3]) for id in range(1, 7)))
        self.configure(targets, **options)
        self.sync()

    def reload(self):
        for route in discover(self.replica.pipeline).routes:
            plan_load(self.replica.pipeline, route, afresh=True)
        self.sync()

    @contextmanager
    def writer(self, sinks=None):
        """Give a function that takes one step of one writer, which sees all that has been committed."""

        def step(**options):
            self.replica.app.execute("BEGIN sandbox.heartbeat; END;")
            return writer.step(**options)

        with closing(Coordinator(self.replica.pipeline, sinks or self.replica.sinks)) as writer:
            yield step

    @property
    def routes(self):
        return self.replica.pipeline.state.routes()

    def execute(self, sql):
        self.driver.command(sql.replace("{db}", self.replica.database))

    def query(self, sql):
        rows = self.driver.query(sql.replace("{db}", self.replica.database)).result_rows
        return [tuple(it.replace(tzinfo=None) if isinstance(it, datetime) else it for it in row) for row in rows]

    def merge_parts(self):
        for route in self.routes:
            self.execute(f"OPTIMIZE TABLE {{db}}.{quote(route.name)} FINAL")

    def statuses(self):
        return {it.route.name: it for it in table_statuses(self.replica.pipeline.state)}

    def states(self):
        return {name: it.state for name, it in self.statuses().items()}

    def counts(self):
        found = compare_counts(self.replica.pipeline, self.replica.sinks, self.routes)
        return {route.name: counts for route, counts in found}

    def assert_counts_agree(self, rows):
        found = {name: (it.oracle, it.clickhouse, it.any_problem) for name, it in self.counts().items()}
        assert found == dict.fromkeys(found, (rows, rows, None))

    def assert_exact(self, targets=None, where="1 = 1"):
        routes = [route for route in self.routes if targets is None or route.name in targets]
        statuses = self.statuses()
        assert {it.name: (statuses[it.name].state, statuses[it.name].problem) for it in routes} == {
            it.name: ("live", None) for it in routes
        }
        self.assert_rows(routes, where)

    def assert_rows(self, routes, where="1 = 1"):
        assert routes
        queries = {route.name: _oracle_query(route, where) for route in routes}
        answers = {it: _comparable(oracle_rows(self.replica.oracle.dsn, it).elements()) for it in set(queries.values())}
        wrong = {}
        for name, query in queries.items():
            found = _comparable(self.query(f"SELECT * FROM {{db}}.{quote(name + '_current')}"))
            if found != answers[query]:
                wrong[name] = {"missing": dict(answers[query] - found), "surplus": dict(found - answers[query])}
        assert not wrong, pformat(wrong, width=300)

    def assert_tidy(self):
        """Only a rollup keeps a table of Redoline's own."""
        own = self.query("SELECT name FROM system.tables WHERE database = '{db}' AND startsWith(name, '_redoline')")
        kept = [f"_redoline_rows_{it.id}" for it in self.routes if ENGINES[it.engine].keeps_stage]
        assert sorted(name.rpartition("_")[0] for (name,) in own) == sorted(kept)


def _oracle_query(route, where):
    rows = f"FROM {route.source.sql} WHERE {where}"
    if not route.group_by:
        return f"SELECT * {rows}"

    def column(name):
        return name if name.isidentifier() and name.islower() else f'"{name}"'

    groups = ", ".join(map(column, route.group_by))
    measures = [f"{it}({column(name)})" for it in ("sum", "count", "min", "max") for name in getattr(route, it)]
    measures = [it for it in measures if it != 'count("*")'] + ["count(*)"] * ("*" in route.count)
    return f"SELECT {groups}, {', '.join(measures)} {rows} GROUP BY {groups}"


def _comparable(rows):
    """NaN equals nothing, and ClickHouse's driver reads RAW as text."""
    return Counter(
        tuple("NaN" if it != it else it.decode() if isinstance(it, bytes) else it for it in row) for row in rows
    )
