"""Resolves a route against the Oracle table: its key, its columns after the config's rules, and its layout."""

import re
from collections.abc import Mapping

from redoline.core.column_names import find_columns, namesakes
from redoline.core.errors import TableError
from redoline.core.hidden_columns import hidden_columns
from redoline.core.limits import DATE, INTEGER_RANGES, NUMBER_DIGITS
from redoline.core.names import quote
from redoline.core.number_types import number_columns, type_that_holds, with_columns
from redoline.core.route import ColumnRule, Route
from redoline.core.sentinels import lacks_years, without_default_clamping
from redoline.core.table import NUMBERS, ROWID, TIMES, Column, Kind, Table
from redoline.core.target import Target
from redoline.destinations.clickhouse import layout
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.types import bare, column_type
from redoline.discovery.former_names import PreviousLayout
from redoline.sources.oracle.catalog import Description, source_database_of
from redoline.sources.oracle.expressions import ORACLE_DIGITS
from redoline.sources.oracle.filters import filter_of
from redoline.sources.oracle.queries import describe_source
from redoline.sources.oracle.session import Session
from redoline.state.store import State

_TEXT_TYPES = {"string": "String", "lowcardinality(string)": "LowCardinality(String)", "hex": "String"}


def table_of(description: Description) -> Table:
    same = ("name", "object_id", "columns", "stored_count", "unused_positions", "has_default_guard", "query")
    return Table(**{it: getattr(description, it) for it in same}, segments=description.extent.segments, key=())


def target_of(route: Route, description: Description, previous: PreviousLayout | None = None) -> Target:
    table = previous.applied_to(route, table_of(description)) if previous else table_of(description)
    key, unique = _key(route, description, table)
    constraints = tuple(name for name, columns in description.constraints.items() if set(columns) == set(unique or ()))
    target = shaped_target(route, table.model_copy(update={"key": key, "key_constraints": constraints}), unique)
    return target.but(comments=description.comments, former_source=previous.former_source if previous else None)


def polled_target(state: State, session: Session, route: Route) -> Target:
    """Resolve a polled route. Without redo, only the last copied layout can keep a mask on a renamed column."""
    copied = (it.target for its in (state.polls([route]), state.plans([route])) for it in its.values())
    previous = None
    if was := next(filter(None, copied), None):
        previous = PreviousLayout(was, {it.name: it for it in was.in_oracle.columns}, was.in_oracle.dropped, None)
    return target_of(route, describe_source(session, route), previous).copied_from(source_database_of(session))


def shaped_target(route: Route, table: Table, unique: tuple[str, ...] | None) -> Target:
    key = table.key
    filter_of(route, table)

    rules = {
        column.name: rule.model_copy(update={"name": None}) if is_namesake else rule
        for rule in route.columns
        for is_namesake, column in enumerate(namesakes(route, table, rule.column, "columns"))
    }
    ruled = [it for rule in route.columns for it in namesakes(route, table, rule.column, "columns")[:1]]
    if twice := [it for it in ruled if ruled.count(it) > 1]:
        raise _refusal(table, twice[0], "is named twice under `columns`", "Put its settings together.")
    columns, sets_aside = [], []
    hashing = "It can be hashed." + " Its own `mask` replaces what a pattern sets." * bool(route.inherited)
    hidden = hidden_columns(route, table)
    for column in [*table.columns, *([ROWID] if table.is_keyed_by_rowid else [])]:
        rule = rules.get(column.name, ColumnRule(column=column.name))
        if (hiding := hidden.get(column.name)) == "exclude":
            if column.name in key:
                raise _refusal(table, column, "is in the key, so it cannot be left out", f"Keep it. {hashing}")
            continue
        if hiding != rule.mask:  # the entry's `type` was meant for the values, and not for their hashes
            rule = rule.model_copy(update={"mask": hiding, "type": None if hiding == "hash" else rule.type})
        if column.name in key and (rule.mask == "blank" or rule.on_unfit == "clamp"):
            raise _refusal(table, column, "is in the key, so it cannot be blanked or clamped", hashing)
        column = _shaped(table, column, rule).but(
            nullable=(column.nullable and column.name not in (unique or key)) or rule.mask == "blank"
        )
        on_unfit = rule.on_unfit or route.on_unfit
        # A rollup has no `_exact` to keep the text in.
        may_clamp = column.name not in key and not ENGINES[route.engine].keeps_stage
        if on_unfit == "pause" and may_clamp and not (rule.on_unfit or rule.type) and lacks_years(column):
            on_unfit = "clamp"
        if on_unfit != "pause" and _may_not_fit(column):
            column = column.but(travels_as_text=True, clamps=on_unfit == "clamp" and column.name not in key)
            sets_aside += [column.name] * (on_unfit == "set_aside")
        columns.append(column)

    shaped = table.model_copy(update={"columns": tuple(columns)})
    settled = {
        "unshaped": None if shaped == table else table,
        "is_key_enforced": bool(unique),
        "sets_aside": tuple(sets_aside),
    }
    return layout.target_for(route, shaped).model_copy(update=settled)


def typed_like(target: Target, earlier: Target, renames: Mapping[str, str]) -> Target:
    """Give the target what was chosen for an earlier one of the same table. `renames` uses Oracle's names."""
    was = {renames.get(it.name, it.name): it for it in earlier.stored.columns}

    def typed(column: Column) -> Column:
        if (old := was.get(column.name)) and old.kind is Kind.NUMBER:
            return column.but(clickhouse_type=old.clickhouse_type)
        return column.but(clickhouse_type=type_that_holds(*([bare(column_type(old))] if old else [])))

    target = with_columns(target, {it.name: typed(it) for it in number_columns(target)})
    return without_default_clamping(target, [name for name, it in was.items() if lacks_years(it) and not it.clamps])


def _key(route: Route, description: Description, table: Table) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """Return the key, and those of its columns that Oracle keeps unique, if it does."""
    # The redo has no values for LOBs, virtual columns and opaque types, so they cannot be in the key.
    logged = [it for it in table.columns if not (it.is_lob or it.is_virtual or it.opaque_type)]
    not_null = {it.name for it in logged if not it.nullable or it.name in (description.primary_key or ())}
    key = tuple(it.name for it in find_columns(route, logged, "key"))
    key = key or next((it for it in description.unique if not_null.issuperset(it)), ())
    if key and (route.mode != "cdc" or not table.hides_rows):
        # Prefer a constraint on NOT NULL columns, since a NULL in the key stops the table.
        within = [it for it in description.unique if set(key).issuperset(it)]
        return key, min(within, key=lambda it: not not_null.issuperset(it), default=None)
    if table.query and (route.cursor or ENGINES[route.engine].keeps_history(route)):
        raise TableError(
            f"{table.name} has no key, so its rows cannot be told apart.", remedy="Name unique columns in `key`."
        )
    lobs = [it.name for it in table.columns if it.is_lob and not it.oracle_type.startswith("LONG")]
    if lobs and route.mode == "cdc":
        why = "LogMiner shows none of its columns" if table.hides_rows else "it has no key"
        remedy = f"ALTER TABLE {table.name.sql} ADD PRIMARY KEY (...); -- or name unique columns in `key`"
        raise TableError(
            f"{table.name}: its rows cannot be identified, as {why}, and changes that write {lobs[0]} have no ROWID.",
            remedy=f"Copy a materialized view without {quote(lobs[0])} instead." if table.hides_rows else remedy,
        )
    return (ROWID.name,), (ROWID.name,)


def _may_not_fit(column: Column) -> bool:
    # INTEGER and NUMBER(*, s) are listed with 38 digits, but Oracle does not enforce that precision.
    is_unbounded = column.kind is Kind.NUMBER or (column.kind is Kind.DECIMAL and column.precision >= ORACLE_DIGITS)
    return is_unbounded or column.kind in TIMES or (column.travels_as_text and column.kind is not Kind.FLOAT64)


def _shaped(table: Table, column: Column, rule: ColumnRule) -> Column:
    if column.kind is Kind.UNSUPPORTED:
        raise _refusal(table, column, f"is {column.oracle_type}, which cannot be read", "List it in `exclude_columns`.")
    column = column.but(renamed=rule.name or column.renamed, mask=rule.mask)
    if rule.mask == "hash":
        if column.is_lob or column.opaque_type or rule.type:
            problem = "is large or has a `type`, so it cannot be hashed"
            raise _refusal(table, column, problem, "Blank it, or leave it out.")
        return column.but(kind=Kind.TEXT, precision=0, scale=0)
    if not rule.type:
        return column
    typed = re.sub(r"\s|,\s*'UTC'", "", rule.type).lower()
    integers = {name.lower(): name for name in INTEGER_RANGES}
    allowed = (Kind.BINARY,) if typed == "hex" else (Kind.TEXT, *NUMBERS, *TIMES)
    if typed in _TEXT_TYPES and column.kind in allowed:
        return column.but(kind=Kind.TEXT, precision=0, scale=0, clickhouse_type=_TEXT_TYPES[typed])
    changes: dict[str, object] = {}
    if column.kind in NUMBERS and typed in integers:
        changes = {"kind": Kind.INTEGER, "precision": 18, "scale": 0, "clickhouse_type": integers[typed]}
    elif column.kind in NUMBERS and (found := re.fullmatch(r"decimal\((\d{1,2})(?:,(\d{1,2}))?\)", typed)):
        precision, scale = int(found[1]), int(found[2] or 0)
        if max(scale, 1) <= precision <= NUMBER_DIGITS:
            changes = {"kind": Kind.DECIMAL, "precision": precision, "scale": scale, "clickhouse_type": None}
    elif column.kind in NUMBERS and typed == "float64" and column.name not in table.key:
        # The exact text of a number that the nearest float does not spell goes to `_exact`.
        changes = {"kind": Kind.FLOAT64, "precision": 0, "scale": 0, "clickhouse_type": None, "clamps": True}
    elif column.kind in TIMES and typed == DATE.lower():
        changes = {"scale": 0, "clickhouse_type": DATE}
    elif column.kind in TIMES and (found := re.fullmatch(r"datetime64\((\d)\)", typed)):
        changes = {"scale": int(found[1])}
    if not changes:
        raise _refusal(
            table,
            column,
            f"is {column.oracle_type}, and cannot have the type {rule.type}",
            f"A number can be {', '.join(INTEGER_RANGES)}, Decimal(p, s) or, outside the key, Float64; a time "
            "Date32 or DateTime64(p); either of them or text String or LowCardinality(String); and binary hex. "
            "Within { }, a type with a comma needs quotes.",
        )
    return column.but(**changes, travels_as_text=True)


def _refusal(table: Table, column: Column, problem: str, remedy: str) -> TableError:
    return TableError(f"{table.name}: column {column.name} {problem}.", remedy=remedy)
