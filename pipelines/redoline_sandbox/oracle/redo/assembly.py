"""Where LogMiner's rows differ from the records in range: those that it cannot assemble, and those that it moves."""

from collections import Counter
from dataclasses import replace

from redoline_sandbox.oracle.redo.miner import Mined
from redoline_sandbox.oracle.redo.records import Operation, Record


def assembled(mined: list[Mined]) -> list[Mined]:
    if not any(record.run or record.is_undo for record, _ in mined):
        return mined
    return _with_undo_moved(_whole_runs(mined))


def _whole_runs(mined: list[Mined]) -> list[Mined]:
    """A LOB change that the range cuts through gives no rows on either side of the cut, except its closing one."""
    found = Counter(record.run for record, _ in mined if record.run)
    return [entry for entry in mined if not (run := entry[0].run) or found[run] == run.length or _closes(entry[0])]


def _closes(record: Record) -> bool:
    return record.operation in (Operation.UPDATE, Operation.INTERNAL) and not record.hides_rowid


def _with_undo_moved(mined: list[Mined]) -> list[Mined]:
    """Move an early undo before its change, and an undo that LogMiner cannot read to the commit."""
    commits = {record.transaction: record for record, _ in mined if record.operation is Operation.COMMIT}
    present = {record for record, _ in mined}
    ahead: dict[Record, list[Mined]] = {}
    staying = []
    for record, log in mined:
        if (change := record.shown_before) and change in present and change.scn == record.scn:
            ahead[change] = [(record, log)]
        elif record.in_row_pieces and (commit := commits.get(record.transaction)):
            ahead.setdefault(commit, []).append((replace(record, scn=commit.scn), log))
        else:
            staying.append((record, log))
    return [each for entry in staying for each in (*ahead.get(entry[0], ()), entry)] if ahead else mined
