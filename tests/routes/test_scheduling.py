"""Which runs the sensor launches. No daemon runs them."""

import dagster as dg
import pytest

from dagster_redoline.naming import PURPOSE_TAG
from dagster_redoline.run_requests import RunRequests
from redoline.discovery.manifest import discover
from redoline.state.holds import AT_ONCE, set_holds
from tests.routes.support import archive


class Sensor:
    def __init__(self, replica, instance):
        self.replica, self.instance = replica, instance

    def tick(self, status=dg.DagsterRunStatus.SUCCESS):
        """Return the tables of each run that is asked for, by its purpose. The runs are then in this status."""
        pipeline = self.replica.pipeline
        discover(pipeline)
        requests = list(RunRequests(self.instance, pipeline, pipeline.state.all_routes(), {"redoline_archive"}))
        for it in requests:
            assert it.job_name != "redoline_capture" or not it.asset_selection or it.asset_check_keys == []
            self.instance.add_run(dg.DagsterRun(job_name=it.job_name, tags=it.tags, status=status))
        return {
            it.tags[PURPOSE_TAG].removeprefix("redoline/"): [key.path[-1] for key in it.asset_selection or ()]
            for it in requests
        }


@pytest.fixture
def sensor(replica):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")
    with dg.DagsterInstance.ephemeral() as instance:
        yield Sensor(replica, instance)


def polled(**minutes):
    return [{"source": "APP.ORDERS", "target": it, "mode": "poll", "poll_minutes": n} for it, n in minutes.items()]


def test_each_table_is_polled_by_its_own_clock_and_a_first_poll_holds_up_no_other(replica, sensor):
    replica.configure(tables=polled(often=1e-9, seldom=60))
    assert sensor.tick() == {"first poll": ["often", "seldom"]}
    replica.poll()

    replica.configure(tables=polled(often=1e-9, seldom=60, new=60))
    assert sensor.tick(dg.DagsterRunStatus.STARTED) == {"poll": ["often"], "first poll": ["new"]}
    assert sensor.tick() == {}


def test_a_schedule_or_a_pause_holds_polls_back(replica, sensor):
    replica.configure(tables=polled(a=1e-9, b=1e-9))
    replica.poll()
    set_holds(replica.pipeline.state, replica.pipeline.locks, [replica.route("b")], AT_ONCE)
    assert sensor.tick() == {"poll": ["a"]}
    replica.configure(schedule={"every_minutes": 60})
    assert sensor.tick() == {}


def test_a_poll_that_crashes_waits_for_its_next_turn(replica, sensor):
    replica.configure(tables=polled(orders=60))
    replica.sinks = {"replacing": None}
    with pytest.raises(AttributeError):
        replica.poll()
    assert sensor.tick() == {}


def test_a_schedule_replaces_the_standing_writer_except_in_business_hours(replica, sensor):
    replica.configure(schedule={"every_minutes": 60})
    assert sensor.tick().keys() == {"load"}
    replica.load()
    assert sensor.tick() == {"catch up": ["orders"]}
    replica.sync()
    replica.counts("orders")
    replica.clickhouse.around_query = lambda sql, run: pytest.fail(sql)
    assert sensor.tick() == {}

    replica.configure(schedule={"every_minutes": 1e-9})
    assert sensor.tick() == {"catch up": ["orders"]}
    replica.configure(schedule={"business_hours": "00:00-24:00 Europe/Berlin"})
    assert sensor.tick() == {"capture": []}


def test_the_archive_is_tended_now_and_then_without_waking_clickhouse(replica, sensor):
    replica.configure(archive={"path": "archive"})
    replica.sync()
    archive(replica)
    assert "archive" in sensor.tick()
    assert "archive" not in sensor.tick()

    queries = []
    replica.clickhouse.around_query = lambda sql, run: (queries.append(sql), run())
    archive(replica)
    assert queries == []


def test_a_round_of_the_rolling_comparison_is_launched_after_a_rest(replica, sensor):
    replica.sync()
    assert "rolling" not in sensor.tick()

    replica.configure(verify={"rolling_minutes": 1e-9})
    assert "rolling" in sensor.tick(dg.DagsterRunStatus.STARTED)
    assert "rolling" not in sensor.tick()
