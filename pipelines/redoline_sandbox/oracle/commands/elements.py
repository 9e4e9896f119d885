"""Columns, constraints and log groups, as CREATE TABLE and ALTER TABLE declare them."""

from collections import Counter
from dataclasses import replace

from redoline_sandbox.oracle.commands.definition import Definition, committed_rows
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.tokens import Cursor, text_of, tokenize
from redoline_sandbox.oracle.grammar.trees import parse_condition, parse_expression
from redoline_sandbox.oracle.queries.constraints import ForeignKey
from redoline_sandbox.oracle.queries.expressions import condition, value
from redoline_sandbox.oracle.queries.scope import Scope
from redoline_sandbox.oracle.queries.select import new_context
from redoline_sandbox.oracle.queries.sources import table_fields
from redoline_sandbox.oracle.queries.writer import default_of
from redoline_sandbox.oracle.storage.tables import Column, Constraint, Index, LogGroup, Sequence, Table
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.types import Kind

LOGGING_LEVELS = ("ALL", "PRIMARY KEY", "UNIQUE", "FOREIGN KEY")
_CONSTRAINT_STARTS = ("CONSTRAINT", "PRIMARY KEY", "UNIQUE", "CHECK", "FOREIGN KEY", "REFERENCES")
_COLUMN_OPTIONS = ("DEFAULT", "NOT NULL", "NULL", "GENERATED", "AS", "INVISIBLE", "VISIBLE", *_CONSTRAINT_STARTS)
_MAX_COLUMNS = 1000


def parse_sequence_options(cursor: Cursor, sequence: Sequence) -> None:
    while True:
        if option := cursor.accept("RESTART START WITH", "START WITH", "INCREMENT BY", "MINVALUE", "MAXVALUE", "CACHE"):
            number = cursor.integer()
            if option.endswith("START WITH"):
                sequence.upcoming = number
            elif option == "INCREMENT BY":
                sequence.step = number
        elif not cursor.accept("NOCACHE", "NOCYCLE", "ORDER", "NOORDER", "NOMINVALUE", "NOMAXVALUE"):
            return


def has_duplicates(table: Table, columns: list[str]) -> bool:
    positions = table.positions(columns)
    counts = Counter(tuple(row[at] for at in positions) for row in committed_rows(table))
    return any(count > 1 and any(part is not None for part in key) for key, count in counts.items())


class Elements:
    """Parses elements onto a table. Constraints wait for `finish`, since they may name later columns."""

    def __init__(self, ddl: Definition, table: Table) -> None:
        self._ddl, self._cursor, self._table = ddl, ddl.cursor, table
        self._constraints: list[Constraint] = []
        self._references: dict[Constraint, tuple[Table, list[str]]] = {}

    def element(self) -> None:
        if self._cursor.accept("SUPPLEMENTAL LOG"):
            self._log_group()
        elif self._cursor.accept("PERIOD FOR"):
            self._period()
        elif self._cursor.at(*_CONSTRAINT_STARTS):
            self._constraint(None)
        else:
            self._append(self.column(Column(self._cursor.name(), types.NULL)))

    def _append(self, column: Column) -> None:
        if any(other.name == column.name for other in self._table.columns):
            raise OracleError(1430 if self._table.created else 957, "duplicate column name")
        self._table.columns += (column,)

    def _period(self) -> None:
        """Add a period as a hidden virtual column, and add its start and end columns unless the clause names them."""
        cursor, name = self._cursor, self._cursor.name()
        if cursor.at("("):
            self._table.positions(cursor.bracketed(cursor.name))
        else:
            of = self._ddl.session.parse_type(Cursor(tokenize("TIMESTAMP(6) WITH TIME ZONE")))
            for bound in ("START", "END"):
                self._append(Column(f"{name}_{bound}", of, invisible=True, period=name))
        number = str(self._ddl.database.new_object_id())
        self._append(Column(name, types.NUMBER, default=number, virtual=True, invisible=True, period=name))

    def column(self, column: Column) -> Column:
        """Apply a type and options to a new column, or to one that is being modified."""
        cursor = self._cursor
        if not cursor.done and not cursor.at(",", ")", *_COLUMN_OPTIONS):
            column = replace(column, type=self._ddl.session.parse_type(cursor))
        while option := cursor.at(*_COLUMN_OPTIONS):
            if option == "CONSTRAINT" and cursor.peek(2).key in ("NOT", "NULL"):
                cursor.position += 2
            elif option in _CONSTRAINT_STARTS:
                self._constraint(column.name)
            else:
                column = self._column_option(column, cursor.expect(option))
        return column

    def _column_option(self, column: Column, option: str) -> Column:
        cursor = self._cursor
        if option in ("NOT NULL", "NULL"):
            cursor.accept("ENABLE")
            return replace(column, not_null=option == "NOT NULL")
        if option in ("INVISIBLE", "VISIBLE"):
            return replace(column, invisible=option == "INVISIBLE")
        if option == "DEFAULT":
            on_null = bool(cursor.accept("ON NULL"))
            text = text_of(cursor.until(",", *_COLUMN_OPTIONS, "ADD", "MODIFY", "DROP"))
            return replace(column, default=text, default_on_null=on_null, not_null=column.not_null or on_null)
        mode = cursor.accept("ALWAYS", "BY DEFAULT ON NULL", "BY DEFAULT") or "ALWAYS"
        cursor.accept("AS")
        if not cursor.accept("IDENTITY"):
            column = replace(column, default=text_of(cursor.group()), virtual=True)
            cursor.accept("VIRTUAL")
            return column
        sequence = Sequence(self._table.owner, f"ISEQ$$_{self._table.object_id}", self._ddl.database.new_object_id())
        parse_sequence_options(Cursor(cursor.group()) if cursor.at("(") else cursor, sequence)
        return replace(
            column,
            identity=sequence,
            default=f'"{sequence.owner}"."{sequence.name}".nextval',
            always_generated=mode == "ALWAYS",
            default_on_null=mode.endswith("NULL"),
            not_null=True,
        )

    def _constraint(self, column: str | None) -> None:
        cursor = self._cursor
        name = cursor.name() if cursor.accept("CONSTRAINT") else f"SYS_C00{self._ddl.database.new_object_id()}"
        kind = {"P": "P", "U": "U", "C": "C", "F": "R", "R": "R"}[cursor.expect(*_CONSTRAINT_STARTS[1:])[0]]
        constraint = Constraint(name, kind, [])
        if kind == "C":
            constraint.condition = text_of(cursor.group())
        else:
            constraint.columns = [column] if column else cursor.bracketed(cursor.name)
        if kind == "R":
            self._reference(constraint)
        parse_constraint_state(self._ddl, constraint)
        self._constraints.append(constraint)

    def _reference(self, constraint: Constraint) -> None:
        cursor, table = self._cursor, self._table
        cursor.accept("REFERENCES")
        start = cursor.position
        if cursor.qualified_name(table.owner) != (table.owner, table.name):
            cursor.position = start
            table = self._ddl.table("ALTER", lock=False)
        self._references[constraint] = table, cursor.bracketed(cursor.name) if cursor.at("(") else []
        if cursor.accept("ON DELETE"):
            constraint.on_delete = cursor.expect("CASCADE", "SET NULL")

    def _log_group(self) -> None:
        cursor, groups = self._cursor, self._table.log_groups
        if cursor.accept("GROUP"):
            groups.append(LogGroup(cursor.name(), "USER", cursor.bracketed(cursor.name), bool(cursor.accept("ALWAYS"))))
            return
        cursor.expect("DATA")
        for level in cursor.bracketed(lambda: cursor.expect(*LOGGING_LEVELS)):
            if any(group.kind == level for group in groups):
                raise OracleError(32588, f"supplemental logging attribute {level.lower()} exists")
            groups.append(
                LogGroup(f"SYS_C00{self._ddl.database.new_object_id()}", level, always=level in LOGGING_LEVELS[:2])
            )
        cursor.expect("COLUMNS")

    def check_columns(self) -> None:
        table, context = self._table, new_context(self._ddl.session)
        scope = Scope(context, table_fields(table, table.name))
        table.columns = tuple(
            replace(each, type=value(parse_expression(each.default or ""), scope).type)
            if each.virtual and each.type.kind is Kind.NULL
            else each
            for each in table.columns
        )
        for column in table.columns:
            if column.type.kind is Kind.NULL:
                raise OracleError(2263, "need to specify the datatype for this column")
            default_of(table, column, context)
        if len(table.columns) > _MAX_COLUMNS:
            raise OracleError(1792, "maximum number of columns in a table or view is 1000")
        if sum(column.type.kind in types.LONGS for column in table.columns) > 1:
            raise OracleError(1754, "a table may contain only one column of type LONG")
        for group in table.log_groups:
            for of in (table.columns[at].type for at in table.positions(group.columns)):
                if of.kind in types.LARGE or (of.extended and group.always):
                    raise OracleError(30569, "data type of given column is not supported in a log group")

    def finish(self) -> None:
        table = self._table
        for constraint in sorted(self._constraints, key=lambda each: each.kind == "R"):
            neighbours = {table, *(each for each in self._ddl.database.tables() if each.owner == table.owner)}
            if any(other.name == constraint.name for each in neighbours for other in each.constraints):
                raise OracleError(2264, "name already used by an existing constraint")
            if any(table.columns[at].type.kind in types.LARGE for at in table.positions(constraint.columns)):
                raise OracleError(2329, "column of datatype LOB cannot be unique or a primary key")
            if constraint.kind == "P" and table.primary_key:
                raise OracleError(2260, "table can have only one primary key")
            if constraint.kind in "PU" and any(
                each.kind in "PU" and each.columns == constraint.columns for each in table.constraints
            ):
                raise OracleError(2261, "such unique or primary key already exists in the table")
            if constraint.kind == "R":
                constraint.parent = _parent_key(constraint, *self._references[constraint])
            table.constraints.append(constraint)
            apply_constraint_state(self._ddl, table, constraint)


def _parent_key(constraint: Constraint, parent: Table, columns: list[str]) -> tuple[Table, Constraint]:
    keys = [each for each in parent.constraints if each.kind in "PU" and each.columns == columns]
    key = next(iter(keys), None) if columns else parent.primary_key
    if key is None:
        raise OracleError(2270 if columns else 2268, "no matching unique or primary key for this column-list")
    if len(key.columns) != len(constraint.columns):
        raise OracleError(2256, "number of referencing columns must match referenced columns")
    return parent, key


def parse_constraint_state(ddl: Definition, constraint: Constraint) -> None:
    cursor = ddl.cursor
    while state := cursor.accept(
        *("ENABLE", "DISABLE", "VALIDATE", "NOVALIDATE", "DEFERRABLE", "NOT DEFERRABLE", "RELY", "NORELY"),
        *("INITIALLY DEFERRED", "INITIALLY IMMEDIATE", "USING INDEX"),
    ):
        if state in ("ENABLE", "DISABLE"):
            constraint.enabled = constraint.validated = state == "ENABLE"
        elif state.endswith("VALIDATE"):
            constraint.validated = state == "VALIDATE"
        elif state in ("DEFERRABLE", "INITIALLY DEFERRED"):
            constraint.deferrable, constraint.deferred = True, constraint.deferred or state != "DEFERRABLE"
        elif state == "USING INDEX":
            named = any(index.name == cursor.peek().value for table in ddl.database.tables() for index in table.indexes)
            cursor.position += named
            while ddl.skip_physical_attribute():
                pass


def apply_constraint_state(ddl: Definition, table: Table, constraint: Constraint) -> None:
    """Build or drop the constraint's index, and validate the rows."""
    label = f"({table.owner}.{constraint.name})"
    if constraint.condition:
        scope = Scope(new_context(ddl.session), table_fields(table, table.name))
        test = condition(parse_condition(constraint.condition), scope)
        constraint.columns = [table.columns[at].name for at in sorted(set(scope.reads))]
        if constraint.validated and any(test(row) is False for row in committed_rows(table)):
            raise OracleError(2293, f"cannot validate {label} - check constraint violated")
    elif constraint.kind == "R":
        key = ForeignKey(table, constraint)
        try:
            for row in committed_rows(table) if constraint.validated else ():
                key.check(row, None)
        except OracleError:
            raise OracleError(2298, f"cannot validate {label} - parent keys not found") from None
    elif not constraint.enabled:
        release_index(table, constraint)
    else:
        _enforce_key(ddl, table, constraint, label)


def _enforce_key(ddl: Definition, table: Table, constraint: Constraint, label: str) -> None:
    index = next((each for each in table.indexes if each.columns == constraint.columns), None)
    if index is None:
        index = Index(table.owner, constraint.name, ddl.database.new_object_id(), columns=list(constraint.columns))
        index.unique = not constraint.deferrable
        table.indexes.append(index)
    constraint.index = index
    if (constraint.validated or index.unique) and has_duplicates(table, constraint.columns):
        raise OracleError(2437 if constraint.kind == "P" else 2299, f"cannot validate {label} - duplicate keys found")
    positions = table.positions(constraint.columns) if constraint.kind == "P" and constraint.validated else ()
    if any(row[at] is None for row in committed_rows(table) for at in positions):
        raise OracleError(1449, "column contains NULL values; cannot alter to NOT NULL")


def release_index(table: Table, constraint: Constraint) -> None:
    if constraint.index and constraint.index.name == constraint.name:
        table.indexes.remove(constraint.index)
    constraint.index = None
