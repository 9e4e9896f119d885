"""Whose rights the views read with, and what becomes of one that is dropped."""

import pytest

from redoline.operations.transfers.poll import restore_views
from redoline.runtime.waiting import waiter
from tests.support.replica import sinks_on


def views(replica):
    """Return each view's definer."""
    return dict(replica.query("SELECT name, definer FROM system.tables WHERE database = '{db}' AND engine = 'View'"))


@pytest.fixture
def history(replica):
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    replica.configure(tables=[{"source": "APP.T", "engine": "append"}])
    return replica


def test_new_views_read_with_redolines_rights(history):
    history.sync()

    assert views(history) == {"t_current": "default", "t_versions": "default"}


def test_views_that_read_with_their_readers_rights_go_on_so_until_the_config_says_otherwise(history):
    history.configure(target={"view_security": "invoker"})
    history.sinks = sinks_on(history.pipeline.clickhouse())
    history.sync()
    assert views(history) == {"t_current": "", "t_versions": ""}

    del history.config["target"]["view_security"]
    history.configure()
    history.sinks = sinks_on(history.pipeline.clickhouse())
    history.reload("t")
    assert views(history) == {"t_current": "", "t_versions": ""}

    history.configure(target={"view_security": "definer"})
    history.sync()

    assert views(history) == {"t_current": "default", "t_versions": "default"}


@pytest.mark.parametrize("is_paused", [False, True], ids=["live", "paused"])
def test_a_dropped_view_is_made_again_at_no_cost_to_other_steps(history, is_paused):
    history.sync()
    if is_paused:
        history.configure(tables=[{"source": "APP.T", "engine": "append", "audit": True}])
        history.load()
    sent = []
    with waiter(history.pipeline, history.sinks) as wait:
        wait.step()
        for view in views(history):
            history.client.execute(f"DROP VIEW {history.database}.{view}")
        wait.step()
        history.clickhouse.around_query = lambda sql, run: (sent.append(sql), run())
        wait.step()

    (look_up,) = [it for it in sent if "t_current" in it]
    assert "'t'" in look_up
    assert (history.rows("t"), len(history.query("SELECT * FROM {db}.t_versions"))) == ([(1,)], 1)


def test_a_view_that_the_user_put_in_its_place_is_left_alone(history):
    history.sync()
    history.client.execute(f"CREATE OR REPLACE VIEW {history.database}.t_current AS SELECT 7")
    history.client.execute(f"DROP VIEW {history.database}.t_versions")

    history.sync()

    assert (history.rows("t"), len(views(history))) == ([(7,)], 2)


def test_the_view_of_a_table_that_is_copied_once_is_made_again(history):
    history.configure(tables=[{"source": "APP.T", "mode": "snapshot"}])
    history.poll()
    history.client.execute(f"DROP VIEW {history.database}.t_current")

    restore_views(history.pipeline)

    assert history.rows("t") == [(1,)]
