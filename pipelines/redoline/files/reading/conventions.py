"""Detects the conventions that hold for a whole file, such as its decimal mark and its order of day and month."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.table import FLOATS, NUMBERS, TIMES, Column
from redoline.files.reading.options import ImportOptions
from redoline.files.reading.rows import Rows

# Most files show their conventions within so many rows.
_GLANCE = 2048
_OVER_TWELVE = r"(?:1[3-9]|2\d|3[01])"
_DAY_ORDERS = {
    "DD-MM-YYYY": rf"^\s*{_OVER_TWELVE}\D+(?:0?\d|1[012])\D+\d{{4}}",
    "MM-DD-YYYY": rf"^\s*(?:0?\d|1[012])\D+{_OVER_TWELVE}\D+\d{{4}}",
}
# How numbers are written with a decimal point, and with a decimal comma.
_GAPS = " '’\u00a0\u202f"
GROUPING = {".": f"[,{_GAPS}]", ",": f"[.{_GAPS}]"}
# Groups are of three digits, or in India of two before the last three.
SPELLINGS = {
    mark: rf"^-?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:[Ee][+-]?\d{{1,3}})?$"
    for mark, group in GROUPING.items()
}


def tidied(text: pa.Array) -> pa.Array:
    """Remove padding and a plus, and put a minus in front, also for the formats MI and PR."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
    if pc.match_substring_regex(text, r"^[+<(]|[+-]$").true_count:
        text = pc.replace_substring_regex(text, r"^(?:(.+)-|<(.+)>|\((.+)\))$", r"-\1\2\3")
        text = pc.replace_substring_regex(text, r"^\+([^-]+)$|^([^-]+)\+$", r"\1\2")
    return text


@dataclass
class Conventions:
    """Detects each convention when a value first needs it, by reading the file until it shows."""

    options: ImportOptions
    columns: Sequence[Column]
    read: Callable[[], Iterator[Rows]]
    separator: str = ","
    is_spool: bool = False
    _wider: dict[tuple[str, int], bool] = field(default_factory=dict)

    @cached_property
    def decimal(self) -> str | None:
        def shown_by(text: pa.Array) -> str | None:
            point, comma = (pc.match_substring_regex(tidied(text), SPELLINGS[it]) for it in ".,")
            points, commas = pc.and_not(point, comma).true_count, pc.and_not(comma, point).true_count
            return None if not points + commas else "." if points >= commas else ","

        numeric = [it for it in self.columns if it.kind in (*NUMBERS, *FLOATS)]
        return self.options.decimal or next(filter(None, map(shown_by, self._text_of(numeric))), None)

    @cached_property
    def day_order(self) -> str | None:
        for text in self._text_of([it for it in self.columns if it.kind in TIMES]):
            for model, proof in _DAY_ORDERS.items():
                if pc.match_substring_regex(text, proof).true_count:
                    return model
        return None

    def may_be_cut_at(self, column: Column, width: int) -> bool:
        """Tell whether this is a spool in which no value of the column is any wider."""
        if self.options.as_written or not self.is_spool:
            return False
        if (key := (column.name, width)) not in self._wider:
            widths = (pc.utf8_length(pc.ascii_trim(it, " ")) for it in self._text_of([column]))
            self._wider[key] = any(pc.greater(it, width).true_count for it in widths)
        return not self._wider[key]

    def _text_of(self, columns: Sequence[Column]) -> Iterator[pa.Array]:
        for rows in self.read():
            for start in range(0, len(rows.batch), _GLANCE):
                glance = (rows.batch[it.name].slice(start, _GLANCE) for it in columns)
                yield from (it for it in glance if pa.types.is_string(it.type))
