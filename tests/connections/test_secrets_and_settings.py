import subprocess
import sys
import time

import pytest

from redoline.core.errors import RedolineError, TransientError
from tests.connections.servers import LOOPBACK
from tests.connections.support import refused
from tests.support.processes import free_port


@pytest.mark.parametrize(
    "content",
    [b" p\xc3\xa4ss ", b" p\xc3\xa4ss \n", b"\xef\xbb\xbf p\xc3\xa4ss \r\n", " päss \r\n".encode("utf-16")],
    ids=["bare", "newline", "notepad", "powershell"],
)
def test_a_password_file_loses_only_its_mark_and_line_end(source, tmp_path, content):
    (tmp_path / "password").write_bytes(content)

    assert source.config(password=None, password_file="password").present_password("source") == " päss "


def test_a_password_file_is_read_for_each_connection(end, tmp_path):
    (link := tmp_path / "password").symlink_to(tmp_path / "old")
    (tmp_path / "old").write_text("expired\n")
    (tmp_path / "new").write_text(end.password + "\n")
    config = end.config(password=None, password_file="password")
    with pytest.raises(RedolineError, match=rf"`{end.name}\.password`"), end.open(config) as connection:
        end.ask(connection)

    link.unlink()
    link.symlink_to(tmp_path / "new")

    with end.open(config) as connection:
        assert end.ask(connection)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"\n", "is empty"), (b"me\ns3cret\n", "more than"), (b"s3cret\xff", "is not text")],
)
def test_a_password_file_that_cannot_be_used_says_why(source, tmp_path, content, message):
    if content:
        (tmp_path / "password").write_bytes(content)

    with refused(message) as caught:
        source.answers(password=None, password_file="password" if content else "s3cret")
    assert "`source.password_file`" in str(caught.value)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("source", {"password": None}, "`password` is missing"),
        ("source", {"password_file": "a"}, "not both"),
        ("source", {"thick": True, "tls": {"ca_file": "a"}}, "only from a `wallet`"),
        ("source", {"tls": {"key_file": "a"}}, "needs `cert_file`"),
        ("source", {"tls": {"cafile": "a"}}, "nearest valid key is `ca_file`"),
        ("source", {"driver": {"newpassword": "s3cret"}}, "unknown key `newpassword`"),
        ("source", {"ssh": {"host": "me:s3cret@host", "user": "me"}}, "`source.ssh.host`"),
        ("target", {"login_by_certificate": True}, "needs `tls.cert_file`"),
        ("target", {"driver": {"settings": {"async_insert": 1}}}, "async_insert might change"),
        ("target", {"driver": {"settings": {"max_result_rows": 1}}}, "max_result_rows might change"),
        ("target", {"driver": {"headers": {"X-ClickHouse-Format": "CSV"}}}, "sets the header"),
        ("target", {"driver": {"headers": {"token": "s3cret\n"}}}, "one line"),
        ("target", {"driver": {"proxy": "http://me:s3cret/a@proxy"}}, "percent-encoded"),
    ],
)
def test_a_mistake_is_refused_by_its_line(request, name, keys, message):
    with refused(rf"line \d+: .*{message}") as caught:
        request.getfixturevalue(name).config(**keys)
    assert "s3cret" not in str(caught.value)


def test_clickhouses_settings_reach_the_server(target):
    with target.open(target.config(driver={"settings": {"max_threads": 3, "log_comment": "sales"}})) as client:
        assert client.rows("SELECT getSetting('max_threads'), getSetting('log_comment')") == [[3, "sales"]]
    with refused("has no setting max_warp_bandwidth"):
        target.answers(driver={"settings": {"max_warp_bandwidth": 1}})


def test_a_header_is_sent_and_a_silent_clickhouse_given_up(target, network):
    requests = []
    address = target.at(LOOPBACK, network.answering(b"", requests), tls=False)

    with pytest.raises(TransientError, match=r"read timeout=1\)") as caught:
        target.answers(**address, driver={"headers": {"X-Token": "s3cret"}, "send_receive_timeout": 1})
    assert b"x-token: s3cret" in requests[0]
    assert "s3cret" not in str(caught.value)


def test_a_proxys_login_is_in_no_error_and_no_repr(target):
    driver = {"proxy": f"http://me:s3cret@{LOOPBACK}:{free_port()}", "headers": {"token": "s3cret"}}

    with pytest.raises(TransientError, match="proxy") as caught:
        target.answers(driver=driver)
    config = target.config(driver=driver)
    assert "s3cret" not in f"{caught.value} {config!r} {config.model_dump_json()}"


def test_oracles_settings_reach_the_listener(source, network):
    requests = []
    driver = {"machine": "etl7", "sdu": 16384, "login_timeout": 0.3}

    with pytest.raises(TransientError):
        source.answers(dsn=f"{LOOPBACK}:{network.answering(b'', requests)}:ORCL", driver=driver)
    for part in (b"(SID=ORCL)", b"(PROGRAM=redoline)", b"(HOST=etl7)", b"(SDU=16384)", b"(EXPIRE_TIME=1)"):
        assert part in requests[0]


def test_a_call_that_outlasts_its_timeout_can_be_tried_again(source, oracle_server, monkeypatch):
    with source.open(source.config(driver={"call_timeout": 0.4})) as session:
        monkeypatch.setattr(oracle_server, "before_statement", lambda user, sql: time.sleep(1.5))
        with pytest.raises(TransientError):
            source.ask(session)


def test_the_ssh_library_is_loaded_only_for_a_tunnel():
    script = "import sys, redoline.destinations.clickhouse.connecting, redoline.sources.oracle.connecting; "
    script += "sys.exit('asyncssh' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
