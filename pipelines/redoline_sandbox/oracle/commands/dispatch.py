"""Chooses the command for a statement's first words; transaction control lives here too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from redoline_sandbox.oracle.commands import administration, indexes, materialized_views, objects, user_types
from redoline_sandbox.oracle.commands.alter_table import alter_table
from redoline_sandbox.oracle.commands.blocks import run_block
from redoline_sandbox.oracle.commands.definition import Definition
from redoline_sandbox.oracle.errors import OracleError, insufficient_privileges, not_simulated
from redoline_sandbox.oracle.grammar.tokens import Cursor, tokenize
from redoline_sandbox.oracle.results import Outcome
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import Sequence, View


def _force(session: Session, cursor: Cursor, end: Callable[[], None]) -> None:
    if cursor.peek().kind != "string":
        raise OracleError(1780, "string literal required")
    local_id = cursor.take().value
    if not cursor.done:
        raise not_simulated("COMMIT FORCE at a given SCN")
    session.require_writable()
    if not (session.user.has("FORCE ANY TRANSACTION") or session.user.has("DBA")):
        raise insufficient_privileges()
    session.force(local_id, end)


def _commit(session: Session, cursor: Cursor) -> None:
    while cursor.accept("WORK", "WRITE", "IMMEDIATE", "BATCH", "WAIT", "NOWAIT"):
        pass
    if cursor.accept("FORCE"):
        _force(session, cursor, session.commit)
        return
    cursor.finish(2185)
    session.commit()


def _rollback(session: Session, cursor: Cursor) -> None:
    cursor.accept("WORK")
    if cursor.accept("FORCE"):
        _force(session, cursor, session.rollback)
        return
    if not cursor.accept("TO SAVEPOINT", "TO"):
        cursor.finish(2181)
        session.rollback()
        return
    name = cursor.name()
    if name not in session.savepoints:
        raise OracleError(1086, f"savepoint '{name}' never established in this session or is invalid")
    while next(reversed(session.savepoints)) != name:
        session.savepoints.popitem()
    session.undo_to(session.savepoints[name])


def _savepoint(session: Session, cursor: Cursor) -> None:
    name = cursor.name()
    session.savepoints.pop(name, None)
    session.savepoints[name] = session.mark()


def _set_transaction(session: Session, cursor: Cursor) -> None:
    if session.transaction or session.read_only or session.transaction_name:
        raise OracleError(1453, "SET TRANSACTION must be first statement of transaction")
    modes = ("READ ONLY", "READ WRITE", "ISOLATION LEVEL SERIALIZABLE", "ISOLATION LEVEL READ COMMITTED")
    mode = "" if cursor.at("NAME") else cursor.expect(*modes)
    if cursor.accept("NAME"):
        if cursor.peek().kind != "string":
            raise OracleError(1780, "string literal required")
        session.transaction_name = cursor.take().value or None
    if mode in ("READ ONLY", "ISOLATION LEVEL SERIALIZABLE"):
        session.snapshot_scn, session.read_only = session.database.journal.advance(), mode == "READ ONLY"


_WITHOUT_COMMIT: dict[str, Callable[[Session, Cursor], None]] = {
    "COMMIT": _commit,
    "ROLLBACK": _rollback,
    "SAVEPOINT": _savepoint,
    "SET TRANSACTION": _set_transaction,
    "ALTER SESSION": administration.alter_session,
    "ALTER SYSTEM": administration.alter_system,
}
_DEFINITIONS: dict[str, Callable[[Definition], None]] = {
    "CREATE TABLE": objects.create_table,
    "CREATE GLOBAL TEMPORARY TABLE": partial(objects.create_table, temporary=True),
    "ALTER TABLE": alter_table,
    "DROP TABLE": objects.drop_table,
    "TRUNCATE TABLE": objects.truncate_table,
    "PURGE RECYCLEBIN": objects.purge_recycle_bin,
    "CREATE INDEX": indexes.create_index,
    "CREATE BITMAP INDEX": indexes.create_index,
    "CREATE UNIQUE INDEX": partial(indexes.create_index, unique=True),
    "ALTER INDEX": indexes.alter_index,
    "DROP INDEX": indexes.drop_index,
    "CREATE MATERIALIZED VIEW": materialized_views.create,
    "DROP MATERIALIZED VIEW": partial(objects.drop_table, materialized=True),
    "CREATE TYPE": user_types.create_type,
    "CREATE OR REPLACE TYPE": partial(user_types.create_type, replacing=True),
    "DROP TYPE": user_types.drop_type,
    "CREATE VIEW": objects.create_view,
    "CREATE OR REPLACE VIEW": partial(objects.create_view, replacing=True),
    "DROP VIEW": partial(objects.drop_object, kind=View),
    "CREATE SEQUENCE": objects.create_sequence,
    "ALTER SEQUENCE": objects.alter_sequence,
    "DROP SEQUENCE": partial(objects.drop_object, kind=Sequence),
    "RENAME": objects.rename,
    "COMMENT ON": objects.comment,
    "ALTER DATABASE": administration.alter_database,
    "ALTER PLUGGABLE DATABASE": partial(administration.alter_database, pluggable=True),
    "ALTER TABLESPACE": administration.alter_tablespace,
    "CREATE USER": administration.create_user,
    "ALTER USER": administration.alter_user,
    "DROP USER": administration.drop_user,
    "GRANT": partial(administration.grant_or_revoke, granting=True),
    "REVOKE": partial(administration.grant_or_revoke, granting=False),
}


def run_command(session: Session, sql: str, binds: Mapping[str, Any]) -> Outcome:
    cursor = Cursor(tokenize(sql))
    if cursor.at("BEGIN", "DECLARE", "CALL"):
        return run_block(session, cursor, binds)
    if binds:
        raise OracleError(1027, "bind variables not allowed for data definition operations")
    if phrase := cursor.accept(*_WITHOUT_COMMIT):
        _WITHOUT_COMMIT[phrase](session, cursor)
    elif phrase := cursor.accept(*_DEFINITIONS):
        session.require_writable()
        session.commit()
        try:
            _DEFINITIONS[phrase](Definition(session, cursor, sql))
        finally:
            session.database.catalog_version += 1
    elif cursor.at("CREATE", "ALTER", "DROP", "LOCK", "ANALYZE", "FLASHBACK", "SET", "PURGE", "EXPLAIN"):
        raise not_simulated(" ".join(token.value for token in cursor.tokens[:2]))
    else:
        raise OracleError(900, "invalid SQL statement")
    return Outcome()
