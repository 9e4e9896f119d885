"""Verification finds what differs, on every engine, and nothing else."""

import itertools
from random import Random
from types import SimpleNamespace

import pytest

from redoline.core.errors import TableError
from redoline.operations.verification import comparison, verify
from tests.ddl.checks import thorough
from tests.engines.copies import insert
from tests.proving.support import SOME_ENGINES, alter, duplicate, journal, listed, numbered, roll
from tests.values.model import TYPES
from tests.values.support import copy
from tests.values.test_random_schemas import Table

SECRET = "sixteen characters"


@pytest.mark.parametrize("targets", SOME_ENGINES)
def test_each_kind_of_difference_is_listed_and_repaired_on_every_engine(copies, targets):
    replica = copies.replica
    copies.start(targets, order_by=["grp"])
    copies.commit("UPDATE items SET grp = 'z' WHERE id = 5", "DELETE FROM items WHERE id = 6", insert(7))
    copies.sync()

    for target in targets:
        alter(replica, target, "DELETE WHERE id = 1")
        alter(replica, target, "UPDATE amount = '2.01' WHERE id = 2")
        duplicate(replica, target, "99 AS id", "id = 3")
        duplicate(replica, target, "'y' AS grp", "id = 4" if target not in ("append",) else "0")
        expected = ["missing: id = 1", "changed: id = 2, in amount", "extra: id = 4, in grp", "extra: id = 99"]

        found = replica.verify(target)
        assert (target, listed(found)) == (target, [it for it in expected if target != "append" or "grp" not in it])
        assert "redoline repair" in replica.status(target).problem
        assert replica.repair(target).found.examples == found.found.examples
        assert [it[:2] for it in journal(replica, target)] == [("checksums", False), ("repair", True)]

    copies.assert_exact()
    copies.commit("UPDATE items SET amount = amount + 1", insert(99))
    copies.sync()
    copies.assert_exact()
    copies.assert_tidy()


@pytest.mark.parametrize("target", ["summing", pytest.param("aggregating", marks=thorough)])
def test_a_rollups_groups_are_compared_with_its_rows(copies, target):
    copies.start([target])
    copies.execute(f"INSERT INTO {{db}}.{target} (grp, amount) VALUES ('a', 0.01)")

    assert copies.replica.verify(target).found.wrong_groups == 1
    copies.replica.repair(target)
    copies.assert_exact()


@pytest.mark.parametrize(
    ("target", "later"),
    [
        ("replacing", "bitNot(toUInt128(0)) AS _version"),
        pytest.param("append", "999999999999 AS _commit_scn", marks=thorough),
    ],
)
def test_a_repair_outranks_any_version_and_later_changes_outrank_it(copies, target, later):
    copies.start([target])
    duplicate(copies.replica, target, f"'wrong' AS note, {later}", "id = 2")

    assert listed(copies.replica.repair(target)) == ["changed: id = 2, in note"]
    copies.commit("UPDATE items SET note = 'later' WHERE id = 2")
    copies.sync()
    copies.assert_exact()


@pytest.mark.parametrize("oracle_options", [{}, pytest.param({"character_set": "WE8MSWIN1252"}, marks=thorough)])
def test_both_databases_spell_every_type_alike_and_no_change_hides(replica):
    random = Random(1)
    table = Table(replica, random, TYPES, ["n"])
    for _ in range(40):
        table.insert()
    replica.commit("GRANT EXECUTE ON SYS.DBMS_CRYPTO TO cdc")
    copy(replica)

    for name, it in table.types.items():  # Oracle writes the rest with an exponent, and such rows are fetched
        if it.declared in ("NUMBER", "FLOAT"):
            replica.commit(f"UPDATE t SET {name} = n / 7 WHERE TO_CHAR({name}, 'TM9') LIKE '%E%'")
    found = replica.verify("t").found
    assert (found.rows, found.differences) == (40, "")
    assert found.fetched <= 40, "only checksums were fetched"
    assert not replica.verify("t", "sums").found.differences

    replica.client.execute(f"OPTIMIZE TABLE {replica.database}.t FINAL")
    rows = {}
    for name in table.types:
        taken = ", ".join(map(str, [0, *rows]))
        rows[
            replica.client.value(
                f"SELECT min(n) FROM {replica.database}.t WHERE {name} IS NOT NULL AND n NOT IN ({taken})"
            )
        ] = name
    alter(
        replica,
        "t",
        "UPDATE " + ", ".join(f"{name} = if(n = {n}, NULL, {name})" for n, name in rows.items()) + " WHERE 1",
    )
    assert listed(replica.verify("t")) == [f"changed: n = {n}, in {name}" for n, name in sorted(rows.items())]


def test_null_empty_text_and_the_last_digits_of_a_number_are_told_apart(replica):
    numbered(replica, 4, "id NUMBER(9) PRIMARY KEY, note VARCHAR2(9), share_of NUMBER", "LEVEL, NULL, LEVEL / 7")
    alter(replica, "t", "UPDATE note = '' WHERE id = 1")
    alter(replica, "t", "UPDATE _exact = map() WHERE id = 2")
    alter(replica, "t", "UPDATE share_of = share_of + toDecimal256('0.00000000000000000001', 20) WHERE id = 3")

    assert listed(replica.verify("t")) == [
        "changed: id = 1, in note",
        "changed: id = 2, in share_of",
        "changed: id = 3, in share_of",
    ]
    assert replica.verify("t", "sums").found.wrong_sums == ("share_of",)


@thorough
def test_sums_are_exact_past_oracles_38_digits(replica):
    numbered(replica, 3, "id NUMBER(9) PRIMARY KEY, v NUMBER", "LEVEL, DECODE(LEVEL, 1, 1E50, 2, 1E-20, -3)")
    assert replica.verify("t", "sums").problem(replica.route("t")) is None

    alter(replica, "t", "UPDATE v = 0 WHERE id = 2")
    assert "another sum of v" in replica.verify("t", "sums").problem(replica.route("t"))


def test_filters_masks_and_types_are_respected(replica):
    replica.configure(hash_secret=SECRET)
    numbered(
        replica,
        20,
        "id NUMBER PRIMARY KEY, mail VARCHAR2(20), pin NUMBER(4), small NUMBER, due DATE, "
        "tag RAW(4), doc CLOB, gone DATE",
        "LEVEL, 'secret' || LEVEL, LEVEL, LEVEL * 10, DATE '2026-01-01' + LEVEL, HEXTORAW('AB'), 'text', SYSDATE",
        filter="id > 2",
        exclude_columns=["gone"],
        columns={
            "id": {"type": "String"},
            "mail": {"mask": "hash"},
            "pin": {"mask": "blank"},
            "small": {"type": "Int8", "on_unfit": "set_aside", "name": "tiny"},
            "due": {"type": "String"},
            "tag": {"type": "hex"},
        },
    )
    assert (replica.verify("t").found.rows, listed(replica.verify("t"))) == (10, [])
    assert not replica.verify("t", "sums").found.differences

    changes = {"mail": "'x'", "pin": "1", "tiny": "1", "due": "'2026'", "tag": "'ac'", "doc": "'texT'"}
    for id, (name, value) in enumerate(changes.items(), 3):
        alter(replica, "t", f"UPDATE {name} = {value} WHERE id = '{id}'")
    assert listed(replica.repair("t")) == [f"changed: id = {id}, in {name}" for id, name in enumerate(changes, 3)]
    assert listed(replica.verify("t")) == []


@thorough
def test_a_hashed_key_is_repaired_without_ever_being_stored(replica):
    replica.configure(hash_secret=SECRET)
    columns = "mail VARCHAR2(20) PRIMARY KEY, n NUMBER(9)"
    numbered(replica, 5, columns, "'secret' || LEVEL, LEVEL", columns={"mail": {"mask": "hash"}})
    before = replica.rows("t")
    alter(replica, "t", "DELETE WHERE n = 1")
    alter(replica, "t", "UPDATE n = 0 WHERE n = 2")
    duplicate(replica, "t", "'other' AS mail", "n = 3")

    assert replica.repair("t").found.differences == "1 missing, 1 extra, 1 changed"
    assert replica.rows("t") == before
    assert "secret" not in str(replica.storage)


@thorough
def test_few_rows_cross_the_network(replica, monkeypatch):
    monkeypatch.setattr(comparison, "_FAN_OUT", 8)
    numbered(replica, 4000)
    alter(replica, "t", "UPDATE note = if(id = 7, 'n8', 'n7') WHERE id IN (7, 8)")

    found = replica.verify("t")
    assert listed(found) == ["changed: id = 7, in note", "changed: id = 8, in note"]
    assert found.found.fetched < 80


KEYS = {
    "number": ("k NUMBER PRIMARY KEY", "(LEVEL - 20) / 8"),
    "time": ("k TIMESTAMP(3) WITH LOCAL TIME ZONE PRIMARY KEY", "TIMESTAMP '2026-01-01 00:00:00.5' + LEVEL / 3"),
    "binary": ("k RAW(4) PRIMARY KEY", "HEXTORAW(LPAD(LEVEL * 2, 2, '0'))"),
    "text": ("k NVARCHAR2(9) PRIMARY KEY", "CHR(65 + MOD(LEVEL, 9)) || UNISTR('\\20AC') || LEVEL"),
    "two columns": ("j CHAR(3), k NUMBER(9), PRIMARY KEY (j, k)", "MOD(LEVEL, 2) || 'é', LEVEL"),
    "none": ("k NUMBER(9)", "LEVEL"),
}


@pytest.mark.parametrize("kind", [pytest.param(it, marks=() if it == "two columns" else thorough) for it in KEYS])
def test_slices_cover_each_row_once_whatever_the_key(replica, monkeypatch, kind):
    monkeypatch.setattr(verify, "FIRST_SLICE_ROWS", 3)
    columns, values = KEYS[kind]
    numbered(replica, 45, f"n NUMBER(9), {columns}", f"LEVEL, {values}")
    alter(replica, "t", "DELETE WHERE n % 9 = 0")

    done = replica.repair("t")
    assert (done.found.rows, done.found.differences, done.stopped) == (45, "5 missing", None)
    assert done.slices > 2
    assert replica.query("SELECT count(), sum(n) FROM {db}.t_current") == [(45, 1035)]


def test_a_pass_outlasts_the_undo_and_goes_on_where_its_time_ran_out(replica, monkeypatch):
    monkeypatch.setattr(verify, "FIRST_SLICE_ROWS", 4)
    numbered(replica, 90)
    alter(replica, "t", "DELETE WHERE id IN (1, 90)")
    now, ticks = [0], itertools.count()
    monkeypatch.setattr(verify, "time", SimpleNamespace(monotonic=lambda: now[0] + next(ticks) / 99))

    def after_a_slice(route, so_far):
        replica.commit(
            f"UPDATE t SET note = 'at {so_far.slices}' WHERE id BETWEEN 2 AND 89", "BEGIN sandbox.expire_undo; END;"
        )
        now[0] += 60

    first = replica.verify("t", deadline=100, on_slice=after_a_slice)
    assert (first.slices, first.found.rows, first.found.missing) == (2, 20, 1)
    assert "the time ran out" in first.problem(replica.route("t"))

    replica.commit("BEGIN sandbox.fail_next(1555, 'STANDARD_HASH'); END;")
    second = replica.verify("t", on_slice=after_a_slice)
    # Keys are not stored, so each run lists those that it has found itself.
    assert (second.found.rows, second.found.missing, listed(second)) == (90, 2, ["missing: id = 90"])
    assert second.first_scn == first.first_scn < second.last_scn


@thorough
def test_ddl_during_a_comparison_raises_no_alarm(replica):
    numbered(replica, 5, "id NUMBER(9) PRIMARY KEY, a NUMBER(9), b NUMBER(9)", "LEVEL, 1, 2")

    def swap_names(user, sql):
        if "STANDARD_HASH" in sql:
            replica.oracle.before_statement = None
            replica.commit(*(f"ALTER TABLE t RENAME COLUMN {it}" for it in ("a TO c", "b TO a", "c TO b")))

    replica.oracle.before_statement = swap_names
    assert listed(replica.verify("t")) == []
    assert [it[2] for it in journal(replica, "t", "ddl")][-1] == "ALTER TABLE t RENAME COLUMN c TO b"


def test_what_cannot_be_compared_does_not_pass(orders):
    orders.commit(*["BEGIN sandbox.fail_next(1555, 'STANDARD_HASH'); END;"] * 4)
    assert "ORA-01555" in orders.verify("orders").problem(orders.route("orders"))

    orders.configure(capture={"skip_users": ["batch"]})
    for attempt in (orders.verify, orders.repair):
        with pytest.raises(TableError, match="cannot be compared"):
            attempt("orders")


def test_the_rolling_comparison_heals_a_wrong_value_and_counts_that(orders):
    alter(orders, "orders", "UPDATE status = 'odd' WHERE id = 2")

    assert roll(orders).differences == "1 changed"

    orders.assert_equal("orders")
    assert orders.status("orders").totals.heals_by_repair == 1
    assert "the rolling comparison found 1 changed" in orders.status("orders").last_heal
    assert [it[0] for it in journal(orders, "orders")] == ["rolling"]


def test_no_comparison_keeps_the_key_of_a_row_that_the_filter_leaves_out(replica, monkeypatch):
    monkeypatch.setattr(verify, "FIRST_SLICE_ROWS", 10)
    replica.configure(verify={"rolling_rows": 10, "slice_seconds": 1000})
    keys = "'k' || TO_CHAR(100 + LEVEL) || CASE WHEN LEVEL IN (2, 4, 59) THEN 'shown' ELSE 'hidden' END"
    numbered(replica, 60, "id VARCHAR2(20) PRIMARY KEY, n NUMBER(9)", f"{keys}, LEVEL", filter="n IN (2, 4, 59)")
    alter(replica, "t", "DELETE WHERE n = 59")

    def stop_after_two_slices(route, so_far):
        assert "hidden" not in str(replica.storage)
        if so_far.slices == 2:
            raise TableError("Stopped.", remedy="Run again.")

    assert replica.verify("t", on_slice=stop_after_two_slices).stopped
    assert "hidden" not in str(replica.storage)
    resumed = replica.verify("t")
    assert (resumed.found.rows, listed(resumed)) == (3, ["missing: id = k159shown"])
    assert resumed.slices > 2

    for _ in range(6):
        roll(replica)
        assert "hidden" not in str(replica.storage)
    assert len(replica.rows("t")) == 3
