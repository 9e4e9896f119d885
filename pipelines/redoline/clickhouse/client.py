"""The connection to ClickHouse. The driver's errors are translated here, once."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver.exceptions import Error as DriverError

from redoline.model.config import TargetConfig
from redoline.model.errors import ClickHouseError, TransientClickHouseError

# It logs each failure that it also raises.
logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)

LOGIN_FAILED = (192, 193, 194, 516)
_TRANSIENT = {
    *(159, 209, 319),  # the outcome is unknown
    *(202, 203, 210, 241, 252, 279, 439, 473, 745),  # load, memory, network
    *(242, 244, 285, 286, 517, 999),  # replication
}
_END_OF_STREAM = b"\xff" * 4 + bytes(4)
_INSERT_SETTINGS = {
    # The cursor moves on the reply, so the reply must mean that the rows are stored.
    "async_insert": 0,
    # A NULL for a column that allows none is then an error, and not a zero.
    "input_format_null_as_default": 0,
    # A table altered by hand then fails the insert, instead of dropping or defaulting a column.
    "input_format_arrow_allow_missing_columns": 0,
    "max_partitions_per_insert_block": 0,
}


def quote(name: str) -> str:
    return "`" + _escaped(name) + "`"


def literal(text: str) -> str:
    return "'" + _escaped(text) + "'"


def _escaped(text: str) -> str:
    return re.sub(r"[\x00-\x1f\\'`]", lambda found: f"\\x{ord(found[0]):02X}", text)


class Place(NamedTuple):
    """A table or view in ClickHouse."""

    database: str
    name: str

    def __str__(self) -> str:
        return f"{self.database}.{self.name}"

    @property
    def sql(self) -> str:
        return f"{quote(self.database)}.{quote(self.name)}"


class Client:
    def __init__(self, config: TargetConfig) -> None:
        self.config = config
        url = urlsplit(config.url)
        with self._translated():
            self._driver = clickhouse_connect.get_client(
                interface=url.scheme,
                host=f"[{url.hostname}]" if ":" in str(url.hostname) else url.hostname,
                port=url.port or (443 if url.scheme == "https" else 80),
                proxy_path=url.path.rstrip("/"),
                username=config.user,
                password=config.password.get_secret_value(),
                client_name="redoline",
                autogenerate_session_id=False,  # a session would allow one query at a time
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._driver.close()

    def execute(self, sql: str) -> None:
        with self._translated():
            self._driver.raw_query(sql)

    def rows(self, sql: str) -> list[list[Any]]:
        with self._translated():
            reply = self._driver.raw_query(
                sql, fmt="JSONCompactEachRow", settings={"output_format_json_quote_64bit_integers": 0}
            )
        return [json.loads(line) for line in reply.splitlines()]

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def is_granted(self, right: str) -> bool:
        with self._translated():
            return bool(self._driver.raw_query(f"CHECK GRANT {right}").strip() == b"1")

    def insert(self, table: Place, batches: Sequence[pa.RecordBatch]) -> None:
        """Send the batches in one request. ClickHouse joins them into as few parts as it can."""
        # In the body, since a wide table's columns would not fit in a URL.
        statement = f"INSERT INTO {table.sql} ({', '.join(map(quote, batches[0].schema.names))}) FORMAT ArrowStream\n"
        # Bytes would be copied twice more. Unlike a generator, a tuple can be sent again if the driver retries.
        messages = (batches[0].schema.serialize(), *(batch.serialize() for batch in batches))
        body: Any = (statement.encode(), *(memoryview(message) for message in messages), _END_OF_STREAM)
        with self._translated():
            self._driver.raw_insert("", insert_block=body, settings=_INSERT_SETTINGS)  # no table: send it as it is

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except DriverError as error:
            code: int | None = getattr(error, "code", None)
            cause = f"ClickHouse at {self.config.url}: {' '.join(str(error).split())[:600]}"
            if code is None:
                remedy = "Check `target.url`, and that ClickHouse is up and can be reached from here."
                raise TransientClickHouseError(code, cause, remedy=remedy) from None
            if code in _TRANSIENT:
                raise TransientClickHouseError(code, cause, remedy="Check ClickHouse's load and its log.") from None
            if code in LOGIN_FAILED:
                cause = f"ClickHouse at {self.config.url} refused the login of {self.config.user} (code {code})."
                raise ClickHouseError(code, cause, remedy="Check `target.user` and `target.password`.") from None
            remedy = (
                "Run `redoline check`. If the table was altered by hand, undo that or run `redoline reload` for it."
            )
            raise ClickHouseError(code, cause, remedy=remedy) from None
