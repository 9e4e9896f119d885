"""Finds the quotes in a block of delimited text, because Arrow's parser accepts malformed ones silently."""

from dataclasses import dataclass

import numpy as np

from redoline.core.buffers import Bytes, buffers_of, substrings
from redoline.files.reading.layout import Layout
from redoline.files.reading.rows import Flags, Numbers

_NOWHERE = np.zeros(0, np.int64)
_LF, _CR = b"\n\r"


@dataclass(frozen=True)
class Quotes:
    """Where a block's quotes are, in bytes."""

    data: Bytes
    opening: Numbers
    # The opening quotes whose value goes on after its closing quote.
    overrun: Numbers
    # The quotes inside a value that is not quoted.
    bare: Numbers

    def lines_of(self, positions: Numbers) -> Numbers:
        if not len(positions):
            return positions
        is_end = (self.data == _LF) | ((self.data == _CR) & (np.roll(self.data, -1) != _LF))
        return np.searchsorted(np.flatnonzero(is_end), positions)


def scan(block: bytes, layout: Layout) -> tuple[Quotes, bytes]:
    """Return the quotes, and the block rewritten for Arrow's parser. The block must end with a line break."""
    data = np.frombuffer(block, np.uint8)
    plain, doubled = _without_escaped(data, layout) if layout.escape_character else (data, _NOWHERE)

    def is_edge(positions: Numbers) -> Flags:
        found = plain.take(positions)
        return np.asarray((found == ord(layout.separator)) | (found == _LF) | (found == _CR) | (positions < 0))

    has_quotes = layout.quote and layout.quote.encode() in block
    positions = np.flatnonzero(plain == ord(layout.quote)) if has_quotes else _NOWHERE
    # In most files the quotes simply open and close in turn, which is much quicker to confirm.
    if layout.escape == layout.quote and not layout.is_padded and not len(positions) % 2:
        left, right = positions[::2], positions[1::2]
        is_doubled = right[:-1] + 1 == left[1:]
        opens, closes = is_edge(left - 1), is_edge(right + 1)
        if opens[:1].all() and closes[-1:].all() and (is_doubled | (closes[:-1] & opens[1:])).all():
            return Quotes(data, left[opens], _NOWHERE, _NOWHERE), block

    # Quotes that follow one another are judged together.
    starts, stops = _runs(positions)
    blank_starts, blank_stops = _runs(np.flatnonzero(plain == ord(" ")) if layout.is_padded else _NOWHERE)
    begins = is_edge(_across(starts, blank_stops, blank_starts) - 1)
    ends = is_edge(_across(stops, blank_starts, blank_stops))
    is_inside = _inside(begins, ends, stops - starts, layout)
    before, after = is_inside[:-1], is_inside[1:]
    opens = begins & ~before
    closes = (before | opens) & ~after
    opening = starts[opens]
    quotes = Quotes(data, opening, opening[np.flatnonzero(~ends[closes])], starts[~before & ~begins])

    if not layout.escape:
        doubled = _spanned((starts + opens)[before | opens], (stops - closes)[before | opens])
    if len(doubled):
        data = np.insert(data, doubled, data[doubled])
    is_padding = (is_edge(blank_starts - 1) | is_edge(blank_stops)) & ~is_inside[np.searchsorted(starts, blank_starts)]
    if is_padding.any():
        padding = (blank_starts[is_padding], blank_stops[is_padding])
        cuts, resumes = (it + np.searchsorted(doubled, it) for it in padding)
        data = buffers_of(substrings(data, np.r_[0, resumes], np.r_[cuts, len(data)]))[1]
    return quotes, block if data is quotes.data else data.tobytes()


def _inside(begins: Flags, ends: Flags, lengths: Numbers, layout: Layout) -> Flags:
    """Tell whether a quoted value is open before each run of quotes, and after the last.

    A run flips that state, or settles it whatever it was, or leaves it. So it is found by counting, with no loop.
    """
    if layout.escape:
        is_odd = (lengths & 1).astype(np.bool_)
        flips, settles, settled = is_odd & begins, is_odd & ~begins, np.zeros_like(begins)
    else:  # only a quote at the end of a field closes it
        flips = begins & ends & (lengths == 1)
        settles, settled = (begins | ends) & ~flips, begins & ~ends
    flipped = np.logical_xor.accumulate(flips)
    corrections = np.r_[False, (flipped ^ settled)[settles]]
    return np.asarray(np.r_[False, flipped ^ corrections[np.cumsum(settles)]])


def _without_escaped(data: Bytes, layout: Layout) -> tuple[Bytes, Numbers]:
    """Zero the escaped bytes. Also return the escapes that stand before plain text, which Arrow would drop."""
    starts, stops = _runs(np.flatnonzero(data == ord(layout.escape)))
    escaped = stops[(stops - starts) % 2 == 1]
    is_special = np.isin(data[escaped], list(f"{layout.quote}{layout.separator}\r\n".encode()))
    plain = data.copy()
    plain[escaped[is_special]] = 0
    return plain, escaped[~is_special] - 1


def _runs(positions: Numbers) -> tuple[Numbers, Numbers]:
    """Return where each run of consecutive positions starts and stops."""
    is_apart = np.diff(positions) > 1
    if is_apart.all():
        return positions, positions + 1
    return positions[np.r_[True, is_apart]], positions[np.r_[is_apart, True]] + 1


def _across(positions: Numbers, near: Numbers, far: Numbers) -> Numbers:
    """Move each position that is at the near end of a run to its far end."""
    if not len(near):
        return positions
    found = np.searchsorted(near, positions).clip(max=len(near) - 1)
    return np.where(near[found] == positions, far[found], positions)


def _spanned(starts: Numbers, stops: Numbers) -> Numbers:
    """Return every position in these ranges."""
    lengths = stops - starts
    return np.asarray(np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum()))
