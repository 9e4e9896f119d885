"""`pause`, `resume` and `quiesce`."""

from dagster_redoline.cli.terminal import DEFAULT_CONFIG, ConfigOption, SomeTables, out


def pause(tables: SomeTables = None, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Stop applying changes, until `resume`. Oracle must keep its logs meanwhile."""
    from dagster_redoline.cli.opening import pipeline_of
    from redoline.discovery.matching import tables_named
    from redoline.operations import pausing

    with pipeline_of(config) as pipeline:
        routes = tables_named(pipeline.state, known := pipeline.state.all_routes(), tables or ()) or known
        pausing.pause(pipeline, routes)
    out.print(f"Tables paused: {len(routes)}.")


def resume(tables: SomeTables = None, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Let paused or quiesced tables go on, and try again those that trouble has paused."""
    from dagster_redoline.cli.opening import pipeline_of
    from redoline.discovery.matching import tables_named
    from redoline.state.holds import set_holds

    with pipeline_of(config) as pipeline:
        routes = tables_named(pipeline.state, known := pipeline.state.all_routes(), tables or ()) or known
        set_holds(pipeline.state, pipeline.locks, routes, None)
    out.print(f"Tables resumed: {len(routes)}. They go on under `redoline up`, or at the next `redoline sync`.")


def quiesce(tables: SomeTables = None, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """For a cut-over: bring the tables to one SCN, the present one, and stop them there until `resume`."""
    from dagster_redoline.cli.opening import jobs_of
    from dagster_redoline.io_managers import destinations_outside_a_run
    from redoline.operations import pausing

    with jobs_of(config) as jobs, jobs.pipeline.clickhouse() as client:
        routes = jobs.prepare_for(tables)
        scn = pausing.quiesce(jobs.pipeline, destinations_outside_a_run(client), routes, jobs.progress.caught_up)
    out.print(f"Tables quiesced at SCN {scn}: {len(routes)}.")
