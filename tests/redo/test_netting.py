from collections import defaultdict
from unittest import mock

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from redoline.redo import netting
from redoline.redo.netting import Fate
from redoline.redo.spool import Spool

# Table, row, transaction, and whether it is an undo row. Transactions 0 and 1 share a commit SCN.
CHANGES = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3), st.integers(0, 2), st.booleans()), min_size=1)


def fates_one_by_one(changes):
    fates, surviving = [0] * len(changes), defaultdict(list)
    for serial, (table, row, transaction, undo) in enumerate(changes):
        stack = surviving[table, row, transaction]
        if not undo:
            stack.append(serial)
        elif stack:
            stack.pop()
        else:
            fates[serial] = Fate.UNMATCHED
    by_commit = defaultdict(list)
    for (table, row, transaction), serials in surviving.items():
        by_commit[table, row, transaction // 2] += serials
    for serials in by_commit.values():
        for serial in serials:
            fates[serial] = Fate.SURVIVES + Fate.FIRST * (serial == min(serials)) + Fate.LAST * (serial == max(serials))
    return fates


@given(CHANGES, st.sampled_from([3, 1000]))
def test_netting_agrees_with_a_stack_for_each_row_in_memory_and_on_disk(changes, rows_at_once):
    batch = pa.RecordBatch.from_pylist(
        [
            dict(zip(netting.COLUMNS, (serial, table, f"{row:018}", xid // 2, xid, serial, int(undo)), strict=True))
            for serial, (table, row, xid, undo) in enumerate(changes)
        ]
    )
    with mock.patch.object(netting, "ROWS_AT_ONCE", rows_at_once):
        fates = netting.fates([batch.slice(0, 2), batch.slice(2)], len(changes), lambda _: Spool(0, None))
    assert fates.tolist() == fates_one_by_one(changes)
