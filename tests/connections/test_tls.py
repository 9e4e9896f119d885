import base64
from datetime import UTC, datetime

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from redoline.core.errors import RedolineError, TransientError
from redoline.operations.health.examine import examine
from redoline.reader import Reader
from tests.connections.servers import FAR_HOST, LOOPBACK
from tests.connections.support import refused

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")

OWN_AUTHORITY = {"ca_file": "ca.pem"}


def encrypted_key(certificate):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    cipher = serialization.BestAvailableEncryption(b"key-secret")
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, cipher)


@pytest.fixture
def secure(end, network, authority):
    return end.at("localhost", network.tls_before(end.port, authority.issue_cert("localhost")))


def test_a_certificate_is_checked_by_default(end, secure):
    with refused(rf"is not trusted.*\n.*`{end.name}\.tls\.ca_file`"):
        end.answers(**secure)
    assert end.answers(**secure, tls=OWN_AUTHORITY)
    assert end.answers(**secure, tls={"verify": False})


def test_the_systems_authorities_are_trusted_unless_others_are_named(end, secure, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")

    assert end.answers(**secure)
    with refused("is not trusted"):
        end.answers(**secure, tls={"ca_file": "other.pem"})


def test_a_replaced_authority_file_is_read_again(end, network, secure, tmp_path):
    assert end.answers(**secure, tls=OWN_AUTHORITY)
    (successor := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")

    port = network.tls_before(end.port, successor.issue_cert("localhost"))

    assert end.answers(**end.at("localhost", port), tls=OWN_AUTHORITY)


def test_a_certificate_for_another_name_is_refused(end, network, authority):
    address = end.at("localhost", network.tls_before(end.port, authority.issue_cert(FAR_HOST)))

    for tls in (OWN_AUTHORITY, OWN_AUTHORITY | {"server_name": "other.invalid"}):
        with refused(r"for another name.*\n.*tls\.server_name"):
            end.answers(**address, tls=tls)
    assert end.answers(**address, tls=OWN_AUTHORITY | {"server_name": FAR_HOST})
    assert end.answers(**address, tls={"verify": False})


def test_a_certificate_may_name_an_address(end, network, authority):
    port = network.tls_before(end.port, authority.issue_cert(LOOPBACK))
    assert end.answers(**end.at(LOOPBACK, port), tls=OWN_AUTHORITY)

    port = network.tls_before(end.port, authority.issue_cert("127.0.0.2"))
    with refused("for another name"):
        end.answers(**end.at(LOOPBACK, port), tls=OWN_AUTHORITY)


def test_an_expired_certificate_is_refused(end, network, authority):
    port = network.tls_before(end.port, authority.issue_cert("localhost", not_after=datetime(2020, 1, 1, tzinfo=UTC)))

    with refused("out of date"):
        end.answers(**end.at("localhost", port), tls=OWN_AUTHORITY)


def test_a_client_certificate_is_presented(end, network, authority, tmp_path):
    address = end.at("localhost", network.tls_before(end.port, authority.issue_cert("localhost"), authority))
    client = authority.issue_cert("redoline")
    client.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    (tmp_path / "client.key").write_bytes(encrypted_key(client))
    authority.issue_cert("other").private_key_pem.write_to_path(tmp_path / "other.key")
    tls = OWN_AUTHORITY | {"cert_file": "client.pem", "key_file": "client.key"}

    assert end.answers(**address, tls=tls | {"password": "key-secret"})
    with pytest.raises(RedolineError, match=r"client\s+certificate"):
        end.answers(**address, tls=OWN_AUTHORITY)
    for mistake, message in [
        ({}, rf"cannot be decrypted.\n.*`{end.name}\.tls\.password`"),
        ({"key_file": "other.key"}, "belongs to another certificate"),
        ({"key_file": "absent.key"}, rf"`{end.name}\.tls\.key_file` names: No such file"),
        ({"ca_file": "other.key"}, "holds no certificate"),
    ]:
        with refused(message):
            end.answers(**address, tls=tls | mistake)


def test_certificates_for_a_plain_address_are_refused(end, authority):
    with refused("is not encrypted"):
        end.answers(tls=OWN_AUTHORITY)


def test_a_port_without_tls_is_named_as_such(end, network):
    port = network.answering(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with refused("does not speak TLS"):
        end.answers(**end.at(LOOPBACK, port))


def test_a_plain_address_for_oracles_tls_port_suggests_tcps(source, network, authority):
    port = network.tls_before(source.port, authority.issue_cert("localhost"))

    with pytest.raises(TransientError, match="wants tcps://"):
        source.answers(**source.at(LOOPBACK, port, tls=False))


def test_a_distinguished_name_is_checked_instead_of_the_host(source, network, authority):
    certificate = authority.issue_cert(FAR_HOST, common_name="sales", organization_name="A", organization_unit_name="B")
    dsn = source.at(LOOPBACK, network.tls_before(source.port, certificate))["dsn"]

    assert source.answers(dsn=f'{dsn}?ssl_server_cert_dn="CN=sales,OU=B,O=A"', tls=OWN_AUTHORITY)
    with refused("another distinguished name"):
        source.answers(dsn=f'{dsn}?ssl_server_cert_dn="CN=other,OU=B,O=A"', tls=OWN_AUTHORITY)


def test_a_wallet_gives_the_alias_the_authority_and_the_client_certificate(source, network, authority, tmp_path):
    port = network.tls_before(source.port, authority.issue_cert("localhost"), authority)
    (wallet := tmp_path / "wallet").mkdir()
    (wallet / "tnsnames.ora").write_text(f"sales_high = {source.at('localhost', port)['dsn']}\n")
    with refused(r"has no ewallet\.pem.*\n.*openssl pkcs12"):
        source.answers(dsn="sales_high", wallet={"directory": "wallet"})

    client = authority.issue_cert("redoline")
    pem = encrypted_key(client) + client.cert_chain_pems[0].bytes() + authority.cert_pem.bytes()
    (wallet / "ewallet.pem").write_bytes(pem)

    assert source.answers(dsn="sales_high", wallet={"directory": "wallet", "password": "key-secret"})
    with refused(r"cannot be decrypted.\n.*`source\.wallet\.password`"):
        source.answers(dsn="sales_high", wallet={"directory": "wallet", "password": "wrong"})


def test_a_proxy_is_used_and_the_far_name_checked(end, network, authority):
    address, requests = end.at(FAR_HOST, network.tls_before(end.port, authority.issue_cert(FAR_HOST))), []
    port = network.proxy(requests)
    driver = {
        "source": {"https_proxy": LOOPBACK, "https_proxy_port": port},
        "target": {"proxy": f"http://me:p%40ss@{LOOPBACK}:{port}"},
    }

    assert end.answers(**address, tls=OWN_AUTHORITY, driver=driver[end.name])
    assert (base64.b64encode(b"me:p@ss").decode() in requests[0]) == (end.name == "target")


def test_a_login_by_certificate_sends_no_password(target, network, authority, tmp_path):
    authority.issue_cert("redoline").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    requests = []
    server = network.answering(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", requests)
    address = target.at("localhost", network.tls_before(server, authority.issue_cert("localhost"), authority))
    tls = OWN_AUTHORITY | {"cert_file": "client.pem"}

    with pytest.raises(RedolineError, match="403"):
        target.answers(**address, password=None, tls=tls, login_by_certificate=True)
    assert b"X-ClickHouse-SSL-Certificate-Auth: on" in requests[0]
    assert b"Authorization" not in requests[0]


def test_the_reader_connects_as_the_commands_do(target, network, authority, tmp_path):
    url = target.at("localhost", network.tls_before(target.port, authority.issue_cert("localhost")))["url"]
    (tmp_path / "password").write_text(target.password)
    target.config(url=url, tls=OWN_AUTHORITY)

    direct = Reader(url, password_file=tmp_path / "password", tls={"ca_file": tmp_path / "ca.pem"}, batch_size=5)

    for reader in (direct, Reader.from_config(target.path)):
        assert reader.query("SELECT 7 AS n").to_arrow().to_pylist() == [{"n": 7}]
    with refused("is not trusted"):
        Reader(url, password=target.password).query("SELECT 7").to_arrow()


def test_the_health_checks_report_a_certificate_that_is_refused(orders, network, authority):
    port = network.tls_before(orders.clickhouse.port, authority.issue_cert("localhost"))
    orders.configure(target={"url": f"https://localhost:{port}"})

    health, _ = examine(orders.pipeline, ask_oracle=False)

    assert "is not trusted" in health.model_dump_json()
