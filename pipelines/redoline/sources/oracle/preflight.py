"""Finds what would keep a table's redo from giving an exact copy, and the SQL that fixes it."""

from collections.abc import Iterator

from redoline.core.errors import OracleError, TransientError
from redoline.core.findings import Finding
from redoline.core.names import TableName, quote
from redoline.core.target import Target
from redoline.sources.oracle.catalog import PERIOD, Description
from redoline.sources.oracle.database_checks import DatabaseChecks
from redoline.sources.oracle.expressions import comparable
from redoline.sources.oracle.fixes import Fixes
from redoline.sources.oracle.identity_columns import IdentityProof
from redoline.sources.oracle.session import Session

LONGEST_MINED_NAME = 30


def needs_dictionary(target: Target) -> Finding | None:
    """Refuse LOBs and the like on a standby. Without a dictionary, LogMiner may not attribute their changes."""
    copied = [it.name for it in target.stored.columns if it.is_lob and it.mask != "blank"]
    if not copied and not target.in_oracle.hides_rows:
        return None
    what = f"column {copied[0]} is a LOB or the like" if copied else "it has a JSON, VECTOR or BOOLEAN column"
    return Finding(
        f"{target.route.source}: {what}, and a standby's redo may not show all changes to it.",
        "Put the primary in `source.dsn` and the standby in `source.standby_dsn`, or give the table `mode: poll`"
        + (", or list the column in `exclude_columns`." if copied else "."),
    )


def unmined_column(table: TableName, column: str, kind: str) -> Finding:
    return Finding(
        f"{table}: column {column} is {kind}, and Oracle does not support LogMiner on a table that has one.",
        "Give the table `mode: poll`, or drop the period."
        if kind == PERIOD
        else "Give the table `mode: poll`, and list the column in `exclude_columns`. "
        f"Or copy a materialized view of the other columns instead, and add {table} to `exclude`.",
    )


class Preflight:
    """Checks that Oracle's grants, logging and table definitions allow CDC."""

    def __init__(self, session: Session, identity_proof: str = "") -> None:
        self.identity = IdentityProof(session, identity_proof)
        self._session, self._fixes, self._database = session, Fixes(session.deployment), DatabaseChecks(session)
        self._user, self._rights = self._fixes.user, self._database.rights

    def database(self) -> Iterator[Finding]:
        return self._database.findings()

    def table(self, table: Description) -> Iterator[Finding]:
        name = table.name
        exclude = f"Add {name} to `exclude` in the config."
        if table.is_temporary:
            yield Finding(f"{name} is a temporary table, whose rows are in no redo.", "Remove it from `tables`.")
            return
        if table.is_index_organized:
            yield Finding(f"{name} is index-organized, which this release cannot copy.", exclude)
        yield from (unmined_column(name, column, kind) for column, kind in table.unmined.items())
        yield from self._long_names(table)
        if not self._rights.may_read(name.sql) or not self._may_flash_back(table):
            yield Finding(
                f"{self._user} may not read {name}, now and as of an SCN.",
                self._fixes.placed(self._fixes.table("SELECT, FLASHBACK", name)),
            )
        else:
            yield from self._user_types(table)
        if table.nologging_tablespaces:
            yield from self._nologging(table)
        if table.identity_columns and not self.identity.holds:
            yield self.identity.refusal(name, table.identity_columns[0])

    def logging(self, table: Description, target: Target) -> Iterator[Finding]:
        """Check the table's supplemental logging. An update's redo must at least identify its row."""
        if self._session.deployment.is_standby and (finding := needs_dictionary(target)):
            yield finding
        if not self._database.settings or table.logs_all_columns or "all" in self._database.logs_in_every_table:
            return
        key = {it.name for it in target.identity}
        not_null = {it.name for it in table.columns if not it.nullable}
        # Without a primary key Oracle logs one of the unique indexes that allow no NULL, or else all columns.
        logged = [table.primary_key] if table.primary_key else [it for it in table.unique if not_null.issuperset(it)]
        logs_a_key = "key" in self._database.logs_in_every_table or table.logs_primary_key
        if not target.in_oracle.is_keyed_by_rowid and not (logs_a_key and all(key.issubset(it) for it in logged)):
            yield Finding(
                f"{table.name} does not log its key, so the redo of an update does not say which row it changed.",
                self._fixes.placed(f"ALTER TABLE {table.name.sql} ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS;"),
            )

    def _nologging(self, table: Description) -> Iterator[Finding]:
        if (forced := self._database.forced_logging).covers(table.nologging_tablespaces):
            return
        fix = f"ALTER TABLE {table.name.sql} LOGGING; -- and its partitions; or {self._fixes.force_logging}"
        if unseen := " and ".join(forced.unreadable_views):
            fix += f"\n-- If its PDB or tablespace forces logging, grant {self._user} SELECT on {unseen}."
        yield Finding(f"{table.name} is NOLOGGING, so a direct-path load would add rows that are in no redo.", fix)

    def _user_types(self, table: Description) -> Iterator[Finding]:
        for column in (it for it in table.columns if it.name in table.user_types):
            grant = f"GRANT EXECUTE ON {table.user_types[column.name].sql} TO {self._user};"
            if not column.opaque_type:  # it may be a nested table, which hides every change
                yield Finding(f"{table.name}: {self._user} may not see the type of column {column.name}.", grant)
                continue
            try:
                self._session.rows(f"SELECT {comparable(column)} FROM {table.name.sql} WHERE 1 = 0")
            except OracleError as error:
                if isinstance(error, TransientError):
                    raise
                yield Finding(
                    f"{table.name}: Oracle refuses to give column {column.name} as JSON, with {error.code}.",
                    f"{grant} -- or list the column in `exclude_columns`",
                    blocks=False,
                )

    def _long_names(self, table: Description) -> Iterator[Finding]:
        too_long = f"has a name of more than {LONGEST_MINED_NAME} characters, so LogMiner cannot read its changes"
        if len(table.name.name) > LONGEST_MINED_NAME:
            shorter = quote(table.name.name[:LONGEST_MINED_NAME])
            yield Finding(f"{table.name} {too_long}.", f"ALTER TABLE {table.name.sql} RENAME TO {shorter};")
        for column in table.columns:
            if len(column.name) > LONGEST_MINED_NAME:
                rename = f"RENAME COLUMN {quote(column.name)} TO {quote(column.name[:LONGEST_MINED_NAME])}"
                fix = f"ALTER TABLE {table.name.sql} {rename};"
                yield Finding(f"{table.name}: column {column.name} {too_long}.", fix)

    def _may_flash_back(self, table: Description) -> bool:
        rights, owner, name = self._rights, table.name.owner, table.name.name
        return rights.has_on_schema("FLASHBACK ANY TABLE", owner) or rights.is_granted("FLASHBACK", owner, name)
