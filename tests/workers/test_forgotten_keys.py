"""A row's key that was stored as a position leaves SQLite's files, however SQLite was built."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sql

from dagster_redoline.internals import kept_open
from dagster_redoline.storage.backup import back_up, restore
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.discovery.manifest import discover
from redoline.operations.erase import erase
from redoline.operations.loading.planning import plan_load
from redoline.state.records import Verification
from tests.support.traces import files_with

MARK = "mArked"


@pytest.fixture
def instance(orders):
    def keep_deleted_content(connection, _):
        connection.execute("PRAGMA secure_delete = OFF")

    sql.event.listen(sql.Engine, "connect", keep_deleted_content)
    # While any process has the file open, its write-ahead log stays.
    with open_instance(orders.directory / "home") as instance, kept_open(instance, "run"):
        orders.client.execute(f"DROP DATABASE {orders.database} SYNC")
        orders.pipeline = open_pipeline(instance, orders.path)
        orders.sync()
        yield instance
    sql.event.remove(sql.Engine, "connect", keep_deleted_content)


@pytest.mark.parametrize("way", ["erase", "reload", "poll", "restore and erase"])
def test_a_forgotten_key_is_in_no_free_page_and_no_log(orders, instance, way):
    pipeline, route, backup = orders.pipeline, orders.route("orders"), orders.directory / "backup.json"
    back_up(instance, pipeline, backup)
    for length in (3000, 1, 1000):  # a long one fills pages of its own
        stopped = Verification(
            load_id="", depth="checksums", began_at=datetime.now(UTC), rows_per_slice=1, next_key=(MARK * length,)
        )
        pipeline.state.save_verification(route, stopped)
    assert files_with(orders.directory, MARK)

    if way == "restore and erase":
        restore(instance, pipeline, backup, may_replace=True)
    if way == "reload":
        plan_load(pipeline, discover(pipeline).routes[0], afresh=True)
    elif way == "poll":
        orders.path.write_text(orders.path.read_text().replace("- APP.%", "- {source: APP.%, mode: poll}"))
        orders.poll()
    else:
        erase(pipeline, orders.sinks, route)

    assert files_with(orders.directory, MARK) == []
