"""A user's additions through an import and a rebuild from the archive, and computed columns in an export."""

from tests.engines.copies import ITEMS, insert
from tests.engines.test_additions import ADDITIONS, add, assert_kept
from tests.export.support import Store
from tests.routes.support import archive, current_scn, rebuild_all, thorough
from tests.routes.test_import import TWO_ROWS, load


@thorough
def test_they_outlast_an_import_and_a_rebuild(copies):
    copies.commit(ITEMS.replace("NUMBER(9,2)", "NUMBER"), insert(1), insert(2), "COMMENT ON COLUMN items.id IS 'Key'")
    copies.replica.configure(archive={"path": "archive"})
    copies.configure(["replacing"], computed={"twice": "id * 2"}, indexes={"i": "amount TYPE minmax"})
    copies.sync()
    add(copies, "replacing", *ADDITIONS)

    load(copies.replica, "replacing", TWO_ROWS, scn=current_scn(copies.replica))
    copies.commit("UPDATE items SET amount = 1 / 3 WHERE id = 1")
    copies.sync()
    assert_kept(copies, "replacing")
    archive(copies.replica)
    assert rebuild_all(copies.replica)

    assert_kept(copies, "replacing")
    exported = Store(copies.replica).exported(table="replacing")[0]
    assert sorted(exported["twice"].to_pylist()) == [2, 4]
