"""Opens a config's pipeline for a command. Importing Dagster and the drivers takes a second, so commands import this
only when they run."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from dagster_redoline.cli.bars import progress_bars
from dagster_redoline.health.reporting import report_health
from dagster_redoline.home import home_for, naming_a_full_disk
from dagster_redoline.jobs import Jobs
from dagster_redoline.resources import Progress
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.core.config.file import read_config
from redoline.destinations.clickhouse.engines import check_entry
from redoline.pipeline import Pipeline, log
from redoline.state.locks import FileLocks


@contextmanager
def opened(config: Path) -> Iterator[tuple[dg.DagsterInstance, Pipeline]]:
    """Open the pipeline for a command that changes nothing. The other commands end by reporting health."""
    warnings.simplefilter("ignore", dg.BetaWarning)  # Dagster warns of its own calls
    FileLocks.may_kill_this_process = True
    read_config(config, check_entry)  # a bad config leaves no Dagster home behind
    with naming_a_full_disk(home := home_for(config)), open_instance(home) as instance:
        yield instance, open_pipeline(instance, config)


@contextmanager
def pipeline_of(config: Path) -> Iterator[Pipeline]:
    with opened(config) as (instance, pipeline), _reporting_health_after(Jobs(instance, pipeline, Progress())):
        yield pipeline


@contextmanager
def jobs_of(config: Path) -> Iterator[Jobs]:
    gc.freeze()  # or each full collection walks all that was imported, for a tenth of a second
    with (
        opened(config) as (instance, pipeline),
        progress_bars() as bars,
        _reporting_health_after(jobs := Jobs(instance, pipeline, bars)),
    ):
        pipeline.locks.end_stalled_writer()  # it may hold SQLite's lock, which would keep a run from being created
        yield jobs


@contextmanager
def _reporting_health_after(jobs: Jobs) -> Iterator[None]:
    def end() -> None:
        try:
            # Some commands must work without Oracle, and one more wrong login could lock the account.
            report_health(jobs.instance, jobs.pipeline, ask_oracle=jobs.has_reached_oracle)
        except Exception as failure:  # the command's own outcome is what counts
            log.warning("Health was not reported (%s). `redoline health` says more.", type(failure).__name__)

    try:
        yield
    except Exception:
        end()
        raise
    end()
