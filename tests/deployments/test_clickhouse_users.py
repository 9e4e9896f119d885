"""What a ClickHouse user's grants and profile, and the server's release, do to the copy."""

import re
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from redoline.core.errors import ClickHouseError, TableError, TransientError
from redoline.core.table import Column, Kind
from redoline.destinations.clickhouse.client import Client, TableRef
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.health import backlogs, most_parts
from redoline.destinations.clickhouse.hosts.topology import Topology
from redoline.destinations.clickhouse.mutations import key_conditions, mutate
from redoline.destinations.clickhouse.preflight import lacking_for_replicas
from redoline.operations.erase import erase
from redoline.operations.preflight import check_everything
from redoline.state import fence
from redoline.state.fence import Fence
from redoline.state.locks import Lease
from redoline_sandbox.cluster import engine_process
from tests.ddl.checks import alter, no_reload, run, thorough
from tests.deployments.clusters import retarget
from tests.engines.copies import ITEMS, VARIANTS, Copies, entry, insert
from tests.proving import support
from tests.support.clickhouse_users import config_with_user

_MANUAL = (Path(__file__).parents[2] / "docs/clickhouse.md").read_text("utf-8")
FOR_ONE_SERVER, FOR_POSTGRESQL, FOR_REPLICAS = re.findall(r"```sql\n(.*?)```", _MANUAL.split("## Grants")[1], re.DOTALL)
NUMBERS = Definition({"id": "UInt64"}, "MergeTree", ["id"])


@contextmanager
def as_user(replica, grants, profile=""):
    """Point the replica at an engine whose only user has these."""
    grants = re.sub(r"--.*| TO redoline", "", grants).replace("sales", replica.database)
    config = config_with_user(replica.directory, grants, profile)
    usual = replica.clickhouse, replica.client
    with engine_process(replica.directory / "engine", config) as engine:
        replica.clickhouse = engine
        retarget(replica, url=engine.url, password=engine.password)
        try:
            yield
        finally:
            replica.clickhouse, replica.client = usual


@thorough
def test_the_documented_grants_suffice_for_every_engine(replica):
    targets = list(VARIANTS)
    with as_user(replica, FOR_ONE_SERVER), closing((copies := Copies(replica)).driver):
        assert not replica.client.is_granted(f"DROP DATABASE ON {replica.database}.*")
        copies.start(targets)
        assert check_everything(replica.pipeline)[1] == []
        run(
            copies,
            alter("ADD a NUMBER(5) DEFAULT 7 MODIFY amount NUMBER(20,4)"),
            "UPDATE items SET grp = 'c', a = 8 WHERE id < 3",
            alter("RENAME COLUMN due TO late"),
            alter("DROP COLUMN a"),
            "DELETE FROM items WHERE id = 6",
        )
        for target in targets:
            support.alter(replica, target, "DELETE WHERE id = 4")
            assert support.listed(replica.verify(target)) == ["missing: id = 4"]
            replica.repair(target)
            if (route := replica.route(target)).engine in ("replacing", "merge"):
                erase(replica.pipeline, replica.sinks, route)
        copies.assert_counts_agree(5)
        run(copies, "TRUNCATE TABLE items", "INSERT INTO items (id) VALUES (1)")
        for days in (7, 30):
            replica.configure(tables=[entry(it) for it in targets] + [_setting_aside(days)])
            copies.reload()
        copies.assert_exact()


def printed_grants(replica):
    """Return the GRANTs that `check` prints for a user with none, and then for one with those, until it is content."""
    grants = ""
    for _ in range(4):
        with as_user(replica, grants):
            findings = check_everything(replica.pipeline)[1]
        if not (more := "".join(it.fix for it in findings if it.fix.startswith("GRANT"))):
            return grants
        grants += more.replace(" TO `default`", "")
    raise AssertionError(f"`check` is not content with {grants}")


@pytest.mark.parametrize("is_looked_up", [True, pytest.param(False, marks=thorough)])
@pytest.mark.parametrize("target", [pytest.param(it, marks=() if it == "replacing" else thorough) for it in VARIANTS])
def test_the_grants_that_check_prints_suffice(replica, target, is_looked_up):
    replica.commit(ITEMS, *map(insert, range(1, 7)))
    if is_looked_up:
        replica.commit(alter("ADD (twice AS (id * 2))"))
    replica.configure(tables=[entry(target)])
    grants = printed_grants(replica)

    with as_user(replica, grants), closing((copies := Copies(replica)).driver):
        assert not replica.client.is_granted("SELECT ON system.clusters")
        copies.sync()
        run(copies, "UPDATE items SET grp = 'c' WHERE id < 3", alter("ADD a NUMBER(5) DEFAULT 7"))
        run(copies, alter("DROP COLUMN a"), "DELETE FROM items WHERE id = 6")
        support.alter(replica, target, "DELETE WHERE " + ("grp = 'c'" if replica.route(target).group_by else "id = 4"))
        assert support.listed(replica.verify(target))
        replica.repair(target)
        run(copies, "UPDATE items SET amount = 9")
        if (route := replica.route(target)).engine in ("replacing", "merge"):
            erase(replica.pipeline, replica.sinks, route)
        assert most_parts(replica.client, [replica.database])
        assert not backlogs(replica.client, [replica.database])
        copies.assert_counts_agree(5)
        run(copies, "TRUNCATE TABLE items", "INSERT INTO items (id) VALUES (1)")
        copies.reload()
        copies.assert_exact()


def test_check_fails_for_want_of_system_parts_only_with_a_cdc_table(replica):
    replica.commit("CREATE TABLE items (id NUMBER(9) PRIMARY KEY)", "INSERT INTO items VALUES (1)")
    polled = {"source": "APP.ITEMS", "mode": "snapshot", "target": "polled"}

    def blocks(*tables, **sections):
        replica.configure(tables=list(tables), **sections)
        return [it.blocks for it in check_everything(replica.pipeline)[1] if "SELECT ON system.parts TO" in it.fix]

    with as_user(replica, re.sub(r".*system\.parts.*", "", FOR_ONE_SERVER)):
        assert blocks("APP.ITEMS", polled) == [True]
        assert blocks(polled) == []
        replica.sync()
        replica.poll()
        assert replica.rows("polled") == [(1,)]
        assert blocks(polled, exports=[{"name": "all", "table": "polled", "to": "all.csv"}]) == [False]
        with pytest.raises(ClickHouseError, match=r"GRANT SELECT ON system\.parts TO `default`;"):
            most_parts(replica.client, [replica.database])


@contextmanager
def lacking(right):
    is_granted = Client.is_granted
    with patch.object(Client, "is_granted", lambda client, it: right not in it and is_granted(client, it)):
        yield


@pytest.mark.parametrize(
    ("right", "statement"),
    [
        ("SELECT ON system.parts", "DELETE FROM items"),
        ("ALTER CONSTRAINT", "TRUNCATE TABLE items"),
        ("SELECT ON system.processes", "TRUNCATE TABLE items"),
    ],
)
def test_a_table_waits_for_the_grant_of_a_guard_and_then_goes_on(replica, right, statement):
    replica.commit("CREATE TABLE items (id NUMBER(9) PRIMARY KEY)", "INSERT INTO items VALUES (1)")
    replica.sync()
    replica.commit(statement, "INSERT INTO items VALUES (2)")

    with no_reload(replica):
        with lacking(right), suppress(TableError):
            replica.sync()
        assert f"GRANT {right}" in replica.status("items").problem
        assert replica.rows("items") == [(1,)]
        replica.sync()
    assert replica.rows("items") == [(2,)]


def test_a_first_load_needs_no_grant_against_late_inserts_but_a_reload_does(replica):
    replica.commit("CREATE TABLE items (id NUMBER(9) PRIMARY KEY)", "INSERT INTO items VALUES (1)")
    with lacking("ALTER CONSTRAINT"):
        replica.sync()
        with suppress(TableError):
            replica.reload("items")
        assert "GRANT ALTER CONSTRAINT" in replica.status("items").problem
        assert replica.rows("items") == [(1,)]
    replica.commit("INSERT INTO items VALUES (2)")
    replica.sync()

    assert replica.status("items").state == "live"
    replica.assert_equal("items")


def test_check_asks_for_what_the_fence_needs(replica):
    with as_user(replica, re.sub(r".*system\.processes.*", "", FOR_ONE_SERVER)):
        (finding,) = fence.findings(replica.client)
    with as_user(replica, finding.fix.replace(" TO `default`", "")):
        assert list(fence.findings(replica.client)) == []
        lease = Lease("first", 1)
        locks = SimpleNamespace(scope=lambda: "ours", lease=lambda: lease, is_alive=lambda _: True)
        assert Fence(locks, replica.client)()


def _setting_aside(days):
    return {"source": "APP.ITEMS", "on_unfit": "set_aside", "exceptions_days": days}


@thorough
def test_the_documented_grants_suffice_for_the_fence_and_for_a_replicas_deletes(replica, monkeypatch):
    with as_user(replica, FOR_ONE_SERVER + FOR_POSTGRESQL + FOR_REPLICAS):
        client, table = replica.client, TableRef(replica.database, "any")
        for lease in ("first", "second"):
            locks = SimpleNamespace(scope=lambda: "ours", lease=lambda it=lease: Lease(it, 1), is_alive=lease.__eq__)
            fenced = Client(client.config, fence=Fence(locks, client))
            fenced.create_database(replica.database)
        fenced.create(table, NUMBERS)
        fenced.insert_select(table, ["id"], "SELECT 1", query_id="ours")

        with monkeypatch.context() as patch:
            patch.setattr(Client, "topology", Topology("replicated database"))
            assert lacking_for_replicas(client, [replica.database]) is None
            key = Column(name="ID", oracle_type="", kind=Kind.INTEGER, nullable=False)
            (spelled_out,) = key_conditions(client, [key], table)
        mutate(client, table, f"DELETE WHERE {spelled_out}")
        assert client.value(f"SELECT count() FROM {table.sql}") == 0


def test_a_profiles_limits_never_cut_a_statement_short_nor_keep_a_clone_from_being_replaced(replica):
    limits = {"max_rows_to_read": 100_000, "read_overflow_mode": "break", "max_table_size_to_drop": 1}
    with as_user(replica, FOR_ONE_SERVER, "".join(f"<{name}>{it}</{name}>" for name, it in limits.items())):
        client, table, clone = replica.client, TableRef(replica.database, "any"), TableRef(replica.database, "clone")
        client.create_database(replica.database)
        client.create(table, NUMBERS)
        for rows in (2, 4):
            client.insert_select(table, ["id"], "SELECT * FROM numbers(2)", query_id="ours")
            client.clone(table, clone)
            assert len(client.rows(f"SELECT * FROM {clone.sql}")) == rows
        with pytest.raises(ClickHouseError, match="TOO_MANY_ROWS"):
            client.insert_select(table, ["id"], "SELECT * FROM numbers(1000000)", query_id="ours")


@pytest.mark.parametrize(
    ("profile", "told"),
    [
        ("<final>1</final><constraints><final><const/></final></constraints>", "does not let default set final"),
        ("<limit>1000</limit>", "only a part of `system.settings`"),
    ],
    ids=["constraint", "limit"],
)
def test_a_profile_that_cannot_be_overruled_is_refused(replica, profile, told):
    with as_user(replica, FOR_ONE_SERVER, profile), pytest.raises(ClickHouseError, match=told) as refusal:
        check_everything(replica.pipeline)
    assert not isinstance(refusal.value, TransientError)


@pytest.mark.parametrize(("release", "has_patches"), [((25, 8), False), ((26, 9), True)])
def test_merge_deletes_by_patch_only_where_patches_are_sound(replica, monkeypatch, release, has_patches):
    monkeypatch.setattr(Client, "release", release)
    with closing((copies := Copies(replica)).driver):
        copies.start(["merge", "append"])
        run(copies, "DELETE FROM items WHERE id = 1")
        copies.assert_exact()
        patches = copies.query("SELECT 1 FROM system.parts WHERE database = '{db}' AND startsWith(name, 'patch')")
    assert bool(patches) == has_patches
