"""Ways to break the product on purpose. A simulation that misses one of them proves little."""

from unittest.mock import patch

import numpy as np

from redoline.destinations.clickhouse import versions
from redoline.destinations.clickhouse.client import quoted
from redoline.destinations.clickhouse.engines import Append, Collapsing, Engine, coalescing
from redoline.destinations.clickhouse.engines.rollups import Measure, Rollup
from redoline.enrichment import refresh
from redoline.runtime import reader
from redoline.runtime.schema import reshaping
from redoline.runtime.table_task import TableTask
from redoline.runtime.writing import Flushes
from redoline.sources.oracle.logminer import netting
from redoline.sources.oracle.logminer.transactions import Transactions
from redoline.state.store import State


def save_the_cursor_first():
    start = Flushes._start

    def save_then_flush(flushes, task):
        if queue := flushes._tasks.worker(task).queue:
            position, task.cursor.position = task.cursor.position, queue.progress.position
            flushes._tasks.save()
            task.cursor.position = position
        start(flushes, task)

    return [patch.object(Flushes, "_start", save_then_flush)]


def mine_adjacent_windows_only():
    return [patch.object(Transactions, "began_here", lambda self, transactions: np.ones(len(transactions), bool))]


def ignore_undo_rows():
    return [
        patch.object(netting, "_paired", lambda is_undo, starts_group: (np.flatnonzero(is_undo),) * 2),
        patch.object(netting, "_are_inverses", np.equal),
    ]


def leave_no_tombstone_when_a_key_moves():
    return [patch.object(versions, "_moves", lambda changes, updates, target: np.zeros(len(updates), bool))]


def trust_the_ids_of_undo_rows():
    return [patch.object(Transactions, "identify", lambda self, rows: rows["transaction"].to_numpy())]


def publish_before_the_changes_catch_up():
    loaded_scn = State.loaded_scn
    return [patch.object(State, "loaded_scn", lambda state, plan: None if loaded_scn(state, plan) is None else 0)]


def append_without_looking():
    insert_select = Append._insert_select

    def all_of_them(engine, table, columns, select):
        insert_select(engine, table, columns, select.partition(" WHERE (_commit_scn, __position)")[0])

    return [patch.object(Append, "_insert_select", all_of_them)]


def never_sum_a_group_afresh_after_a_crash():
    return [patch.object(Rollup, "recover", lambda engine, batch, stage: None)]


def keep_extremes_that_have_gone():
    return [patch.object(Measure, "may_be_stale", lambda measure, value: "0")]


def take_null_for_unchanged():
    return [patch.object(coalescing, "differs", lambda old, new: np.asarray(new.is_valid()))]


def touch_only_places_that_stay_filled():
    def live_places(engine, batch):
        return versions.among(engine._placed_by, f"({engine._live_in(batch, '*')})")

    return [patch.object(Engine, "_touched_by", live_places)]


def cancel_without_looking():
    def cancel_by_the_redo(engine, batch, table, stage):
        columns = quoted(engine._stored_names)
        rows = f"SELECT {columns}, if(_deleted, -1, 1) FROM {batch.sql} FINAL"
        engine._insert_select(table, [*engine._stored_names, "_sign"], rows)

    return [patch.object(Collapsing, "apply", cancel_by_the_redo)]


def fill_from_a_target_that_is_ahead():
    return [patch.object(TableTask, "note_ahead", lambda task, scn: None)]


def look_up_only_new_keys():
    touched = refresh.touched
    return [patch.object(refresh, "touched", lambda projection, redo: list(touched(projection, redo))[1:])]


def apply_ddl_without_its_default():
    return [patch.object(reshaping, "default_values", lambda target, step, client, config: {})]


def let_a_window_run_past_ddl():
    one_pass = reader.one_pass
    return [patch.object(reader, "one_pass", lambda tasks, limit: (one_pass(tasks, limit)[0], limit))]


# Each with an engine that it breaks.
MUTATIONS = {
    save_the_cursor_first: "replacing",
    mine_adjacent_windows_only: "replacing",
    ignore_undo_rows: "replacing",
    leave_no_tombstone_when_a_key_moves: "replacing",
    trust_the_ids_of_undo_rows: "replacing",
    publish_before_the_changes_catch_up: "replacing",
    append_without_looking: "append",
    never_sum_a_group_afresh_after_a_crash: "summing",
    keep_extremes_that_have_gone: "aggregating",
    take_null_for_unchanged: "coalescing",
    touch_only_places_that_stay_filled: "merge",
    cancel_without_looking: "collapsing",
    fill_from_a_target_that_is_ahead: "replacing",
    look_up_only_new_keys: "replacing",
    apply_ddl_without_its_default: "replacing",
    let_a_window_run_past_ddl: "replacing",
}
