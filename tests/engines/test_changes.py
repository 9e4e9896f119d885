"""What every engine must make of Oracle's rows and changes."""

from decimal import Decimal

import pytest

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.sources.logminer_source import LogMinerSource
from tests.engines.copies import ITEMS, VARIANTS, insert

WINDOWS = [
    [
        insert(7),
        insert(8, "'c'", "NULL", "NULL"),
        "UPDATE items SET amount = 50, note = 'paid' WHERE id = 1",
        "UPDATE items SET amount = NULL, note = NULL WHERE id = 2",
        "DELETE FROM items WHERE id = 3",
    ],
    [
        "DELETE FROM items WHERE id = 1",
        insert(1, "'b'", 9, "NULL"),
        insert(3, note="NULL"),
        "UPDATE items SET grp = NULL WHERE id = 4",
        "UPDATE items SET grp = 'c', due = DATE '2026-01-31' WHERE id = 5",
        insert(9),
        "DELETE FROM items WHERE id = 9",
    ],
    [
        "UPDATE items SET id = id + 1",
        "COMMIT",
        "UPDATE items SET grp = 'd' WHERE id = 2",
        "COMMIT",
        "UPDATE items SET grp = 'b' WHERE id = 2",
        "DELETE FROM items WHERE grp = 'c'",
    ],
]


@pytest.mark.parametrize("layout", [{}, {"order_by": ["grp"], "partition_by": "ifNull(grp, '')"}], ids=str)
def test_every_kind_of_change_arrives_and_leaves_no_copy_behind(copies, layout):
    copies.start(**layout)
    copies.assert_exact()
    for statements in WINDOWS:
        copies.commit(*statements)
        copies.sync()
        copies.assert_exact()

    copies.assert_counts_agree(6)
    copies.merge_parts()
    copies.assert_exact()
    copies.assert_tidy()


def test_all_targets_are_fed_by_one_pass(copies, monkeypatch):
    copies.start(ENGINES)
    copies.commit(insert(7))
    passes, mine = [], LogMinerSource.read
    monkeypatch.setattr(LogMinerSource, "read", lambda *it, **options: passes.append(1) or mine(*it, **options))
    with copies.writer() as step:
        step()

    assert len(passes) == 1
    copies.assert_exact()


TYPED = {
    "small": ("NUMBER(4)", "-9999", "7"),
    "big": ("NUMBER(18)", "999999999999999999", "999999999999999998"),
    "huge": ("NUMBER(30)", "9" * 30, "-1"),
    "money": ("NUMBER(12,2)", "-0.01", "9999999999.99"),
    "free": ("NUMBER", "1E30", "0.125"),
    "single": ("BINARY_FLOAT", "'0.5'", "'-Inf'"),
    "twice": ("BINARY_DOUBLE", "'NaN'", "'0.25'"),
    "dated": ("DATE", "DATE '9999-12-31'", "DATE '1900-01-01'"),
    "stamped": ("TIMESTAMP(6)", "TIMESTAMP '1969-12-31 23:59:59.999999'", "TIMESTAMP '2026-01-01 00:00:00'"),
    "padded": ("CHAR(3)", "'a'", "'b'"),
    "words": ("NVARCHAR2(9)", "'東京'''", r"'\'"),
    "bytes": ("RAW(4)", "HEXTORAW('0041')", "HEXTORAW('7F')"),
}


@pytest.mark.parametrize("are_keys", [False, True], ids=["as values", "as sorting keys"])
def test_every_type_survives_being_set_changed_and_cleared(copies, are_keys):
    names = list(TYPED)
    declared, first, second = zip(*TYPED.values(), strict=True)
    null = ["NULL"] * len(names)

    def row(id, values):
        return f"INSERT INTO items VALUES ({id}, 'a', {', '.join(values)})"

    def update(id, values):
        return f"UPDATE items SET {', '.join(map('{} = {}'.format, names, values))} WHERE id = {id}"

    columns = ", ".join(map("{} {}".format, names, declared))
    copies.commit(f"CREATE TABLE items (id NUMBER(9) PRIMARY KEY, grp CHAR(1) NOT NULL, {columns})")
    copies.commit(row(1, first), row(2, second), row(3, null), row(4, first))
    if are_keys:
        copies.configure(ENGINES, order_by=names, group_by=names, sum=["id"], count=["*"], min=["id"], max=[])
    else:
        copies.configure(ENGINES, sum=names[:5], count=names, min=names, max=names)
    copies.sync()
    copies.assert_exact()
    for statements in ([update(1, second), update(2, null), update(3, first), row(5, first)], [update(3, null)]):
        copies.commit(*statements, "DELETE FROM items WHERE id = 4")
        copies.sync()
        copies.assert_exact()
    copies.commit("DELETE FROM items WHERE id = 5")
    copies.sync()
    copies.merge_parts()
    copies.assert_exact()


def test_the_whole_text_of_a_rounded_number_follows_its_row(copies):
    targets = [name for name, it in ENGINES.items() if not it.keeps_stage]
    third, long = "0." + "3" * 30, "1." + "0" * 24 + "1"
    copies.commit("CREATE TABLE items (id NUMBER(9) PRIMARY KEY, share_of NUMBER, note VARCHAR2(9))")
    copies.commit(*(f"INSERT INTO items VALUES ({id}, {third}, 'new')" for id in (1, 2, 3)))
    copies.configure(targets)
    copies.sync()
    copies.commit(
        "UPDATE items SET note = 'paid' WHERE id = 1",
        f"UPDATE items SET share_of = {long} WHERE id = 2",
        "UPDATE items SET share_of = 5 WHERE id = 3",
    )
    copies.sync()
    copies.merge_parts()

    for name in targets:
        latest = "WHERE _operation = 'update'" if name == "append" else ""
        assert copies.query(f"SELECT share_of, _exact FROM {{db}}.{name} {latest} ORDER BY id") == [
            (Decimal(third[:22]), {"share_of": third}),
            (1, {"share_of": long}),
            (5, {}),
        ], name


def test_odd_column_names_stay_names(copies):
    key, group, amount, other = "it's `key`", "group by\\", "_net %s?", "Count"
    copies.commit(
        f'CREATE TABLE items ("{key}" NUMBER(9) PRIMARY KEY, "{group}" VARCHAR2(9), "{amount}" NUMBER(9), '
        f'"{other}" NUMBER(9), count NUMBER(9), "a.b" NUMBER(9), "null" NUMBER(9))',
        *(f"INSERT INTO items VALUES ({id}, 'a', {id}, 2, 3, 4, 5)" for id in (1, 2, 3)),
    )
    measures = {"sum": [amount, other, "a.b"], "count": [group], "min": [key, "COUNT"], "max": [amount]}
    copies.configure(order_by=[group], group_by=[group], **measures)
    copies.sync()
    copies.commit(
        f'UPDATE items SET "{group}" = NULL, count = NULL WHERE "{key}" = 1',
        f'UPDATE items SET "{amount}" = 9, "a.b" = NULL, "null" = 6 WHERE "{key}" = 2',
        f'DELETE FROM items WHERE "{key}" = 3',
    )
    copies.sync()

    copies.assert_exact()
    copies.assert_counts_agree(2)


@pytest.mark.parametrize(
    ("target", "column", "options"),
    [
        ("replacing", "_version", {}),
        ("collapsing", "__sign", {}),
        ("coalescing", "_null_note", {}),
        ("append", "_operation", {}),
        ("append", "__arrives", {}),
        ("aggregating", "count", {"group_by": ["count"]}),
        ("aggregating", "count", {"sum": ["count"]}),
        ("aggregating", "min_amount", {"sum": ["min_amount"]}),
    ],
)
def test_a_column_that_has_the_name_of_an_engines_own_is_refused(copies, target, column, options):
    copies.commit(ITEMS.replace("due DATE", f'"{column}" NUMBER(9)'))
    copies.configure([target], **options)

    with pytest.raises(TableError, match=f"two columns named {column} "):
        copies.sync()


def test_without_a_load_a_changed_row_arrives_whole(copies):
    copies.commit(ITEMS, insert(1), insert(2), insert(3))
    copies.replica.configure(start={"load": False})
    copies.configure(ENGINES)
    copies.sync()
    copies.commit("UPDATE items SET note = 'paid' WHERE id = 1", "DELETE FROM items WHERE id = 2")
    copies.sync()

    copies.assert_exact(where="id = 1")


def test_the_count_check_finds_rows_that_were_removed_by_hand(copies):
    copies.start()
    for name in VARIANTS:
        copies.execute(f"ALTER TABLE {{db}}.{name} DELETE WHERE grp = 'a'")

    assert {name: (it.oracle, it.clickhouse) for name, it in copies.counts().items()} == dict.fromkeys(VARIANTS, (6, 4))
    assert all("Oracle has 6 rows" in it.problem for it in copies.statuses().values())


def test_a_table_may_lose_all_its_rows_in_oracle_but_not_by_hand(copies):
    copies.start()
    copies.commit("DELETE FROM items")
    copies.sync()
    copies.merge_parts()
    copies.sync()
    copies.assert_counts_agree(0)
    copies.commit(insert(1))
    copies.sync()
    copies.assert_exact()

    for name in VARIANTS:
        copies.execute(f"TRUNCATE TABLE {{db}}.{name}")
    copies.sync()
    copies.counts()

    assert copies.states() == dict.fromkeys(VARIANTS, "paused")
    assert all("was emptied" in it.problem for it in copies.statuses().values())
