from contextlib import closing

import asyncssh
import pytest
import trustme
import yaml

from redoline.core.config.file import read_config
from redoline.destinations.clickhouse.client import Client
from redoline.sources.oracle.session import Session
from redoline_sandbox.oracle import OracleServer
from tests.connections.servers import LOOPBACK, Network


class End:
    """Connects to one of the stand-ins through a config file, so that a test can run on either end."""

    def __init__(self, name, oracle, clickhouse, folder):
        self.name, self.path = name, folder / "redoline.yaml"
        host_and_port, _, self.service = oracle.dsn.partition("/")
        self.port = int(host_and_port.rpartition(":")[2]) if name == "source" else clickhouse.port
        self._config = {
            "source": {"dsn": oracle.dsn, "user": "cdc", "password": "capture-secret"},
            "target": {"url": clickhouse.url, "password": clickhouse.password},
            "tables": ["APP.%"],
        }
        self.password = self._config[name]["password"]

    def at(self, host, port, *, tls=True):
        if self.name == "source":
            return {"dsn": f"{'tcps' if tls else 'tcp'}://{host}:{port}/{self.service}"}
        return {"url": f"{'https' if tls else 'http'}://{host}:{port}"}

    def config(self, **keys):
        """None takes a key out."""
        section = {key: value for key, value in (self._config[self.name] | keys).items() if value is not None}
        self.path.write_text(yaml.safe_dump(self._config | {self.name: section}))
        return getattr(read_config(self.path), self.name)

    def open(self, config):
        return Session(config, "test") if self.name == "source" else Client(config)

    def ask(self, connection):
        return connection.value("SELECT 7 FROM dual" if self.name == "source" else "SELECT 7") == 7

    def answers(self, **keys):
        with self.open(self.config(**keys)) as connection:
            return self.ask(connection)


@pytest.fixture(scope="module")
def oracle_server():
    with OracleServer(capture_password="capture-secret") as server:
        yield server


@pytest.fixture
def source(oracle_server, clickhouse_server, tmp_path):
    return End("source", oracle_server, clickhouse_server, tmp_path)


@pytest.fixture
def target(oracle_server, clickhouse_server, tmp_path):
    return End("target", oracle_server, clickhouse_server, tmp_path)


@pytest.fixture(params=["source", "target"])
def end(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test may use the keys, the agent or the proxies of whoever runs it."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("SSH_AUTH_SOCK", "http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def network():
    with closing(Network()) as network:
        yield network


@pytest.fixture
def authority(tmp_path):
    """Its certificate is ca.pem, beside the config."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority


@pytest.fixture
def bastion(network):
    bastion = network.ssh(asyncssh.generate_private_key("ssh-ed25519"))
    yield bastion
    bastion.drop_connections()


@pytest.fixture
def ssh(bastion, tmp_path):
    """The config's section for the bastion."""
    bastion.client_key.write_private_key(tmp_path / "id")
    (tmp_path / "known_hosts").write_bytes(
        f"[{LOOPBACK}]:{bastion.port} ".encode() + bastion.host_key.export_public_key()
    )
    return {"host": LOOPBACK, "port": bastion.port, "user": "tunnel", "key_file": "id", "known_hosts": "known_hosts"}
