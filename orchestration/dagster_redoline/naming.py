"""The names under which a pipeline shows in Dagster."""

import re
from collections.abc import Iterable

import dagster as dg

from redoline.model.table import Route, digest

LOAD_JOB, CAPTURE_JOB, CHECK_JOB = "load", "capture", "check"
ROW_COUNT, REPLICATING = "row_count", "replicating"
# Which of the three jobs the sensor launched a run for.
PURPOSE_TAG = "redoline/purpose"


def table_key(pipeline: str, route: Route) -> dg.AssetKey:
    return dg.AssetKey([pipeline, _key_part(route.database), _key_part(route.name)])


def load_key(pipeline: str, route: Route) -> dg.AssetKey:
    return dg.AssetKey([pipeline, _key_part(route.database), f"{_key_part(route.name)}__load"])


def check_keys(pipeline: str, routes: Iterable[Route]) -> list[dg.AssetCheckKey]:
    return [dg.AssetCheckKey(table_key(pipeline, route), name) for route in routes for name in (ROW_COUNT, REPLICATING)]


def _key_part(name: str) -> str:
    """Dagster makes op names from keys, joined by __, so any other name gets a digest to keep it distinct."""
    words = re.findall(r"[A-Za-z0-9]+", name)
    return name if name == "_".join(words) else "_".join([*words, digest(name)[:8]])
