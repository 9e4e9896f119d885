"""Keeps an insert whose sender has died, or given up, from bringing back rows that have been removed since.

Versions make such an insert harmless only while the table keeps its columns, its settings and the later versions of
its rows, and only if its successor wrote the same changes from the redo. So DDL, `erase`, a reload and a write that
depends on the table's rows first give the table a new fencing token. Each of our inserts carries the token that its
sender knew in the setting `log_comment`, and a constraint refuses any other token. Users' inserts carry none, and pass.
"""

import uuid
from collections.abc import Callable

from redoline.core.errors import BacklogError, ClickHouseError
from redoline.core.retry import polling
from redoline.destinations.clickhouse.client import Client, Settings, TableRef, literal, quote
from redoline.destinations.clickhouse.hosts.server import VIOLATED_CONSTRAINT
from redoline.destinations.clickhouse.preflight import require_rights, rights_against_late_inserts

_CONSTRAINT = "_redoline_no_late_inserts"
_LABEL = "redoline-token:"
# How long to wait for inserts that had already begun, before the task is postponed.
PATIENCE_SECONDS = 5.0


def renew_token(client: Client, table: TableRef, *, awaits_all: bool = True) -> None:
    """Return once no insert that has been sent so far can still land in the table. Safe to repeat.

    Without `awaits_all`, a replica that is down does not hold this up, and gets the token when it is back.
    """
    require_rights(client, rights_against_late_inserts(table.database), f"keeping late inserts out of {table}")
    token, comment, name = uuid.uuid4().hex, "getSetting('log_comment')", quote(_CONSTRAINT)
    is_welcome = f"position({comment}, {literal(_LABEL)}) = 0 OR endsWith({comment}, {literal(_LABEL + token)})"
    commands = f"DROP CONSTRAINT IF EXISTS {name}, ADD CONSTRAINT {name} CHECK {is_welcome}"
    if awaits_all:
        client.alter(table, commands)
    else:
        client.define(f"ALTER TABLE {table.sql}", commands, {"alter_sync": 1})
    client.fencing_tokens.pop(table, None)
    # A running insert is checked against the constraints that the table had when it began.
    is_insert = f"startsWith(query, {literal(f'INSERT INTO {table.sql} ')})"
    if all(client.count_running(f"{is_insert} AND elapsed >= {it}") for it in polling(timeout=PATIENCE_SECONDS)):
        raise BacklogError(None, f"An earlier insert into {table} is still running.", remedy="See `system.processes`.")


def insert_with_token(client: Client, table: TableRef, insert: Callable[[Settings], None]) -> None:
    """Call `insert` with the settings that carry the table's token."""
    sent = client.fencing_tokens.get(table)
    sent = _read_token(client, table) if sent is None else sent
    try:
        insert(_carrying(client, sent))
    except ClickHouseError as error:
        if error.code != VIOLATED_CONSTRAINT or _CONSTRAINT not in error.cause:
            raise
        # A sender that hears the refusal is alive, so its insert is not late. Another process has renewed the token,
        # or else the constraint is an earlier release's, which tests versions instead.
        if _read_token(client, table) == sent:
            renew_token(client, table)
        insert(_carrying(client, _read_token(client, table)))


def _read_token(client: Client, table: TableRef) -> str:
    """A table that has never been given a token has the empty one."""
    token = f"extract(create_table_query, {literal(_LABEL + '([0-9a-f]{32})')})"
    found = client.rows(f"SELECT {token} FROM system.tables WHERE {table.is_it('name')}")
    client.fencing_tokens[table] = read = str(found[0][0]) if found else ""
    return read


def _carrying(client: Client, token: str) -> Settings:
    users_comment = client.config.driver.settings.get("log_comment", "")
    return client.settable({"log_comment": f"{users_comment} {_LABEL}{token}".lstrip()})
