"""What the tests of values share."""

from collections import Counter
from contextlib import suppress

import oracledb

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.table_names import live_table

ROW_ENGINES = [name for name, engine in ENGINES.items() if "group_by" not in engine.options]
KEY_ONLY_LOGGING = (
    "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS",
    "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
)


def copy(replica, **settings):
    """Copy APP.T with these settings."""
    replica.configure(tables=[{"source": "APP.T", **settings}])
    replica.sync()


def on_each_engine(engines=ROW_ENGINES, **settings):
    """Return entries that copy APP.T to a target named after each engine."""
    return [{"source": "APP.T", "target": it, "engine": it, **settings} for it in engines]


def assert_live(replica):
    routes = replica.pipeline.state.routes()
    problems = [problem for it in routes if (problem := replica.status(it.name).problem)]
    assert not problems, problems[0]


def assert_copies(replica, query="SELECT * FROM t", expected=None):
    """Catch up, and compare every target with Oracle's answer or with the rows given."""
    replica.sync()
    assert_live(replica)
    expected = in_oracle(replica, query) if expected is None else Counter(expected)
    for route in replica.pipeline.state.routes():
        found = Counter(replica.rows(route.name))
        assert found == expected, f"{route.name} lacks {expected - found!r:.999}, and has {found - expected!r:.999}"


def assert_counts_agree(replica, rows):
    for route in replica.pipeline.state.routes():
        counts = replica.counts(route.name)
        assert (counts.oracle, counts.clickhouse) == (rows, rows), f"{route.name}: {counts}"


def in_oracle(replica, query):
    with connect(replica) as connection, connection.cursor() as cursor:
        return Counter(cursor.execute(query, fetch_decimals=True, fetch_lobs=False).fetchall())


def connect(replica):
    return oracledb.connect(user="app", password="app", dsn=replica.oracle.dsn)


def problem_of(replica, target="t"):
    """Try to catch up, and return why the table has stopped."""
    with suppress(TableError):
        replica.sync()
    problem = replica.status(target).problem
    assert problem, f"{target} has not stopped"
    return problem


def with_exact(replica, target):
    """Return the query for a target's live rows with `_exact`, which `_current` leaves out."""
    route = replica.route(target)
    plan = replica.pipeline.state.plans([route])[route.id]
    return f"({ENGINES[route.engine](replica.client, plan.target).current(live_table(route))})"


def queries_of_t(replica):
    """Return a list that grows by each query of APP.T's rows from now on."""
    queries = []
    replica.oracle.before_statement = lambda user, sql: (
        user.lower() == "cdc" and 'FROM "APP"."T"' in sql and queries.append(sql)
    )
    return queries
