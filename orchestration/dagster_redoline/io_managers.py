"""One IO manager for each ClickHouse engine."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import dagster as dg
import pyarrow as pa

from dagster_redoline.resources import PIPELINE, as_failure
from redoline.clickhouse.client import Client, Place
from redoline.clickhouse.replacing import Replacing
from redoline.flows.load import ChunkLoad
from redoline.flows.pipeline import Pipeline, Sink
from redoline.model.changes import ChangeBatch
from redoline.model.errors import ClickHouseError
from redoline.model.table import Target


class ReplacingIOManager(dg.IOManager):
    """Writes ReplacingMergeTree tables.

    Loads come through `handle_output`. The writer calls `write_changes` itself, as an output can be yielded once a run.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._connected: Replacing | None = None
        self._clients: list[Client] = []

    def handle_output(self, context: dg.OutputContext, obj: ChunkLoad) -> None:
        with as_failure():
            context.add_output_metadata({"rows_in_these_chunks": obj.write_to(self)})

    def load_input(self, context: dg.InputContext) -> None:
        raise dg.Failure("Redoline's tables are not passed as inputs. List them in `deps`, and query ClickHouse.")

    def write_rows(self, target: Target, table: Place, batches: Sequence[pa.RecordBatch]) -> None:
        with self._engine() as engine:
            engine.write_rows(target, table, batches)

    def write_changes(self, target: Target, table: Place, batches: Sequence[ChangeBatch]) -> None:
        with self._engine() as engine:
            engine.write_changes(target, table, batches)

    def close(self) -> None:
        for client in self._clients:
            client.close()

    @contextmanager
    def _engine(self) -> Iterator[Replacing]:
        engine = self._connected
        if engine is None:
            client = self._pipeline.clickhouse()
            self._clients.append(client)
            engine = self._connected = Replacing(client)
        try:
            yield engine
        except ClickHouseError:
            self._connected = None  # a retry connects afresh, while another thread may still be using this client
            raise


# Dagster runs a generator here as it does for any resource, though its annotation does not say so.
@dg.io_manager(required_resource_keys={PIPELINE})  # type: ignore[arg-type]
def replacing_io_manager(context: dg.InitResourceContext) -> Iterator[ReplacingIOManager]:
    with closing(ReplacingIOManager(getattr(context.resources, PIPELINE))) as manager:
        yield manager


# By the config's `engine`, which is also the resource key.
IO_MANAGERS = {"replacing": replacing_io_manager}


def sinks_of(context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> dict[str, Sink]:
    return {engine: getattr(context.resources, engine) for engine in IO_MANAGERS}
