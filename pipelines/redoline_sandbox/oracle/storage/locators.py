"""LOB values that remember which cell they were read from, so that they can be edited in place."""

from typing import Any, NamedTuple

from redoline_sandbox.oracle.storage.tables import Table
from redoline_sandbox.oracle.storage.transactions import TransactionStatus


class Cell(NamedTuple):
    """The row and column that a LOB locator points to."""

    table: Table
    rowid: int
    position: int
    transaction: TransactionStatus | None
    """The one that locked the row."""


class Locator:
    """A LOB value that remembers the cell that it was read from."""

    cell: Cell | None
    """None if the row was not locked."""


class _TextLocator(str, Locator):
    pass


class _BinaryLocator(bytes, Locator):
    pass


def located(value: Any, cell: Cell | None) -> Any:
    if value is None:
        return None
    locator = _TextLocator(value) if isinstance(value, str) else _BinaryLocator(value)
    locator.cell = cell
    return locator
