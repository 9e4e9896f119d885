"""The commands, each in a process of its own, on a real Dagster instance."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import dagster as dg
import oracledb
import pytest
import yaml

from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.core.errors import RedolineError
from redoline_sandbox.compare import clickhouse_rows, oracle_rows
from tests.support.processes import eventually, free_port, redoline, running

ORDERS = "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, status VARCHAR2(9))"


def run(replica, *arguments, status=0):
    result = redoline(*arguments, cwd=replica.directory)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def stored_cursors(replica):
    with open_instance(replica.directory / ".redoline") as instance:
        return open_pipeline(instance, replica.path).state.cursors()


def test_a_plain_scripts_tables_arrive_through_the_sandbox_command(tmp_path):
    path = tmp_path / "box" / "redoline.yaml"
    with running("sandbox", "box", cwd=tmp_path):
        eventually(path.exists)
        config = yaml.safe_load(path.read_text())
        dsn, clickhouse = config["source"]["dsn"], SimpleNamespace(**config["target"])
        connection = oracledb.connect(user="app", password="app", dsn=dsn)
        cursor = connection.cursor()
        cursor.execute("CREATE TABLE sales (id NUMBER PRIMARY KEY, amount NUMBER(12,2), note VARCHAR2(40), sold DATE)")
        for start in range(0, 10_000, 1000):
            rows = [
                (id, Decimal(id) / 100, f"it's № {id}", datetime(2026, 1, 1) + timedelta(minutes=id))
                for id in range(start, start + 1000)
            ]
            cursor.executemany("INSERT INTO sales VALUES (:1, :2, :3, :4)", rows)
        connection.commit()
        stop = threading.Event()

        def keep_changing():
            for id in range(0, 9990, 3):
                cursor.execute("UPDATE sales SET amount = amount + 1, note = NULL WHERE id = :1", [id])
                cursor.execute("UPDATE sales SET id = -id WHERE id = :1", [id + 1])
                cursor.execute("DELETE FROM sales WHERE id = :1", [id + 2])
                connection.commit()
                if stop.wait(0.02):
                    return

        with ThreadPoolExecutor() as pool:
            changes = pool.submit(keep_changing)
            first = redoline("sync", "-c", path, cwd=tmp_path)
            stop.set()
            changes.result()
        second = redoline("sync", "-c", path, cwd=tmp_path)

        assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
        assert clickhouse_rows(clickhouse, "SELECT * FROM app.sales_current") == oracle_rows(dsn, "SELECT * FROM sales")
        (table,) = json.loads(redoline("status", "--json", "-c", path, cwd=tmp_path).stdout)["tables"]
        assert (table["source"], table["target"], table["state"]) == ("APP.SALES", "app.sales", "live")
        assert table["changes"] == sum(table["totals"][it] for it in ("inserts", "updates", "deletes")) > 0
        assert table["last_batch"]["last_scn"] <= table["scn"]
        assert clickhouse_rows(clickhouse, "SELECT state FROM app.redoline_status_current") == {("live",): 1}


def test_the_demo_loads_changes_and_compares(tmp_path):
    result = redoline("demo", "--once", cwd=tmp_path)

    assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr
    assert "ORDERS: all" in result.stdout


def test_one_tables_trouble_is_told_once_and_the_others_arrive(replica):
    odd = '"it\'s [red]`é`"'
    replica.commit(ORDERS, "CREATE TABLE notes (id NUMBER PRIMARY KEY)", ORDERS.replace("orders", odd))
    replica.commit("INSERT INTO orders VALUES (1, 'new')", f"INSERT INTO {odd} VALUES (2, 'new')")
    replica.configure(tables=["APP.%", {"source": "APP.NOTES", "order_by": ["body"]}])
    assert "has no column body" in run(replica, "check", status=1).stdout
    first = run(replica, "sync", status=1)
    assert first.stderr.count("has no column body") == 1
    assert f"APP.{odd}" in first.stdout
    assert replica.rows(odd.strip('"')) == [(2, "new")]

    replica.configure(exclude=["APP.NOTES"])
    replica.configure(on_ddl="halt")
    replica.commit("TRUNCATE TABLE orders")
    assert "TRUNCATE TABLE orders" in run(replica, "sync", status=1).stderr
    assert "paused" in run(replica, "status", status=1).stdout
    assert latest_check(replica, "replicating") is False

    run(replica, "reload", "app.orders")
    assert replica.rows("orders") == []
    assert (latest_check(replica, "replicating"), latest_check(replica, "row_count")) == (True, True)


def latest_check(replica, name):
    key = dg.AssetCheckKey(dg.AssetKey(["redoline", replica.database, "orders"]), name)
    with open_instance(replica.directory / ".redoline") as instance:
        return instance.get_latest_asset_check_evaluation_record(key).evaluation.passed


def test_bad_input_gets_one_message_and_leaves_the_cursors_alone(replica):
    replica.commit(ORDERS)
    run(replica, "sync")
    cursors, good = stored_cursors(replica), dict(replica.config)
    closed = f"127.0.0.1:{free_port()}"

    for sections, message in [
        ({"source": good["source"] | {"password": "wrong-secret"}}, "Check `source.user` and `source.password`"),
        ({"target": good["target"] | {"password": "wrong-secret"}}, "Check `target.user` and `target.password`"),
        ({"source": good["source"] | {"dsn": f"{closed}/FREE"}}, "Check `source.dsn`"),
        ({"target": good["target"] | {"url": f"http://{closed}"}}, "Check `target.url`"),
        ({"tables": ["APP.NOPE"]}, "Oracle has no table APP.NOPE"),
        ({"tabels": []}, "the nearest valid key is `tables`"),
    ]:
        replica.path.write_text(yaml.safe_dump(good | sections))
        error = run(replica, "sync", status=1).stderr
        assert message in error
        assert len(error.splitlines()) == 2
        assert "secret" not in error

    replica.configure()
    assert stored_cursors(replica) == cursors
    for file in filter(lambda it: it.is_file(), (replica.directory / ".redoline").rglob("*")):
        assert b"-secret" not in file.read_bytes()
        assert replica.clickhouse.password.encode() not in file.read_bytes()


def test_syncs_side_by_side_keep_to_the_session_cap(replica):
    replica.commit(ORDERS)
    replica.app.executemany("INSERT INTO orders VALUES (:1, 'new')", [(id,) for id in range(3000)])
    replica.app.commit()
    replica.configure(source={"max_sessions": 2}, load={"piece_size": 2000})

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: run(replica, "sync"), range(3)))

    assert replica.oracle.counters.peak_sessions["CDC"] <= 2
    replica.assert_equal("orders")
    assert replica.query("SELECT count() FROM {db}.orders") == [(3000,)]


def test_init_writes_a_config_that_reads_and_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.setenv("ORACLE_PASSWORD", "a")
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", "b")

    assert redoline("init", cwd=tmp_path).returncode == 0
    assert "No tables are known yet" in redoline("status", cwd=tmp_path).stdout
    assert "File exists" in redoline("init", cwd=tmp_path).stderr


def test_an_instance_that_would_forget_its_cursors_is_refused(replica):
    with pytest.raises(RedolineError, match="temporary"):
        open_pipeline(dg.DagsterInstance.ephemeral(), replica.path)
