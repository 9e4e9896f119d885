"""Verifying, repairing, holding, and the other routes, through the command line."""

import json
import re

import pytest
from typer.testing import CliRunner

from dagster_redoline.cli import app
from tests.commands.test_sync import ORDERS
from tests.healing.support import anomalies
from tests.proving.support import PURGE


def run(replica, *arguments, status=0):
    """In this process, since importing Dagster for each command would take most of the time."""
    result = CliRunner().invoke(app, [*map(str, arguments), "-c", str(replica.path)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_damage_and_lost_logs_are_found_and_healed(replica):
    replica.commit(ORDERS, *(f"INSERT INTO orders VALUES ({id}, 'new')" for id in (1, 2, 3)))
    run(replica, "sync")
    replica.client.execute(
        f"ALTER TABLE {replica.database}.orders UPDATE status = 'odd' WHERE id = 2", {"mutations_sync": 2}
    )
    assert "\n    changed: id = 2, in status\n" in run(replica, "verify", status=1).stdout

    slow = replica.oracle.session()
    slow.execute("INSERT INTO orders VALUES (9, 'slow')")
    replica.commit(
        "INSERT INTO orders VALUES (4, 'new')",
        "UPDATE orders SET status = 'paid' WHERE id = 3",
        "DELETE FROM orders WHERE id = 1",
    )
    replica.commit(PURGE)
    assert "no longer has the redo" in run(replica, "sync", status=1).stderr
    assert "repaired 1 missing, 1 extra, 2 changed" in run(replica, "repair", "app.orders").stdout
    slow.commit()
    run(replica, "sync")
    replica.assert_equal("orders")

    assert "quiesced at SCN" in run(replica, "quiesce").stdout
    replica.commit("DELETE FROM orders")
    (table,) = json.loads(run(replica, "verify", "--depth", "sums", "--json").stdout)["tables"]
    assert (table["is_equal"], table["rows"]) == (True, 4)
    run(replica, "resume")
    replica.commit(PURGE)
    replica.configure(on_lost_redo="repair")
    run(replica, "sync")
    assert replica.rows("orders") == []


@pytest.mark.parametrize("oracle_options", [{"release": "23ai", "anomaly_rate": 0}])
def test_sync_heals_by_itself_and_status_and_the_metrics_count_it(replica):
    replica.commit("CREATE TABLE flags (id NUMBER(9) PRIMARY KEY, yes BOOLEAN)", "INSERT INTO flags VALUES (1, FALSE)")
    run(replica, "sync")
    with anomalies(replica, "placeholder rowid"):
        replica.commit("UPDATE flags SET yes = TRUE")

    assert "has healed itself since its load (1 by repair)" in run(replica, "sync").stdout
    assert replica.rows("flags") == [(1, True)]
    (table,) = json.loads(run(replica, "status", "--json").stdout)["tables"]
    assert (table["state"], table["totals"]["heals_by_repair"]) == ("live", 1)
    assert re.search(r'redoline_heals_total\{method="repair".*\} 1\.0', run(replica, "metrics", "--once").stdout)


def test_a_file_is_imported_followed_archived_and_rebuilt_beside_a_polled_view(replica):
    replica.commit(ORDERS, "INSERT INTO orders VALUES (1, 'new')", "CREATE VIEW v AS SELECT COUNT(*) n FROM orders")
    ((scn,),) = replica.app.execute("SELECT current_scn FROM v$database")
    (replica.directory / "orders.csv").write_text("'ID','STATUS'\n1,'new'\n\n1 row selected.\n")
    flags = ("--scn", scn, "--quote", "'", "--escape", "none", "--allow-empty", "--feedback-as-rows")
    replica.commit("INSERT INTO orders VALUES (2, 'paid')")
    view = {"source": "APP.V", "mode": "poll"}
    replica.configure(tables=["APP.ORDERS", view], archive={"path": "archive"})

    assert "the files' 1 rows" in run(replica, "import", "APP.ORDERS", replica.directory / "orders.csv", *flags).stdout
    assert "APP.V" in run(replica, "sync").stdout
    assert (replica.rows("orders"), replica.rows("v")) == ([(1, "new"), (2, "paid")], [(2,)])

    replica.configure(source={"password": "wrong"}, tables=[{"source": "APP.ORDERS", "engine": "merge"}, view])
    assert "is rebuilt as of SCN" in run(replica, "rebuild").stdout
    assert replica.query("SELECT * FROM {db}.orders") == [(1, "new"), (2, "paid")]


def test_a_later_sync_heals_a_wrong_value_by_itself(replica):
    replica.commit(ORDERS, "INSERT INTO orders VALUES (1, 'new')")
    run(replica, "sync")
    replica.client.execute(
        f"ALTER TABLE {replica.database}.orders UPDATE status = 'odd' WHERE 1", {"mutations_sync": 2}
    )

    replica.configure(verify={"rolling_minutes": 1e-9})
    run(replica, "sync")

    replica.assert_equal("orders")
    assert "rolling comparison found 1 changed" in " ".join(run(replica, "status").stdout.split())
