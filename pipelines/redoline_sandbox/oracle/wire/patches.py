"""Every change to seerdb's behaviour. They use its private names, which is why its version is pinned."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

from seerdb.common import sqltext, tns
from seerdb.common.tns_consts import TNS_DATA, TNS_FUNC_REEXECUTE
from seerdb.server import lockout, session
from seerdb.server.backend import BackendError
from seerdb.server.framing import PacketStream

from redoline_sandbox.oracle.values.types import Row
from redoline_sandbox.oracle.wire.rows import FailingRow, WireColumn, encode_rows

_PAUSE_SECONDS = 0.005
_NATIONAL_FORM = 2


class NationalText(str):
    """A bind that the client declared as NCHAR or NVARCHAR2."""


class _Fetches(threading.local):
    """The rows that one connection was last sent. Each connection has a thread of its own."""

    def __init__(self) -> None:
        self.last_rows: dict[int | None, Row] = {}
        """By cursor, while it has more."""
        self.continued_row: Row | None = None
        """The row that the fetch which is being answered follows."""


_fetches = _Fetches()


@functools.cache
def install() -> None:
    _encode_rows_ourselves()
    _compress_across_fetches()
    _read_binds_in_linear_time()
    _wait_for_all_bind_rows()
    _forget_unfetched_rows()
    _defer_empty_lob_results()
    _send_in_linear_time()
    _mark_national_binds()
    _store_locator_writes()
    session.encode_fetch_response = _failing_in_mid_fetch(session.encode_fetch_response)
    session.encode_query_response = _failing_in_mid_fetch(session.encode_query_response)
    # seerdb scans a statement's text several times for each execution.
    sqltext.strip_non_bind_text = functools.lru_cache(maxsize=512)(sqltext.strip_non_bind_text)
    # seerdb counts failed logins for the whole process, so one server's would lock and delay another's user.
    lockout.failed = lambda name: 0.0


def _encode_rows_ourselves() -> None:
    """seerdb's encoder makes a 40-digit negative NUMBER a byte too long, drops nanoseconds and never compresses."""
    original = tns.encode_rows

    def encode(rows: list[Row], columns: list[Any], **options: Any) -> Any:
        if not columns or not isinstance(columns[0], WireColumn):
            return original(rows, columns, **options)
        return encode_rows(rows, columns, _fetches.continued_row)

    tns.encode_rows = encode


def _compress_across_fetches() -> None:
    """seerdb keeps no row that it has sent, and Oracle compares a fetch's first row with the one before."""
    answer_fetch = session._answer_fetch

    def noting_last_row(encode: Callable[..., Any]) -> Callable[..., Any]:
        def reply(columns: list[Any], rows: list[Row], **options: Any) -> Any:
            _fetches.last_rows.pop(options.get("cursor_id"), None)
            if rows and options.get("more"):
                _fetches.last_rows[options.get("cursor_id")] = rows[-1]
            return encode(columns, rows, **options)

        return reply

    def answer(stream: Any, request: Any, cursors: Any) -> Any:
        _fetches.continued_row = _fetches.last_rows.get(request.cursor)
        try:
            return answer_fetch(stream, request, cursors)
        finally:
            _fetches.continued_row = None

    session._answer_fetch = answer
    session.encode_fetch_response = noting_last_row(session.encode_fetch_response)
    session.encode_query_response = noting_last_row(session.encode_query_response)


def _failing_in_mid_fetch(encode: Callable[..., Any]) -> Callable[..., Any]:
    """A backend hands over its whole result at once, and has no other way to fail later."""

    def reply(columns: list[Any], rows: list[Row], **options: Any) -> Any:
        if rows and isinstance(rows[-1], FailingRow):
            return tns.encode_error(rows[-1].error.code, str(rows[-1].error))
        return encode(columns, rows, **options)

    return reply


class _GatheringStream:
    """Hands over all the packets that have arrived as one."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.write_packet = stream, stream.write_packet

    def read_packet(self, *, within: float) -> Any:
        packets = [self._stream.read_packet(within=within)]
        with contextlib.suppress(TimeoutError):
            while packets[-1] and packets[-1][0] == TNS_DATA:
                packets.append(self._stream.read_packet(within=_PAUSE_SECONDS))
            return packets[-1]
        return TNS_DATA, b"".join(body for _, body in packets)


def _read_binds_in_linear_time() -> None:
    """seerdb parses a long request again after each packet, and copies the rest of it after each value."""
    complete_message, read_bind_rows = session._complete_message, tns._read_bind_rows

    def without_copies(data: bytes, *layout: Any) -> tuple[Any, bytes]:
        rows, rest = read_bind_rows(memoryview(data), *layout)
        return rows, bytes(rest)

    session._complete_message = lambda stream, body, parse: complete_message(_GatheringStream(stream), body, parse)
    tns._read_bind_rows = without_copies


def _wait_for_all_bind_rows() -> None:
    """If a packet happens to end just before a row of binds, seerdb takes the request to be complete."""
    parse_exec, parse_reexecute = session.parse_exec, session.parse_reexecute

    def whole_execute(body: bytes, **options: Any) -> Any:
        request = parse_exec(body, **options)
        if request.describe_only:
            # The driver parses a query on LOBs twice, and sends no binds the second time either.
            return dataclasses.replace(request, parse_only=True)
        expects_rows = request.bind_count > len(request.return_binds) and not request.parse_only
        if expects_rows and not request.bind_rows:
            raise tns.Truncated("no bind rows yet")
        return request

    def whole_reexecute(body: bytes, bind_types: Any = None, **options: Any) -> Any:
        request = parse_reexecute(body, bind_types, **options)
        # For a query, `fetch` is the number of rows wanted back; otherwise it is the number sent.
        if bind_types and len(request.bind_rows) < (request.fetch if body[1] == TNS_FUNC_REEXECUTE else 1):
            raise tns.Truncated("more bind rows to come")
        return request

    session.parse_exec, session.parse_reexecute = whole_execute, whole_reexecute


def _forget_unfetched_rows() -> None:
    """seerdb answers a repeated query on LOBs with whatever the last execution left unfetched."""
    answer_query = session._answer_query

    def answer(stream: Any, backend: Any, request: Any, cursors: Any, *rest: Any) -> Any:
        # Only the call that follows a first execution, to say how the LOBs are wanted, continues that execution.
        if not request.define_types or cursors.delivered(request.cursor):
            cursors._open.pop(request.cursor, None)
        elif request.cursor and not cursors.has(request.cursor):
            # That execution found no rows. seerdb would run it again, and forget how the LOBs are wanted.
            cursors._open[request.cursor] = (cursors.describe_columns(request.cursor), [])
        return answer_query(stream, backend, request, cursors, *rest)

    session._answer_query = answer


def _defer_empty_lob_results() -> None:
    """If told at once that there are no rows, the driver never asks for a LOB format, and misreads the next result."""
    encode = session.encode_query_response

    def reply(columns: list[Any], rows: list[Row], *, more: bool = False, **options: Any) -> Any:
        return encode(columns, rows, more=more or (not rows and session._defers_inline_rows(columns)), **options)

    session.encode_query_response = reply


def _send_in_linear_time() -> None:
    """seerdb copies the rest of a reply after each packet."""
    write_data = PacketStream._write_data
    PacketStream._write_data = lambda stream, body: write_data(stream, memoryview(body))


def _mark_national_binds() -> None:
    decode = tns._decode_bind_value

    def marking(data_type: int, form: int, raw: Any) -> Any:
        value = decode(data_type, form, raw)
        return NationalText(value) if form == _NATIONAL_FORM and isinstance(value, str) else value

    tns._decode_bind_value = marking


def _store_locator_writes() -> None:
    """seerdb applies a write through a fetched locator only to its own copy of the value."""
    answer_lobops = session._answer_lobops

    def answer(stream: Any, body: bytes, lobs: Any, temporary: Any, *rest: Any) -> Any:
        current, _, current_in_object, fetched, backend = rest
        request = tns.parse_lobops_request(body)
        key = session._emit_log_key(fetched, request.locator) if request.kind in ("write", "trim") else None
        if key is None:
            return answer_lobops(stream, body, lobs, temporary, *rest)
        lob, is_text = fetched.contents[key]
        try:
            if request.kind == "write":
                lob = backend.edit_lob(lob, request.offset, request.payload)
                reply = session.encode_lobops_echo(request.locator)
            else:
                lob = backend.edit_lob(lob, request.amount, None)
                reply = session.encode_lobops_length(request.locator, request.amount)
        except BackendError as error:
            reply = tns.encode_error(error.ora_code, error.ora_message)
        fetched.contents[key] = lob, is_text
        stream.write_packet(TNS_DATA, reply)
        return lobs, current, current_in_object

    session._answer_lobops = answer
