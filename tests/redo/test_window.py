"""Sequences of rows that the sandbox does not write, given straight to a window."""

import pickle
from datetime import datetime

import numpy as np
import pyarrow as pa

from redoline.core.config.sections import CaptureConfig
from redoline.core.errors import UnreadableRedoError
from redoline.core.mined import MINED_SCHEMA, UNKNOWN_SEQUENCE
from redoline.core.position import Position
from redoline.sources.oracle.logminer.passes import Bounds
from redoline.sources.oracle.logminer.window import Subject, Window
from tests.support.redo import statement, table_of

INSERT, DELETE, START, COMMIT, LOB_WRITE, STRING_WRITE, XML_BEGIN = 1, 2, 6, 7, 10, 92, 68
PLAIN, WITH_A_LOB = ({"ID": "NUMBER(9)", "NOTE": it} for it in ("VARCHAR2(9)", "CLOB"))


def row(scn, operation, sequence=1, *, slot=1, id=None, sql=None, undo=0):
    if operation == INSERT:
        sql = statement("insert", {"ID": f"'{id}'", "NOTE": "NULL"}, {})
    table, rowid = None if operation in (START, COMMIT) else 0, f"AAAAABAAEAAAAAB{id:03}" if id else "A" * 18
    values = (scn, datetime(2026, 1, 1), operation, slot, sequence, table, rowid, undo, 0, 0, 0, sql)
    return dict(zip(MINED_SCHEMA.names, values, strict=True))


def mined(rows, columns=PLAIN):
    """Return the window, and the commit SCN and the ROWID's last digit of each change that it gives."""

    def miner(after, end, slots=None):
        wanted = [it for it in rows if after < it["scn"] <= end and (slots is None or it["slot"] in slots)]
        return iter([pa.RecordBatch.from_pylist(wanted, MINED_SCHEMA)])

    bounds = Bounds(Position(scn=100, open={}, read_after=100), 200, log_start_scn=1, open_now={})
    with Window([Subject(table_of(columns, key=("ID",)), 100)], "+00:00", CaptureConfig()) as window:
        window.mine(miner, bounds)
        events = [it for _, batch in window.changes() for it in batch.events.to_pylist()]
    return window, [(it["commit_scn"], it["rowid"][-1]) for it in events]


def test_a_batch_and_any_part_of_it_can_be_sent_to_another_process():
    rows = [row(101, START), *(row(102, INSERT, id=id) for id in (1, 2, 3)), row(103, COMMIT)]
    bounds = Bounds(Position(scn=100, open={}, read_after=100), 200, log_start_scn=1, open_now={})
    with Window([Subject(table_of(PLAIN, key=("ID",)), 100)], "+00:00", CaptureConfig()) as window:
        window.mine(lambda *_: iter([pa.RecordBatch.from_pylist(rows, MINED_SCHEMA)]), bounds)
        ((_, batch),) = window.changes()

    sent = pickle.loads(pickle.dumps(batch.take(np.array([2, 0]))))

    assert sent.images.after(np.arange(2), ["ID"])["ID"].to_pylist() == [3, 1]


def test_an_undo_row_that_follows_its_commit_still_cancels_its_change():
    undo = row(103, DELETE, UNKNOWN_SEQUENCE, id=2, undo=1, sql='delete from "APP"."T"')

    _, changes = mined([row(101, START), row(101, INSERT, id=1), row(102, INSERT, id=2), row(103, COMMIT), undo])

    assert changes == [(103, "1")]


def test_a_commit_without_a_sequence_is_not_that_of_a_transaction_which_begins_at_its_scn():
    first = [row(101, START), row(101, INSERT, id=1)]
    second = [row(102, START, 2), row(102, INSERT, 2, id=2)]

    _, changes = mined([*first, *second, row(102, COMMIT, UNKNOWN_SEQUENCE), row(104, COMMIT, 2)])

    assert changes == [(102, "1"), (104, "2")]


def test_transactions_whose_rows_all_lack_their_sequence_are_told_apart():
    def transaction(scn, id):
        unknown = UNKNOWN_SEQUENCE
        return [row(scn, START, unknown), row(scn, INSERT, unknown, id=id), row(scn + 1, COMMIT, unknown)]

    assert mined([*transaction(101, 1), *transaction(105, 2)])[1] == [(102, "1"), (106, "2")]


def test_a_commit_whose_id_is_all_ones_is_passed_over():
    odd = row(101, COMMIT, UNKNOWN_SEQUENCE, slot=2**32 - 1)

    window, changes = mined([odd, row(102, START), row(102, INSERT, id=1), row(103, COMMIT)])

    assert (changes, window.unattributed) == ([(103, "1")], {})


def test_a_change_of_no_transaction_calls_for_a_repair():
    assert mined([row(101, INSERT, 0, slot=0, id=1)])[0].unattributed == {0: 101}


def test_a_code_that_is_not_known_names_its_commit_for_a_lookup():
    window, changes = mined([row(101, START), row(101, 77, id=1), row(102, COMMIT)])

    assert isinstance(window.refused[0], UnreadableRedoError)
    assert (changes, window.refused[0].commit_scns) == ([], {102})


def test_pieces_of_a_large_value_call_for_a_repair_unless_some_row_says_whose_they_are():
    pieces = [row(101, LOB_WRITE, sql="dbms_lob.write(loc_c, 1, 1, buf_c);"), row(101, STRING_WRITE)]

    alone, _ = mined([row(101, START), *pieces, row(102, COMMIT)], WITH_A_LOB)
    named, changes = mined([row(101, START), row(101, INSERT, id=1), *pieces, row(102, COMMIT)], WITH_A_LOB)

    assert (alone.unattributed, named.unattributed, changes) == ({0: 102}, {}, [(102, "1")])


def test_the_first_row_of_a_large_value_is_kept_although_its_text_is_not_understood():
    _, changes = mined([row(101, START), row(101, XML_BEGIN, id=7, sql="something new"), row(102, COMMIT)], WITH_A_LOB)

    assert changes == [(102, "7")]
