"""The run of records that one statement leaves for one row whose LOBs, XML, LONG or extended strings it writes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from redoline_sandbox.oracle.redo.pieces import STRING_OPERATIONS, XML_OPERATIONS, acts_as_lob, is_out_of_row
from redoline_sandbox.oracle.redo.records import Layout, Operation, Record
from redoline_sandbox.oracle.values.charsets import CharacterSet
from redoline_sandbox.oracle.values.types import LOBS, LONGS, Kind, Row

_PIECE = 2000
_STRING_PIECE = 8000


class LobChanges:
    """Expands a row change that involves LOBs into the run of records that Oracle logs for it.

    A run has up to three parts: the row with its other columns and its new locators, the large values piece by piece,
    and a closing record. Only the last knows the ROWID.
    """

    def __init__(self, layout: Layout, charset: CharacterSet) -> None:
        self._charset = charset
        self._types = {at: column.type for at, column in enumerate(layout.columns) if not column.virtual}
        self._lobs = tuple(at for at, of in self._types.items() if acts_as_lob(of))
        self.columns = tuple(
            at for at, of in self._types.items() if at in self._lobs or of.kind in LONGS | {Kind.XMLTYPE}
        )
        """The columns whose values may not fit in the row."""

    def insert(self, change: Record, identifying: tuple[int, ...]) -> list[Record]:
        row, transaction = change.after, change.transaction
        assert row
        large = self._out_of_row(row, self.columns)
        if transaction.garbles_extended_strings:
            change.changed = tuple(at for at in self._lobs if self._types[at].extended and at not in large)
        lobs = [at for at in self._lobs if at not in change.changed]
        is_run = bool(lobs) or any(self._types[at].kind is Kind.XMLTYPE for at in large)
        head = replace(change, hides_rowid=is_run)
        rest = replace(head, operation=Operation.UPDATE, before=row, logged=identifying)
        early = [at for at in large if transaction.rare_spelling and self._types[at].kind in LOBS]
        records = [record for at in early for record in self._value(rest, at, head)]
        records.append(head)
        records += [record for at in large if at not in early for record in self._value(rest, at, head)]
        if is_run:
            records.append(_closing(rest, [at for at in lobs if at not in large and not _is_empty(row[at])]))
        return records

    def update(self, change: Record, assigned: tuple[int, ...]) -> list[Record]:
        """Large values are written in the order in which the statement `assigned` them."""
        old, new = change.before, change.after
        assert old
        assert new
        large = self._out_of_row(new, [at for at in assigned if at in self.columns])
        lobs = [at for at in change.changed if at in self._lobs]
        documents = [at for at in large if self._types[at].kind is Kind.XMLTYPE]
        filled = [at for at in lobs if new[at] or (old[at] is None and new[at] is not None)]
        # By the time a value is written, the row's other columns have changed already.
        halfway = tuple(old[at] if at in self.columns else value for at, value in enumerate(new))
        rest = replace(change, before=halfway, hides_rowid=bool(filled or documents))
        if not rest.hides_rowid:
            return [change, *(record for at in large for record in self._value(rest, at, None))]

        others = [at for at in change.changed if at not in lobs and at not in documents]
        # A LOB gets a new locator if it had none, or if its value comes from a temporary LOB.
        located = [at for at in filled if old[at] is None or change.transaction.rare_spelling]
        records = []
        if others or any(self._types[at].kind in LOBS for at in located):
            records.append(replace(change, changed=tuple(sorted(others + located)), hides_rowid=True))
        for at in large:
            records += self._value(rest, at, records[0] if records else None, trim=old[at] is not None)
        small = [at for at in lobs if at not in large and not (at in located and _is_empty(new[at]))]
        return [*records, _closing(rest, small)]

    def edit(self, change: Record, edit: Operation, part: slice) -> list[Record]:
        """One DBMS_LOB call: only the part that it touches is logged."""
        step = replace(change, operation=edit)
        if edit is Operation.LOB_WRITE:
            steps = _pieces(step, part.start, part.stop)
        else:
            steps = [replace(step, piece=part if edit is Operation.LOB_ERASE else None, hides_rowid=True)]
        return [replace(change, operation=Operation.SEL_LOB_LOCATOR), *steps, _closing(change, ())]

    def _out_of_row(self, row: Row, positions: Iterable[int]) -> list[int]:
        """XML documents come after all other values."""
        large = [at for at in positions if is_out_of_row(self._types[at], row[at], self._charset)]
        return sorted(large, key=lambda at: self._types[at].kind is Kind.XMLTYPE)

    def _value(self, template: Record, at: int, first: Record | None, *, trim: bool = False) -> Iterator[Record]:
        """The record that opens a LOB shares the RS_ID of the run's `first`. A document's records share their own."""
        assert template.after
        of, size = self._types[at], len(template.after[at])
        template = replace(template, changed=(at,))
        if of.kind in LONGS:
            yield from _pieces(replace(template, operation=Operation.LONG_DATA), 0, size)
            return
        lob_operations = (Operation.SEL_LOB_LOCATOR, Operation.LOB_WRITE, Operation.LOB_TRIM)
        begin, write, end = lob_operations if of.kind in LOBS else STRING_OPERATIONS if of.extended else XML_OPERATIONS
        is_document = of.kind is Kind.XMLTYPE
        opening = replace(template, operation=begin, addressed_as=None if is_document else first)
        template.addressed_as = opening if is_document else None
        yield opening
        yield from _pieces(replace(template, operation=write), 0, size)
        if trim or of.kind not in LOBS:
            yield replace(template, operation=end)


def _is_empty(value: str | bytes | None) -> bool:
    return value is not None and not value


def _pieces(template: Record, start: int, stop: int) -> list[Record]:
    size = _STRING_PIECE if template.operation is Operation.STRING_WRITE else _PIECE
    return [replace(template, piece=slice(low, min(low + size, stop))) for low in range(start, stop, size)]


def _closing(template: Record, small: Iterable[int]) -> Record:
    """An update with the values that fit in the row or, if there are none, a record without text."""
    changed = tuple(small)
    operation = Operation.UPDATE if changed else Operation.INTERNAL
    return replace(template, operation=operation, changed=changed, hides_rowid=False)
