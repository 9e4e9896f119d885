"""ALTER TABLE."""

from collections.abc import Callable
from dataclasses import replace

from redoline_sandbox.oracle.commands.definition import Definition, all_or_nothing, committed_rows, rewrite_rows
from redoline_sandbox.oracle.commands.elements import (
    LOGGING_LEVELS,
    Elements,
    apply_constraint_state,
    parse_constraint_state,
    release_index,
)
from redoline_sandbox.oracle.commands.objects import rename_object, set_table_switch
from redoline_sandbox.oracle.commands.partitions import existing_partition, maintain_partition, move, shrink
from redoline_sandbox.oracle.errors import OracleError, invalid_identifier, not_simulated
from redoline_sandbox.oracle.grammar.tokens import tokenize
from redoline_sandbox.oracle.queries.select import new_context
from redoline_sandbox.oracle.queries.writer import default_of
from redoline_sandbox.oracle.storage.tables import Column, Constraint, Segment, Table
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.conversions import fitter
from redoline_sandbox.oracle.values.types import DataType, Kind, Row

_PARTITION_ACTIONS = (
    *(f"{action} PARTITION" for action in ("ADD", "DROP", "TRUNCATE", "MOVE", "SPLIT", "EXCHANGE")),
    "MERGE PARTITIONS",
)
_CONSTRAINT_NAMES = ("CONSTRAINT", "PRIMARY KEY", "UNIQUE")


def alter_table(ddl: Definition) -> None:
    table = ddl.table("ALTER")
    if ddl.cursor.accept("RENAME TO"):
        rename_object(ddl, table)
        return
    layout = _layout(table)
    with all_or_nothing(table):
        alteration = _Alteration(ddl, table)
        alteration.clause()
        while not ddl.cursor.done:
            alteration.clause()
    if layout != _layout(table):
        table.layout_version += 1
        alteration.redefines = True
    ddl.record(table, redefines=alteration.redefines)


def _layout(table: Table) -> list[tuple[str, DataType]]:
    return [(column.name, column.type) for column in (*table.columns, *table.extensions)]


class _Alteration:
    def __init__(self, ddl: Definition, table: Table) -> None:
        self._ddl, self._cursor, self._table = ddl, ddl.cursor, table
        self.redefines = False

    def clause(self) -> None:
        ddl, cursor, table = self._ddl, self._cursor, self._table
        clauses: dict[str, Callable[[], None]] = {
            "ADD": self._add,
            "MODIFY PARTITION": self._modify_partition,
            "MODIFY LOB": self._modify_lob,
            "MODIFY": self._modify,
            "DROP ( PERIOD FOR": self._drop_period,
            "DROP SUPPLEMENTAL LOG": self._drop_log_group,
            "DROP UNUSED COLUMNS": lambda: self._drop_columns([]),
            "DROP": self._drop,
            "SET UNUSED": self._set_unused,
            "RENAME COLUMN": self._rename_column,
            "RENAME CONSTRAINT": self._rename_constraint,
            "MOVE": self._move,
            "SHRINK SPACE": lambda: self._shrink(table.segments),
        }
        if cursor.at(*_PARTITION_ACTIONS):
            self.redefines = True
            maintain_partition(ddl, table, cursor.take().value)
        elif keyword := cursor.accept(*clauses):
            clauses[keyword]()
        elif set_table_switch(ddl, table) or ddl.skip_physical_attribute():
            pass
        elif cursor.at("ENABLE", "DISABLE"):
            state = Constraint("", "", [])
            parse_constraint_state(ddl, state)
            constraint = self._constraint()
            constraint.enabled, constraint.validated = state.enabled, state.validated
            apply_constraint_state(ddl, table, constraint)
        else:
            raise OracleError(1735, "invalid ALTER TABLE option")

    def _one_or_bracketed(self, item: Callable[[], None]) -> None:
        if self._cursor.at("("):
            self._cursor.bracketed(item)
        else:
            item()

    def _add(self) -> None:
        table, known = self._table, len(self._table.columns)
        elements = Elements(self._ddl, table)
        self._one_or_bracketed(elements.element)
        elements.check_columns()
        if added := table.columns[known:]:
            if any(column.not_null and not column.default for column in added) and committed_rows(table):
                raise OracleError(1758, "table must be empty to add mandatory (NOT NULL) column")
            defaults = [default_of(table, column, new_context(self._ddl.session)) for column in added]
            rewrite_rows(table, lambda row: (*row[:-1], *(default(row) for default in defaults), row[-1]))
        elements.finish()

    def _modify(self) -> None:
        if self._cursor.at(*_CONSTRAINT_NAMES):
            constraint = self._constraint()
            parse_constraint_state(self._ddl, constraint)
            apply_constraint_state(self._ddl, self._table, constraint)
            return
        elements = Elements(self._ddl, self._table)
        self._one_or_bracketed(lambda: self._modify_column(elements))
        elements.check_columns()
        elements.finish()

    def _modify_partition(self) -> None:
        segment = existing_partition(self._ddl, self._table)
        if not self._cursor.accept("SHRINK SPACE"):
            raise not_simulated("MODIFY PARTITION, but for SHRINK SPACE")
        self._shrink([segment])

    def _modify_lob(self) -> None:
        """A LOB's storage is not modelled, and shrinking it moves no row."""
        (at,) = self._table.positions(self._cursor.bracketed(self._cursor.name))
        if self._table.columns[at].type.kind not in types.LOBS:
            raise invalid_identifier(self._table.columns[at].name)
        self._cursor.group()

    def _modify_column(self, elements: Elements) -> None:
        table, at = self._table, self._table.position(self._cursor.name())
        old = table.columns[at]
        if self._cursor.accept("DROP IDENTITY"):
            if not old.identity:
                raise OracleError(30673, "column to be modified is not an identity column")
            self._set_column(
                at, Column(old.name, old.type, not_null=True, invisible=old.invisible, comment=old.comment)
            )
            return
        new = elements.column(old)
        values = [row[at] for row in committed_rows(table)]
        if new.not_null and not old.not_null and None in values:
            raise OracleError(2296, f"cannot enable ({table.owner}.) - null values found")
        self._set_column(at, new)
        self.redefines |= new.not_null != old.not_null
        if new.type == old.type:
            return
        if any(value is not None for value in values):
            _check_type_change(old.type, new.type)
        fit = fitter(new.type, new.name, self._ddl.database.settings.charset)

        def refit(row: Row) -> Row:
            return row if row[at] is None or not fit else (*row[:at], fit(row[at]), *row[at + 1 :])

        try:
            rewrite_rows(table, refit)
        except OracleError:
            raise OracleError(1441, "cannot decrease column length because some value is too big") from None

    def _set_column(self, at: int, column: Column) -> None:
        self._table.columns = (*self._table.columns[:at], column, *self._table.columns[at + 1 :])

    def _column_names(self) -> list[str]:
        cursor = self._cursor
        names = [cursor.name()] if cursor.accept("COLUMN") else cursor.bracketed(cursor.name)
        extensions = {each.name for each in self._table.extensions}.intersection(names)
        self._table.extensions = tuple(each for each in self._table.extensions if each.name not in extensions)
        names = [name for name in names if name not in extensions]
        self._release(names, cascade=bool(cursor.accept("CASCADE CONSTRAINTS")))
        return names

    def _release(self, names: list[str], *, cascade: bool) -> None:
        """Drop whatever depends on the columns that are being removed."""
        table = self._table
        table.extensions = tuple(each for each in table.extensions if not _mentions(each.default, names))
        if set(table.visible_positions) <= set(table.positions(names)):
            raise OracleError(12983, "cannot drop all columns in a table")
        if table.partitioning and table.partitioning.column in names:
            raise OracleError(12984, "cannot drop partitioning column")
        if any(each.virtual and each.name not in names and _mentions(each.default, names) for each in table.columns):
            raise OracleError(54031, "column to be dropped or modified is used in a virtual column expression")
        for constraint in [each for each in table.constraints if set(each.columns) & set(names)]:
            if not cascade and not set(constraint.columns) <= set(names):
                raise OracleError(12991, "column is referenced in a multi-column constraint")
            self._remove_constraint(constraint, cascade=cascade, code=12992)
        table.indexes = [
            index
            for index in table.indexes
            if not set(index.columns) & set(names)
            and not any(_mentions(each.default, names) for each in index.expressions.values())
        ]
        table.log_groups = [group for group in table.log_groups if not set(group.columns) & set(names)]

    def _drop(self) -> None:
        if not self._cursor.at(*_CONSTRAINT_NAMES):
            self._drop_columns(self._column_names())
            return
        constraint = self._constraint()
        self._remove_constraint(constraint, cascade=bool(self._cursor.accept("CASCADE")), code=2273)
        self._cursor.accept("DROP INDEX", "KEEP INDEX")

    def _drop_period(self) -> None:
        name, _ = self._cursor.name(), self._cursor.expect(")")
        if not (its := [column.name for column in self._table.columns if column.period == name]):
            raise invalid_identifier(name)
        self._drop_columns(its)

    def _drop_columns(self, names: list[str]) -> None:
        table = self._table
        kept = [at for at, column in enumerate(table.columns) if column.name not in names and not column.unused]
        if len(kept) < len(table.columns):
            table.columns = tuple(table.columns[at] for at in kept)
            rewrite_rows(table, lambda row: (*(row[at] for at in kept), row[-1]))

    def _set_unused(self) -> None:
        for at in self._table.positions(self._column_names()):
            old = self._table.columns[at]
            self._set_column(at, Column(f"SYS_C{at + 1:05d}_27010100:00:00$", old.type, unused=True))

    def _rename_column(self) -> None:
        cursor, table = self._cursor, self._table
        old = cursor.name()
        cursor.expect("TO")
        new, at = cursor.name(), table.position(old)
        if any(column.name == new for column in table.columns):
            raise OracleError(957, "duplicate column name")
        if any(column.virtual and _mentions(column.default, [old]) for column in table.columns):
            raise OracleError(54032, "column to be renamed is used in a virtual column expression")
        self._set_column(at, replace(table.columns[at], name=new))
        for columns in (
            each.columns for group in (table.constraints, table.indexes, table.log_groups) for each in group
        ):
            columns[:] = [new if name == old else name for name in columns]
        for constraint in table.constraints:
            if constraint.condition:
                constraint.condition = _renamed(constraint.condition, old, new)
        for index in table.indexes:
            index.expressions = {
                name: replace(each, default=_renamed(each.default or "", old, new))
                for name, each in index.expressions.items()
            }
        table.extensions = tuple(
            replace(each, default=_renamed(each.default or "", old, new)) if _mentions(each.default, [old]) else each
            for each in table.extensions
        )
        if table.partitioning and table.partitioning.column == old:
            table.partitioning = replace(table.partitioning, column=new)

    def _constraint(self) -> Constraint:
        cursor, constraints = self._cursor, self._table.constraints
        match cursor.expect(*_CONSTRAINT_NAMES):
            case "CONSTRAINT":
                name = cursor.name()
                found, code = [each for each in constraints if each.name == name], 2443
            case "UNIQUE":
                columns = cursor.bracketed(cursor.name)
                found, code = [each for each in constraints if each.kind == "U" and each.columns == columns], 2442
            case _:
                found, code = [each for each in constraints if each.kind == "P"], 2441
        if not found:
            raise OracleError(code, "nonexistent constraint")
        return found[0]

    def _remove_constraint(self, constraint: Constraint, *, cascade: bool, code: int) -> None:
        table = self._table
        if table.index_organized and constraint.kind == "P":
            raise OracleError(25188, "cannot drop/disable/defer the primary key constraint for index-organized tables")
        for child, reference in self._ddl.database.references_to(table):
            if reference.parent == (table, constraint):
                if not cascade:
                    raise OracleError(code, "this unique/primary key is referenced by some foreign keys")
                child.constraints.remove(reference)
        release_index(table, constraint)
        table.constraints = [each for each in table.constraints if each is not constraint]

    def _rename_constraint(self) -> None:
        self._cursor.position -= 1
        constraint = self._constraint()
        self._cursor.expect("TO")
        constraint.name = self._cursor.name()

    def _drop_log_group(self) -> None:
        cursor, table = self._cursor, self._table
        if cursor.expect("DATA", "GROUP") == "GROUP":
            wanted = [cursor.name()]
        else:
            wanted = cursor.bracketed(lambda: cursor.expect(*LOGGING_LEVELS))
            cursor.expect("COLUMNS")
        kept = [group for group in table.log_groups if group.kind not in wanted and group.name not in wanted]
        if len(table.log_groups) - len(kept) < len(wanted):
            raise OracleError(32587, f"Cannot drop nonexistent {wanted[0].lower()} supplemental logging")
        table.log_groups = kept

    def _move(self) -> None:
        if self._table.partitioning:
            raise OracleError(14511, "cannot perform operation on a partitioned object")
        if any(column.type.kind in types.LONGS for column in self._table.columns):
            raise OracleError(997, "illegal use of LONG datatype")
        move(self._ddl, self._table.segments[0])
        self._table.key_maps, self.redefines = {}, True
        # Indexes hold the old ROWIDs.
        if not self._table.index_organized and not {"ONLINE", "INDEXES"} & {each.key for each in self._cursor.tokens}:
            for index in self._table.indexes:
                index.usable = False

    def _shrink(self, segments: list[Segment]) -> None:
        self._cursor.accept("COMPACT")
        self._cursor.accept("CASCADE")
        if self._cursor.accept("CHECK"):  # the Segment Advisor only asks whether it could be done
            return
        if not self._table.row_movement:
            raise OracleError(10636, "ROW MOVEMENT is not enabled")
        if any(index.function_based for index in self._table.indexes):
            raise OracleError(10631, "SHRINK clause should not be specified for this object")
        if any(column.type.kind in types.LONGS for column in self._table.columns):
            raise OracleError(10662, "Segment has long columns")
        shrink(self._ddl, self._table, segments)


def _mentions(text: str | None, names: list[str]) -> bool:
    return any(token.kind in ("word", "quoted") and token.value in names for token in tokenize(text or ""))


def _renamed(text: str, old: str, new: str) -> str:
    return " ".join(f'"{new}"' if _mentions(token.raw, [old]) else token.raw for token in tokenize(text))


def _check_type_change(old: DataType, new: DataType) -> None:
    """Refuse the type changes that Oracle refuses for a column that holds values."""
    families = (
        {Kind.CHAR, Kind.VARCHAR2},
        {Kind.NCHAR, Kind.NVARCHAR2},
        {Kind.LONG, Kind.CLOB},
        {Kind.LONG_RAW, Kind.BLOB},
    )
    widens = (old.kind, new.kind) == (Kind.DATE, Kind.TIMESTAMP)
    if old.kind is not new.kind and not widens and not any({old.kind, new.kind} <= family for family in families):
        raise OracleError(
            22858 if new.kind in types.LOBS else 1439, "column to be modified must be empty to change datatype"
        )
    if new.kind is Kind.NUMBER and new.scale is not None:
        old_digits, new_digits = (old.precision or 38) - (old.scale or 0), (new.precision or 38) - new.scale
        if old.scale is None or new.scale < old.scale or new_digits < old_digits:
            raise OracleError(1440, "column to be modified must be empty to decrease precision or scale")
    elif new.kind in types.DATETIMES | types.INTERVALS and (new.scale or 0) < (old.scale or 0):
        raise OracleError(30082, "datetime/interval column to be modified must be empty to decrease precision")
