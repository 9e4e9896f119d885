"""Cursors leave one Dagster instance and go on in another."""

import shutil
import stat

import pytest
from typer.testing import CliRunner

from dagster_redoline.cli import app
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.core.errors import RedolineError
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.state.locks import WRITER_LOCK
from tests.ddl.checks import alter, no_reload, run
from tests.engines.copies import ITEMS, insert
from tests.support.replica import sinks_on


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_an_older_backup_goes_on_in_postgresql_without_a_reload(copies, postgres, monkeypatch):
    replica, file = copies.replica, copies.replica.directory / "backup.json"
    copies.commit(ITEMS, insert(1), insert(2))
    copies.configure(ENGINES)
    with open_instance(replica.directory / ".redoline") as instance:
        replica.pipeline = open_pipeline(instance, replica.path)
        copies.sync()
        command("backup", file, "-c", replica.path)
        copies.commit("UPDATE items SET id = 3, amount = 30 WHERE id = 1", insert(4))
        copies.sync()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    monkeypatch.setenv("DAGSTER_HOME", str(home := postgres.home(replica.directory / "elsewhere")))
    command("restore", file, "-c", shutil.copy(replica.path, home))
    copies.commit("DELETE FROM items WHERE id = 4", insert(5))
    with open_instance(home) as instance, no_reload(replica):
        instance.upgrade()  # what `dagster instance migrate` runs
        replica.pipeline = open_pipeline(instance, replica.path)
        replica.sinks = sinks_on(replica.pipeline.clickhouse())
        copies.sync()
        copies.assert_exact()


def test_a_restore_replaces_only_what_it_is_told_to(replica):
    file = replica.directory / "backup.json"
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")

    def restore(*options):
        command("restore", file, *options, "-c", replica.path)

    with open_instance(replica.directory / ".redoline") as instance:
        replica.pipeline = pipeline = open_pipeline(instance, replica.path)
        with pytest.raises(RedolineError, match="no cursors here"):
            command("backup", file, "-c", replica.path)
        replica.sync()
        command("backup", file, "-c", replica.path)
        saved, text = pipeline.state.cursors(), file.read_text()
        instance.run_storage.set_cursor_values({"redoline/REDOLINE/cursors": "another pipeline's"})
        replica.commit("INSERT INTO orders VALUES (1)")
        replica.sync()

        with pytest.raises(RedolineError, match="--replace"):
            restore()
        with pipeline.locks.hold(WRITER_LOCK), pytest.raises(RedolineError, match="is running"):
            restore("--replace")
        for damaged, message in (
            (text[:-9], "not a whole backup"),
            (text.replace('"redoline_backup":1', '"redoline_backup":2'), "later release"),
            (text.replace('"pipeline":"redoline"', '"pipeline":"other"'), "of the pipeline other"),
        ):
            file.write_text(damaged)
            with pytest.raises(RedolineError, match=message):
                restore("--replace")
        assert pipeline.state.cursors() != saved

        file.write_text(text)
        restore("--replace")
        assert pipeline.state.cursors() == saved
        assert instance.run_storage.get_cursor_values({"redoline/REDOLINE/cursors"})


def test_a_backup_from_before_ddl_pauses_the_tables_that_it_altered(copies):
    copies.start(["replacing", "summing"])
    backup = dict(copies.replica.storage)
    run(copies, "UPDATE items SET amount = 9", alter("ADD extra NUMBER(3) DEFAULT 4"))
    copies.replica.storage.update(backup)
    run(copies, "DELETE FROM items WHERE id = 1")

    assert "has followed DDL that its cursor has not" in copies.statuses()["replacing"].problem
    copies.assert_exact(["summing"])
