"""The checks `sums` and `checksums`, the job that repairs what they find, and the rolling comparison."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.health.check_results import RESTATED, CheckResults, as_result, verdict
from dagster_redoline.internals import Context
from dagster_redoline.io_managers import all_resources, destinations_in
from dagster_redoline.naming import CHECKSUMS, SUMS, Job, check_key, table_key
from dagster_redoline.resources import TABLES, as_failure, for_each_table, job_of_op, pipeline_in, progress_in
from redoline.core.errors import ConfigError, TableError
from redoline.core.route import Route
from redoline.discovery.matching import tables_named
from redoline.operations.verification.repair import rejoin_all, repair
from redoline.operations.verification.rolling import compare_a_round
from redoline.operations.verification.verify import Verifier, oldest_first
from redoline.state.records import Depth, Verification
from redoline.state.store import State

DEPTHS: dict[Depth, str] = {
    SUMS: "Each numeric column has exactly the sum that it has in Oracle.",
    CHECKSUMS: "Every value of every row is the one that Oracle has.",
}
_OPTIONS = {
    "minutes": dg.Field(dg.Noneable(float), default_value=None, description="In place of `verify.minutes`."),
    "afresh": dg.Field(bool, default_value=False, description="Do not go on with an unfinished pass."),
}


def verify_checks(name: str, routes: Sequence[Route], depth: Depth) -> dg.AssetChecksDefinition:
    @dg.multi_asset_check(
        name=f"{name}_{depth}_checks",
        specs=[dg.AssetCheckSpec(depth, asset=table_key(name, it), description=DEPTHS[depth]) for it in routes],
        can_subset=True,
        required_resource_keys=all_resources(name),
        config_schema=_OPTIONS,
    )
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        options, selected = internals.op_context(context).op_config, context.selected_asset_check_keys
        if internals.materializes_assets(context):
            # The UI adds every check to a materialization or a backfill, but nobody has asked for a scan of Oracle.
            earlier = CheckResults(context.instance, list(selected)).results.values()
            yield from (as_result(it, **{RESTATED: True}) for it in earlier)
            return
        verifier = _verifier(context, name, options)
        asked = [it for it in routes if check_key(name, it, depth) in selected]
        with as_failure():
            for route in oldest_first(verifier.pipeline.state, asked, depth):
                key = check_key(name, route, depth)
                try:
                    result = _verdict(key, route, verifier.verify(route, depth, afresh=options["afresh"]))
                except TableError as error:
                    result = verdict(key, str(error))
                yield as_result(result)

    return checks


def repair_job(name: str) -> dg.JobDefinition:
    @dg.op(
        name=f"{name}_{Job.REPAIR}_rows",
        config_schema=_OPTIONS | {"tables": TABLES},
        required_resource_keys=all_resources(name),
    )
    def repair_rows(context: dg.OpExecutionContext) -> None:
        verifier = _verifier(context, name, context.op_config)
        state = verifier.pipeline.state

        def repair_table(route: Route) -> str | None:
            key, done = table_key(name, route), repair(verifier, route, afresh=context.op_config["afresh"])
            result = _verdict(check_key(name, route, CHECKSUMS), route, done)
            context.log_event(dg.AssetObservation(key, description="Repair", metadata=result.metadata))
            for depth in DEPTHS if result.passed else ():  # equal values have equal sums
                equal = dg.AssetCheckEvaluation(key, depth, True, {"scn": str(done.last_scn), "by_a_repair": True})
                context.instance.report_runless_asset_event(equal)
            return done.problem(route)

        with as_failure():
            rejoin_all(verifier, routes := existing_routes(state, context.op_config["tables"]))
            for_each_table(oldest_first(state, routes, "repair"), repair_table)

    description = "Finds the rows that differ from Oracle's, and rewrites only those."
    return job_of_op(f"{name}_{Job.REPAIR}", repair_rows, description)


def repair_config(name: str, routes: Sequence[Route], options: dict[str, Any]) -> dict[str, Any]:
    """Return the run config with which the repair job repairs these tables."""
    return {"ops": {f"{name}_{Job.REPAIR}_rows": {"config": options | {"tables": list(map(str, routes))}}}}


def rolling_job(name: str) -> dg.JobDefinition:
    @dg.op(name=f"{name}_{Job.ROLLING}_round", required_resource_keys=all_resources(name))
    def compare_rows(context: dg.OpExecutionContext) -> None:
        pipeline = pipeline_in(context, name)
        with as_failure():
            found = compare_a_round(pipeline, destinations_in(context, name), pipeline.state.routes())
        context.add_output_metadata(found.figures)

    description = "Compares some rows with Oracle's, recently changed ones first, and repairs those that differ."
    return job_of_op(f"{name}_{Job.ROLLING}", compare_rows, description)


def existing_routes(state: State, typed: Sequence[str]) -> list[Route]:
    """Return the named tables, or else all that Oracle still has."""
    routes = state.routes()
    gone = state.gone(routes)
    if polled := [it for it in tables_named(state, state.all_routes(), typed) if it not in routes]:
        raise ConfigError(
            f"{polled[0].source} does not follow the redo, so it has no SCN to be compared or stopped at.",
            remedy="Run `redoline sync`, which polls and compares it, or `redoline reload`.",
        )
    return tables_named(state, routes, typed) if typed else [it for it in routes if it.id not in gone]


def _verifier(context: Context, name: str, options: Mapping[str, Any]) -> Verifier:
    pipeline = pipeline_in(context, name)
    minutes = options["minutes"] or pipeline.config.verify.minutes or math.inf
    return Verifier(
        pipeline, destinations_in(context, name), time.monotonic() + minutes * 60, progress_in(context, name).compared
    )


def _verdict(key: dg.AssetCheckKey, route: Route, done: Verification) -> dg.AssetCheckEvaluation:
    extent = {"slices": done.slices, "first_scn": str(done.first_scn), "scn": str(done.last_scn)}
    return verdict(key, done.problem(route), {**done.found.figures, **extent})
