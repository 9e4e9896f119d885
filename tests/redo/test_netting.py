from collections import defaultdict
from unittest import mock

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from redoline.core.changes import Operation
from redoline.core.spool import Spool
from redoline.sources.oracle.logminer import netting
from redoline.sources.oracle.logminer.netting import Fate

INSERT, DELETE, UPDATE = Operation.INSERT.value, Operation.DELETE.value, Operation.UPDATE.value
INVERSE = {INSERT: DELETE, DELETE: INSERT, UPDATE: UPDATE}
# Table, row, transaction, whether it is an undo row, and its operation. Transactions 0 and 1 share a commit SCN.
CHANGES = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 3), st.integers(0, 2), st.booleans(), st.sampled_from(list(INVERSE))),
    min_size=1,
)


def fates_one_by_one(changes):
    fates, surviving = [0] * len(changes), defaultdict(list)
    for serial, (table, row, transaction, undo, operation) in enumerate(changes):
        stack = surviving[table, row, transaction]
        if not undo:
            stack.append(serial)
        elif not stack or INVERSE[changes[stack.pop()][-1]] != operation:
            fates[serial] = Fate.UNMATCHED
    by_commit = defaultdict(list)
    for (table, row, transaction), serials in surviving.items():
        by_commit[table, row, transaction // 2] += serials
    for serials in by_commit.values():
        for serial in serials:
            fates[serial] = Fate.SURVIVES + Fate.FIRST * (serial == min(serials)) + Fate.LAST * (serial == max(serials))
    return fates


def netted(changes, scns):
    rows = [
        (serial, table, f"{row:018}", xid // 2, xid, scn, int(undo), operation)
        for serial, (scn, (table, row, xid, undo, operation)) in enumerate(zip(scns, changes, strict=True))
    ]
    batch = pa.RecordBatch.from_pylist([dict(zip(netting.COLUMNS, row, strict=True)) for row in rows])
    count = len(changes)
    return netting.fates([batch.slice(0, 2), batch.slice(2)], count, lambda _: Spool(0, None), count).tolist()


@given(CHANGES, st.sampled_from([3, 1000]))
def test_netting_agrees_with_a_stack_for_each_row_in_memory_and_on_disk(changes, rows_at_once):
    with mock.patch.object(netting, "ROWS_AT_ONCE", rows_at_once):
        assert netted(changes, range(len(changes))) == fates_one_by_one(changes)


def test_an_undo_between_two_updates_is_uncertain_only_if_the_second_shares_its_scn():
    update, undo = (0, 0, 0, False, UPDATE), (0, 0, 0, True, UPDATE)
    only_change = Fate.SURVIVES | Fate.FIRST | Fate.LAST

    assert netted([update, undo, update], [1, 2, 3]) == [0, 0, only_change]
    assert netted([update, undo, update], [1, 2, 2])[1] == Fate.UNMATCHED
