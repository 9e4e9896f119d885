import math
from datetime import UTC, datetime

import dagster as dg
import pytest

from dagster_redoline.health.pruning import prune
from dagster_redoline.naming import load_key, today
from dagster_redoline.storage.instance import open_instance
from tests.health.test_reporting import Deployment

ORDERS = ("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, amount NUMBER(9))", "INSERT INTO orders VALUES (1, 1)")


def test_pruning_levels_off_in_postgresql(replica, postgres):
    replica.commit(*ORDERS)
    replica.configure(health={"dedicated_home": True})
    with open_instance(postgres.home(replica.directory / "home")) as instance:
        deployment = Deployment(replica, instance)

        def events_after_pruning():
            deployment.change("UPDATE orders SET amount = amount + 1")
            shown = deployment.shown()
            assert prune(instance, deployment.pipeline, datetime.now(UTC), math.inf)
            assert deployment.shown() == shown
            return postgres.rows("SELECT count(*) FROM event_logs")

        assert events_after_pruning() == events_after_pruning()


@pytest.mark.parametrize(
    ("home", "health", "deletes_runs", "deletes_runless"),
    [(".redoline", {}, True, True), ("theirs", {}, False, False), ("theirs", {"keep_days": 3}, True, False)],
)
def test_a_users_own_instance_loses_only_what_the_config_asks_for(replica, home, health, deletes_runs, deletes_runless):
    replica.commit(*ORDERS)
    replica.configure(health=health)
    with open_instance(replica.directory / home) as instance:
        deployment = Deployment(replica, instance)
        deployment.change("UPDATE orders SET amount = 2")
        instance.add_run(dg.DagsterRun("redoline_eu_capture", status=dg.DagsterRunStatus.SUCCESS))
        shown = deployment.shown()

        assert prune(instance, deployment.pipeline, datetime.now(UTC), math.inf)

        others = set() if deletes_runs else {"redoline_capture", "redoline_check"}
        assert {it.job_name for it in instance.get_runs()} == {"redoline_eu_capture", "redoline_load"} | others
        assert [it["updates"] for it in deployment.figures()].count(1) == (0 if deletes_runless else 1)
        assert len(instance.get_materialized_partitions(load_key("redoline", deployment.route))) == 8
        assert deployment.shown() == shown
        deployment.change("UPDATE orders SET amount = 3")
        assert (deployment.shown(), instance.get_materialized_partitions(deployment.key)) == (shown, {today()})
