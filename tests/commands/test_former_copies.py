"""What the config comes to hide does not stay unnoticed in the copy that a renamed table has left behind."""

import re

import dagster as dg
import pytest

from dagster_redoline.home import home_for
from dagster_redoline.sensor import replication_sensor
from dagster_redoline.storage.instance import open_instance
from tests.commands.test_hidden_values import Commands
from tests.routes.test_hiding_later import HIDINGS, PEOPLE, SETTING_ASIDE, person, traces


def tick_the_sensor(replica):
    with open_instance(home_for(replica.path)) as instance:
        replication_sensor("redoline", replica.path, [], []).evaluate_tick(dg.build_sensor_context(instance))


@pytest.mark.parametrize(
    ("source", "mode", "is_up"),
    [("APP.%", "cdc", False), ("APP.STAFF", "cdc", False), ("APP.%", "poll", False), ("APP.%", "cdc", True)],
    ids=["gone", "unnamed", "polled", "under up"],
)
def test_a_reload_does_not_pass_over_the_copy_under_a_former_name(replica, source, mode, is_up):
    run, entry = Commands(replica), {"source": "APP.%", "mode": mode, "columns": SETTING_ASIDE}
    replica.commit(PEOPLE, person(1), person(2, age=999))
    replica.configure(tables=[entry], archive={"path": "archive"})
    run("sync")
    replica.commit("ALTER TABLE people RENAME TO staff")
    run("sync")
    run("reload", "staff")  # it hides nothing yet
    assert {"people", "people_exceptions"} <= set(traces(replica))

    replica.configure(tables=[entry | {"source": source} | HIDINGS["exclusion"]])
    run("reload", "staff", status=1)
    replica.client.execute(re.search(r"DROP\s+TABLE\s+\S+", run.output)[0])
    if is_up:
        tick_the_sensor(replica)
    else:
        run("sync")

    assert traces(replica) == []
