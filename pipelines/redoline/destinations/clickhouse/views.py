"""The views through which a target is read, and on shards the Distributed table that they read."""

from collections.abc import Collection, Mapping

from redoline.core.errors import ClickHouseError, TableError, TransientError
from redoline.core.route import Route
from redoline.destinations.clickhouse.catalog import Found, TableMetadata
from redoline.destinations.clickhouse.client import LOGIN_FAILED, Client, TableRef, literal, quote
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.sql import AS_DEFINER
from redoline.destinations.clickhouse.table_names import all_shards_table


def views_of(route: Route) -> list[TableRef]:
    names = [route.view_name, *(route.name + suffix for suffix in ENGINES[route.engine].view_suffixes)]
    return [TableRef(route.database, it) for it in names]


def view_refs(client: Client, route: Route) -> list[TableRef]:
    distributed = [all_shards_table(route)] if client.topology.is_sharded else []
    return [*distributed, *views_of(route)]


def create_views(
    engine: Engine, metadata: TableMetadata, refs: Collection[TableRef], found: Mapping[TableRef, Found]
) -> None:
    """Create the views among `refs`. `found` has the live table, and those of its views that already exist."""
    client, live, distributed = engine.client, engine.live, all_shards_table(engine.target.route)
    sharding = engine.shard_key(engine.target).sql
    if distributed in refs:
        names = ", ".join(map(literal, (client.topology.cluster, *live)))
        client.define(
            f"CREATE OR REPLACE TABLE {distributed.sql}",
            f"AS {live.sql} ENGINE = Distributed({names}, {sharding}) COMMENT {metadata.sql}",
        )
    of_table = it.metadata if (it := found.get(live)) else None
    definer, description = _definer(client, engine.target.route, found), of_table and of_table.description
    metadata = metadata.but(definer=definer, description=description)
    comments = dict(
        client.rows(f"SELECT name, comment FROM system.columns WHERE {live.is_it('table')} AND comment != ''")
    )
    security = AS_DEFINER if metadata.definer else "SQL SECURITY INVOKER"
    for suffix, query in engine.views().items():
        if (view := TableRef(live.database, live.name + suffix)) in refs:
            tail = f"{_commented_columns(client, query, comments)}{security} AS ({query}) COMMENT {metadata.sql}"
            client.define(f"CREATE OR REPLACE VIEW {view.sql}", tail)


def _commented_columns(client: Client, query: str, comments: Mapping[str, str]) -> str:
    """A view takes no comments from its table, and can be given them only together with its columns' types."""
    if not comments:
        return ""
    types = {name: kind for name, kind, *_ in client.rows(f"DESCRIBE ({query})")}
    columns = (f"{quote(name)} {kind} COMMENT {literal(comments.get(name, ''))}" for name, kind in types.items())
    return f"({', '.join(columns)}) "


def require_computable(engine: Engine) -> None:
    """Have ClickHouse check `computed` before a load, since the views are made only after the swap."""
    if not engine.target.computed:
        return
    types = engine.current_columns()
    row = ", ".join(f"materialize(defaultValueOfTypeName({literal(types[it])})) AS {quote(it)}" for it in types)
    try:
        engine.client.rows(f"DESCRIBE ({engine.shown(f'SELECT {row} WHERE 0')})")
    except ClickHouseError as error:
        if isinstance(error, TransientError) or error.code in LOGIN_FAILED:
            raise
        raise TableError(
            f"{engine.target.route.source}: ClickHouse cannot work out `computed`. {error.cause}",
            remedy="Correct it in the config. It may use the columns of the view, one row at a time.",
        ) from None


def views_to_remake(client: Client, route: Route, load_id: str, found: Mapping[TableRef, Found]) -> list[TableRef]:
    """Return the views that are missing, or that read with other rights than the config asks for."""
    missing = [it for it in view_refs(client, route) if it not in found]
    comments = {view: it.metadata for view in views_of(route) if (it := found.get(view)) and it.is_of(load_id)}
    return missing + [
        view for view, metadata in comments.items() if metadata and metadata.definer != _definer(client, route, found)
    ]


def _definer(client: Client, route: Route, found: Mapping[TableRef, Found]) -> str | None:
    """Existing views get Redoline's rights only if the config says so, since that bypasses row policies."""
    comments = [it.metadata for view in views_of(route) if (it := found.get(view)) and it.metadata]
    security = client.config.view_security or ("definer" if all(it.definer for it in comments) else "invoker")
    return client.config.user if security == "definer" else None
