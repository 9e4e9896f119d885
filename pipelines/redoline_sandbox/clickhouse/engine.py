"""Runs queries on the embedded engine."""

import re
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import chdb

from redoline_sandbox.clickhouse.faults import (
    UNKNOWN_EXCEPTION,
    ClickHouseFault,
)
from redoline_sandbox.clickhouse.grants import SystemGrants
from redoline_sandbox.clickhouse.queries import Query, Result, Upload

_STREAMED = re.compile(r"\s*(?:SELECT|WITH)\b.*\bFORMAT ArrowStream\s*", re.DOTALL)
_END_OF_ARROW = b"\xff" * 4 + bytes(4)


class Engine:
    """The embedded ClickHouse (chdb) that runs the server's queries."""

    def __init__(self, directory: Path, config: Path | None) -> None:
        self._path = str(directory.resolve())
        if "?" in self._path:
            # chdb would take the rest for options, and write to the directory named by the part before it.
            raise ValueError("The embedded ClickHouse cannot use a path that holds a question mark.")
        directory.mkdir(parents=True, exist_ok=True)
        if config:
            self._path += f"?config-file={config.resolve()}"
        # The engine, and its background merges, live only while some connection is open.
        self._keep_alive = chdb.connect(self._path)
        # Without a config, the user may do anything.
        self._grants = SystemGrants(self._keep_alive.query("SHOW GRANTS", "TSVRaw").data()) if config else None

    def close(self) -> None:
        self._keep_alive.close()

    def execute(self, query: Query) -> Result:
        if self._grants:
            self._grants.require_for(query.sql)
        if _STREAMED.fullmatch(query.sql) and query.options.get("wait_end_of_query") != "1":
            blocks = self._arrow_blocks(query)
            return Result(next(blocks), rest=blocks)
        with self._connection(query) as connection:
            if query.upload:
                return self._insert(connection, query.upload)
            output_format = query.options.get("default_format", "TabSeparated")
            output = connection.query(query.sql, output_format, params=query.parameters)
            if self._grants and output.bytes() == b"1\n" and self._grants.fails_check(query.sql):
                return Result(b"0\n")
            return Result(output.bytes(), read_rows=output.storage_rows_read(), written_rows=output.rows_written())

    @contextmanager
    def _connection(self, query: Query) -> Iterator[Any]:
        # A connection per query, so that settings never leak from one client to another.
        with _engine_errors_as_faults(), closing(chdb.connect(self._path)) as connection:
            if database := query.options.get("database"):
                connection.query(f"USE {_quote(database, '`')}")
            if settings := query.settings:
                pairs = (_quote(name, "`") + " = " + _quote(value, "'") for name, value in settings.items())
                connection.query(f"SET {', '.join(pairs)}")
            yield connection

    def _arrow_blocks(self, query: Query) -> Generator[bytes, None, None]:
        """chdb makes each block a stream of its own, with a schema and an end. This joins them into one."""
        with self._connection(query) as connection:
            schema_size = 0
            with connection.send_query(query.sql, "ArrowStream", params=query.parameters) as blocks:
                for block in blocks:
                    stream = block.bytes()
                    yield stream[schema_size : -len(_END_OF_ARROW)]
                    schema_size = 8 + int.from_bytes(stream[4:8], "little")
            # For an empty result chdb streams no schema, so the query is run again to get one.
            yield _END_OF_ARROW if schema_size else connection.query(query.sql, params=query.parameters).bytes()

    @staticmethod
    def _insert(connection: Any, upload: Upload) -> Result:
        # chdb's own way to stream rows in, `send_insert`, reports success when storing a block fails.
        with tempfile.NamedTemporaryFile(prefix="redoline-insert-") as file:
            file.write(upload.data)
            file.flush()
            path = _quote(file.name, "'")
            output = connection.query(f"{upload.into} FROM INFILE {path} {upload.clauses}")
        return Result(written_rows=output.rows_written())


_ENGINE_ERROR = re.compile(r"Code: (\d+)\. (?:DB::Exception: )?(.*)", re.DOTALL)


@contextmanager
def _engine_errors_as_faults() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if found := _ENGINE_ERROR.search(str(error)):
            raise ClickHouseFault(int(found[1]), found[2]) from error
        raise ClickHouseFault(UNKNOWN_EXCEPTION, str(error)) from error


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
