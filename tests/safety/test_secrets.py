"""No password reaches any output or file, what Redoline stores is private, and its servers stay on loopback."""

import base64
import os
import stat
import zlib
from contextlib import suppress
from ipaddress import ip_address

import psutil
import pytest
import yaml

from dagster_redoline.cli.ui import _free_address
from redoline.core.errors import RedolineError
from tests.commands.test_up import arrives
from tests.ddl.checks import rarer, thorough
from tests.support.processes import eventually, free_port, redoline, running

SECRETS = {"ORACLE": "pLanted-oracle-7Q", "HASH": "pLanted-hash-secret-7Q", "WRONG": "pLanted-wrong-7Q"}
FEW = [("sync",)]
ALL = [
    *FEW,
    *[("check", "--profile"), ("plan",), ("status", "--json"), ("health", "--json"), ("metrics", "--once")],
    *[("verify",), ("repair",), ("reload", "orders"), ("erase", "orders"), ("quiesce",), ("resume",)],
    *[("export", "orders", "--to", "out.csv"), ("import", "orders", "none.csv"), ("archive",), ("rebuild",)],
]
pytestmark = pytest.mark.parametrize("oracle_options", [{"capture_password": SECRETS["ORACLE"]}], ids=[""])


@pytest.fixture
def planted(replica, monkeypatch):
    """A config that takes every secret from the environment, so that no file at all may hold one."""
    hook = f"http://127.0.0.1:{free_port()}/pLanted-hook-7Q"
    for name, value in (SECRETS | {"CLICKHOUSE": replica.clickhouse.password, "HOOK": hook}).items():
        monkeypatch.setenv(name, value)
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)", "INSERT INTO orders VALUES (0)")
    replica.configure(
        source={"password": "${ORACLE}"},
        target={"password": "${CLICKHOUSE}"},
        tables=["APP.ORDERS", {"source": "APP.ORDERS", "target": "hashed", "columns": {"id": {"mask": "hash"}}}],
        hash_secret="${HASH}",
        archive={"path": "archive"},
        health={"webhook": "${HOOK}", "metrics_port": free_port(), "interval_seconds": 2},
    )
    before = os.umask(0o022)
    yield replica
    os.umask(before)


def assert_no_trace(replica, *outputs):
    passwords = [replica.clickhouse.password, SECRETS["WRONG"]]
    traces = [b"pLanted", passwords[0].encode(), *(base64.b64encode(f"default:{it}".encode()) for it in passwords)]
    contents = {"the output": "".join(outputs).encode()}
    contents |= {it: it.read_bytes() for it in replica.directory.rglob("*") if it.is_file()}
    for place, content in contents.items():
        found = [content, *inflated(content)]
        assert not [it for it in traces if any(it in part for part in found)], place

    stored = [it for name in (".redoline", "archive") for it in (replica.directory / name).rglob("*")]
    assert any(it.name == "runs.db" for it in stored)
    assert not [it for it in [replica.directory / ".redoline", *stored] if stat.S_IMODE(it.stat().st_mode) & 0o077]


def inflated(content):
    """Dagster compresses the snapshots of its jobs."""
    for start in (at for at in range(len(content) - 1) if content.startswith(b"\x78\x9c", at)):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(content[start : start + 4000])


@pytest.mark.parametrize("commands", [FEW, rarer(ALL)], ids=len)
def test_commands_leave_no_password_and_only_private_files(planted, commands):
    def outputs(*arguments):
        result = redoline(*arguments, cwd=planted.directory)
        assert "Traceback" not in result.stderr
        return result.stdout + result.stderr

    printed = [outputs(*it) for it in commands]
    assert planted.rows("orders") == [(0,)]
    for end in ("source", "target")[: len(commands)]:
        planted.path.write_text(yaml.safe_dump(planted.config | {end: planted.config[end] | {"password": "${WRONG}"}}))
        printed += (refused := [outputs(*it) for it in commands])
        assert f"`{end}.password`" in refused[0]

    assert_no_trace(planted, *printed)


def listening(process):
    addresses = set()
    for it in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            addresses |= {one.laddr for one in it.net_connections() if one.status == psutil.CONN_LISTEN}
    return addresses


@thorough
@pytest.mark.parametrize("options", [(), ("--host", "127.0.0.2")], ids=len)
def test_up_listens_only_where_it_is_told_and_its_failed_runs_hold_no_password(planted, options):
    log, port = planted.directory / ".redoline" / "dagster.log", free_port()
    with running("up", "--port", port, *options, cwd=planted.directory) as up:
        arrives(planted, 1)
        ui = options[-1] if options else "127.0.0.1"
        assert listening(up) == {(ui, port), ("127.0.0.1", planted.config["health"]["metrics_port"])}

        planted.configure(source={"password": "${WRONG}"})
        planted.app.execute("BEGIN sandbox.drop_connections; END;")
        eventually(lambda: "RUN_FAILURE" in log.read_text() or "ORA-01017" in log.read_text())

    assert_no_trace(planted)


def test_a_host_that_is_no_address_is_refused(oracle_options):
    assert _free_address("127.0.0.1", free_port()) == ip_address("127.0.0.1")
    with pytest.raises(RedolineError, match="Give --host an address of this machine"):
        _free_address("a..b", free_port())
