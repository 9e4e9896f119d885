"""The job that removes deleted rows from ClickHouse's disks and from the archive."""

import dagster as dg

from dagster_redoline.io_managers import all_resources, destinations_in
from dagster_redoline.naming import Job, table_key
from dagster_redoline.resources import as_failure, for_each_table, job_of_op, pipeline_in
from redoline.core.errors import ConfigError
from redoline.core.route import Route
from redoline.discovery.matching import tables_named
from redoline.operations.erase import erase


def erase_job(name: str) -> dg.JobDefinition:
    @dg.op(
        name=f"{name}_{Job.ERASE}_rows",
        config_schema={"tables": dg.Field([str], description="Oracle's names, or the targets'.")},
        required_resource_keys=all_resources(name),
    )
    def erase_rows(context: dg.OpExecutionContext) -> None:
        pipeline = pipeline_in(context, name)

        def erase_table(route: Route) -> None:
            scn = erase(pipeline, destinations_in(context, name), route)
            context.log_event(dg.AssetObservation(table_key(name, route), metadata={"erased_to_scn": str(scn)}))

        with as_failure():
            if not (names := context.op_config["tables"]):
                raise ConfigError("No table is named, so nothing was erased.", remedy="List them in `tables`.")
            for_each_table(tables_named(pipeline.state, pipeline.state.all_routes(), names), erase_table)

    return job_of_op(f"{name}_{Job.ERASE}", erase_rows, __doc__)
