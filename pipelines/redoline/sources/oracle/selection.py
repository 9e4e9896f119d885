"""Selects a table's columns as Arrow, in batches that are bounded by bytes. Values are as the driver gives them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.errors import TableError
from redoline.core.names import TableName, quote
from redoline.core.table import ROWID, TIMES, Column, Kind
from redoline.sources.oracle.expressions import comparable, exact, from_text, is_read_as_lob, unistr
from redoline.sources.oracle.session import Session

# The most characters or bytes in one row's LOBs. At four bytes a character, this stays within Arrow's 2 GiB.
MOST_IN_A_ROWS_LOBS = 256 * 2**20
_MOST_BYTES_PER_FETCH = 2**30
# LOBs up to this length come with their rows. The others are fetched afterwards, a few at a time.
_SMALL_LOB = 2**14
_LOB_LENGTH_PER_FETCH = 1000 * _SMALL_LOB
# No function can tell a LONG's length.
_LONGS_PER_FETCH = 16
# Lists are padded to these lengths, so that Oracle parses few statements.
_LIST_LENGTHS = (1, 10, 100, 1000)
_MOST_BINDS = 30_000

Binds = Mapping[str, object]


@dataclass(frozen=True)
class Selection:
    """A query of some of a table's columns and rows, now or as of an SCN."""

    table: TableName
    columns: tuple[Column, ...]
    conditions: tuple[str, ...] = ()
    # None reads the rows as they are now.
    scn: int | None = None
    # Reads only about this share of the table's blocks.
    sample_percent: float | None = None
    # Such as PARTITION ("P1").
    partition: str = ""
    # A SELECT to read in place of the table. Its rows have no ROWIDs, and are numbered instead.
    query: str | None = None

    @property
    def source(self) -> str:
        """The text after FROM. Run it with `binds`."""
        rows = f"(\n{self.query}\n)" if self.query else f"{self.table.sql} {self.partition}".rstrip()
        return rows + sample_clause(self.sample_percent) + ("" if self.scn is None else " AS OF SCN :scn")

    @property
    def binds(self) -> dict[str, object]:
        return {} if self.scn is None else {"scn": self.scn}


def where(conditions: Sequence[str]) -> str:
    return f" WHERE {' AND '.join(conditions)}" if conditions else ""


def sample_clause(percent: float | None) -> str:
    return "" if percent is None else f" SAMPLE BLOCK ({percent:f})"


def select(session: Session, selection: Selection, conditions: Sequence[str], binds: Binds) -> Iterator[pa.RecordBatch]:
    try:
        yield from _select(session, selection, conditions, binds)
    except ValueError as error:  # a date BC, or text that is not in the database's character set
        as_text = tuple(it.but(travels_as_text=True) if it.kind in TIMES else it for it in selection.columns)
        if not isinstance(error, UnicodeError) and as_text != selection.columns:
            # The driver does not say which row failed. Read the times as text, so that the caller's conversion names
            # it.
            yield from select(session, replace(selection, columns=as_text), conditions, binds)
        raise TableError(
            f"{selection.table} holds a value that the Oracle driver cannot decode ({type(error).__name__}).",
            remedy="Correct the value in Oracle, or list its column in `exclude_columns`.",
        ) from None


def select_by_key(
    session: Session, selection: Selection, key: Sequence[Column], values: pa.RecordBatch
) -> Iterator[pa.RecordBatch]:
    """Select the rows with these keys. `values` has a column for each of `key`, with numbers and times as text."""
    lengths = [it for it in _LIST_LENGTHS if it * len(key) <= _MOST_BINDS]
    for start in range(0, len(values), lengths[-1]):
        some = values.slice(start, lengths[-1])
        some = some.take(np.arange(next(it for it in lengths if it >= len(some))).clip(max=len(some) - 1))
        yield from select(session, selection, *_is_one_of(key, some))


def _is_one_of(key: Sequence[Column], values: pa.RecordBatch) -> tuple[list[str], dict[str, object]]:
    binds: dict[str, object] = {}
    items = []
    for at, (column, array) in enumerate(zip(key, values.columns, strict=True)):
        names = [f"k{at}_{row}" for row in range(len(values))]
        # A text bind passes through the database's character set, which may lack a national column's characters.
        if is_national := column.kind is Kind.TEXT and column.oracle_type.startswith("N"):
            array = pa.array(map(unistr, array.to_pylist()))
        bound = array if column.kind is Kind.BINARY else array.cast(pa.string())
        binds.update(zip(names, bound.to_pylist(), strict=True))
        items.append([f"UNISTR(:{name})" if is_national else from_text(column, f":{name}") for name in names])
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*items, strict=True))
    # A LOCAL TIME ZONE column is not converted: the session's zone is UTC, and a conversion would bypass its index.
    columns = (quote(it.name_today or it.name) if "LOCAL" in it.oracle_type else comparable(it) for it in key)
    return [f"({', '.join(columns)}) IN ({rows})"], binds


def _select(
    session: Session, selection: Selection, conditions: Sequence[str], binds: Binds, *, small_only: bool = True
) -> Iterator[pa.RecordBatch]:
    columns = selection.columns
    lobs = [it for it in columns if is_read_as_lob(it)]
    lengths = [f"CAST(DBMS_LOB.GETLENGTH({comparable(it)}) AS NUMBER(18))" for it in lobs]
    is_small = " + ".join(f"NVL({it}, 0)" for it in lengths) + f" <= {_SMALL_LOB}"
    small_only, rowid = small_only and not selection.query, "TO_CHAR(ROWNUM)" if selection.query else exact(ROWID)
    values = [rowid if it.name == ROWID.name else exact(it) for it in columns]
    if small_only:
        values = [
            f"CASE WHEN {is_small} THEN {sql} END" if it in lobs else sql
            for it, sql in zip(columns, values, strict=True)
        ]
    sql = f"SELECT {', '.join([*values, *lengths, *([rowid] if lobs else [])])} FROM {selection.source}"
    sql += where([*selection.conditions, *conditions])

    size = min(session.config.fetch_size, _MOST_BYTES_PER_FETCH // sum(it.max_bytes for it in columns))
    if lobs:
        size = min(size, _LOB_LENGTH_PER_FETCH // _SMALL_LOB)
    if (lobs and selection.query) or any(it.oracle_type.startswith("LONG") for it in columns):
        size = min(size, _LONGS_PER_FETCH)
    for batch in session.batches(sql, {**binds, **selection.binds}, size):
        rows = {it.name: _narrow(array) for it, array in zip(columns, batch.columns, strict=False)}
        if not lobs:
            yield pa.record_batch(rows)
            continue
        sizes = batch.columns[len(columns) : -1]
        for lob, length in zip(lobs, sizes, strict=True):  # the driver gives an empty LOB as NULL
            rows[lob.name] = pc.if_else(pc.equal(length, 0), pa.scalar("", rows[lob.name].type), rows[lob.name])
        by_column = np.array([it.fill_null(0).to_numpy() for it in sizes])
        totals = by_column.sum(axis=0)
        if totals[row := int(totals.argmax())] > MOST_IN_A_ROWS_LOBS:
            raise TableError(
                f"{selection.table}: with column {lobs[by_column[:, row].argmax()].name}, the LOBs of the row at ROWID "
                f"{batch.columns[-1][row]} are {totals[row]:,} long, and the limit is {MOST_IN_A_ROWS_LOBS:,}.",
                remedy="List the column in `exclude_columns`, and run `redoline reload`.",
            )
        is_large = (totals > _SMALL_LOB) & small_only
        if not is_large.all():
            yield pa.record_batch(rows).filter(~is_large)
        yield from _large_rows(session, selection, batch.columns[-1].filter(is_large), totals[is_large])


def _large_rows(
    session: Session, selection: Selection, rowids: pa.Array, totals: np.ndarray
) -> Iterator[pa.RecordBatch]:
    fetches = np.cumsum(totals) // _LOB_LENGTH_PER_FETCH
    for fetch in np.unique(fetches):
        wanted = _is_one_of([ROWID], pa.record_batch({ROWID.name: rowids.filter(fetches == fetch)}))
        yield from _select(session, selection, *wanted, small_only=False)


def _narrow(array: pa.Array) -> pa.Array:
    if pa.types.is_large_string(array.type):
        return array.cast(pa.string())
    return array.cast(pa.binary()) if pa.types.is_large_binary(array.type) else array
