"""A simulation that misses a planted bug proves little. `python -m tests.simulation --mutations` finds these seeds."""

import pytest

from tests.simulation.history import run_history
from tests.simulation.planted_bugs import PLANTED_BUGS, first_catch

# ClickHouse's merges make a history a little different each time, so other seeds are tried if this one misses the bug.
SEEDS = {
    "ignore_the_start_of_an_extended_string": 19,
    "search_an_open_transaction_log_by_log": 19,
    "never_list_commits_again": 9,
    "trust_the_listed_start_scn": 10,
    "never_notice_lost_parts": 15,
    "let_late_inserts_in": 2,
    "save_the_cursor_first": 1,
    "mine_adjacent_windows_only": 0,
    "ignore_undo_rows": 0,
    "leave_no_tombstone_when_a_key_moves": 0,
    "trust_the_ids_of_undo_rows": 15,
    "publish_before_the_changes_catch_up": 21,
    "append_without_looking": 17,
    "never_sum_a_group_afresh_after_a_crash": 16,
    "keep_extremes_that_have_gone": 0,
    "take_null_for_unchanged": 10,
    "touch_only_places_that_stay_filled": 0,
    "cancel_without_looking": 0,
    "fill_from_a_target_that_is_ahead": 0,
    "look_up_only_new_keys": 0,
    "apply_ddl_without_its_default": 7,
    "let_a_window_run_past_ddl": 1,
    "compare_with_oracle_as_it_is_now": 61,
    "leave_out_the_first_key_of_a_slice": 17,
    "compare_only_the_keys": 29,
    "trust_a_repair_that_wrote_nothing": 1,
    "owe_no_repair_after_a_gap": 44,
    "hash_changes_with_the_first_secret": 10,
    "never_make_way_for_a_new_run": 0,
}


@pytest.mark.parametrize("bug", PLANTED_BUGS, ids=lambda it: it.__name__)
def test_a_history_that_passes_as_it_is_catches_the_bug(bug, clickhouse_server, tmp_path):
    caught = first_catch(bug, [SEEDS[bug.__name__], *range(100)], clickhouse_server, tmp_path)

    assert caught, "no history has noticed it"
    run_history(caught[0], clickhouse_server, tmp_path, [PLANTED_BUGS[bug]])
