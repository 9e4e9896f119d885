"""Ways to break the product on purpose. A simulation that misses one of them proves little."""

import dataclasses
from unittest.mock import patch

import numpy as np

from redoline.clickhouse import replacing
from redoline.flows.capture import WindowCopier
from redoline.flows.state import Cursors, State
from redoline.flows.writer import Writer
from redoline.model.position import Position
from redoline.redo import netting
from redoline.redo.transactions import Transactions


def save_the_cursor_first():
    advance, copy = Writer._advance, WindowCopier.copy

    def advance_knowing_the_writer(writer, *arguments):
        writer._windows.writer = writer
        advance(writer, *arguments)

    def save_then_copy(copier, session, database, bounds, followers, *more):
        still_open = bounds.start.open | bounds.open_now
        for follower in followers:
            early = Position(scn=bounds.end_scn, open=still_open, read_after=bounds.end_scn)
            cursor = follower.cursor.model_copy(update={"position": early})
            state = copier.writer._pipeline.state
            state.save_cursors(Cursors(tables=state.cursors() | {follower.route.id: cursor}))
        return copy(copier, session, database, bounds, followers, *more)

    return [
        patch.object(Writer, "_advance", advance_knowing_the_writer),
        patch.object(WindowCopier, "copy", save_then_copy),
    ]


def mine_adjacent_windows_only():
    return [patch.object(Transactions, "began_here", lambda self, transactions: np.ones(len(transactions), bool))]


def ignore_undo_rows():
    return [patch.object(netting, "_paired", lambda is_undo, starts_group: is_undo)]


def leave_no_tombstone_when_a_key_moves():
    return [patch.object(replacing, "_moves", lambda changes, updates, target: np.zeros(len(updates), bool))]


def trust_the_ids_of_undo_rows():
    return [patch.object(Transactions, "identify", lambda self, transactions, serials: transactions)]


def forget_open_transactions():
    next_bounds = WindowCopier.next_bounds

    def without_them(*arguments):
        bounds = next_bounds(*arguments)
        return dataclasses.replace(bounds, start=bounds.start.model_copy(update={"open": {}}))

    return [patch.object(WindowCopier, "next_bounds", without_them)]


def publish_before_the_changes_catch_up():
    loaded_scn = State.loaded_scn
    return [patch.object(State, "loaded_scn", lambda state, plan: None if loaded_scn(state, plan) is None else 0)]


MUTATIONS = [
    save_the_cursor_first,
    mine_adjacent_windows_only,
    ignore_undo_rows,
    leave_no_tombstone_when_a_key_moves,
    trust_the_ids_of_undo_rows,
    forget_open_transactions,
    publish_before_the_changes_catch_up,
]
