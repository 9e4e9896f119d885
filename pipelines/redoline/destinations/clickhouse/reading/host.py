"""Connects to the servers that a read uses."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from redoline.core.config.export import ReadOptions
from redoline.core.config.target import TargetConfig
from redoline.core.errors import ClickHouseError, ConfigError, TransientError
from redoline.destinations.clickhouse.client import LOGIN_FAILED, Client, literal
from redoline.destinations.clickhouse.hosts.server import ACCESS_DENIED

_SETTINGS = {
    # At 1, ClickHouse silently ignores a view's or subquery's SETTINGS. A user who may not set this is read-only
    # already.
    "readonly": 2,
    "cancel_http_readonly_queries_on_client_close": 1,
    # A user's profile could otherwise truncate the result without an error.
    **dict.fromkeys(("read_overflow_mode", "result_overflow_mode", "timeout_overflow_mode"), "throw"),
    **dict.fromkeys(("limit", "offset", "skip_unavailable_shards", "use_query_cache"), 0),
    "output_format_arrow_string_as_string": 1,
    "output_format_arrow_fixed_string_as_fixed_byte_array": 0,
    "output_format_arrow_low_cardinality_as_dictionary": 0,
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_quote_denormals": 1,
    "output_format_json_escape_forward_slashes": 0,
    "print_pretty_type_names": 0,
    "format_csv_delimiter": ",",
    "format_csv_null_representation": "",
}


class Host:
    """A server to read from. Every statement runs read-only, whatever SQL the user gave."""

    def __init__(self, target: TargetConfig, options: ReadOptions) -> None:
        self.client = Client(target, direct=True)
        self._settings = self.client.settable(_SETTINGS)
        if self.rows(f"SELECT 1 FROM system.databases WHERE name = {literal(target.database)}"):
            self._settings["database"] = target.database
        if options.time_zone:
            self._settings |= self.required({"session_timezone": options.time_zone})
        self.time_zone: str = options.time_zone or self.rows("SELECT timezone()")[0][0]

    def rows(self, sql: str, settings: Mapping[str, object] | None = None) -> list[list[Any]]:
        with _with_remedy():
            return self.client.rows(sql, {**self._settings, **(settings or {})})

    def stream(self, sql: str, settings: Mapping[str, object]) -> Generator[pa.RecordBatch, None, None]:
        with _with_remedy():
            yield from self.client.stream(sql, {**self._settings, **settings})

    def required(self, settings: Mapping[str, object]) -> Mapping[str, object]:
        """Return the settings, or raise if the user may not set one, because the rows would then be wrong."""
        if refused := settings.keys() - self.client.settable(settings).keys():
            raise ConfigError(
                f"ClickHouse does not let {self.client.config.user} set {', '.join(refused)}, which this read needs.",
                remedy="Give the user a profile with readonly = 2, or make the setting changeable_in_readonly.",
            )
        return settings


def answering_hosts(target: TargetConfig, options: ReadOptions) -> Sequence[Host]:
    hosts, failures = [], []
    for url in options.hosts or target.url:
        try:
            hosts.append(Host(target.of_one_host(url), options))
            if not options.hosts:  # the target's other addresses may belong to other shards
                break
        except TransientError as error:
            failures.append(error)
    if not hosts:
        raise failures[0]
    return hosts


@contextmanager
def _with_remedy() -> Iterator[None]:
    try:
        yield
    except ClickHouseError as error:
        if isinstance(error, TransientError) or error.code in LOGIN_FAILED:
            raise
        remedy = "Correct the query or the filter. Both are ClickHouse SQL, and may only read."
        if error.code == ACCESS_DENIED:
            remedy = "Grant `target.user` the right that ClickHouse names."
        raise ClickHouseError(error.code, error.cause, remedy=remedy) from None
