"""Reduces redo to the keys of the rows that it touched, so that those rows can be re-selected from Oracle.

A table with LOBs or the like is always read in this way. A change that writes a LOB has no ROWID, takes many rows that
come in no fixed order, and may give only a piece of the value. Any other table is read in this way for a while after
one of its changes could not be read.

Nothing here is netted or undone. A row that was touched and rolled back only costs a needless lookup.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import Mask, Operation
from redoline.core.table import Table
from redoline.sources.oracle.logminer.grammar import NO_VALUES

# The rows that begin a LOB, an XML document and an extended string.
_LOB_BEGIN, _XML_BEGIN, _STRING_BEGIN = 9, 68, 91
# A LOB's writes, trims and erasures. In one dialect these name the row, and the LOB's first row has no text.
_LOB_EDITS = (10, 11, 28, 29)
# The pieces of a LONG, an XML document or an extended string, which follow a LogMiner row that names their row.
_PIECES = (24, 70, 71, 92, 93)
_ROW_CHANGES = (Operation.INSERT, Operation.DELETE, Operation.UPDATE)
# Stands for any row that only continues a change.
PIECE = Operation.LOB_WRITE
# A longer pattern would be slow to compile.
_MOST_LEADING = 100
_NAME = '"[^"]+"'
_LOCATOR = (
    rf"""(?s)^[^']*?select {_NAME}(?: into \w+)? from (?P<row>{_NAME}\.{_NAME}(?:'[^']*'|{_NAME}|[^'"])*?)"""
    r"(?: for update;|;?\s*$)"
)
# The true WHERE is the last one that an even number of quotes follows.
_UPDATE = (
    rf"(?s)^(?P<head>update {_NAME}\.{_NAME}(?: a)? set )(?P<assigned>.*)"
    rf"(?P<where> where (?:a\.)?{_NAME} (?:=|IS) (?:'[^']*'|[^'])*)$"
)
_VALUE = r"(?:(?:'[^']*')+|\w+(?: Type)?|(?:\w+\((?:'[^']*'|[^')])*\)(?: ?\|\| ?)?)+)"
# An update whose one value is a bind variable, bare or within XMLType().
_BOUND_UPDATE = (
    rf"(?s)^\s*update (?P<table>{_NAME}\.{_NAME}(?: a)?) +set (?:a\.)?{_NAME} = (?:\w+\()?:(?:{_NAME}|[^ ])+"
    r" +(?P<where>where .*?);?\s*$"
)
_DYNAMIC_SQL = r"(?s)^[^']*?Stmt := '(?P<sql>(?:[^']|'')*)'"
_INSERT = rf"(?s)^(?P<head>insert into {_NAME}\.{_NAME}) ?\((?P<names>(?:{_NAME},? ?)+)\) values \((?P<values>.*)$"
_OWNER = ["table", "transaction", "commit_scn"]


def touches(table: Table, operations: np.ndarray, sql: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Make each row a `PIECE`, or an insert, update or delete whose text names its row if the redo does.

    A row that is only known to be touched becomes a delete, as that needs no more than the key.
    The text of a row whose code is not known is dropped, which leaves only its ROWID to go by.
    """
    is_blank = np.asarray(pc.equal(sql, ""))
    is_piece = np.isin(operations, (*_PIECES, *_LOB_EDITS)) | (is_blank & (operations == _LOB_BEGIN))
    if table.is_keyed_by_rowid:
        return np.where(is_piece, PIECE, Operation.DELETE), pa.repeat(NO_VALUES, len(sql))
    is_change = np.isin(operations, _ROW_CHANGES)
    if not is_change.all():
        named = _rows_of_large_values(operations, sql)
        is_named = np.asarray(named.is_valid())
        operations = np.select([is_change, is_piece & ~is_named], [operations, PIECE], Operation.DELETE)
        sql = pc.if_else(is_change, sql, pc.binary_join_element_wise("delete from ", named, "").fill_null(""))
    if extended := [it.name for it in table.columns if it.is_lob and "VARCHAR" in it.oracle_type]:
        if len(table.key) > 1:
            sql = pc.if_else(_may_imitate_the_key(table, extended, sql), "", sql)
        sql = _inserting_only_up_to_the_key(table, extended, _setting_only_the_key(table, extended, sql))
    return operations, sql


def _rows_of_large_values(operations: np.ndarray, sql: pa.Array) -> pa.Array:
    """Return the table and the WHERE clause by which each row of a large value names its row, or NULL."""

    def text_of(*codes: int) -> pa.Array:
        return pc.if_else(np.isin(operations, codes), sql, None)

    (selected,) = pc.extract_regex(text_of(_LOB_BEGIN, *_LOB_EDITS, _XML_BEGIN), _LOCATOR).flatten()
    (dynamic,) = pc.extract_regex(text_of(_STRING_BEGIN), _DYNAMIC_SQL).flatten()
    updates = pc.coalesce(pc.replace_substring(dynamic, "''", "'"), text_of(_XML_BEGIN))
    updated = pc.binary_join_element_wise(*pc.extract_regex(updates, _BOUND_UPDATE).flatten(), " ")
    return pc.coalesce(updated, selected)


def _may_imitate_the_key(table: Table, extended: list[str], sql: pa.Array) -> Mask:
    """Tell which updates may have text within a value that looks like an assignment to a part of the key.

    Alone, such text only costs a needless lookup. Together with a true assignment, it could hide the row's new key.
    """
    _, assigned, _ = pc.extract_regex(sql, _UPDATE).flatten()
    of_key = rf"(?:a\.)?{_one_of(table.key)} = "
    # Undoubled quotes could make a literal of everything from the value's start to a later term's end.
    may_be_within = pc.match_substring_regex(assigned, f"(?s){_one_of(extended)} = '.*, {of_key}")
    return np.asarray(
        pc.and_(may_be_within, pc.greater(pc.count_substring_regex(assigned, of_key), 1)).fill_null(False)
    )


def _setting_only_the_key(table: Table, extended: list[str], sql: pa.Array) -> pa.Array:
    """Oracle sometimes does not double the quotes in an extended string, so a SET list may not parse."""
    is_doubted = pc.match_substring_regex(sql, f"(?s)^update .*{_one_of(extended)} = '")
    head, assigned, where = pc.extract_regex(sql.filter(is_doubted), _UPDATE).flatten()
    assigned = pc.binary_join_element_wise(assigned, ", ", "")
    of_key, of_any = (rf"(?:a\.)?{name} = {_VALUE}, " for name in (_one_of(table.key), _NAME))
    # A well-formed list is read term by term, so that nothing within a value is taken for the key.
    kept = pc.if_else(
        pc.match_substring_regex(assigned, f"^(?:{of_any})+$"),
        pc.replace_substring_regex(assigned, f"({of_key})|{of_any}", r"\1"),
        pc.replace_substring_regex(assigned, f"(?s)({of_key})|.*?, ", r"\1"),
    )
    shortened = pc.binary_join_element_wise(head, kept, f'"{extended[0]}" = NULL', where, "")
    return pc.replace_with_mask(sql, is_doubted, pc.coalesce(shortened, sql.filter(is_doubted)))


def _inserting_only_up_to_the_key(table: Table, extended: list[str], sql: pa.Array) -> pa.Array:
    """The values before an insert's first extended string can be parsed, whatever quotes that string holds."""
    head, lists, values = pc.extract_regex(sql, _INSERT).flatten()
    for listed in lists.drop_null().unique().to_pylist():
        names = listed.split('"')[1::2]
        names = names[: max((at + 1 for at, name in enumerate(names) if name in table.key), default=0)]
        if not set(table.key).issubset(names) or set(extended).intersection(names) or len(names) > _MOST_LEADING:
            continue
        leading = rf"(?s)^(?P<values>{_VALUE}(?:,{_VALUE}){{{len(names) - 1}}}),"
        (kept,) = pc.extract_regex(pc.if_else(pc.equal(lists, listed), values, None), leading).flatten()
        columns = ",".join(f'"{name}"' for name in names)
        sql = pc.coalesce(pc.binary_join_element_wise(head, f"({columns}) values (", kept, ")", ""), sql)
    return sql


def _one_of(names: Sequence[str]) -> str:
    return f'"(?:{"|".join(map(re.escape, names))})"'


class Pieces:
    """Finds transactions that wrote pieces of a large value, but never named the row that the pieces belong to."""

    def __init__(self) -> None:
        self._owners: list[pa.Table] = []

    def take_out(self, rows: pa.RecordBatch, is_reselected: Mask) -> pa.RecordBatch:
        """Note which transactions these rows belong to, and return the rows that are not pieces."""
        is_piece = is_reselected & (rows["operation"].to_numpy() == PIECE)
        owners = rows.select(_OWNER).append_column("is_piece", pa.array(is_piece)).filter(is_reselected)
        self._owners.append(_by_owner(pa.table(owners)))
        return rows.filter(~is_piece) if np.any(is_piece) else rows

    def without_a_row(self) -> Iterator[tuple[int, int]]:
        """Yield each table that has had only pieces from some transaction, and the latest such commit SCN."""
        if self._owners:
            owners = _by_owner(pa.concat_tables(self._owners))
            latest = owners.filter(owners["is_piece"]).group_by("table").aggregate([("commit_scn", "max")])
            yield from zip(latest["table"].to_pylist(), latest["commit_scn_max"].to_pylist(), strict=True)


def _by_owner(rows: pa.Table) -> pa.Table:
    grouped = rows.group_by(_OWNER, use_threads=False).aggregate([("is_piece", "all")])
    return grouped.rename_columns({"is_piece_all": "is_piece"})
