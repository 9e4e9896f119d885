"""Tables that discovery cannot take in, and tables that take each other's names."""

import pytest

from redoline.discovery.manifest import discover
from redoline.operations.preflight import check_everything
from tests.ddl.checks import run
from tests.ddl.test_policy import HIDING, PEOPLE, SECRET, person


def table(name):
    return f"CREATE TABLE {name} (id NUMBER(9) PRIMARY KEY)"


@pytest.mark.parametrize(
    ("first", "newcomer"),
    [("rate", "rate_current"), ("rate_current", "rate"), ("rate", "redoline_status")],
)
def test_only_the_newcomer_is_refused_a_name_that_is_taken(replica, first, newcomer):
    run(replica, table(first))

    run(replica, table(newcomer), table("other"), f"INSERT INTO {first} VALUES (1)")

    assert (replica.rows(first), replica.rows("other")) == ([(1,)], [])
    ((source, problem),) = replica.pipeline.state.manifest().refused.items()
    assert (source, "`target`" in problem) == (f"APP.{newcomer.upper()}", True)
    assert [it.problem for it in check_everything(replica.pipeline)[1] if it.blocks] == problem.splitlines()[:1]

    replica.configure(tables=["APP.%", {"source": source, "target": "elsewhere"}])
    replica.sync()
    assert (replica.rows("elsewhere"), replica.pipeline.state.manifest().refused) == ([], {})


def test_a_namesake_in_another_schema_is_refused_even_if_it_is_older(replica):
    replica.commit("CREATE USER abc IDENTIFIED BY x", table("abc.rate"), "GRANT SELECT, FLASHBACK ON abc.rate TO cdc")
    run(replica, table("rate"))

    replica.configure(tables=["ABC.%", "APP.%"])
    run(replica, "INSERT INTO rate VALUES (1)")

    assert replica.rows("rate") == [(1,)]
    assert list(replica.pipeline.state.manifest().refused) == ["ABC.RATE"]


def test_entries_that_name_nothing_stop_no_other_table(orders):
    orders.configure(tables=["APP.NOPE", "APP.ORDERS", "NOPE.%"])

    run(orders, "DELETE FROM orders WHERE id = 1")

    orders.assert_equal("orders")
    assert list(orders.pipeline.state.manifest().refused) == ["APP.NOPE", "NOPE.%"]


def test_a_name_that_becomes_ambiguous_keeps_its_table(replica):
    replica.configure(tables=["APP.%", {"source": "app.emp", "target": "staff"}])
    run(replica, table('"Emp"'))

    run(replica, table('"emp"'), 'INSERT INTO "Emp" VALUES (1)')

    manifest = discover(replica.pipeline)
    assert ([it.name for it in manifest.routes], replica.rows("staff")) == (["staff"], [(1,)])
    assert "could mean" in manifest.refused['APP."emp"']


@pytest.mark.parametrize("source", ["APP.PEOPLE", "APP.PEO%"])
def test_a_table_swaps_names_with_a_masked_one(replica, source):
    replica.configure(hash_secret="0123456789abcdef", tables=["APP.%", {"source": source, **HIDING}])
    run(replica, PEOPLE, PEOPLE.replace("people", "other"), person(1), "INSERT INTO other (id) VALUES (2)")

    run(replica, "RENAME people TO spare", "RENAME other TO people", "RENAME spare TO other", person(3, "other"))

    for target, ids in {"people": [2], "other": [1, 3]}.items():
        assert (replica.status(target).state, replica.status(target).problem) == ("live", None)
        assert [row[0] for row in replica.rows(target)] == ids
        assert SECRET not in str(replica.rows(target))


def test_a_polled_table_swaps_names_with_a_masked_one(replica):
    polling = {"mode": "poll", "cursor": "id"}
    entries = [{"source": "APP.%", **polling}, {"source": "APP.PEOPLE", **polling, **HIDING}]
    replica.configure(hash_secret="0123456789abcdef", tables=entries)
    replica.commit(PEOPLE, PEOPLE.replace("people", "other"), person(1))
    replica.poll()

    replica.commit("RENAME people TO spare", "RENAME other TO people", "RENAME spare TO other")
    replica.poll()

    assert ([row[0] for row in replica.rows("other")], replica.rows("people")) == ([1], [])
    assert SECRET not in str(replica.rows("other"))
