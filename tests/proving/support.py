"""Loses logs, and damages copies the way a person with ClickHouse's console might."""

import pytest

from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.tables import stage_table
from redoline.operations.verification.repair import due_for_repair
from redoline.operations.verification.rolling import compare_a_round
from tests.ddl.checks import thorough
from tests.values.support import copy

PURGE = "BEGIN sandbox.purge_logs; END;"
_USUAL = ["replacing", "summing"]
SOME_ENGINES = [_USUAL, pytest.param([it for it in (*ENGINES, "soft") if it not in _USUAL], marks=thorough)]


def numbered(
    replica, rows, layout="id NUMBER(9) PRIMARY KEY, note VARCHAR2(20)", values="LEVEL, 'n' || LEVEL", **entry
):
    replica.commit(f"CREATE TABLE t ({layout})", f"INSERT INTO t SELECT {values} FROM dual CONNECT BY LEVEL <= {rows}")
    copy(replica, **entry)


def lose(replica, *statements):
    replica.commit(*statements)
    replica.commit(PURGE)


def owed(replica):
    return [it.name for it in due_for_repair(replica.pipeline, replica.pipeline.state.routes())]


def heal(replica):
    """Do only what `sync` does by itself with `on_lost_redo: repair`."""
    replica.configure(on_lost_redo="repair")
    replica.sync()
    for table in owed(replica):
        replica.repair(table)


def rows_table(replica, target):
    """Return the table that holds the source's rows for this target."""
    route = replica.route(target)
    plan = replica.pipeline.state.plans([route])[route.id]
    return stage_table(route, plan.load_id).sql if ENGINES[route.engine].keeps_stage else f"{route.database}.`{target}`"


def alter(replica, target, command):
    settings = {"mutations_sync": 2}
    replica.client.execute(f"ALTER TABLE {rows_table(replica, target)} {command}", settings)


def duplicate(replica, target, replacing, where):
    table = rows_table(replica, target)
    replica.client.execute(
        f"INSERT INTO {table} SELECT * REPLACE ({replacing}) FROM (SELECT * FROM {table} WHERE {where})"
    )


def listed(verification):
    assert verification.stopped is None, verification.stopped
    return [str(it) for it in verification.found.examples]


def journal(replica, target, *events):
    rows = replica.client.rows(
        f"SELECT event, is_ok, detail FROM {replica.database}.redoline_journal FINAL "
        f"WHERE target = '{replica.route(target)}' ORDER BY recorded_at"
    )
    return [tuple(it) for it in rows if not events or it[0] in events]


def roll(replica):
    return compare_a_round(replica.pipeline, replica.sinks, replica.pipeline.state.routes())
