"""Cuts a table into ranges of its key."""

import re
from collections.abc import Sequence

import pyarrow as pa

from redoline.core.key_range import Cut, KeyRange
from redoline.core.names import TableName
from redoline.core.table import NUMBERS, TIMES, Column, Kind
from redoline.core.values import canonical
from redoline.sources.oracle.expressions import comparable, exact_text, from_text
from redoline.sources.oracle.selection import where
from redoline.sources.oracle.session import Session


def within(key: Sequence[Column], keys: KeyRange) -> tuple[list[str], dict[str, object]]:
    """Return the range's conditions and binds. Literals would be wrong, since Oracle pads a CHAR to match them."""
    binds: dict[str, object] = {}

    def term(at: int, sign: str, value: str) -> str:
        binds[name := f"cut{len(binds)}"] = value
        bound = f"HEXTORAW(:{name})" if key[at].kind is Kind.BINARY else from_text(key[at], f":{name}")
        return f"{comparable(key[at])} {sign} {bound}"

    return keys.conditions(term), binds


def cut_after(session: Session, table: TableName, key: Sequence[Column], low: Cut, rows: int) -> Cut | None:
    """Return the key about `rows` rows after `low`, or None if there are fewer. It reads only the key's index."""
    if key[0].kind is not Kind.ROWID:
        return _one_key(session, table, key, KeyRange(low=low), skip=rows)
    conditions, binds = within(key, KeyRange(low=low))
    # No index orders ROWIDs, but a full scan returns them nearly in order.
    scanned = f"FROM {table.sql}{where([*conditions, f'ROWNUM <= {rows + 1}'])}"
    found = session.rows(f"SELECT ROWIDTOCHAR(MAX({comparable(key[0])})) {scanned} HAVING COUNT(*) > {rows}", **binds)
    return _portable(key[:1], found[0]) if found else None


def last_key(
    session: Session, table: TableName, key: Sequence[Column], keys: KeyRange, wanted: Sequence[str]
) -> Cut | None:
    """Return the key of the range's last row that meets the `wanted` conditions."""
    return _one_key(session, table, key, keys, *wanted, order=" DESC")


def _one_key(
    session: Session, name: TableName, key: Sequence[Column], span: KeyRange, *also: str, skip: int = 0, order: str = ""
) -> Cut | None:
    conditions, binds = within(key, span)
    values = (f"RAWTOHEX({comparable(it)})" if it.kind is Kind.BINARY else exact_text(it) for it in key)
    # FETCH refuses columns of one name, and Oracle names an expression by its first characters.
    named = (f'{it} "cut {at}"' for at, it in enumerate(values))
    sql = (
        f"SELECT /*+ FIRST_ROWS(1) */ {', '.join(named)} FROM {name.sql}{where([*conditions, *also])} "
        f"ORDER BY {', '.join(comparable(it) + order for it in key)} OFFSET {skip} ROWS FETCH NEXT 1 ROWS ONLY"
    )
    session.execute("ALTER SESSION SET NLS_SORT = BINARY")
    found = session.rows(sql, **binds)
    return _portable(key, found[0]) if found else None


def _portable(key: Sequence[Column], values: Sequence[str | None]) -> Cut:
    cut: list[str] = []
    for column, value in zip(key, values, strict=True):
        if value is None:
            break
        if column.kind in (*NUMBERS, *TIMES):
            value = canonical(column, pa.array([value]))[0].as_py()
        # Other character sets sort like UTF-8 only within ASCII, so the bound ends at the first other character.
        if column.character_set != "AL32UTF8" and not str(value).isascii():
            return (*cut, re.sub(r"(?s)[^\0-\x7f].*", "\x7f", str(value)))
        cut.append(str(value))
    return tuple(cut)
