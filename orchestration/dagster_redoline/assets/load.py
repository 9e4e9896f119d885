"""The initial load: an asset for each table, partitioned into chunks."""

from functools import partial

import dagster as dg

from dagster_redoline.io_managers import all_resources, destinations_in, io_manager_key
from dagster_redoline.naming import load_key
from dagster_redoline.resources import as_failure, pipeline_in, progress_in
from redoline.core.route import Route
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.runtime.waiting import occasional_capture
from redoline.state.records import CHUNKS

CHUNK_KEYS = [f"{chunk:02}" for chunk in range(CHUNKS)]
CHUNK_PARTITIONS = dg.StaticPartitionsDefinition(CHUNK_KEYS)


def load_asset(name: str, route: Route, priority: int) -> dg.AssetsDefinition:
    @dg.asset(
        key=load_key(name, route),
        description="The table's initial load. A chunk that is loaded is never read again.",
        metadata={"source": dg.MetadataValue.text(str(route.source))},
        group_name=name,
        kinds={"oracle"},
        op_tags={"dagster/priority": priority},
        partitions_def=CHUNK_PARTITIONS,
        backfill_policy=dg.BackfillPolicy.multi_run(max_partitions_per_run=4),
        io_manager_key=io_manager_key(route.engine),
        required_resource_keys=all_resources(name),
    )
    def load(context: dg.AssetExecutionContext) -> dg.Output[ChunkLoad]:
        pipeline = pipeline_in(context, name)
        with as_failure():
            plan = plan_load(pipeline, route)
        chunks = ChunkLoad(
            pipeline,
            plan,
            [int(key) for key in context.partition_keys],
            on_rows=partial(progress_in(context, name).loaded, plan),
            after_piece=partial(occasional_capture, pipeline, destinations_in(context, name)),
        )
        return dg.Output(chunks)

    return load


def chunk_range_tags(first: int, last: int) -> dict[str, str]:
    """Make one run cover these chunks."""
    return {
        "dagster/asset_partition_range_start": CHUNK_KEYS[first],
        "dagster/asset_partition_range_end": CHUNK_KEYS[last],
    }
