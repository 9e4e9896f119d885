"""Oracle's comments, on the table and on its views."""

import json

from tests.ddl.checks import alter, no_reload, run
from tests.engines.copies import ITEMS, insert

ODD = "It's `odd`, with a \\ and (a TTL ü"


def comments(copies, name):
    """Return the table's description, and its columns' comments."""
    ((comment,),) = copies.query(f"SELECT comment FROM system.tables WHERE database = '{{db}}' AND name = '{name}'")
    of_columns = copies.query(
        f"SELECT name, comment FROM system.columns WHERE database = '{{db}}' AND table = '{name}' AND comment != ''"
    )
    return json.loads(comment).get("description"), dict(of_columns)


def test_they_are_copied_follow_ddl_and_are_renewed_by_a_reload(copies):
    copies.commit(
        ITEMS,
        insert(1),
        "COMMENT ON TABLE items IS 'Sold items'",
        "COMMENT ON COLUMN items.id IS 'The key'",
        f"""COMMENT ON COLUMN app.items.grp IS '{ODD.replace("'", "''")}'""",
        "COMMENT ON COLUMN items.due IS 'Hidden'",
    )
    copies.configure(["replacing", "append"], exclude_columns=["due"])
    copies.sync()
    names = ("replacing", "replacing_current", "append", "append_current", "append_versions")
    assert [comments(copies, it) for it in names] == [("Sold items", {"id": "The key", "grp": ODD})] * 5

    copies.execute("ALTER TABLE {db}.replacing COMMENT COLUMN note 'Mine'")
    with no_reload(copies.replica):
        run(copies, alter("RENAME COLUMN grp TO region"), alter("RENAME COLUMN id TO k"))
        run(copies, "COMMENT ON TABLE items IS ''", "COMMENT ON COLUMN items.k IS ''")
    expected = ("Sold items", {"k": "The key", "region": ODD, "note": "Mine"})
    assert [comments(copies, it) for it in names[:2]] == [expected] * 2

    copies.commit("COMMENT ON COLUMN items.region IS 'New'", "COMMENT ON COLUMN items.note IS 'Theirs'")
    copies.reload()
    assert [comments(copies, it) for it in names[:2]] == [(None, {"region": "New", "note": "Mine"})] * 2
    assert comments(copies, "append_current") == (None, {"region": "New", "note": "Theirs"})


def test_a_polled_views_comments_are_copied_and_cut_if_they_would_not_fit_in_a_statement(copies):
    names = [f"c{it}" for it in range(70)]
    copies.commit(ITEMS, insert(1), f"CREATE VIEW wide AS SELECT {', '.join(f'id {it}' for it in names)} FROM items")
    copies.commit(*(f"COMMENT ON COLUMN wide.{it} IS '{'x' * 4000}'" for it in names), "COMMENT ON TABLE wide IS 'W'")
    copies.replica.configure(tables=[{"source": "APP.WIDE", "mode": "poll", "key": ["c0"]}])

    copies.replica.poll()

    assert comments(copies, "wide_current") == ("W", dict.fromkeys(names, "x" * 1000))
