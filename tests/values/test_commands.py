"""`check --profile`, and the check `exceptions`, through the command line and a real Dagster instance."""

import re

import dagster as dg
import yaml

from dagster_redoline.definitions import build_definitions
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.discovery.manifest import discover
from redoline.operations import profile
from tests.support.processes import redoline
from tests.values.support import assert_live, queries_of_t


def test_a_profile_finds_what_will_not_fit_and_suggests_types_that_can_be_pasted(replica):
    replica.commit(
        "CREATE TABLE t (id NUMBER PRIMARY KEY, price NUMBER, third NUMBER, due TIMESTAMP(9), status VARCHAR2(9), "
        "name VARCHAR2(9), huge NUMBER, secret NUMBER, dropped NUMBER, doc CLOB)",
        "INSERT INTO t (id, price, third, due, status, name, secret, dropped) SELECT LEVEL, LEVEL / 4, LEVEL / 3, "
        "TIMESTAMP '2026-01-01 00:00:00.123456', 'open', 'n' || LEVEL, 4242E70, 4343E70 "
        "FROM dual CONNECT BY LEVEL <= 120",
        "UPDATE t SET due = TIMESTAMP '9999-12-31 00:00:00' WHERE id IN (7, 8)",
        "UPDATE t SET huge = 1E60 WHERE id = 9",
        "UPDATE t SET price = 1E60 WHERE id = 120",
        "CREATE TABLE empty (id NUMBER PRIMARY KEY)",
    )
    columns = {"secret": {"mask": "blank"}, "huge": {"on_unfit": "clamp"}, "due": {"on_unfit": "pause"}}
    entry = {"source": "APP.T", "filter": "id < 120", "exclude_columns": ["dropped"], "columns": columns}
    replica.configure(tables=["APP.EMPTY", entry])
    queries = queries_of_t(replica)

    result = redoline("check", "--profile", cwd=replica.directory)

    assert (result.returncode, result.stderr) == (1, "")
    assert re.findall(r"read all \d+ rows", result.stdout) == ["read all 0 rows", "read all 119 rows"]
    assert re.findall(r"(Problem|Warning): APP.T: in (\d) of those rows, column (\w+)", result.stdout) == [
        ("Problem", "2", "DUE"),
        ("Warning", "1", "HUGE"),
    ]
    assert "9999-12-31 00:00:00 at ID = 7" in result.stdout
    assert "`columns: {DUE: {on_unfit: clamp}}`" in result.stdout
    assert not re.search('4242|4343|SECRET"|DROPPED"|DOC"', "".join([result.stdout, *queries]))
    suggested = yaml.safe_load(result.stdout.partition("table's entry:\n")[2])
    assert suggested["columns"] == {
        "SECRET": {"mask": "blank"},
        "HUGE": {"on_unfit": "clamp"},
        "ID": {"type": "Int64"},
        "PRICE": {"type": "Decimal(18, 2)"},
        "DUE": {"type": "DateTime64(6)", "on_unfit": "pause"},
        "STATUS": {"type": "LowCardinality(String)"},
    }

    replica.configure(tables=[entry | suggested])
    (again,) = profile.profiles(replica.pipeline, discover(replica.pipeline).routes)
    assert (again.narrower, [it.blocks for it in again.findings]) == ("", [False])
    replica.sync()
    assert_live(replica)
    assert len(replica.rows("t")) == 119


def test_a_profile_reads_only_a_sample_of_a_large_table(replica, monkeypatch):
    monkeypatch.setattr(profile, "SAMPLED_ROWS", 400)
    replica.commit("CREATE TABLE t (id NUMBER)", "INSERT INTO t SELECT LEVEL FROM dual CONNECT BY LEVEL <= 8000")
    routes, queries = discover(replica.pipeline).routes, queries_of_t(replica)

    (found,) = profile.profiles(replica.pipeline, routes)

    assert 0 < int(re.fullmatch(r"sampled (\d+) rows", found.extent)[1]) <= 800
    assert all("SAMPLE BLOCK" in it for it in queries)


def test_rows_that_are_set_aside_are_a_warning_and_no_failure(replica):
    key = dg.AssetCheckKey(dg.AssetKey(["redoline", replica.database, "t"]), "exceptions")
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, v NUMBER)")
    replica.commit(*(f"INSERT INTO t VALUES ({id}, {v})" for id, v in enumerate(["1", "1E60", "-1E60"])))
    replica.configure(
        tables=[
            {"source": "APP.T", "on_unfit": "set_aside"},
            {"source": "APP.T", "target": "ids", "include_columns": "id"},
        ]
    )

    result = redoline("sync", cwd=replica.directory)

    assert result.returncode == 0, result.stderr
    assert f"APP.T: 2 rows are set aside in {replica.database}.t_exceptions." in result.stdout
    with open_instance(replica.directory / ".redoline") as instance:
        manifest = open_pipeline(instance, replica.path).state.manifest()
        job = build_definitions(replica.pipeline.config, replica.path, manifest).resolve_job_def("redoline_check")

        def verdict():
            it = instance.get_latest_asset_check_evaluation_record(key).evaluation
            return it.passed, it.severity, it.metadata["rows"].value

        assert [it for it in job.asset_layer.asset_graph.asset_check_keys if it.name == "exceptions"] == [key]
        assert verdict() == (False, dg.AssetCheckSeverity.WARN, 2)
        replica.client.execute(f"TRUNCATE TABLE {replica.database}.t_exceptions")
        assert (
            job.get_subset(asset_selection=set(), asset_check_selection={key})
            .execute_in_process(instance=instance)
            .success
        )
        assert verdict() == (True, dg.AssetCheckSeverity.WARN, 0)
