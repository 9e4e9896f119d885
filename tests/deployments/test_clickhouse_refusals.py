"""What becomes of a table whose rows ClickHouse refuses, because of something that its user has added."""

from contextlib import closing, suppress

import pytest

from redoline.core.errors import RedolineError
from tests.ddl.checks import run, thorough
from tests.engines.copies import VARIANTS, Copies, insert

CONSTRAINT = (
    "ALTER TABLE {db}.{target} ADD CONSTRAINT known CHECK ifNull(grp, '') != 'z'",
    "ALTER TABLE {db}.{target} DROP CONSTRAINT known",
    ("Constraint `known`", "DROP CONSTRAINT"),
)
VIEW = (
    "CREATE MATERIALIZED VIEW {db}.seen ENGINE = Memory AS SELECT throwIf(grp = 'z') AS it FROM {db}.{target}",
    "DROP VIEW {db}.seen",
    ("while pushing to view", "materialized view"),
)


@pytest.mark.parametrize(("add", "drop", "told"), [CONSTRAINT, VIEW], ids=["constraint", "materialized view"])
@pytest.mark.parametrize(
    "target", [pytest.param(it, marks=() if it in ("replacing", "merge") else thorough) for it in VARIANTS]
)
def test_only_the_refused_table_pauses_and_it_goes_on_once_the_obstacle_is_gone(replica, target, add, drop, told):
    if add == VIEW[0] and VARIANTS[target]["engine"] == "append":
        pytest.skip("a history is not written again once it has the rows; see the next test")
    other = "merge" if target == "replacing" else "replacing"
    with closing((copies := Copies(replica)).driver):
        copies.start([target, other])
        copies.execute(add.replace("{target}", target))
        copies.commit(insert(7, "'z'"), "UPDATE items SET amount = 50 WHERE id = 1", "DELETE FROM items WHERE id = 2")
        ((committed_by,),) = replica.app.execute("SELECT current_scn FROM v$database")

        with suppress(RedolineError):
            copies.sync()

        status = copies.statuses()[target]
        assert status.state == "paused"
        assert [it for it in told if it not in status.problem] == []
        assert status.scn < committed_by  # it may have passed a window that ended before the commit
        copies.assert_exact([other])

        copies.execute(drop.replace("{target}", target))
        copies.sync()

        copies.assert_exact()
        copies.assert_counts_agree(6)


def test_a_history_that_has_stored_the_rows_which_its_view_refuses_stays_exact(replica):
    with closing((copies := Copies(replica)).driver):
        copies.start(["append"])
        copies.execute(VIEW[0].replace("{target}", "append"))

        run(copies, insert(7, "'z'"))

        copies.assert_exact()
        assert copies.query("SELECT count() FROM {db}.append") == [(7,)]
