"""One IO manager for each ClickHouse engine."""

from dataclasses import dataclass

import dagster as dg

from dagster_redoline.resources import Context, as_failure, pipeline_in, pipeline_key, progress_key
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.operations.loading.load import ChunkLoad
from redoline.pipeline import Sink


@dataclass(frozen=True)
class _Sink:
    engine: type[Engine]
    client: Client

    def engine_for(self, target: Target) -> Engine:
        return self.engine(self.client, target)


class EngineIOManager(dg.IOManager):
    """Loads come through `handle_output`. The writer takes its sink, as a run yields an output only once.

    It needs no pipeline of its own, because Dagster starts it for the user's downstream assets too.
    """

    def __init__(self, engine: type[Engine]) -> None:
        self._engine = engine

    def handle_output(self, context: dg.OutputContext, obj: ChunkLoad) -> None:
        with as_failure():
            rows = obj.write_to(self.sink(obj.pipeline.clickhouse()))
        context.add_output_metadata({"rows_in_these_chunks": rows})

    def load_input(self, context: dg.InputContext) -> None:
        raise dg.Failure("Redoline's tables are not passed as inputs. List them in `deps`, and query ClickHouse.")

    def sink(self, client: Client) -> Sink:
        return _Sink(self._engine, client)


def io_manager_key(engine: str) -> str:
    return f"redoline_{engine}"


# Definitions merge only if a key that they share has the very same object.
IO_MANAGERS = {
    io_manager_key(name): dg.IOManagerDefinition.hardcoded_io_manager(
        EngineIOManager(engine), f"Writes the tables of `engine: {name}`."
    )
    for name, engine in ENGINES.items()
}


def all_resources(name: str) -> set[str]:
    """Return the keys that a step needs if it may have to act as the writer."""
    return {pipeline_key(name), progress_key(name), *IO_MANAGERS}


def sinks_in(context: Context, name: str) -> dict[str, Sink]:
    client = pipeline_in(context, name).clickhouse()
    return {engine: getattr(context.resources, io_manager_key(engine)).sink(client) for engine in ENGINES}


def sinks_on(client: Client) -> dict[str, Sink]:
    """For a command that may have to act as the writer outside any run."""
    return {name: _Sink(engine, client) for name, engine in ENGINES.items()}
