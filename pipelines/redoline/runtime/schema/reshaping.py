"""Works out what a target becomes when DDL changes its source's columns."""

from contextlib import suppress

import pyarrow as pa

from redoline.core.config.sections import Config
from redoline.core.ddl import UNKNOWN
from redoline.core.errors import ReloadNeededError, TableError
from redoline.core.number_types import NumberTypes, number_columns, type_for_values, widened
from redoline.core.table import NUMBERS, ROWID, TIMES, Column
from redoline.core.target import Target
from redoline.core.unfit import UnfitError
from redoline.destinations.clickhouse import layout
from redoline.destinations.clickhouse.client import Client, literal
from redoline.destinations.clickhouse.types import EXACT, column_type, storable
from redoline.discovery.targets import shaped_target, typed_like
from redoline.enrichment.projection import Projection
from redoline.sources.oracle.filters import filter_of
from redoline.state.records import DdlStep


def followed(target: Target, step: DdlStep) -> Target:
    """The config is applied afresh. It finds renamed columns by their former names."""
    unique = tuple(step.renames.get(it.name, it.name) for it in target.identity)
    after = typed_like(shaped_target(target.route, step.after, unique), target, step.renames)
    after = widened(after, _types_of_defaults(after, step))
    after = after.but(is_key_enforced=target.is_key_enforced, former_source=target.former_source)
    if step.renames and list(map(_treatment, after.source.columns)) != list(map(_treatment, target.source.columns)):
        raise ReloadNeededError(f"{target.route.source}: the config has a rule for the new name in: {step.sql}")
    if not target.is_premade:
        return after
    if any(name in step.renames or name not in after.source.column_names for name in target.placed_by):
        raise TableError(
            f"{target.route.source}: DDL has changed a column by which your own table {target.route} is laid out.",
            remedy="Drop that table, make it anew, and run `redoline reload`.",
        )
    return after.model_copy(
        update={it: getattr(target, it) for it in ("is_premade", "order_by", "partition_sql", "placed_by", "ttl")}
    )


def _types_of_defaults(target: Target, step: DdlStep) -> NumberTypes:
    types = {}
    for column in (it for it in number_columns(target) if it.name in step.defaults):
        with suppress(UnfitError):  # `default_values` deals with a default that is no plain number
            types[column.target_name] = type_for_values(pa.array([step.defaults[column.name]]))
    return types


def _treatment(column: Column) -> Column:
    return column.but(name="", known_as=None, renamed=None)


def ignored(target: Target, step: DdlStep) -> Target:
    """The target keeps its columns. One whose source is dropped gets NULL from now on."""
    before, after = target.in_oracle, step.after

    def kept(column: Column) -> Column:
        name = step.renames.get(column.name, column.name)
        same = column.but(name=name, renamed=column.target_name)
        if column.name == ROWID.name or column.name not in before.column_names:
            return column
        if name not in after.column_names:
            return same.but(
                name=f"{name} dropped at {step.scn}", known_as=column.known_as or name, mask="blank", nullable=True
            )
        now = after.column(name)
        same = same.but(known_as=now.known_as, nullable=column.nullable or (now.nullable and name not in after.key))
        if now.type != before.column(column.name).type and column.kind in (*NUMBERS, *TIMES):
            return same.but(travels_as_text=True)  # to be refused if it does not fit
        return same

    shaped = after.but(columns=tuple(map(kept, target.source.columns)))
    own = {it: getattr(target, it) for it in ("is_key_enforced", "former_source", "is_premade")}
    own |= {"unshaped": after, "sets_aside": tuple(step.renames.get(it, it) for it in target.sets_aside)}
    if target.is_premade:
        own |= {
            it: tuple(step.renames.get(name, name) for name in getattr(target, it)) for it in ("order_by", "placed_by")
        }
        own |= {"partition_sql": target.partition_sql, "ttl": target.ttl}
    return layout.target_for(target.route, shaped).model_copy(update=own)


def require_same_meaning(before: Target, after: Target, step: DdlStep) -> None:
    """Once a renamed column is dropped, the config's name for it may pass to another, whose old values are needed."""
    filtered = [
        [it.name for it in found.columns] if (found := filter_of(target.route, target.in_oracle)) else []
        for target in (before, after)
    ]
    left_out = set(before.in_oracle.column_names).difference(before.stored.column_names)
    is_taken_in = any(step.renames.get(name, name) in after.stored.column_names for name in left_out)
    if is_taken_in or [step.renames.get(name, name) for name in filtered[0]] != filtered[1]:
        raise ReloadNeededError(f"{before.route.source}: a name in the config means another column after: {step.sql}")


def default_values(target: Target, step: DdlStep, client: Client, config: Config) -> dict[str, str]:
    """Return ClickHouse's SQL for what the existing rows have in each added column, masked as any other value."""
    projection = Projection(target, client, config.hash_secret)
    names = [name for name in step.defaults if name in projection.read]
    if not names:
        return {}
    if any(step.defaults[name] == UNKNOWN for name in names):
        raise ReloadNeededError(f"{target.route.source}: only Oracle can work out the default in: {step.sql}")
    table = target.stored.but(columns=tuple(map(target.stored.column, names)))
    try:
        rows = projection.fetched(pa.record_batch({name: [step.defaults[name]] for name in names}))
        rows = storable(table, projection.shaped(rows, names), client.years)
    except TableError:
        rows = None
    if rows is None or (EXACT in rows.schema.names and len(rows[EXACT].values)):
        raise ReloadNeededError(f"{target.route.source}: Oracle or ClickHouse rounds the default in: {step.sql}")
    return {
        it.target_name: f"CAST({literal(_spelled(rows[it.target_name]))} AS {column_type(it)})" for it in table.columns
    }


def _spelled(values: pa.Array) -> str:
    if pa.types.is_timestamp(values.type):
        values = values.view(pa.timestamp(values.type.unit))
    return format(values[0].as_py(), "f") if pa.types.is_decimal(values.type) else str(values.cast(pa.string())[0])
