"""Runs the dbt model of docs/change-feed.md with dbt-clickhouse, which uv installs beside the project."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from redoline_sandbox.clickhouse import ClickHouseServer
from redoline_sandbox.compare import oracle_rows
from redoline_sandbox.oracle import OracleServer
from tests.support.replica import Replica

PAGE = Path(__file__).parents[1] / "docs" / "change-feed.md"
# Installing a later release downloads a parser from outside the package index.
DBT = "dbt-core<1.12"


def write_project(folder, replica):
    address = urlsplit(replica.clickhouse.url)
    output = {"type": "clickhouse", "driver": "http", "host": address.hostname, "port": address.port}
    output |= {"password": replica.clickhouse.password, "schema": "models", "use_lw_deletes": True}
    files = {
        "dbt_project.yml": {"name": "sales", "profile": "sales", "flags": {"send_anonymous_usage_stats": False}},
        "profiles.yml": {"sales": {"target": "sandbox", "outputs": {"sandbox": output}}},
        "models/sources.yml": {
            "sources": [{"name": "sales", "schema": replica.database, "tables": [{"name": "orders_changes"}]}]
        },
    }
    (folder / "models").mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content))
    (folder / "models" / "orders.sql").write_text(re.search(r"```sql\n(\{\{ config.*?)```", PAGE.read_text(), re.S)[1])


def run_and_compare(folder, replica, after):
    dbt = [os.environ.get("UV", "uv"), "tool", "run", "--from", DBT, "--with", "dbt-clickhouse", "dbt"]
    environment = {it: value for it, value in os.environ.items() if it != "PYTHONPATH"} | {"DO_NOT_TRACK": "1"}
    result = subprocess.run([*dbt, "run"], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    rows = Counter(replica.query("SELECT id, status, total FROM models.orders WHERE NOT _deleted"))
    assert rows == oracle_rows(replica.oracle.dsn, "SELECT * FROM orders"), f"The model differs after {after}."
    versions = re.findall(r"dbt=\S+|clickhouse=\S+", result.stdout)
    print(f"After {after}, the model has Oracle's {rows.total():,} rows ({', '.join(versions)}).", flush=True)


def change(replica, remainder):
    replica.commit(
        f"UPDATE orders SET status = 'PAID', total = total + 0.25 WHERE MOD(id, 10) = {remainder}",
        f"DELETE FROM orders WHERE MOD(id, 50) = {remainder + 5}",
        f"INSERT INTO orders VALUES ({-remainder}, 'NEW', 1)",
    )


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        ClickHouseServer(Path(name, "clickhouse"), "dbt-password") as clickhouse,
        OracleServer(capture_password="capture-secret", heartbeat_seconds=0.2) as oracle,
        closing(Replica(oracle, clickhouse, Path(name))) as replica,
    ):
        replica.commit(
            "CREATE TABLE orders (id NUMBER PRIMARY KEY, status VARCHAR2(10), total NUMBER)",
            "INSERT INTO orders SELECT level, 'NEW', level / 4 FROM dual CONNECT BY level <= 1000",
        )
        replica.configure(tables=[{"source": "APP.ORDERS", "change_feed": True}])
        write_project(folder := Path(name, "dbt"), replica)
        replica.sync()
        run_and_compare(folder, replica, "the load")
        change(replica, 1)
        replica.sync()
        run_and_compare(folder, replica, "updates and deletes")
        for remainder, heal in enumerate((replica.reload, replica.repair), start=2):
            change(replica, remainder)
            replica.app.execute("BEGIN sandbox.purge_logs; END;")  # so that only the reload or repair finds the changes
            replica.catch_up()
            heal("orders")
            run_and_compare(folder, replica, f"a {heal.__name__}")


if __name__ == "__main__":
    main()
