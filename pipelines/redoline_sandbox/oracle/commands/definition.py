"""What every DDL statement shares: implicit commits, locks, all-or-nothing, and its row in the redo."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from redoline_sandbox.oracle.errors import OracleError, insufficient_privileges, no_such_table, resource_busy
from redoline_sandbox.oracle.grammar.tokens import Cursor
from redoline_sandbox.oracle.redo.records import BEGINNING, Operation, Record, Verbatim
from redoline_sandbox.oracle.results import Outcome
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import SchemaObject, Table, Version
from redoline_sandbox.oracle.storage.transactions import LATEST
from redoline_sandbox.oracle.values.types import Row

_USER_DDL, _INTERNAL_DDL = "USER DDL (PlSql=0 RecDep=0)", "INTERNAL DDL (PlSql=0 RecDep=1)"
_SWITCHES = (
    *("CACHE", "NOCACHE", "NOPARALLEL", "NOCOMPRESS", "MONITORING", "ROWDEPENDENCIES", "NOROWDEPENDENCIES", "ONLINE"),
    *("SEGMENT CREATION IMMEDIATE", "SEGMENT CREATION DEFERRED", "COMPRESS FOR OLTP", "COMPRESS BASIC", "COMPRESS"),
    *("ROW STORE COMPRESS ADVANCED", "ROW STORE COMPRESS BASIC", "OVERFLOW", "ORGANIZATION HEAP", "LOCAL", "REVERSE"),
    *("UPDATE GLOBAL INDEXES", "UPDATE INDEXES", "DROP STORAGE", "REUSE STORAGE", "COMPUTE STATISTICS"),
)


class Definition:
    """One DDL statement in progress, with the steps that all kinds of DDL share."""

    def __init__(self, session: Session, cursor: Cursor, sql: str) -> None:
        self.session, self.database, self.cursor, self.sql = session, session.database, cursor, sql

    def new_name(self, privilege: str) -> tuple[str, str]:
        owner, name = self.cursor.qualified_name(self.session.schema)
        if not self.session.user.has(privilege if owner == self.session.user.name else "CREATE ANY TABLE"):
            raise insufficient_privileges()
        if owner not in self.database.users:
            raise OracleError(1918, f"user '{owner}' does not exist")
        return owner, name

    def require_free(self, owner: str, name: str) -> None:
        if (owner, name) in self.database.objects:
            raise OracleError(955, "name is already used by an existing object")

    def table(self, privilege: str, *, lock: bool = True) -> Table:
        table = self.session.visible_objects().get(self.cursor.qualified_name(self.session.schema))
        if not isinstance(table, Table) or not self.session.user.sees(table.owner, table.name):
            raise no_such_table()
        if not self.session.user.may(privilege, table.owner, table.name):
            raise insufficient_privileges()
        if lock and any(table in each.tables for each in self.database.journal.open_transactions.values()):
            raise resource_busy()
        return table

    def evaluate(self, text: str) -> Outcome:
        return self.session.execute(f"SELECT {text} FROM dual")

    def skip_physical_attribute(self) -> bool:
        """Pass over one clause that changes nothing the sandbox models."""
        cursor = self.cursor
        if cursor.accept("TABLESPACE", "PCTFREE", "PCTUSED", "PCTTHRESHOLD", "INITRANS", "MAXTRANS", "INCLUDING"):
            cursor.take()
        elif cursor.accept("STORAGE"):
            cursor.group()
        elif cursor.accept("PARALLEL"):
            cursor.position += cursor.peek().kind == "number"
        elif cursor.accept("LOB"):
            cursor.group()
            cursor.expect("STORE AS")
            cursor.accept("SECUREFILE", "BASICFILE")
            # The LOB segment's name, if it has one, is told from the next clause by the bracket after it.
            cursor.position += cursor.peek(1).key == "(" and not cursor.at("LOB", "STORAGE")
            if cursor.at("("):
                cursor.group()
        else:
            return bool(cursor.accept(*_SWITCHES))
        return True

    def record(
        self, subject: SchemaObject | None, *, sql: str = "", redefines: bool = False, internal: bool = False
    ) -> None:
        """Log the statement in its own transaction. If it `redefines` a table, flashback cannot go back past it."""
        journal, transaction = self.database.journal, self.session.new_transaction()
        owner, name, number = (subject.owner, subject.name, subject.object_id) if subject else (None, None, 0)
        touch = Verbatim(f"""update "SYS"."OBJ$" set "STATUS" = '1' where "OBJ#" = '{number}'""", "SYS", "OBJ$", 18)
        journal.write(Record(Operation.UPDATE, transaction, verbatim=touch))
        journal.advance()
        sql = sql or self.sql
        if self.database.ddl_is_in_latin1:
            sql = sql.encode("latin-1", "replace").decode(errors="surrogateescape")
        text = Verbatim(sql, owner, name, number, _INTERNAL_DDL if internal else _USER_DDL)
        journal.write(Record(Operation.DDL, transaction, verbatim=text))
        journal.write(Record(Operation.INTERNAL, transaction))
        journal.end(transaction, Operation.COMMIT)
        self.database.catalog_version += 1
        if subject:
            subject.last_ddl_time = self.database.sysdate()
            subject.created = subject.created or subject.last_ddl_time
        if redefines and isinstance(subject, Table):
            subject.defined_scn = transaction.commit_scn


@contextmanager
def all_or_nothing(table: Table) -> Iterator[None]:
    """Put the table back if the block fails. The block may replace a segment's rows, but not edit them in place."""
    saved: list[tuple[object, dict[str, Any]]] = [(segment, dict(vars(segment))) for segment in table.segments]
    for part in (table, *table.constraints, *table.indexes, *table.log_groups):
        saved.append(
            (part, {name: copy.copy(each) if isinstance(each, list) else each for name, each in vars(part).items()})
        )
    try:
        yield
    except OracleError:
        for owner, attributes in saved:
            vars(owner).update(attributes)
        table.key_maps = {}
        raise


def committed_rows(table: Table) -> list[Row]:
    return list(table.scan(None, LATEST))


def rewrite_rows(table: Table, rewrite: Callable[[Row], Row]) -> None:
    """Change every row without redo, and forget its history."""
    for segment in table.segments:
        live = {rowid: version.row for rowid, version in segment.versions.items() if version and version.row}
        segment.versions = {rowid: Version(rewrite(row), BEGINNING, None) for rowid, row in live.items()}
    table.key_maps = {}
