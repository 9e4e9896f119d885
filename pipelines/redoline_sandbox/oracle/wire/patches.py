"""Every change to seerdb's behaviour. They use its private names, which is why its version is pinned."""

import functools
from collections.abc import Callable
from typing import Any

from seerdb.common import tns
from seerdb.server import lockout, session

from redoline_sandbox.oracle.values.types import Row
from redoline_sandbox.oracle.wire.rows import FailingRow, WireColumn, encode_row_data


@functools.cache
def install() -> None:
    _encode_rows_ourselves()
    session.encode_fetch_response = _failing_in_mid_fetch(session.encode_fetch_response)
    session.encode_query_response = _failing_in_mid_fetch(session.encode_query_response)
    # seerdb counts failed logins for the whole process, so one server's would lock and delay another's user.
    lockout.failed = lambda name: 0.0


def _encode_rows_ourselves() -> None:
    """seerdb's encoder makes a 40-digit negative NUMBER a byte too long, drops nanoseconds and never compresses."""
    original = tns.encode_rows

    def encode_rows(rows: list[Row], columns: list[Any], **options: Any) -> Any:
        if not columns or not isinstance(columns[0], WireColumn):
            return original(rows, columns, **options)
        return original([], columns, **options) + encode_row_data(rows, columns)

    tns.encode_rows = encode_rows


def _failing_in_mid_fetch(encode: Callable[..., Any]) -> Callable[..., Any]:
    """A backend hands over its whole result at once, and has no other way to fail later."""

    def reply(columns: list[Any], rows: list[Row], **options: Any) -> Any:
        if rows and isinstance(rows[-1], FailingRow):
            return tns.encode_error(rows[-1].error.code, str(rows[-1].error))
        return encode(columns, rows, **options)

    return reply
