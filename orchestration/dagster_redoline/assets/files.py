"""The assets that work with files: importing them, maintaining the archive, and rebuilding from it."""

from collections import Counter
from dataclasses import fields

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.io_managers import all_resources, destinations_in
from dagster_redoline.naming import Job, table_key
from dagster_redoline.resources import TABLES, as_failure, for_each_table, pipeline_in
from redoline.core.errors import ConfigError
from redoline.core.route import Route
from redoline.destinations.archive.store import Folder
from redoline.discovery.matching import tables_named
from redoline.files.reading import ImportOptions
from redoline.operations.transfers.archiving import maintain_archive
from redoline.operations.transfers.importing import import_files
from redoline.operations.transfers.rebuild import archived_routes, rebuild
from redoline.state.store import State


def import_asset(name: str) -> dg.AssetsDefinition:
    flags = {it.name: dg.Field(bool if it.type is bool else str, is_required=False) for it in fields(ImportOptions)}

    @dg.asset(
        key=[name, Job.IMPORT.value],
        description="Replaces a table's rows with those of CSV or Parquet files. Its config is `redoline import`'s.",
        group_name=name,
        config_schema={"table": str, "files": [str], "scn": dg.Field(str, is_required=False), **flags},
        required_resource_keys=all_resources(name),
    )
    def files(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        pipeline, given = pipeline_in(context, name), internals.op_context(context).op_config
        paths = [pipeline.config_path.parent / it for it in given["files"]]
        with as_failure():
            options = ImportOptions(**{flag: given[flag] for flag in flags if flag in given})
            scn = _scn(given["scn"]) if "scn" in given else None
            routes = _routes_of_one_source(pipeline.state, given["table"])
            # The SCN is for those targets that follow the redo, if any does.
            scns = {it: scn for it in routes if it.mode == "cdc"} or dict.fromkeys(routes, scn)
            rows = {
                str(it): import_files(pipeline, destinations_in(context, name), it, paths, options, scns.get(it))
                for it in routes
            }
        return dg.MaterializeResult(metadata={"rows": rows})

    return files


def _scn(text: str) -> int:
    """Dagster's own integers have only 32 bits."""
    if not (text.isascii() and text.isdigit() and int(text)):
        raise ConfigError(f"`scn` is {text!r}, which is no SCN.", remedy="Give the export's SCN in digits.")
    return int(text)


def _routes_of_one_source(state: State, typed: str) -> list[Route]:
    found = tables_named(state, state.all_routes(), [typed])
    if len({it.source for it in found}) > 1:
        raise ConfigError(f"{typed} names more than one table.", remedy="Import one at a time.")
    return found


def archive_asset(name: str, routes: tuple[Route, ...]) -> dg.AssetsDefinition:
    @dg.asset(
        key=[name, Job.ARCHIVE.value],
        deps=[dg.AssetDep(table_key(name, it), partition_mapping=dg.LastPartitionMapping()) for it in routes],
        description="The change archive. The writer adds the changes; this adds bases, merges files and expires them.",
        group_name=name,
        kinds={"parquet"},
        config_schema={"tables": TABLES, "afresh": dg.Field(bool, default_value=False, description="Take new bases.")},
        required_resource_keys=all_resources(name),
    )
    def archive(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        pipeline, given = pipeline_in(context, name), internals.op_context(context).op_config
        totals = Counter[str]()

        def maintain(route: Route) -> None:
            totals.update(maintain_archive(pipeline, destinations_in(context, name), route, afresh=given["afresh"]))

        with as_failure():
            for_each_table(tables_named(pipeline.state, routes, given["tables"]) or routes, maintain)
        return dg.MaterializeResult(metadata=dict(totals))

    return archive


def rebuild_asset(name: str) -> dg.AssetsDefinition:
    @dg.asset(
        key=[name, Job.REBUILD.value],
        description="Builds tables from the archive alone, with the config's engine, and swaps them in.",
        group_name=name,
        config_schema={"tables": TABLES, "from": dg.Field(str, is_required=False, description="Another archive.")},
        required_resource_keys=all_resources(name),
    )
    def tables(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        pipeline, given = pipeline_in(context, name), internals.op_context(context).op_config
        built: dict[str, str] = {}
        warnings: list[str] = []

        def rebuild_table(route: Route) -> None:
            end, earlier_scn = rebuild(pipeline, destinations_in(context, name), route, found[route])
            built[str(route)] = f"SCN {end.position.scn}, of {end.time:%Y-%m-%d %H:%M:%S} UTC"
            if earlier_scn:
                warnings.append(
                    f"{route} had got to SCN {earlier_scn}, and the archive ends before that. "
                    "It lacks the changes in between until `sync` or `up` has read them from Oracle."
                )
                context.log.warning(warnings[-1])

        with as_failure():
            archive = Folder.at(given["from"], pipeline.config_path.parent) if "from" in given else pipeline.archive
            found = archived_routes(pipeline, archive) if archive else {}
            if not any(found.values()):
                raise ConfigError(
                    "No archive has any of the config's tables.", remedy="Check `archive.path`, or --from."
                )
            for_each_table(tables_named(pipeline.state, tuple(found), given["tables"]) or found, rebuild_table)
        return dg.MaterializeResult(metadata={"as_of": built, "warnings": warnings})

    return tables
