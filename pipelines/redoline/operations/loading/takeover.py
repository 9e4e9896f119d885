"""Makes a table of another config, Dagster home or Oracle database this config's to replace."""

from redoline.core.route import Route
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline
from redoline.table_errors import as_table_error


def take_over(pipeline: Pipeline, route: Route) -> bool:
    """Return whether it was another's. Its rows stay until it is loaded, and its former owner stops writing to it."""
    with pipeline.locks.hold(f"plan-{route.id}"), pipeline.clickhouse() as client, as_table_error(route):
        is_taken = Tables(client, pipeline.owner).take_over(route)
    pipeline.state.save_load_failure(route, None)
    return is_taken
