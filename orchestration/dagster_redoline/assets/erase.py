"""The job that removes deleted rows from ClickHouse's disks and from the archive."""

import dagster as dg

from dagster_redoline.io_managers import all_resources, destinations_in
from dagster_redoline.naming import ERASE_JOB, table_key
from dagster_redoline.problems import failure
from dagster_redoline.resources import as_failure, pipeline_in
from redoline.core.errors import ConfigError, TableError
from redoline.discovery.matching import tables_named
from redoline.operations.erase import erase


def erase_job(name: str) -> dg.JobDefinition:
    @dg.op(
        name=f"{name}_{ERASE_JOB}_rows",
        config_schema={"tables": dg.Field([str], description="Oracle's names, or the targets'.")},
        required_resource_keys=all_resources(name),
    )
    def erase_rows(context: dg.OpExecutionContext) -> None:
        pipeline = pipeline_in(context, name)
        problems = []
        with as_failure():
            if not (names := context.op_config["tables"]):
                raise ConfigError("No table is named, so nothing was erased.", remedy="List them in `tables`.")
            for route in tables_named(pipeline.state, pipeline.state.all_routes(), names):
                try:
                    scn = erase(pipeline, destinations_in(context, name), route)
                except TableError as error:
                    problems.append(str(error))
                    continue
                context.log_event(dg.AssetObservation(table_key(name, route), metadata={"erased_to_scn": str(scn)}))
        if problems:
            raise failure(*problems)

    @dg.job(name=f"{name}_{ERASE_JOB}", description=__doc__, executor_def=dg.in_process_executor)
    def job() -> None:
        erase_rows()

    return job
