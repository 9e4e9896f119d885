from dataclasses import replace

import pytest

from redoline.runtime import coordinator
from redoline.sources.oracle.logminer import idle, reading
from redoline.state.holds import AT_ONCE
from redoline.state.records import Hold
from tests.benchmarks.costs import Overlapping, cost_of, following, mining_with

EVENTS = "SELECT _commit_scn, _position, _operation, _before_id, id, note FROM {db}."
without_heartbeat = pytest.mark.parametrize("oracle_options", [{"heartbeat_seconds": None}], ids=[""])


@pytest.fixture
def step(replica, monkeypatch):
    """The writer's step, for a loaded table T. Oracle writes no redo of its own in between."""
    monkeypatch.setattr(idle, "_LONGEST_SECONDS", 3600)
    replica.configure(upload={"interval_seconds": 0})
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY)")
    replica.load()
    with following(replica) as step:
        while not any(it.is_live for it in replica.pipeline.state.cursors().values()):
            step()
        step()
        yield step


@without_heartbeat
def test_nothing_is_mined_until_somebody_commits(replica, step):
    assert cost_of(replica, lambda: [step(), step()]).passes == 0

    replica.commit("INSERT INTO t VALUES (1)")
    step()

    assert replica.rows("t") == [(1,)]


@without_heartbeat
def test_ddl_which_is_no_user_commit_is_found_when_the_lull_has_run_out(replica, step, monkeypatch):
    replica.app.execute("TRUNCATE TABLE t")
    assert cost_of(replica, step).passes == 0

    monkeypatch.setattr(idle, "_LONGEST_SECONDS", 0)

    assert cost_of(replica, step).passes > 0


def open_long_transaction(replica, step):
    long = replica.oracle.session()
    long.execute("INSERT INTO t SELECT -LEVEL FROM dual CONNECT BY LEVEL <= 100")
    replica.commit("INSERT INTO t VALUES (1)", "ALTER SYSTEM SWITCH LOGFILE")
    step()
    return long


@without_heartbeat
def test_a_long_open_transaction_adds_no_rows_and_no_older_log_to_a_window(replica, step):
    long = open_long_transaction(replica, step)
    long.execute("INSERT INTO t SELECT -100 - LEVEL FROM dual CONNECT BY LEVEL <= 100")
    replica.commit("INSERT INTO t VALUES (2)", "ALTER SYSTEM SWITCH LOGFILE")
    with_its_changes = cost_of(replica, step)
    replica.commit("INSERT INTO t VALUES (3)")
    later = cost_of(replica, step)
    long.commit()
    step()

    assert with_its_changes.passes == later.passes == 1
    assert with_its_changes.rows_mined < 15
    assert later.redo_bytes < 5000  # each of the older logs has over 20,000
    replica.assert_equal("t")


@without_heartbeat
def test_a_transaction_that_is_still_listed_as_open_after_its_commit_is_not_lost(replica, step, monkeypatch):
    long, read_head = open_long_transaction(replica, step), coordinator.read_head
    listed = replica.pipeline.state.cursors()[replica.route("t").id].position.open
    monkeypatch.setattr(
        coordinator, "read_head", lambda *it, **how: replace(read_head(*it, **how), open_transactions=listed)
    )
    long.commit()
    step()

    replica.assert_equal("t")


@pytest.mark.parametrize("oracle_options", [{}, {"threads": 2}], ids=str)
def test_parts_mined_side_by_side_and_written_early_give_the_same_copy_and_history(replica, monkeypatch):
    def entry(name, engine="append"):
        return {"source": "APP.T", "target": name, "engine": engine} | {"before_images": engine == "append"}

    work, long = Overlapping(replica), replica.oracle.session()
    replica.configure(tables=[entry("alone"), entry("together"), entry("t", "replacing")], source={"max_sessions": 3})
    replica.sync()
    long.execute("INSERT INTO t VALUES (-1, 9, 'in every part')")
    work.fill_logs(3, 60)
    long.execute("UPDATE t SET id = -2 WHERE id = -1")
    work.fill_logs(3, 60)
    long.commit()

    hold(replica, "together", "t")
    with mining_with(replica, 1):
        replica.catch_up()
    hold(replica, "alone")
    monkeypatch.setattr(reading, "SLICE_ROWS", 40)
    replica.configure(source={"fetch_size": 30})
    replica.catch_up()

    assert 1 < replica.oracle.counters.peak_sessions["CDC"] <= 3
    assert replica.query(EVENTS + "together") == replica.query(EVENTS + "alone")
    replica.assert_equal("t")
    replica.assert_equal("t", "together")


def hold(replica, *targets):
    replica.pipeline.state.save_holds({replica.route(it).id: Hold(scn=AT_ONCE, token="") for it in targets})
