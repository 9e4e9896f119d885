"""An asset for each table that is polled or copied once."""

from collections.abc import Iterator

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.health.check_results import as_result, verdict
from dagster_redoline.health.figures import SCHEMA, data_version, freshness_policy, schema_of
from dagster_redoline.io_managers import all_resources, destinations_in
from dagster_redoline.naming import ROW_COUNT, check_key, table_key
from dagster_redoline.resources import as_failure, pipeline_in
from redoline.core.config.sections import Config
from redoline.core.tally import Tally
from redoline.destinations.clickhouse.exceptions import count_exceptions
from redoline.operations.health.lag import limits_of
from redoline.operations.transfers.poll import poll
from redoline.state.records import Manifest, Polled

# On a run, it has the tables read whole.
AFRESH_TAG = "redoline/afresh"


def poll_asset(config: Config, polled: Polled, manifest: Manifest) -> dg.AssetsDefinition:
    name = config.name
    route, key = polled.route, table_key(name, polled.route)
    how = f"polled every {polled.minutes:g} minutes" if route.mode == "poll" else "taken once, and whenever you ask"
    counted = dg.AssetCheckSpec(ROW_COUNT, asset=key, description="It has as many rows as Oracle had at the poll.")
    is_counted = polled.compares and not route.ttl

    @dg.asset(
        key=key,
        description=f"The copy in ClickHouse, {how}.",
        metadata={
            "source": dg.MetadataValue.text(str(route.source)),
            "dagster/table_name": str(route),
            SCHEMA: schema_of(manifest.columns[route.id]),
        },
        group_name=name,
        kinds={"oracle", "clickhouse"},
        op_tags={"dagster/priority": manifest.priorities.get(route.id, 0)},
        freshness_policy=freshness_policy(limits_of(config, polled.minutes)) if route.mode == "poll" else None,
        check_specs=[counted] * is_counted,
        required_resource_keys=all_resources(name),
    )
    def copy(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        pipeline, sink = pipeline_in(context, name), destinations_in(context, name)[route.engine]
        before = pipeline.state.polls([route]).get(route.id)
        with as_failure():
            done = poll(pipeline, sink, polled, afresh=AFRESH_TAG in internals.op_context(context).run.tags)
            set_aside = count_exceptions(pipeline.clickhouse(), route)
        assert done.target, "a poll that has ended has one"
        tally = done.totals - (before.totals if before and before.load_id == done.load_id else Tally())
        figures = {it: getattr(tally, it) for it in ("inserts", "updates", "deletes")}
        figures |= {"dagster/row_count": done.rows} | ({"rows_set_aside": set_aside} if route.exceptions_name else {})
        counts = {"oracle_rows": done.rows_in_oracle, "clickhouse_rows": done.rows}
        count_check = verdict(check_key(name, route, ROW_COUNT), done.miscount(route), counts)
        yield dg.MaterializeResult(
            metadata=figures | {SCHEMA: schema_of(sink.engine_for(done.target).current_columns())},
            data_version=dg.DataVersion(data_version(done.load_id, done.totals)),
            check_results=[as_result(count_check)] * is_counted,
        )

    return copy
