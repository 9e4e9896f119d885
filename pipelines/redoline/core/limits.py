"""The range of a ClickHouse column, for the numbers and times that are clamped to it or set aside."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.numbers import compare_numbers, compare_plainly
from redoline.core.table import TIMES, Column, Kind

# With more decimal places, ClickHouse's multiplication overflows silently on everyday values.
NUMBER_DIGITS, NUMBER_PLACES = 76, 20
INTEGER_RANGES = {
    **{f"Int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"UInt{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
DATE = "Date32"
_NANOSECOND_YEARS = range(1678, 2262)
# Until 1582 Oracle's calendar is the Julian. ClickHouse's has no 29 February in these years.
JULIAN_LEAP_YEARS = tuple(f"{year:04}" for year in range(100, 1582, 100) if year % 400)


@dataclass(frozen=True)
class Limits:
    """The lowest and highest value that a ClickHouse column can hold, as `values.canonical` text."""

    lowest: str
    highest: str
    # The most decimal places, or None if extra places are rounded and the exact text is kept in `_exact`.
    places: int | None
    is_time: bool = False
    # Set if it holds no time of day.
    is_date: bool = False

    @classmethod
    def of(cls, column: Column, years: range, *, is_key: bool) -> Self:
        if column.kind in TIMES:
            if column.scale > 6:
                years = range(max(years.start, _NANOSECOND_YEARS.start), min(years.stop, _NANOSECOND_YEARS.stop))
            if column.clickhouse_type == DATE:
                first, last = (f"{it} 00:00:00" for it in (f"{years[0]:04}-01-01", f"{years[-1]:04}-12-31"))
                return cls(first, last, 0, is_time=True, is_date=True)
            last = f"{years[-1]:04}-12-31 23:59:59.{'9' * column.scale}".removesuffix(".")
            return cls(f"{years[0]:04}-01-01 00:00:00", last, column.scale, is_time=True)
        if column.kind is Kind.INTEGER:
            lowest, highest = INTEGER_RANGES.get(column.clickhouse_type or "", INTEGER_RANGES["Int64"])
            return cls(str(lowest), str(highest), 0)
        if column.kind is Kind.NUMBER:
            most = "9" * (NUMBER_DIGITS - NUMBER_PLACES)
            return cls(f"-{most}", most, NUMBER_PLACES if is_key else None)
        most = f"{'9' * (column.precision - column.scale) or 0}.{'9' * column.scale}".removesuffix(".")
        return cls(f"-{most}", most, column.scale)

    def clamped(self, text: pa.Array) -> pa.Array:
        """Replace each value that is out of range by the nearest limit, and cut off surplus decimal places."""
        below, above = pc.less(self._order(text, self.lowest), 0), pc.greater(self._order(text, self.highest), 0)
        if self.places is not None:
            kept = rf"(\.\d{{{self.places}}})\d+$" if self.places else r"()\.\d+$"
            text = pc.replace_substring_regex(text, kept, r"\1")
        if self.is_date:
            text = pc.replace_substring_regex(text, " .*", " 00:00:00")
        if self.is_time:
            text = pc.replace_substring_regex(text, f"^({'|'.join(JULIAN_LEAP_YEARS)})-02-29", r"\1-02-28")
        return pc.if_else(below, self.lowest, pc.if_else(above, self.highest, text))

    def refuses(self, text: pa.Array) -> pa.Array:
        return pc.not_equal(self.clamped(text), text).fill_null(False)

    def _order(self, text: pa.Array, limit: str) -> pa.Array:
        return compare_plainly(text, limit) if self.is_time else compare_numbers(text, limit)
