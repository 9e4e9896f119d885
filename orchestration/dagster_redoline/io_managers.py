"""One IO manager for each ClickHouse engine. It owns the destination that loads and changes are written to.

A load is one output of one step, so it arrives through `handle_output`. Changes cannot: Dagster handles an output once
a run and records a materialization for it, while one run writes a window a second to the tables of all engines. So the
steps that stream, poll or repair ask each IO manager for its destination, and write to that.
"""

from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from dagster_redoline.internals import Context
from dagster_redoline.resources import Progress, as_failure, pipeline_in, pipeline_key, pipeline_resource, progress_key
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.operations.loading.load import ChunkLoad
from redoline.pipeline import Sink


@dataclass(frozen=True)
class _Destination:
    engine: type[Engine]
    client: Client

    def engine_for(self, target: Target) -> Engine:
        return self.engine(self.client, target)


class EngineIOManager(dg.IOManager):
    """Writes the tables of one ClickHouse engine.

    It needs no pipeline of its own, because Dagster starts it for the user's downstream assets too.
    """

    def __init__(self, engine: type[Engine]) -> None:
        self._engine = engine

    def handle_output(self, context: dg.OutputContext, obj: ChunkLoad) -> None:
        with as_failure():
            rows = obj.write_to(self.destination(obj.pipeline.clickhouse()))
        context.add_output_metadata({"rows_in_these_chunks": rows})

    def load_input(self, context: dg.InputContext) -> None:
        raise dg.Failure("Redoline's tables are not passed as inputs. List them in `deps`, and query ClickHouse.")

    def destination(self, client: Client) -> Sink:
        return _Destination(self._engine, client)


def io_manager_key(engine: str) -> str:
    return f"redoline_{engine}"


_MANAGERS = {name: EngineIOManager(engine) for name, engine in ENGINES.items()}
# Definitions merge only if a key that they share has the very same object.
IO_MANAGERS = {
    io_manager_key(name): dg.IOManagerDefinition.hardcoded_io_manager(it, f"Writes the tables of `engine: {name}`.")
    for name, it in _MANAGERS.items()
}


def resources_of(name: str, config_path: Path, progress: Progress) -> dict[str, dg.ResourceDefinition]:
    reporter = dg.ResourceDefinition.hardcoded_resource(progress)
    return {pipeline_key(name): pipeline_resource(config_path), progress_key(name): reporter, **IO_MANAGERS}


def all_resources(name: str) -> set[str]:
    """Return the keys that a step needs if it may have to act as the writer."""
    return {pipeline_key(name), progress_key(name), *IO_MANAGERS}


def destinations_in(context: Context, name: str) -> dict[str, Sink]:
    """Return each engine's destination, from the IO managers of the step's run."""
    client = pipeline_in(context, name).clickhouse()
    return {engine: getattr(context.resources, io_manager_key(engine)).destination(client) for engine in ENGINES}


def destinations_outside_a_run(client: Client) -> dict[str, Sink]:
    """Return each engine's destination, from the same IO managers that runs are given."""
    return {engine: it.destination(client) for engine, it in _MANAGERS.items()}
