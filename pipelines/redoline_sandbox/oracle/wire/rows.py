"""Result metadata and rows as the wire carries them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from seerdb.common import tns
from seerdb.common.datatypes import BFile
from seerdb.common.oson import encode_oson

from redoline_sandbox.oracle.errors import OracleError, not_simulated
from redoline_sandbox.oracle.results import Field
from redoline_sandbox.oracle.values import documents, types
from redoline_sandbox.oracle.values.rowids import rowid_text
from redoline_sandbox.oracle.values.stored import STORED_BYTES
from redoline_sandbox.oracle.values.types import Kind, Row

_TYPE_CODES = {
    **dict.fromkeys((Kind.NULL, Kind.VARCHAR2, Kind.NVARCHAR2), 1),
    **dict.fromkeys(types.DECIMALS, 2),
    **dict.fromkeys(types.PADDED, 96),
    **dict.fromkeys((Kind.CLOB, Kind.NCLOB), 112),
    **dict.fromkeys((Kind.LONG, Kind.XMLTYPE), 8),
    Kind.ROWID: 11,
    Kind.DATE: 12,
    Kind.RAW: 23,
    Kind.LONG_RAW: 24,
    Kind.BINARY_FLOAT: 100,
    Kind.BINARY_DOUBLE: 101,
    Kind.BLOB: 113,
    Kind.BFILE: 114,
    Kind.JSON: 119,
    Kind.VECTOR: 127,
    Kind.TIMESTAMP: 180,
    Kind.TIMESTAMP_TZ: 181,
    Kind.INTERVAL_YM: 182,
    Kind.INTERVAL_DS: 183,
    Kind.UROWID: 208,
    Kind.TIMESTAMP_LTZ: 231,
    Kind.BOOLEAN: 252,
}
_VECTOR_FORMATS = {"FLOAT32": 2, "FLOAT64": 3, "INT8": 4, "BINARY": 5}
# The objects that seerdb encodes these from.
_FOR_SEERDB: dict[Kind, Callable[[Any], Any]] = {
    Kind.BOOLEAN: bool,
    Kind.BFILE: lambda names: BFile(*names),
}
_ROW_HEADER, _ROW_DATA, _BIT_VECTOR = b"\x06\0", b"\x07", b"\x15"
# Clients pass over this count in the header.
_ITERATIONS = 15
_SHORT = 252
_UNCONSTRAINED_SCALE = -127
_LENGTHS = [bytes([length]) for length in range(_SHORT + 1)]


@dataclass(frozen=True)
class WireColumn(tns.ColumnMeta):  # type: ignore[misc]
    """seerdb's description of a result column, with the type that the row encoder needs."""

    kind: Kind = field(default=Kind.NULL)


class FailingRow(tuple[None, ...]):
    """A marker at the end of a result. The fetch that reaches it gets the error instead."""

    error: OracleError


def describe(column: Field) -> WireColumn:
    of, kind = column.type, column.type.kind
    precision, scale = of.precision or 0, of.scale or 0
    if kind in types.USER_DEFINED:
        raise not_simulated("fetching objects and VARRAYs; select JSON_OBJECT or JSON_ARRAY of them")
    if kind in types.DECIMALS:
        precision, scale = (precision, _UNCONSTRAINED_SCALE) if of.scale is None else (precision or 38, scale)
    is_text = kind in types.TEXTS - {Kind.UROWID} or kind in (Kind.NULL, Kind.XMLTYPE)
    return WireColumn(
        name=column.name.encode(),
        data_type=_TYPE_CODES[kind],
        data_length=max(of.byte_length, 1),
        max_size=of.length or of.byte_length,
        csfrm=2 if kind in types.NATIONAL else int(is_text),
        precision=precision,
        scale=scale,
        null_ok=int(column.nullable),
        vector_format=_VECTOR_FORMATS.get(of.vector_format or ""),
        vector_dimensions=of.length or None if kind is Kind.VECTOR else None,
        kind=kind,
    )


def _encoder(column: WireColumn) -> Callable[[Any], bytes]:
    if column.kind is Kind.ROWID:
        return lambda rowid: tns.encode_rowid_value(None if rowid is None else rowid_text(rowid))
    if column.kind is Kind.JSON:
        return lambda text: _json_cell(text, column)
    if convert := _FOR_SEERDB.get(column.kind):
        return lambda value: tns._thin_column_value(None if value is None else convert(value), column)
    if column.kind in types.LARGE or column.kind is Kind.UROWID:
        return lambda value: tns._thin_column_value(value, column)
    stored = STORED_BYTES[column.kind]

    def encode(value: Any) -> bytes:
        if value is None:
            return b"\0"
        raw = stored(value)
        return _LENGTHS[len(raw)] + raw if len(raw) <= _SHORT else tns.encode_chr(raw)

    return encode


def _json_cell(text: str | None, column: WireColumn) -> Any:
    """seerdb would take the document `null` for SQL's NULL."""
    if text is None:
        return tns._thin_column_value(None, column)
    if column.inline_long_csfrm is not None:
        return tns.encode_long_value_thin(text)
    return tns.encode_prefetched_lob_value_thin(encode_oson(documents.parse_json(text), allow_wide=True))


def _row_header(bits: bytes) -> bytes:
    counts = b"".join(map(tns.encode_sb4, (1, 0, _ITERATIONS, 0, len(bits))))
    return b"".join((_ROW_HEADER, counts, _LENGTHS[len(bits)] + bits if bits else b"", tns.encode_sb4(0)))


def encode_rows(rows: Sequence[Row], columns: Sequence[WireColumn], last_fetched: Row | None = None) -> bytes:
    """Like Oracle, leave out a value that repeats the row before, and say so in a bit vector.

    The row before the first is the last of the previous fetch. The first row's vector goes in the header.
    """
    encoders = [_encoder(column) for column in columns]
    compress = not any(column.kind in types.LARGE for column in columns)
    parts = [_row_header(b"")]
    previous: list[bytes] = []
    if compress and last_fetched:
        previous = [encode(value) for encode, value in zip(encoders, last_fetched, strict=True)]
    for row in rows:
        cells = sent = [encode(value) for encode, value in zip(encoders, row, strict=True)]
        if compress and previous:
            fresh = [at for at, cell in enumerate(cells) if cell != previous[at]]
            if len(fresh) < len(cells):
                sent = [cells[at] for at in fresh]
                bits = sum([1 << at for at in fresh]).to_bytes((len(cells) + 7) // 8, "little")
                if len(parts) == 1:
                    parts[0] = _row_header(bits)
                else:
                    parts += (_BIT_VECTOR, tns.encode_sb4(len(fresh)), bits)
        parts.append(_ROW_DATA)
        parts += sent
        previous = cells
    return b"".join(parts)
