"""Opens the driver's connection to one ClickHouse server."""

import ssl
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client as Driver
from clickhouse_connect.driver.exceptions import OperationalError
from clickhouse_connect.driver.httputil import check_env_proxy, get_pool_manager
from pydantic import SecretStr
from urllib3 import PoolManager, make_headers

from redoline.core.config.login import ClickHouseLogin, Tls
from redoline.core.errors import ClickHouseError, ConfigError, TransientClickHouseError, TransientError
from redoline.network.tls import handshake_failure, is_hang_up, new_context

_AUTHENTICATION_FAILED = 516
_HUNG_UP = (
    "Check `target.url`, and that ClickHouse is up. A server also hangs up if it wants https://, or a client "
    "certificate (`target.tls.cert_file`)."
)


def connect(address: str, login: ClickHouseLogin, password: SecretStr) -> Driver:
    """`password` is the config's latest; a `password_file` is read here. The driver's usual errors pass through."""
    try:
        return _explained(address, login.model_copy(update={"password": password}))
    except TransientError as error:  # callers treat this like a server that is down
        raise TransientClickHouseError(None, error.cause, remedy=error.remedy) from None
    except ConfigError as error:  # callers treat this like a refused login, which is no table's fault
        raise ClickHouseError(_AUTHENTICATION_FAILED, error.cause, remedy=error.remedy) from None


def _explained(address: str, login: ClickHouseLogin) -> Driver:
    try:
        return _connect(address, login)
    except OperationalError as error:
        server = f"ClickHouse at {address}"
        if failure := handshake_failure(str(error), server, "target"):
            raise failure from None
        if is_hang_up(str(error)):
            raise TransientError(f"{server} hung up.", remedy=_HUNG_UP) from None
        raise


def _connect(address: str, login: ClickHouseLogin) -> Driver:
    url = urlsplit(address)
    host, port = str(url.hostname), url.port or (443 if url.scheme == "https" else 80)
    if login.tls and url.scheme != "https":
        raise ConfigError(
            f"`target.tls` is given, but {address} is not encrypted.",
            remedy="Use ClickHouse's HTTPS address, like https://clickhouse.example.com:8443.",
        )
    options = _options(login) | {"interface": url.scheme, "proxy_path": url.path.rstrip("/")}
    tls = (login.tls or Tls()) if url.scheme == "https" else None
    name = (tls and tls.server_name) or (host if login.ssh else None)
    if name:
        options["server_host_name"] = _bracketed(name)  # as the Host header, by which a gateway may route
    if login.tls or login.ssh or login.driver.proxy:
        proxy = login.driver.proxy or SecretStr("" if login.ssh else check_env_proxy(url.scheme, host, port) or "")
        options["pool_mgr"] = _pool(tls, name, proxy, _edition(tls))
    if not login.ssh:
        return _driver(host, port, login, options)

    from redoline.network.tunnel import LOOPBACK, tunnel_through  # slow to import

    tunnel = tunnel_through(login.ssh, "target.ssh")
    local_port = tunnel.local_port(host, port)
    try:
        return _driver(LOOPBACK, local_port, login, options)
    except OperationalError:
        if failure := tunnel.failure_at(local_port):
            raise failure from None
        raise


def _options(login: ClickHouseLogin) -> dict[str, Any]:
    options: dict[str, Any] = {
        "username": login.user,
        "password": login.present_password("target"),
        "client_name": "redoline",
        "autogenerate_session_id": False,  # a session would allow one query at a time
        "connect_timeout": login.driver.connect_timeout,
        "send_receive_timeout": login.driver.send_receive_timeout,
        "headers": {name: value.get_secret_value() for name, value in login.driver.headers.items()},
    }
    if login.login_by_certificate and login.tls:
        options |= {"client_cert": str(login.tls.cert_file), "tls_mode": "mutual"}
    return options


def _driver(host: str, port: int, login: ClickHouseLogin, options: dict[str, Any]) -> Driver:
    driver = clickhouse_connect.get_client(host=_bracketed(host), port=port, **options)
    settings = dict(login.driver.settings)
    if "max_execution_time" in settings:  # a profile could otherwise make it cut results short
        settings["timeout_overflow_mode"] = "throw"
    for name, value in settings.items():
        known = driver.server_settings.get(name)
        if name not in driver.valid_transport_settings and (not known or (known.readonly and known.value != value)):
            raise ConfigError(
                f"ClickHouse has no setting {name} that {login.user} may change.",
                remedy="Take it out of `target.driver.settings`, or allow it in the user's profile.",
            )
        driver.set_client_setting(name, value)
    return driver


@cache  # the driver keeps every pool for good
def _pool(tls: Tls | None, name: str | None, proxy: SecretStr, _edition: tuple[int, ...]) -> PoolManager:
    options: dict[str, Any] = {}
    if tls:
        options |= {"ssl_context": new_context(ssl.SSLContext, tls, "target"), "verify": tls.verify}
        options |= {"server_hostname": name} if name else {}
    if address := proxy.get_secret_value():
        url = urlsplit(address if "://" in address else f"http://{address}")
        options["http_proxy"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        if url.username:
            proxy_login = f"{unquote(url.username)}:{unquote(url.password or '')}"
            options["proxy_headers"] = make_headers(proxy_basic_auth=proxy_login.encode().decode("latin-1"))
    pool: PoolManager = get_pool_manager(**options)
    return pool


def _edition(tls: Tls | None) -> tuple[int, ...]:
    """Return the files' modification times, so that a renewed certificate gets a new pool."""
    with suppress(OSError):  # loading the files later reports the one that is missing
        return tuple(it.stat().st_mtime_ns for it in (tls.ca_file, tls.cert_file, tls.key_file) if it) if tls else ()
    return ()


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
