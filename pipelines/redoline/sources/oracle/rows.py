"""Reads a table's rows, in ROWID ranges, as Arrow."""

import math
from collections.abc import Generator, Sequence
from typing import NamedTuple

import pyarrow as pa

from redoline.core.names import TableName
from redoline.core.table import Column
from redoline.sources.oracle.expressions import comparable, constant
from redoline.sources.oracle.selection import Selection, sample_clause, select, where
from redoline.sources.oracle.session import Session

# Each sample is about twenty times the last, so the first that is large enough is still small.
_SAMPLE_PERCENTS = (0.001, 0.02, 0.4, 8, 99)
_ENOUGH_SAMPLED_ROWS = 5000
# Smaller pieces cost more in round trips than they gain in parallel reads.
_FEWEST_ROWS_WORTH_A_PIECE = 500_000


class RowRange(NamedTuple):
    """The rows from one ROWID up to, but not including, another. None leaves that end open."""

    start: str | None = None
    stop: str | None = None


def cut_points(
    session: Session, table: TableName, rows_per_piece: int, wanted_pieces: int
) -> tuple[tuple[str, ...], int]:
    """Return ROWIDs that split the table evenly, and its estimated rows. A large one gets `wanted_pieces` or more."""
    for percent in _SAMPLE_PERCENTS:
        sample = _sample(session, table, percent, RowRange())
        most_rows = (len(sample) + _ENOUGH_SAMPLED_ROWS / 10) * 100 / percent
        if len(sample) >= _ENOUGH_SAMPLED_ROWS or most_rows < min(rows_per_piece, _FEWEST_ROWS_WORTH_A_PIECE):
            break
    rows = len(sample) * 100 / percent
    pieces = max(math.ceil(rows / rows_per_piece), min(wanted_pieces, int(rows / _FEWEST_ROWS_WORTH_A_PIECE)))
    pieces = min(pieces, len(sample))
    return tuple(sample[len(sample) * piece // pieces] for piece in range(1, pieces)), int(rows)


def middle_of(session: Session, table: TableName, rows: RowRange) -> str | None:
    """Return a ROWID that halves the range, or None if it holds too few rows."""
    for percent in _SAMPLE_PERCENTS:
        if len(sample := _sample(session, table, percent, rows)) >= _ENOUGH_SAMPLED_ROWS:
            break
    return sample[len(sample) // 2] if len(sample) > 1 else None


def percent_holding(session: Session, table: TableName, rows: int) -> float | None:
    """Return the percentage of the table's blocks that holds about `rows` rows, or None for the whole table."""
    for percent in _SAMPLE_PERCENTS[:-1]:
        if (found := session.value(f"SELECT COUNT(*) FROM {table.sql}{sample_clause(percent)}")) >= rows / 20:
            return max(percent * rows / found, 1e-6) if percent * rows / found < 100 else None
    return None


def read_rows(session: Session, selection: Selection, rows: RowRange) -> Generator[pa.RecordBatch]:
    yield from select(session, selection, *_within(rows))


def count_rows(session: Session, table: TableName, scn: int, conditions: Sequence[str] = ()) -> int:
    return int(session.value(f"SELECT COUNT(*) FROM {table.sql} AS OF SCN :scn{where(conditions)}", scn=scn))


def later_than(column: Column, time: str) -> str:
    return f"({comparable(column)} IS NULL OR {comparable(column)} > {constant(column, time)})"


def has_duplicates(session: Session, selection: Selection) -> bool:
    """Tell whether two rows agree in the selected columns. It reads the whole table."""
    columns = ", ".join(map(comparable, selection.columns))
    groups = f"SELECT 1 FROM {selection.source}{where(selection.conditions)} GROUP BY {columns} HAVING COUNT(*) > 1"
    return bool(session.rows(f"SELECT 1 FROM ({groups}) WHERE ROWNUM = 1"))


def _sample(session: Session, table: TableName, percent: float, rows: RowRange) -> list[str]:
    terms, binds = _within(rows)
    sql = f"SELECT ROWIDTOCHAR(ROWID) FROM {table.sql}{sample_clause(percent)}{where(terms)} ORDER BY ROWID"
    return [rowid for batch in session.batches(sql, binds) for rowid in batch[0].to_pylist()]


def _within(rows: RowRange) -> tuple[list[str], dict[str, str]]:
    binds = {name: rowid for name, rowid in (("low", rows.start), ("high", rows.stop)) if rowid}
    return [f"ROWID {'>=' if name == 'low' else '<'} CHARTOROWID(:{name})" for name in binds], binds
