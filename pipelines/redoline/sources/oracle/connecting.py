"""Opens the driver's connection to one Oracle database."""

import re
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

import oracledb

from redoline.core.config.connect_string import parse_connect_string
from redoline.core.config.login import OracleLogin, Tls
from redoline.core.errors import ConfigError, TransientError, TransientOracleError
from redoline.network.tls import handshake_failure
from redoline.sources.oracle.connect_failures import connect_failure
from redoline.sources.oracle.tls import is_address, oracle_context

if TYPE_CHECKING:
    from redoline.network.tunnel import Tunnel

# Matches an address in the descriptor that the driver makes from any form of connect string.
_ADDRESS = re.compile(r"(?<=\(ADDRESS=\(PROTOCOL=)(tcps?)\)\(HOST=([^)]+)\)\(PORT=(\d+)")


def connect(login: OracleLogin, dsn: str) -> oracledb.Connection:
    """Errors that only connecting can give are translated here. The driver's others pass through."""
    try:
        return _connect(login, dsn)
    except TransientError as error:  # callers treat these like a database that is away
        raise TransientOracleError(getattr(error, "code", ""), error.cause, remedy=error.remedy) from None
    except (oracledb.Error, OSError) as error:
        server = f"Oracle at {' '.join(dsn.split())}"
        if failure := handshake_failure(str(error), server, "source") or connect_failure(str(error), server):
            raise failure from None
        raise


def _connect(login: OracleLogin, dsn: str) -> oracledb.Connection:
    address, named_folder = parse_connect_string(dsn)
    folder = named_folder or _tns_admin(login)
    _choose_mode(login, folder)
    settings = login.driver.model_dump(exclude={"login_timeout", "call_timeout"}, exclude_none=True)
    params = oracledb.ConnectParams(config_dir=folder, **settings)
    params.parse_connect_string(address)
    if login.wallet:
        params.set(wallet_location=str(login.wallet.directory))
    protocols = set(_each(params.protocol))
    if (login.tls or login.wallet) and protocols != {"tcps"}:
        raise ConfigError(
            f"`source.{'tls' if login.tls else 'wallet'}` is given, but the address is not encrypted.",
            remedy="Write it like tcps://host:2484/service, or with (PROTOCOL=tcps) in each address of a descriptor.",
        )

    checks_name = any(_each(params.ssl_server_dn_match))
    tunnel, hosts = _reroute(login, params)
    if "tcps" in protocols:
        _secure(login, params, hosts, checks_name=checks_name)
    params.set(user=login.user, password=login.present_password("source"))
    try:
        connection = _log_in(params, login.driver.login_timeout, dsn)
    except (oracledb.Error, OSError):
        # The driver, too, reports only on the last address, and only if none answered.
        failures = [tunnel.failure_at(port) for _, port in hosts] if tunnel else []
        if failures and all(failures) and (failure := failures[-1]):
            raise failure from None
        raise
    if seconds := login.driver.call_timeout:
        connection.call_timeout = max(1, round(seconds * 1000))
    return connection


def _tns_admin(login: OracleLogin) -> str | None:
    if login.tns_admin:
        return str(login.tns_admin)
    if login.wallet and (login.wallet.directory / "tnsnames.ora").exists():
        return str(login.wallet.directory)
    return None


def _choose_mode(login: OracleLogin, tns_admin: str | None) -> None:
    """Thin mode is asked for too, since in thick mode the driver would ignore our TLS context."""
    if not login.thick:
        oracledb.enable_thin_mode()  # type: ignore[no-untyped-call]
    elif oracledb.is_thin_mode():
        libraries = str(login.client_directory) if login.client_directory else None
        oracledb.init_oracle_client(lib_dir=libraries, config_dir=tns_admin)


def _reroute(login: OracleLogin, params: oracledb.ConnectParams) -> "tuple[Tunnel | None, dict[tuple[str, int], str]]":
    """Point each address at the tunnel, if there is one. Return the real host behind each local address."""
    hosts: dict[tuple[str, int], str] = {}
    if not login.ssh:
        return None, hosts
    if any(_each(params.https_proxy)):
        raise ConfigError("Oracle is given both an SSH tunnel and an HTTPS proxy.", remedy="Keep one of them.")

    from redoline.network.tunnel import LOOPBACK, tunnel_through  # slow to import

    tunnel = tunnel_through(login.ssh, "source.ssh")

    def local(address: re.Match[str]) -> str:
        protocol, host, port = address.groups()
        local_port = tunnel.local_port(host, int(port))
        hosts[LOOPBACK, local_port] = host
        return f"{protocol})(HOST={LOOPBACK})(PORT={local_port}"

    params.parse_connect_string(_ADDRESS.sub(local, params.get_connect_string() or ""))
    params.set(disable_oob=True)  # SSH does not carry TCP's urgent data
    return tunnel, hosts


def _secure(
    login: OracleLogin, params: oracledb.ConnectParams, hosts: dict[tuple[str, int], str], *, checks_name: bool
) -> None:
    tls = login.tls or Tls()
    checks_name = checks_name and tls.verify
    by_address = not login.thick and not any(_each(params.https_proxy)) and all(map(is_address, _each(params.host)))
    # A distinguished name is checked whatever host was dialled.
    by_host = checks_name and not all(_each(params.ssl_server_cert_dn))
    needs_our_check = by_host and bool(tls.server_name or hosts or by_address)
    if needs_our_check and login.thick:
        raise ConfigError(
            "Through a tunnel, Oracle's client libraries cannot check the certificate against the host's name.",
            remedy="Put the certificate's subject in the connect string, as SSL_SERVER_CERT_DN.",
        )
    if needs_our_check or not checks_name:
        params.set(ssl_server_dn_match=False)
    if login.thick:
        return
    wallet = next((Path(it) for it in _each(params.wallet_location) if it and it.upper() != "SYSTEM"), None)
    password = login.wallet.present_password("source.wallet") if login.wallet else ""
    context = oracle_context(tls, wallet, password)
    if needs_our_check:
        context.name_at = lambda dialled: tls.server_name or (hosts.get(dialled) if hosts else dialled[0])
    params.set(ssl_context=context, wallet_password=password or None)


def _log_in(params: oracledb.ConnectParams, seconds: float, dsn: str) -> oracledb.Connection:
    """Log in on a thread, because the driver waits for ever on a port that accepts and then says nothing."""
    outcome: Future[oracledb.Connection] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(oracledb.connect(params=params))
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=attempt, name="redoline-login", daemon=True)
    thread.start()
    thread.join(seconds)
    if outcome.done():
        return outcome.result()
    outcome.add_done_callback(lambda late: None if late.exception() else late.result().close())
    raise TransientError(
        f"Oracle at {' '.join(dsn.split())}: no login within {seconds:g} s.",
        remedy="Check that the port is Oracle's listener. If the network drops urgent data, set "
        "`source.driver.disable_oob`; if it is only slow, raise `source.driver.login_timeout`.",
    )


def _each(value: Any) -> list[Any]:
    """The driver gives a list only if there are several addresses."""
    return value if isinstance(value, list) else [value]
