"""Makes a table of another config, Dagster home or Oracle database this config's to replace."""

from redoline.clickhouse.tables import Tables
from redoline.flows.pipeline import Pipeline
from redoline.flows.trouble import blamed_on
from redoline.model.route import Route


def take_over(pipeline: Pipeline, route: Route) -> bool:
    """Return whether it was another's. Its rows stay until it is loaded, and its former owner stops writing to it."""
    with pipeline.locks.hold(f"plan-{route.id}"), pipeline.clickhouse() as client, blamed_on(route):
        is_taken = Tables(client, pipeline.owner).take_over(route)
    pipeline.state.save_load_failure(route, None)
    return is_taken
