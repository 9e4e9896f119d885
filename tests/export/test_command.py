import threading

import dagster as dg
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from dagster_redoline.cli import app
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.state.holds import AT_ONCE, set_holds
from tests.export.support import Store, ids, is_data_query
from tests.support.processes import eventually, kill_group, running


def command(store, *arguments):
    done = CliRunner().invoke(app, ["export", *map(str, arguments), "-c", str(store.replica.path)])
    assert done.exit_code == 0, (done.output, done.exception)
    return done.output


def test_a_kill_in_the_middle_leaves_the_earlier_export_and_nothing_else(orders):
    store, folder = Store(orders), orders.directory / "out"
    store.numbers()
    nightly = {"name": "nightly", "tables": ["APP.ORDERS", "numbers"], "to": "out"}
    orders.configure(source={"dsn": "not-a-dsn"}, exports=[nightly])
    arguments = ("APP.ORDERS", "numbers", "--to", folder)
    assert "orders.parquet: 2 rows" in command(store, *arguments)
    (folder / "notes.txt").write_text("mine")
    earlier, beside = {it: it.read_bytes() for it in folder.iterdir()}, set(orders.directory.iterdir())
    store.run("INSERT INTO {db}.numbers VALUES (400, 0)")

    is_halfway, is_killed = threading.Event(), threading.Event()
    store.before(lambda sql: is_data_query(sql) and "numbers" in sql, lambda: (is_halfway.set(), is_killed.wait(60)))
    with running("export", *arguments, cwd=orders.directory) as process:
        eventually(lambda: is_halfway.is_set() or process.poll() is not None)
        kill_group(process)
    is_killed.set()

    assert is_halfway.is_set()
    assert {it: it.read_bytes() for it in folder.iterdir()} == earlier
    assert set(orders.directory.iterdir()) == {*beside, orders.directory / "output.log"}
    command(store, "--name", "nightly")
    assert ids(pq.read_table(folder / "numbers.parquet")) == list(range(401))
    with open_instance(orders.directory / ".redoline") as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(["redoline", "exports", "nightly"]))
    assert event.asset_materialization.metadata["dagster/row_count"].value == 403


def test_without_a_path_the_first_rows_are_shown_as_inert_text(store):
    query = r"SELECT number AS id, '[red]\x1b[2J' AS text, NULL AS nothing FROM system.numbers"

    lines = command(store, "--query", query, "--rows", 2).splitlines()

    assert lines[0] == "query: the first 2 rows"
    assert [it.split() for it in lines[3:]] == [[number, r"[red]\x1b[2J", "NULL"] for number in "01"]


def test_the_command_asks_who_reads_a_formula(store):
    path = store.directory / "out.csv"
    arguments = ("--query", "SELECT '=1+1' AS text", "--to", str(path))

    asked = CliRunner().invoke(app, ["export", *arguments, "-c", str(store.replica.path)])

    assert (asked.exit_code, path.exists()) == (1, False)
    assert "--no-escape-formulas" in asked.output
    command(store, *arguments, "--no-escape-formulas")
    assert path.read_text() == '"text"\n"=1+1"\n'


@pytest.mark.slow
def test_an_export_of_a_table_that_is_behind_says_so_and_fails(replica):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)", "INSERT INTO orders VALUES (1)")

    def export(*arguments):
        return CliRunner().invoke(app, ["export", *arguments, "-c", str(replica.path)])

    path, query = replica.directory / "out.csv", ("--query", "SELECT id FROM orders_current")
    with open_instance(replica.directory / ".redoline") as instance:
        replica.pipeline = open_pipeline(instance, replica.path)
        replica.sync()
        set_holds(replica.pipeline.state, replica.pipeline.locks, [replica.route("orders")], AT_ONCE)
        paused, preview = export("APP.ORDERS", "--to", str(path)), export("APP.ORDERS")
        assert (paused.exit_code, len(path.read_text().splitlines())) == (1, 2)
        assert all("paused by `redoline pause`" in it.stderr for it in (paused, preview))

        set_holds(
            replica.pipeline.state, replica.pipeline.locks, [replica.route("orders")], replica.status("orders").scn
        )
        quiesced = export("APP.ORDERS", "--to", str(path))
        assert (quiesced.exit_code, "quiesced at SCN" in quiesced.stderr) == (0, True)
        set_holds(replica.pipeline.state, replica.pipeline.locks, [replica.route("orders")], None)

    replica.configure(health={"lag_warn_seconds": 0, "lag_fail_seconds": 0})
    stale, allowed = export(*query, "--to", str(path)), export(*query, "--to", str(path), "--allow-stale")
    assert (stale.exit_code, allowed.exit_code) == (1, 0)
    assert all("may lack what Oracle has committed" in it.stderr for it in (stale, allowed))
