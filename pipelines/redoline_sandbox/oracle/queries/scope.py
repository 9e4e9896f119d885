"""What compiled expressions are, and how their names are resolved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.trees import Node
from redoline_sandbox.oracle.results import Field
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.settings import Settings
from redoline_sandbox.oracle.storage.users import User
from redoline_sandbox.oracle.values.conversions import conversion
from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.types import MAX_RAW_BYTES, MAX_STRING_BYTES, DataType, Row

T = TypeVar("T")
Evaluate = Callable[[Row], Any]


class Expr(NamedTuple):
    """A compiled expression: its type, and the function that computes it from a row."""

    type: DataType
    evaluate: Evaluate
    constant: bool = False
    """It has one value for a whole execution."""
    nullable: bool = True


class Relation(NamedTuple):
    """A compiled query: its columns, and the function that produces its rows."""

    fields: list[Field]
    rows: Callable[[], Iterable[Row]]


@dataclass(slots=True)
class Frame:
    """The state of a plan's current execution."""

    bind_types: Sequence[DataType] = ()
    binds: Sequence[Any] = ()
    execution: int = 0

    def once(self, compute: Callable[[], T]) -> Callable[[], T]:
        """Compute at most once per execution."""
        cached: list[Any] = [-1, None]

        def get() -> T:
            if cached[0] != self.execution:
                cached[:] = self.execution, compute()
            return cached[1]  # type: ignore[no-any-return]

        return get


@dataclass(frozen=True)
class Context:
    """What a statement is compiled against: its session, binds, privileges and flashback SCN."""

    session: Session
    frame: Frame
    user: User
    """Whose privileges apply: inside a view, its owner's."""
    schema: str
    compile_query: Callable[[Node, Context, Scope | None], Relation]
    as_of: Callable[[], int] | None = None
    named_queries: Mapping[str, Relation] = field(default_factory=dict)


class Scope:
    """The fields of the rows that one query block reads."""

    def __init__(self, context: Context, fields: Sequence[Field] = (), parent: Scope | None = None) -> None:
        self.context, self.fields, self.parent = context, list(fields), parent
        self.nls: Nls = context.session.nls
        self.settings: Settings = context.session.database.settings
        self.current: Row = ()
        """The row that a correlated subquery is being run for."""
        self.rownum = 0
        self.counts_rows = False
        self.reads: list[int] = []
        """The position of every field reference compiled so far; -1 for ROWNUM."""
        self.intercept: Callable[[Node], Expr | None] | None = None
        """Lets grouping and window functions claim a node first."""

    def find(self, qualifier: str, name: str) -> int | None:
        found = [at for at, each in enumerate(self.fields) if each.name == name and qualifier in ("", each.qualifier)]
        if len(found) > 1:
            raise OracleError(918, "column ambiguously defined")
        return found[0] if found else None

    def read(self, position: int) -> Expr:
        self.reads.append(position)
        found = self.fields[position]
        derive = found.derive
        evaluate: Evaluate = (lambda row: derive(row[: position + 1])) if derive else itemgetter(position)
        return Expr(found.type, evaluate, nullable=found.nullable)

    def resolve(self, qualifier: str, name: str) -> Expr | None:
        if (position := self.find(qualifier, name)) is not None:
            return self.read(position)
        parent = self.parent
        if parent and (outer := parent.resolve(qualifier, name)):
            return outer._replace(evaluate=lambda row: outer.evaluate(parent.current))
        return None

    @contextmanager
    def watching(self) -> Iterator[set[int]]:
        """Collect the positions that are read by whatever is compiled inside the block."""
        start, positions = len(self.reads), set[int]()
        yield positions
        positions.update(self.reads[start:])

    def reads_outward(self) -> int:
        return len(self.reads) + (self.parent.reads_outward() if self.parent else 0)

    def overflows(self, value: str | bytes) -> bool:
        """Whether it is too long to be a VARCHAR2 or a RAW."""
        limit = self.context.session.max_string_bytes
        if isinstance(value, bytes):
            return len(value) > (MAX_RAW_BYTES if limit == MAX_STRING_BYTES else limit)
        return len(value) > limit // 4 and len(self.settings.charset.encode(value)) > limit

    def coerce(self, expr: Expr, target: DataType) -> Expr:
        convert = conversion(expr.type, target, self.nls)
        return strict(target, convert, expr) if convert else expr


def constant(of: DataType, value: Any) -> Expr:
    return Expr(of, lambda row: value, constant=True)


def strict(result: DataType, function: Callable[..., Any], *arguments: Expr) -> Expr:
    """Apply a function that gives NULL if any argument is NULL."""
    parts = [argument.evaluate for argument in arguments]
    first = parts[0]

    def unary(row: Row) -> Any:
        value = first(row)
        return None if value is None else function(value)

    def general(row: Row) -> Any:
        values = [part(row) for part in parts]
        return None if None in values else function(*values)

    return Expr(result, unary if len(parts) == 1 else general, all(argument.constant for argument in arguments))


def lenient(result: DataType, evaluate: Evaluate, arguments: Iterable[Expr]) -> Expr:
    return Expr(result, evaluate, all(argument.constant for argument in arguments))
