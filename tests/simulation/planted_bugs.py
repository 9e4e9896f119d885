"""All the bugs that are planted on purpose, each with an engine that it breaks."""

import signal
from contextlib import ExitStack, contextmanager

from tests.simulation.config_mutations import CONFIG_MUTATIONS
from tests.simulation.healing_mutations import HEALING_MUTATIONS
from tests.simulation.history import run_history
from tests.simulation.mutations import MUTATIONS
from tests.simulation.redo_mutations import REDO_MUTATIONS
from tests.simulation.target_mutations import TARGET_MUTATIONS

PLANTED_BUGS = REDO_MUTATIONS | TARGET_MUTATIONS | MUTATIONS | HEALING_MUTATIONS | CONFIG_MUTATIONS

# A plain history that catches each of most bugs. ClickHouse's merges make a history a little different each time,
# so full histories are tried if this one misses it.
SEEDS = {
    "ignore_the_start_of_an_extended_string": 19,
    "search_an_open_transaction_log_by_log": 19,
    "never_list_commits_again": 23,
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
    "hash_changes_with_the_first_secret": 10,
    "never_make_way_for_a_new_run": 0,
}


# Several times what a history of one engine takes. CPU time does not depend on how busy the machine is.
MOST_CPU_SECONDS = 90


class Hang(BaseException):
    """No retry catches it."""


@contextmanager
def _cpu_limit():
    def stop(*_):
        raise Hang(f"The history has not ended in {MOST_CPU_SECONDS} s of CPU time.")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def first_catch(bug, other_seeds, clickhouse, directory):
    """Return the first seed whose history fails with the bug, and how it fails. None if all pass.

    Raise if that history fails without the bug too.
    """
    engines = [PLANTED_BUGS[bug]]
    named = [(SEEDS[bug.__name__], True)] if bug.__name__ in SEEDS else []
    for seed, is_plain in [*named, *((it, False) for it in other_seeds)]:
        try:
            with ExitStack() as patches, _cpu_limit():
                for patch in bug():
                    patches.enter_context(patch)
                run_history(seed, clickhouse, directory, engines, is_plain=is_plain)
        except (AssertionError, Hang) as error:
            run_history(seed, clickhouse, directory, engines, is_plain=is_plain)
            return seed, str(error).splitlines()[0][:200]
    return None
