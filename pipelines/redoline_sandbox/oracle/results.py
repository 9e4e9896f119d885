"""What a statement returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.python import python_value
from redoline_sandbox.oracle.values.types import DataType, Row


class Field(NamedTuple):
    """A column of a query's source or result."""

    name: str
    type: DataType
    nullable: bool = True
    qualifier: str = ""
    hidden: bool = False
    """Left out of `*`."""
    derive: Callable[[Row], Any] | None = None
    """Computes the value from the row so far, where the row does not hold it."""


@dataclass
class Outcome:
    """The rows, row count and output binds of one executed statement."""

    fields: Sequence[Field] = ()
    """Empty unless the statement was a query, or had a RETURNING clause."""
    rows: list[Row] = field(default_factory=list)
    rowcount: int = 0
    last_rowid: int | None = None
    assigned: dict[str, tuple[DataType, Any]] = field(default_factory=dict)
    """The binds that a PL/SQL block gave a value."""

    def python_rows(self, nls: Nls) -> list[Row]:
        kinds = [each.type for each in self.fields]
        return [tuple([python_value(each, of, nls) for each, of in zip(row, kinds, strict=True)]) for row in self.rows]
