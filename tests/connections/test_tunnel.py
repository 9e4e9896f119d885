import asyncssh
import psutil
import pyarrow.parquet as pq
import pytest

from redoline.core.errors import TransientError
from tests.connections.servers import FAR_HOST, LOOPBACK, SSH_PASSWORD
from tests.connections.support import refused
from tests.support.processes import eventually, free_port, redoline


def without(section, *keys):
    return {key: value for key, value in section.items() if key not in keys}


@pytest.fixture
def far(end):
    return end.at(FAR_HOST, end.port, tls=False)


def test_connections_share_one_ssh_login_and_need_no_process(end, far, ssh, bastion):
    children = psutil.Process().children()

    assert all(end.answers(**far, ssh=ssh) for _ in range(3))

    assert len(bastion.connections) == 1
    assert set(psutil.Process().children()) <= set(children)


def test_the_tunnel_opens_again_after_a_drop(end, far, ssh, bastion):
    with end.open(config := end.config(**far, ssh=ssh)) as connection:
        assert end.ask(connection)
        bastion.drop_connections()
        if end.name == "source":  # its session is lost, while ClickHouse has none
            with pytest.raises(TransientError):
                end.ask(connection)

    with end.open(config) as connection:
        assert end.ask(connection)
    assert len(bastion.connections) == 2


def test_tls_through_the_tunnel_checks_the_far_name(end, ssh, network, authority):
    right, wrong = (authority.issue_cert(*names) for names in ([FAR_HOST], ["localhost", LOOPBACK]))
    keys = {"ssh": ssh, "tls": {"ca_file": "ca.pem"}}

    assert end.answers(**end.at(FAR_HOST, network.tls_before(end.port, right)), **keys)
    with refused("for another name"):
        end.answers(**end.at(FAR_HOST, network.tls_before(end.port, wrong)), **keys)
    with refused("is not trusted"):
        end.answers(**end.at(FAR_HOST, network.tls_before(end.port, right)), ssh=ssh)


def test_a_descriptors_own_checks_survive_the_tunnel(source, ssh, network, authority):
    certificate = authority.issue_cert(
        "other.invalid", common_name="a", organization_name="C", organization_unit_name="B"
    )
    dsn = source.at(FAR_HOST, network.tls_before(source.port, certificate))["dsn"]
    keys = {"ssh": ssh, "tls": {"ca_file": "ca.pem"}}

    assert source.answers(dsn=f'{dsn}?ssl_server_cert_dn="CN=a,OU=B,O=C"', **keys)
    assert source.answers(dsn=f"{dsn}?ssl_server_dn_match=no", **keys)
    with refused("another distinguished name"):
        source.answers(dsn=f'{dsn}?ssl_server_cert_dn="CN=z,OU=B,O=C"', **keys)


def test_each_of_oracles_addresses_is_tried_through_the_tunnel(source, ssh):
    assert source.answers(dsn=f"{FAR_HOST}:{free_port()},{FAR_HOST}:{source.port}/{source.service}", ssh=ssh)


def test_a_server_with_an_unknown_key_is_shown_no_login(target, ssh, bastion, tmp_path):
    far, bare = target.at(FAR_HOST, target.port, tls=False), without(ssh, "known_hosts")
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    (tmp_path / "changed").write_text(f"[{LOOPBACK}]:{bastion.port} {other}")
    (tmp_path / "empty").touch()

    for trust in ({}, {"host_key": other}, {"known_hosts": "changed"}, {"known_hosts": "empty"}):
        with refused(r"host key that is not the known one.\n.*ssh-keyscan"):
            target.answers(**far, ssh=bare | trust)
    assert bastion.login_attempts == 0

    assert target.answers(**far, ssh=bare | {"host_key": bastion.host_key.export_public_key().decode()})


def test_the_users_own_ssh_files_are_the_default(target, ssh, tmp_path):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / "known_hosts").rename(tmp_path / ".ssh" / "known_hosts")
    keys = target.at(FAR_HOST, target.port, tls=False) | {"ssh": without(ssh, "key_file", "known_hosts")}
    (key := tmp_path / ".ssh" / "id_ed25519").write_bytes((tmp_path / "id").read_bytes()[:100])
    with refused(r"`target\.ssh\.key_file`"):
        target.answers(**keys)

    (tmp_path / "id").rename(key)

    assert target.answers(**keys)


def test_a_password_logs_in_or_opens_the_key(target, ssh, bastion, tmp_path):
    far = target.at(FAR_HOST, target.port, tls=False)
    bastion.client_key.write_private_key(tmp_path / "id", passphrase="key-secret", rounds=1, ignore_few_rounds=True)
    (tmp_path / "phrase").write_text("key-secret\n")

    assert target.answers(**far, ssh=ssh | {"password_file": "phrase"})
    assert target.answers(**far, ssh=without(ssh, "key_file") | {"password": SSH_PASSWORD})
    for section, message in [
        (ssh, r"Cannot use the SSH key.*\n.*`target\.ssh\.password`"),
        (ssh | {"password": "wrong-secret"}, "Cannot use the SSH key"),
        (without(ssh, "key_file") | {"password": "wrong-secret"}, "refused the login of tunnel"),
        (without(ssh, "known_hosts") | {"host_key": "SHA256:abc"}, "not in OpenSSH's form"),
    ]:
        with refused(message) as caught:
            target.answers(**far, ssh=section)
        assert "-secret" not in str(caught.value)


def test_each_leg_that_fails_is_named(end, far, ssh, bastion, network):
    with pytest.raises(TransientError, match=rf"SSH server .* cannot be reached.*\n.*`{end.name}\.ssh\.host`"):
        end.answers(**far, ssh=ssh | {"port": free_port()})
    with pytest.raises(TransientError, match="did not answer in time"):
        end.answers(**far, ssh=ssh | {"port": network.answering(b""), "timeout_seconds": 0.1})
    with pytest.raises(TransientError, match=f"cannot reach {FAR_HOST}"):
        end.answers(**end.at(FAR_HOST, free_port(), tls=False), ssh=ssh)

    bastion.may_forward = False
    with refused("AllowTcpForwarding"):
        end.answers(**far, ssh=ssh)


def test_the_commands_copy_over_tls_through_a_tunnel_that_drops(replica, ssh, bastion, network, authority, tmp_path):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, note VARCHAR2(4000))")
    replica.app.executemany("INSERT INTO orders VALUES (:1, :2)", [(id, f"{id:4}" * 1000) for id in range(1000)])
    replica.app.commit()
    address, _, service = replica.oracle.dsn.partition("/")
    oracle, clickhouse = (
        network.tls_before(port, authority.issue_cert(FAR_HOST))
        for port in (int(address.partition(":")[2]), replica.clickhouse.port)
    )
    (tmp_path / "password").write_text(replica.config["source"].pop("password"))
    keys = {"ssh": without(ssh, "key_file") | {"password": SSH_PASSWORD}, "tls": {"ca_file": "ca.pem"}}
    replica.configure(
        source={"dsn": f"jdbc:oracle:thin:@tcps://{FAR_HOST}:{oracle}/{service}", "password_file": "password", **keys},
        target={"url": f"https://{FAR_HOST}:{clickhouse}", **keys},
    )

    def drop_at_the_first_mining(user, sql):
        if "v$logmnr_contents" in sql:
            replica.oracle.before_statement = lambda user, sql: None
            bastion.drop_connections()

    replica.oracle.before_statement = drop_at_the_first_mining
    (elsewhere := tmp_path / "elsewhere").mkdir()
    synced = redoline("sync", "-c", replica.path, cwd=elsewhere)
    assert synced.returncode == 0, synced.stderr
    exported = redoline("export", "APP.ORDERS", "--to", "orders.parquet", "-c", replica.path, cwd=elsewhere)

    assert (exported.returncode, exported.stderr) == (0, "")
    assert replica.oracle.before_statement is not drop_at_the_first_mining
    replica.assert_equal("orders")
    assert pq.read_table(elsewhere / "orders.parquet").num_rows == 1000
    assert eventually(lambda: all(it.is_closed() for it in bastion.connections), 10)
    written = [it.read_bytes() for it in (tmp_path / ".redoline").rglob("*") if it.is_file()]
    assert not any(b"-secret" in it for it in [*written, (synced.stdout + synced.stderr).encode()])
