"""Widens a target's NUMBER columns inside ClickHouse."""

from collections.abc import Mapping

from redoline.core.errors import ClickHouseError, TableError
from redoline.core.number_types import NumberTypes, type_that_holds, types_of
from redoline.core.target import Target
from redoline.destinations.clickhouse.catalog import Catalog
from redoline.destinations.clickhouse.client import Client, TableRef, quote, quoted
from redoline.destinations.clickhouse.elements import elements_of
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.old_columns import BEFORE
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.types import bare, holds, nullable
from redoline.destinations.clickhouse.versions import VERSION, first_version_at
from redoline.destinations.clickhouse.views import create_views, view_refs

# ClickHouse will not alter the column, or the user may not. A rebuild needs neither.
_BAD_ARGUMENTS, _ACCESS_DENIED, _ALTER_OF_COLUMN_IS_FORBIDDEN = 36, 497, 524


def types_in_live_table(client: Client, target: Target, renames: Mapping[str, str]) -> NumberTypes:
    """Return types that hold all that the table under the target's name can hold. `renames` gives its new names."""
    columns = client.columns_of(live_table(target.route)) if types_of(target) else {}
    return {renames.get(name, name): type_that_holds(bare(kind)) for name, kind in columns.items()}


def require_our_definition(target: Target, needed: NumberTypes) -> None:
    """Raise if the types are the user's own choice."""
    if target.is_premade:
        wider = (f"{name} the type {type_that_holds(types_of(target)[name], it)}" for name, it in needed.items())
        raise TableError(
            f"{target.route.source} has a value that does not fit your own table {target.route}.",
            remedy=f"Give {', and '.join(wider)}, or drop that table. Then run `redoline reload`.",
        )


def widen_in_place(old: Engine, new: Engine, table: TableRef) -> bool:
    """Alter the live table or the stage. Return False if it must be rebuilt instead. Idempotent."""
    was, now = types_of(old.target), types_of(new.target)
    placing = {new.target.name_of(it) for it in new.target.placed_by}
    if any(was[it] != now[it] for it in placing & now.keys()) or (table == new.live and new.keeps_stage):
        return False
    if any(it.kind == "projection" for it in elements_of(new.client, table)):  # its own columns have types too
        return False
    try:
        _alter_narrow_columns(new, table)
    except ClickHouseError as error:
        if error.code not in (_BAD_ARGUMENTS, _ACCESS_DENIED, _ALTER_OF_COLUMN_IS_FORBIDDEN):
            raise
        return False
    if table == new.live:
        _recreate_views(new)
    return True


def restore_types(engine: Engine) -> None:
    """Widen the live table again if ClickHouse has lost an ALTER, since it would cut the values without an error."""
    if not (engine.keeps_stage or engine.target.is_premade) and _alter_narrow_columns(engine, engine.live):
        _recreate_views(engine)


def copy_loaded_rows(engine: Engine, stage: TableRef, wider_stage: TableRef, start_scn: int) -> None:
    """Copy a stage's rows, apart from the changes after its load began, which the writer will apply again."""
    columns = (engine.definition() if engine.swaps_stage_in else engine.stage_definition()).columns
    is_loaded = f"{VERSION} < {first_version_at(start_scn + 1)}"
    if engine.keeps_every_change:
        is_loaded = f"_commit_scn <= {start_scn}"
    rows = f"SELECT {quoted(columns)} FROM {stage.sql} WHERE {is_loaded}"
    engine.client.insert_select(wider_stage, columns, rows, query_id=wider_stage.name)


def _alter_narrow_columns(engine: Engine, table: TableRef) -> bool:
    """Widen the columns that are narrower than the engine's target says. Return whether there were any."""
    client, types, commands = engine.client, types_of(engine.target), []
    if engine.keeps_every_change:
        types |= {BEFORE + name: it for name, it in types.items()}
    for name, kind in client.columns_of(table).items() if types else ():
        if (wanted := types.get(name)) and not holds(bare(kind), wanted):
            commands.append(f"MODIFY COLUMN {quote(name)} {nullable(wanted) if 'Nullable(' in kind else wanted}")
    if commands:
        client.require_all_hosts(f"Altering {engine.target.route}")
        if table == engine.live:
            engine.before_clone()
        client.alter(table, ", ".join(commands), query_id=engine.query_id)
    return bool(commands)


def _recreate_views(engine: Engine) -> None:
    """A view casts each value to the type that its column had when the view was made."""
    refs = view_refs(engine.client, engine.target.route)
    found = Catalog(engine.client).look_up([engine.live, *refs])
    if engine.live in found and (metadata := found[engine.live].metadata):
        create_views(engine, metadata, refs, found)
