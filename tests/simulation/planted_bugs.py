"""All the bugs that are planted on purpose, each with an engine that it breaks."""

from contextlib import ExitStack

from tests.simulation.config_mutations import CONFIG_MUTATIONS
from tests.simulation.healing_mutations import HEALING_MUTATIONS
from tests.simulation.history import run_history
from tests.simulation.mutations import MUTATIONS
from tests.simulation.redo_mutations import REDO_MUTATIONS
from tests.simulation.target_mutations import TARGET_MUTATIONS

PLANTED_BUGS = REDO_MUTATIONS | TARGET_MUTATIONS | MUTATIONS | HEALING_MUTATIONS | CONFIG_MUTATIONS


def first_catch(bug, seeds, clickhouse, directory):
    """Return the first of these seeds whose history fails with the bug, and how it fails. None if all pass."""
    with ExitStack() as patches:
        for patch in bug():
            patches.enter_context(patch)
        for seed in seeds:
            try:
                run_history(seed, clickhouse, directory, [PLANTED_BUGS[bug]])
            except AssertionError as error:
                return seed, str(error).splitlines()[0][:200]
    return None
