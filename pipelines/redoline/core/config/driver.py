"""The drivers' settings that pass through. Only those are listed that cannot change what is read or stored."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from redoline.core.config.base import Section, Text

Seconds = Annotated[float, Field(gt=0, le=86_400)]
Port = Annotated[int, Field(ge=1, le=65_535)]

# Each of these ClickHouse settings limits, schedules or labels work.
# Past a limit a statement fails; it never returns or stores less.
_HARMLESS_SETTING = re.compile(
    r"max_(threads|execution_time|memory_usage(_for_user)?|concurrent_queries_for_user)"
    r"|max_bytes_(ratio_)?before_external_(sort|group_by)|max_\w+_bandwidth(_for_user)?"
    r"|(http_)?(send|receive)_timeout|lock_acquire_timeout|queue_max_wait_ms"
    r"|priority|os_thread_priority|workload|role|quota_key|log_comment|log_queries\w*"
)
_OUR_HEADERS = re.compile(r"(?i)x-clickhouse-.*|content-.*|(accept|transfer)-encoding|authorization|host")


class OracleDriver(Section):
    """Settings of python-oracledb, under its own names, followed by two timeouts that Redoline applies."""

    tcp_connect_timeout: Seconds | None = Field(
        default=None, description="Seconds to wait for each address to answer; the driver's default is 20."
    )
    retry_count: int | None = Field(
        default=None, ge=0, le=1000, description="How often the driver itself goes through the addresses again."
    )
    retry_delay: int | None = Field(default=None, ge=0, le=3600, description="Seconds between those rounds.")
    expire_time: int = Field(
        default=1, ge=0, le=500, description="Minutes between keepalive probes, which notice a dead network; 0 is none."
    )
    sdu: int | None = Field(default=None, ge=512, le=2**21, description="The size of a network packet, in bytes.")
    stmtcachesize: int | None = Field(default=None, ge=0, le=10_000, description="Statements that a session caches.")
    disable_oob: bool | None = Field(
        default=None, description="Send no TCP urgent data, which some firewalls and container networks drop."
    )
    use_sni: bool | None = Field(default=None, description="Save one TLS handshake, on 23.7 or later.")
    https_proxy: Annotated[str, Field(pattern=r"^[\w.:-]+$")] | None = Field(
        default=None, description="The host of an HTTP proxy for tcps connections."
    )
    https_proxy_port: Port | None = Field(default=None, description="That proxy's port.")
    connection_id_prefix: Text | None = Field(default=None, description="Begins each connection's id in Oracle's logs.")
    program: Text = Field(default="redoline", description="What V$SESSION shows as the program.")
    machine: Text | None = Field(default=None, description="What V$SESSION shows as the machine.")
    osuser: Text | None = Field(default=None, description="What V$SESSION shows as the system user.")
    login_timeout: Seconds = Field(default=300, description="Seconds for connecting and logging in, in all.")
    call_timeout: Seconds | None = Field(
        default=None,
        description="Seconds to wait for any one reply, after which the work is tried again. By default, "
        "[it depends on the work](connecting.md#deadlines).",
    )


class ClickHouseDriver(Section):
    """The settings that are passed on to ClickHouse's driver."""

    connect_timeout: int = Field(default=10, ge=1, le=86_400, description="Seconds to wait for a connection.")
    send_receive_timeout: int = Field(
        default=300, ge=1, le=86_400, description="Seconds that ClickHouse may stay silent during a statement."
    )
    proxy: SecretStr | None = Field(
        default=None, description="The URL of an HTTP proxy, with its login if any; by default, the environment's."
    )
    headers: dict[str, SecretStr] = Field(
        default_factory=dict, description="HTTP headers for each request, such as a gateway's token."
    )
    settings: dict[str, str] = Field(
        default_factory=dict, description="ClickHouse settings that limit or label each statement, such as max_threads."
    )

    @field_validator("proxy")
    @classmethod
    def _is_a_url(cls, proxy: SecretStr | None) -> SecretStr | None:
        if proxy is None:
            return None
        try:
            url = urlsplit(proxy.get_secret_value())
            is_sound = url.scheme in ("http", "https") and url.hostname and url.port != 0 and url.path in ("", "/")
        except ValueError:  # its message may quote the password
            is_sound = False
        if not is_sound or url.query or url.fragment:
            raise ValueError("must be like http://user:password@proxy.example.com:3128, with the login percent-encoded")
        return proxy

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            # The HTTP client would refuse these too, but by quoting them.
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not re.fullmatch(r"[!-~][ -~]*", value.get_secret_value()):
                raise ValueError("each header needs a plain name, and one line of ASCII as its value")
            if _OUR_HEADERS.fullmatch(name):
                raise ValueError(f"Redoline sets the header {name} itself")
        return headers

    @field_validator("settings")
    @classmethod
    def _change_no_rows(cls, settings: dict[str, str]) -> dict[str, str]:
        for name in settings:
            if not _HARMLESS_SETTING.fullmatch(name):
                typed = re.split(r"\W", name)[0]
                raise ValueError(f"{typed} might change what is read or stored; docs/connecting.md lists those allowed")
        return settings
