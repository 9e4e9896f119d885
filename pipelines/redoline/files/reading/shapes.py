"""Splits dates into their fields. Each distinct shape of date is parsed once, to find where its digits are."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from redoline.core.buffers import Bytes, buffers_of, from_buffers
from redoline.files.reading.date_formats import MONTHS
from redoline.files.reading.rows import Flags, Numbers

_ZERO = np.uint8(ord("0"))


@dataclass(frozen=True)
class Fields:
    """Dates whose shapes differ at most in the month's name, and in AM or PM."""

    shape: re.Match[str]
    # The first digit of each date, then the second, and so on.
    digits: Bytes
    named_month: Numbers
    is_afternoon: Flags

    @property
    def has(self) -> dict[str, str]:
        return {name: text for name, text in self.shape.groupdict().items() if text is not None}

    def number(self, name: str) -> Numbers:
        """Return 0 for a field that is absent."""
        total = np.zeros(self.digits.shape[1], np.int32)
        if text := self.has.get(name):
            start = self.shape.string.count("0", 0, self.shape.start(name))
            for digit in self.digits[start : start + len(text)]:
                total *= 10
                total += digit
        return total.astype(np.int64)


def fields_of(text: pa.Array, parse: Callable[[str], re.Match[str]]) -> Iterator[tuple[Numbers, Fields]]:
    """Yield groups of rows, and their fields. The text has no nulls."""
    offsets, data = buffers_of(text)
    digits = data - _ZERO
    encoded = from_buffers(pa.string(), offsets, data - digits * (digits < 10)).dictionary_encode()
    shapes, shape_of = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    parsed = [parse(it) for it in shapes]
    months = np.array([MONTHS.get(it.groupdict().get("month_name") or "", 0) for it in parsed])
    afternoons = np.array([it["half"] == "P" for it in parsed])
    leaders: dict[object, int] = {}
    group_of = np.array([leaders.setdefault(_outline(shapes[n], it), n) for n, it in enumerate(parsed)])[shape_of]
    for leader in leaders.values():
        rows = np.flatnonzero(group_of == leader)
        grid = (data if len(leaders) == 1 else buffers_of(text.take(rows))[1]).reshape(len(rows), -1)
        own = shape_of[rows]
        yield rows, Fields(parsed[leader], grid.T[grid[0] - _ZERO < 10] - _ZERO, months[own], afternoons[own])


def _outline(shape: str, parsed: re.Match[str]) -> object:
    digit_places = re.sub(rb"[^0]", b" ", shape.encode())
    return digit_places, parsed.re, parsed.regs, parsed.group("sign", "region", "abbreviation")
