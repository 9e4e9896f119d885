"""The `cursor` of a polled table: a rising column, or ORA_ROWSCN, that shows which rows have changed."""

import pyarrow as pa

from redoline.core.column_names import find_column
from redoline.core.errors import TableError
from redoline.core.table import NUMBERS, TIMES, Column, Kind
from redoline.core.target import Target
from redoline.core.values import canonical
from redoline.sources.oracle.expressions import comparable, constant, exact_text
from redoline.sources.oracle.selection import Selection, where
from redoline.sources.oracle.session import Session

ROW_SCN = Column(name="ORA_ROWSCN", oracle_type="NUMBER", kind=Kind.NUMBER, nullable=True)


def cursor_of(target: Target) -> Column | None:
    route, table = target.route, target.in_oracle
    if not route.cursor:
        return None
    if route.cursor.upper() == ROW_SCN.name:
        if table.query:
            raise TableError(
                f"{route.source} is no table, so it has no ORA_ROWSCN.", remedy="Name a column in `cursor`."
            )
        return ROW_SCN
    cursor = find_column(route, [it for it in table.columns if it.kind in (*NUMBERS, *TIMES)], route.cursor, "cursor")
    if not any(it.name == cursor.name and not it.mask for it in target.source.columns):
        raise TableError(
            f"{route.source}: column {cursor.name} is masked or left out, and a cursor's highest value is stored.",
            remedy="Copy that column as it is, or name another in `cursor`, or ORA_ROWSCN.",
        )
    return cursor


def highest(session: Session, selection: Selection, cursor: Column) -> str | None:
    """Return the cursor's highest value, as canonical text."""
    sql = exact_text(cursor).replace(comparable(cursor), f"MAX({_value(cursor)})")
    found = session.value(f"SELECT {sql} FROM {selection.source}{where(selection.conditions)}")
    return None if found is None else str(canonical(cursor, pa.array([found]))[0].as_py())


def above(cursor: Column, value: str) -> str:
    return f"{_value(cursor)} > {constant(cursor, value)}"


def not_below(cursor: Column, value: str) -> str:
    """Also match equal and NULL values, which a later write may have. Only ORA_ROWSCN is sure to be higher."""
    if cursor == ROW_SCN:
        return above(cursor, value)
    lacks_one = f" OR {_value(cursor)} IS NULL" if cursor.nullable else ""
    return f"({_value(cursor)} >= {constant(cursor, value)}{lacks_one})"


def _value(cursor: Column) -> str:
    return ROW_SCN.name if cursor == ROW_SCN else comparable(cursor)
