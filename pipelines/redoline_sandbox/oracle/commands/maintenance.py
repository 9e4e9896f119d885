"""What the nightly jobs do to tables: the Segment Advisor probes them, and statistics are gathered."""

from __future__ import annotations

from contextlib import closing, suppress

from redoline_sandbox.oracle.commands import dbms_stats
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import Table
from redoline_sandbox.oracle.values import types


def run_maintenance(session: Session) -> None:
    """Run the nightly jobs on unlocked tables. Each gains a column group at one run and loses it at the next."""
    session.require_writable()
    database = session.database
    with closing(type(session)(database, database.users["SYSTEM"], database.home_container)) as job:
        for table in [each for each in database.tables() if not each.temporary]:
            dbms_stats.gather(job, table)
            if not any(table in each.tables for each in database.journal.open_transactions.values()):
                _probe_segments(job, table)
                _revise_column_groups(job, table)


def _probe_segments(job: Session, table: Table) -> None:
    clauses = [
        f'modify partition "{each.name}" shrink space CHECK' if each.name else "shrink space CHECK"
        for each in table.segments
    ]
    clauses += [
        f'modify lob ("{each.name}") (shrink space CHECK)' for each in table.columns if each.type.kind in types.LOBS
    ]
    for clause in clauses:
        with suppress(OracleError):  # the answer is that this segment cannot be shrunk
            job.execute(f'alter table "{table.owner}"."{table.name}" {clause}')


def _revise_column_groups(job: Session, table: Table) -> None:
    plain = [
        f'"{each.name}"'
        for each in table.columns
        if not (each.virtual or each.unused or each.type.extended or each.type.kind in types.LARGE | types.USER_DEFINED)
    ]
    if own := [each for each in table.extensions if each.name.startswith("SYS_STS")]:
        dbms_stats.drop_extension(job, table, own[0])
    elif len(plain) > 1:
        with suppress(OracleError):  # a user has made this group already
            dbms_stats.add_extension(job, table, f"({plain[0]}, {plain[1]})", by="SYSTEM")
