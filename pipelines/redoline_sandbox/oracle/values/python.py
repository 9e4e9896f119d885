"""Between Python's objects and the database's values: binds in, in-process results out."""

import math
from array import array
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from oracledb import IntervalYM

from redoline_sandbox.oracle.errors import not_simulated
from redoline_sandbox.oracle.values import datetimes, documents, numbers, types
from redoline_sandbox.oracle.values.datetimes import Fields, Zoned
from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.rowids import rowid_text
from redoline_sandbox.oracle.values.types import DataType, Kind

Typed = tuple[DataType, Any]
_NULL: Typed = (types.NULL, None)


def bind_value(value: Any) -> Typed:
    """Return a bind's type and value. A tuple is taken to be such a pair already."""
    if value is None:
        return _NULL
    if isinstance(value, str):
        return (types.TEXT, str(value)) if value else _NULL
    if isinstance(value, int):
        return types.NUMBER, numbers.normal(int(value))
    if isinstance(value, Decimal):
        return types.NUMBER, numbers.normal(value)
    if isinstance(value, float):
        fits = value == 0 or (math.isfinite(value) and 1e-130 <= abs(value) < 1e126)
        return (types.NUMBER, numbers.from_float(value)) if fits else (types.BINARY_DOUBLE, value)
    if isinstance(value, date):
        return _bind_datetime(value)
    if isinstance(value, bytes | bytearray):
        return (types.RAW, bytes(value)) if value else _NULL
    if isinstance(value, timedelta):
        return types.INTERVAL_DS, value // timedelta(microseconds=1) * 1000
    if isinstance(value, array):
        return types.VECTOR, value
    if hasattr(value, "months"):
        return types.INTERVAL_YM, value.years * 12 + value.months
    if isinstance(value, tuple) and isinstance(value[0], DataType):
        return value
    raise not_simulated(f"binds of type {type(value).__name__}")


def bind_values(values: Sequence[Any]) -> tuple[tuple[DataType, ...], tuple[Any, ...]]:
    if not values:
        return (), ()
    bind_types, converted = zip(*map(bind_value, values), strict=True)
    return bind_types, converted


def _bind_datetime(value: date) -> Typed:
    if not isinstance(value, datetime):
        return types.DATE, datetimes.join(Fields(value.year, value.month, value.day))
    wall = datetimes.join(
        Fields(value.year, value.month, value.day, value.hour, value.minute, value.second, value.microsecond * 1000)
    )
    if (offset := value.utcoffset()) is not None:
        return types.TIMESTAMP_TZ, Zoned.from_wall(wall, offset // timedelta(minutes=1))
    return types.TIMESTAMP if value.microsecond else types.DATE, wall


def _datetime(moment: int) -> datetime:
    *head, nanosecond = datetimes.split(moment)
    year, month, day, hour, minute, second = head
    return datetime(year, month, day, hour, minute, second, nanosecond // 1000)


def python_value(value: Any, of: DataType, nls: Nls) -> Any:
    """As the driver would give it, but with exact decimals and with the offset of a zoned timestamp."""
    if value is None:
        return None
    if of.kind is Kind.TIMESTAMP_LTZ:
        return _datetime(Zoned.at(value, nls.time_zone).wall)
    convert = _TO_PYTHON.get(of.kind)
    return convert(value) if convert else value


def _aware(moment: Zoned) -> datetime:
    return _datetime(moment.wall).replace(tzinfo=timezone(timedelta(minutes=moment.offset)) if moment.offset else UTC)


_TO_PYTHON: dict[Kind, Callable[[Any], Any]] = {
    Kind.DATE: _datetime,
    Kind.TIMESTAMP: _datetime,
    Kind.TIMESTAMP_TZ: _aware,
    Kind.INTERVAL_DS: lambda nanoseconds: timedelta(microseconds=nanoseconds // 1000),
    Kind.INTERVAL_YM: lambda months: IntervalYM(int(months / 12), months - int(months / 12) * 12),
    Kind.ROWID: rowid_text,
    Kind.BOOLEAN: bool,
    Kind.JSON: documents.parse_json,
}
