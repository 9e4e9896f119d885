"""The names under which a pipeline shows in Dagster."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Final

import dagster as dg

from redoline.core.route import Route, digest
from redoline.destinations.clickhouse.engines import ENGINES

# Each of these depths is a check, and a job that runs it.
SUMS: Final = "sums"
CHECKSUMS: Final = "checksums"
ROW_COUNT, REPLICATING = "row_count", "replicating"
# The kind of work that the sensor has launched a run for.
PURPOSE_TAG = "redoline/purpose"
DATA_VERSION_TAG, SENSOR_TAG = "dagster/data_version", "dagster/sensor_name"


class Job(StrEnum):
    """What follows the pipeline's name in a job's. The last three each have one asset, of the same name."""

    CAPTURE = "capture"
    LOAD = "load"
    CHECK = "check"
    ERASE = "erase"
    REPAIR = "repair"
    ROLLING = "rolling"
    HEALTH = "health"
    POLL = "poll"
    ARCHIVE = "archive"
    IMPORT = "import"
    REBUILD = "rebuild"


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def source_key(pipeline: str) -> dg.AssetKey:
    return dg.AssetKey([pipeline, "oracle"])


def table_key(pipeline: str, route: Route) -> dg.AssetKey:
    return dg.AssetKey([pipeline, _key_part(route.database), _key_part(route.name)])


def load_key(pipeline: str, route: Route) -> dg.AssetKey:
    return dg.AssetKey([pipeline, _key_part(route.database), f"{_key_part(route.name)}__load"])


def check_key(pipeline: str, route: Route, check: str) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(table_key(pipeline, route), check)


def check_keys(pipeline: str, routes: Iterable[Route]) -> list[dg.AssetCheckKey]:
    return [check_key(pipeline, it, check) for it in routes for check in (*table_checks_of(it), REPLICATING)]


def table_checks_of(route: Route) -> dict[str, str]:
    """Return the checks that read the route's table, and what each says."""
    engine = ENGINES[route.engine]
    counted = "The table stands for as many rows as Oracle's COUNT(*), as of its position."
    return ({ROW_COUNT: counted} if engine.is_countable(route) else {}) | dict(engine.checks)


def as_code(text: str) -> str:
    """The UI reads descriptions as Markdown."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {' '.join(text.split())} {fence}"


def _key_part(name: str) -> str:
    """Dagster makes op names from keys, joined by __, so any other name gets a digest to keep it distinct."""
    words = re.findall(r"[A-Za-z0-9]+", name)
    return name if name == "_".join(words) else "_".join([*words, digest(name)[:8]])
