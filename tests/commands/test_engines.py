"""Every engine through its IO manager, and `plan` and `erase`, on a real Dagster instance."""

import dagster as dg

from dagster_redoline.jobs import Jobs
from dagster_redoline.resources import Progress
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.destinations.clickhouse.engines import ENGINES
from tests.commands.test_sync import run
from tests.engines.copies import ITEMS, entry, insert


def has_passed(replica, target, check):
    key = dg.AssetCheckKey(dg.AssetKey(["redoline", replica.database, target]), check)
    with open_instance(replica.directory / ".redoline") as instance:
        return instance.get_latest_asset_check_evaluation_record(key).evaluation.passed


def test_every_engine_is_planned_loaded_checked_and_rebuilt(replica):
    replica.commit(ITEMS, insert(1), insert(2))
    replica.configure(tables=list(map(entry, ENGINES)))
    planned = run(replica, "plan").stdout
    assert (planned.count("): create"), planned.count("CREATE TABLE")) == (len(ENGINES), len(ENGINES))
    assert replica.query("SELECT name FROM system.databases WHERE name = '{db}'") == []

    run(replica, "sync")
    assert all(has_passed(replica, name, "row_count") for name in ENGINES)
    assert has_passed(replica, "collapsing", "sign_sums")

    replica.client.execute(f"INSERT INTO {replica.database}.collapsing (id, _sign) VALUES (9, -1)")
    replica.configure(tables=[entry("collapsing")])
    with open_instance(replica.directory / ".redoline") as instance:
        jobs = Jobs(instance, open_pipeline(instance, replica.path), Progress())
        (problem,) = jobs.count(jobs.prepare())
    assert "add up to neither 0 nor 1" in problem
    assert [has_passed(replica, "collapsing", it) for it in ("row_count", "sign_sums")] == [True, False]

    replica.configure(tables=[entry("collapsing", order_by=["grp"])])
    assert "`order_by` changes from [] to [grp]." in run(replica, "plan").stdout
    run(replica, "reload", "collapsing")
    assert has_passed(replica, "collapsing", "sign_sums")

    replica.configure(tables=[entry("collapsing", order_by=["nope"])])
    assert "has no column nope" in run(replica, "plan", status=1).stdout


def test_erase_catches_up_and_goes_on_past_a_target_that_cannot_be_erased(replica):
    replica.commit(ITEMS, insert(1), insert(2))
    replica.configure(tables=[entry("append"), entry("soft")])
    run(replica, "sync")
    replica.commit("DELETE FROM items WHERE id = 1")

    assert "engine append, which cannot erase" in run(replica, "erase", "APP.ITEMS", status=1).stderr
    assert replica.query("SELECT id FROM {db}.soft") == [(2,)]
    assert "erased" in run(replica, "erase", "soft").stdout
