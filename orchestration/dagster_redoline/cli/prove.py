"""`verify` and `repair`."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dagster_redoline.cli.terminal import DEFAULT_CONFIG, ConfigOption, JsonOption, SomeTables, exit_on, out, printable

if TYPE_CHECKING:
    from dagster_redoline.jobs import Jobs
    from redoline.core.route import Route
    from redoline.state import records


class Depth(StrEnum):
    """The values of `verify --depth`."""

    COUNTS = "counts"
    SUMS = "sums"
    CHECKSUMS = "checksums"


_NO_TABLES = "No table of the config follows the redo, so nothing was compared."
MinutesOption = Annotated[
    float | None, typer.Option(min=0.001, help="Begin no slice after so long. The next run goes on from there.")
]
AfreshOption = Annotated[bool, typer.Option("--afresh", help="Do not go on with an unfinished pass.")]


def verify(
    tables: SomeTables = None,
    config: ConfigOption = DEFAULT_CONFIG,
    depth: Annotated[Depth, typer.Option(case_sensitive=False, help="What to compare.")] = Depth.CHECKSUMS,
    minutes: MinutesOption = None,
    afresh: AfreshOption = False,
    as_json: JsonOption = False,
) -> None:
    """Compare the copies with Oracle while writes go on, and list the keys that differ."""
    from dagster_redoline.cli.opening import jobs_of

    with jobs_of(config) as jobs:
        routes = jobs.prepare_for(tables)
        if depth is Depth.COUNTS:
            exit_on(jobs.count(routes) + jobs.uncountable(routes) if routes else [_NO_TABLES])
            out.print("The counts are equal.")
            return
        deep: records.Depth = "sums" if depth is Depth.SUMS else "checksums"
        _compare(jobs, routes, deep, {"minutes": minutes, "afresh": afresh}, as_json=as_json)


def repair(
    tables: SomeTables = None,
    config: ConfigOption = DEFAULT_CONFIG,
    minutes: MinutesOption = None,
    afresh: AfreshOption = False,
    as_json: JsonOption = False,
) -> None:
    """Rewrite only the rows that differ, while replication goes on. It also heals a table whose logs are lost."""
    from dagster_redoline.cli.opening import jobs_of

    with jobs_of(config) as jobs:
        _compare(jobs, jobs.prepare_for(tables), "repair", {"minutes": minutes, "afresh": afresh}, as_json=as_json)


def _compare(
    jobs: "Jobs", routes: "list[Route]", depth: "records.Depth", options: dict[str, Any], *, as_json: bool
) -> None:
    """Run the job, and print the passes that it has stored."""
    before = jobs.pipeline.state.verifications(routes, depth)
    problems = jobs.repair(routes, options) if depth == "repair" else jobs.verify(routes, depth, options)
    after = jobs.pipeline.state.verifications(routes, depth)
    fresh = {it: after[it.id] for it in routes if it.id in after and after[it.id] != before.get(it.id)}
    for route, it in fresh.items():
        fresh[route] = it.model_copy(
            update={"found": it.found.model_copy(update={"examples": jobs.progress.examples(route)})}
        )
    if not routes:
        problems = [_NO_TABLES]
    if as_json:
        tables = [
            {"source": str(route.source), "target": str(route), "is_equal": not it.problem(route)}
            | it.model_dump(mode="json", include={"began_at", "first_scn", "last_scn", "slices"})
            | it.found.model_dump(mode="json")
            for route, it in fresh.items()
        ]
        print(json.dumps({"tables": tables, "problems": problems}, indent=2))
    for route, it in () if as_json else fresh.items():
        earlier = before.get(route.id)
        since = f" since {it.began_at:%Y-%m-%d %H:%M} UTC" if earlier and earlier.began_at == it.began_at else ""
        out.print(printable(f"{route.source} -> {route}: {_summary(it)}{since}."))
        for difference in it.found.examples:
            out.print(printable(f"    {difference}".replace("\n", "\\n")))
        if 0 < len(it.found.examples) < (count := it.found.missing + it.found.extra + it.found.changed):
            out.print(f"    and {count - len(it.found.examples):,} more")
    exit_on(problems)


def _summary(it: "records.Verification") -> str:
    if it.stopped and not it.slices:
        return "not compared"
    verdict = it.found.differences or ("equal so far" if it.stopped else "equal")
    verdict = f"repaired {verdict}" if it.depth == "repair" and it.found.differences else verdict
    scns = f"{it.first_scn} to {it.last_scn}" if it.first_scn < it.last_scn else str(it.last_scn)
    return f"{verdict}; {it.found.rows:,} rows compared at SCN {scns}"
