import subprocess
import sys

import oracledb
import pytest

from redoline.core.config.connect_string import parse_connect_string
from redoline.core.errors import ConfigError, TransientError
from tests.support.processes import free_port

DESCRIPTOR = (
    "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST=127.0.0.1)(PORT={port}))(CONNECT_DATA=(SERVICE_NAME={service})))"
)


@pytest.mark.parametrize(
    ("dsn", "meaning"),
    [
        ("db/sales", ("tcp", "db", 1521, "sales", None)),
        (" db.example.com:1522:ORCL\n", ("tcp", "db.example.com", 1522, None, "ORCL")),
        ("[::1]:1522:ORCL", ("tcp", "::1", 1522, None, "ORCL")),
        ("tcps://db:2484:ORCL", ("tcps", "db", 2484, None, "ORCL")),
        ("tcp:1522:ORCL", ("tcp", "tcp", 1522, None, "ORCL")),
        ("db:1521/sales:dedicated", ("tcp", "db", 1521, "sales", None)),
        ("jdbc:oracle:thin:@db:1522:ORCL", ("tcp", "db", 1522, None, "ORCL")),
        ("jdbc:oracle:thin:@//db:1522:ORCL", ("tcp", "db", 1522, None, "ORCL")),
        ("JDBC:Oracle:OCI8:@//db:1522/sales.example.com", ("tcp", "db", 1522, "sales.example.com", None)),
        ("jdbc:oracle:thin:@tcps:db:2484/sales", ("tcps", "db", 2484, "sales", None)),
        (
            "jdbc:oracle:thin:@tcps://a,b:2484/sales?retry_count=2",
            (["tcps"] * 2, ["a", "b"], [2484] * 2, "sales", None),
        ),
        (
            "(DESCRIPTION=(ADDRESS=(PROTOCOL=tcps)(HOST=db)(PORT=1))(CONNECT_DATA=(SID=x))"
            '(SECURITY=(SSL_SERVER_CERT_DN="CN=db?,EMAIL=dba@example.com")))',
            ("tcps", "db", 1, None, "x"),
        ),
    ],
)
def test_the_driver_reads_each_form_as_it_was_meant(dsn, meaning):
    params = oracledb.ConnectParams()
    params.parse_connect_string(parse_connect_string(dsn).for_driver)

    assert (params.protocol, params.host, params.port, params.service_name, params.sid) == meaning


@pytest.mark.parametrize(
    ("dsn", "keys"),
    [
        ("jdbc:oracle:thin:@//127.0.0.1:{port}/{service}", {}),
        ("jdbc:oracle:thin:@" + DESCRIPTOR.replace(")(", ")\n  ("), {}),
        ("127.0.0.1:{closed},127.0.0.1:{port}/{service}", {}),
        ("sales", {"tns_admin": "net"}),
        ("jdbc:oracle:thin:@sales?TNS_ADMIN={folder}", {}),
    ],
)
def test_each_form_reaches_oracle(source, tmp_path, dsn, keys):
    parts = {"port": source.port, "service": source.service, "closed": free_port(), "folder": tmp_path / "net"}
    (tmp_path / "net").mkdir()
    (tmp_path / "net" / "tnsnames.ora").write_text(f"# Sales\nSALES =\n  {DESCRIPTOR.format(**parts)}\n")

    assert source.answers(dsn=dsn.format(**parts), **keys)


def test_a_port_that_stays_silent_is_given_up(source, network):
    port = network.answering(b"")

    with pytest.raises(TransientError, match=r"no login within 0\.3 s"):
        source.answers(dsn=f"127.0.0.1:{port}:ORCL", driver={"login_timeout": 0.3})


@pytest.mark.parametrize(
    "dsn",
    [
        "cdc/s3cret@db:1521/sales",
        "cdc/(s3cret@db:1521/sales",
        "cdc/s3cret@" + DESCRIPTOR,
        "jdbc:oracle:thin:cdc/s3cret@//db:1521/sales",
        'jdbc:oracle:thin:cdc/"s3cret@("@db:1521:ORCL',
        "oracle+oracledb://cdc:s3cret@db:1521/?service_name=sales",
        "jdbc:oracle:thin:@//db/sales?user=cdc&password=s3cret",
        "jdbc:oracle:thin:@//db/sales?oracle.net.wallet_password=s3cret",
        "Data Source=db/sales;User Id=cdc;Password=s3cret",
        "(DESCRIPTION=(SECURITY=(WALLET_PASSWORD = s3cret)))",
    ],
)
def test_a_login_is_refused_without_being_repeated(source, dsn):
    with pytest.raises(ConfigError, match=r"`source\.dsn`: must not hold a login") as caught:
        source.config(dsn=dsn)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("dsn", "message"),
    [
        ("jdbc:postgresql://db/sales", "must be Oracle's address"),
        ("jdbc:oracle:thin:@ldap://directory/sales,cn=OracleContext", "LDAP"),
        ("jdbc:oracle:thin:@//db/sales?oracle.net.encryption_client=REQUIRED", "Java property oracle.net.encryption_"),
        ("db:1521:ORCL?retry_count=2", "give them under `driver`"),
        ("db:1521", "host:port/service"),
        ("(DESCRIPTION=(ADDRESS", "host:port/service"),
        ("unknown_alias", "`source.tns_admin`"),
    ],
)
def test_a_string_that_cannot_work_says_why(source, dsn, message):
    with pytest.raises(ConfigError, match=message):
        source.answers(dsn=dsn, tns_admin=".")


def test_thick_mode_without_oracles_libraries_says_what_to_install(source):
    source.config(thick=True, client_directory="no-client")
    script = (
        "import pathlib, sys; from redoline.core.config.file import read_config; "
        "from redoline.sources.oracle.session import Session; "
        "Session(read_config(pathlib.Path(sys.argv[1])).source, 'test')"
    )

    # The mode is chosen once in each process.
    error = subprocess.run([sys.executable, "-c", script, source.path], capture_output=True, text=True).stderr

    assert str(source.path.parent / "no-client") in error
    assert error.splitlines()[-1].startswith("Install Oracle Instant Client")


def test_thick_mode_after_thin_is_refused(source):
    assert source.answers()
    with pytest.raises(ConfigError, match="one value in all configs"):
        source.answers(thick=True)
