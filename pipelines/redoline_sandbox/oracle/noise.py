"""The redo that a database writes when none of its users does anything."""

from redoline_sandbox.oracle.database import OTHER_PDB, ROOT, Database
from redoline_sandbox.oracle.redo.records import Operation, Record, Verbatim


def write_noise(database: Database) -> None:
    journal = database.journal
    housekeeping = Verbatim(
        f"""update "SYS"."SMON_SCN_TIME" set "SCN" = '{journal.scn}' where "THREAD" = '0'""",
        "SYS",
        "SMON_SCN_TIME",
        282,
    )
    for thread in journal.open_threads:
        _commit(database, thread.number, ROOT if database.multitenant else None, Operation.UPDATE, housekeeping)
    # Another tenant has tables of the same names.
    if database.multitenant and (tables := list(database.tables())):
        twin = database.chance.choice(tables)
        statement = Verbatim(f'delete from "{twin.owner}"."{twin.name}"', twin.owner, twin.name, twin.object_id)
        _commit(database, journal.open_threads[0].number, OTHER_PDB, Operation.DELETE, statement)
    # CURRENT_SCN runs ahead of the redo that has been written.
    journal.advance()


def ship_redo(database: Database) -> None:
    """Switch logs as ARCHIVE_LAG_TARGET would, where the standby is mined."""
    if database.profile.captures_from_standby:
        for thread in database.journal.threads:
            database.journal.switch(thread)


def _commit(database: Database, thread: int, container: str | None, operation: Operation, text: Verbatim) -> None:
    journal, chance = database.journal, database.chance
    journal.advance()
    transaction = journal.begin("SYS", thread, container, chance)
    journal.write(Record(operation, transaction, verbatim=text), chance=chance)
    journal.write(Record(Operation.INTERNAL, transaction), chance=chance)
    journal.end(transaction, Operation.COMMIT)
