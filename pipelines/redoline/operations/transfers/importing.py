"""Loads a table from files instead of from Oracle. They replace all its rows, at once or not at all."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.errors import TableError
from redoline.core.number_types import NarrowTypeError
from redoline.core.route import Route
from redoline.core.table import ROWID, Column
from redoline.core.target import Target
from redoline.core.values import as_text, typed
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.tables import Tables
from redoline.destinations.clickhouse.types import storable
from redoline.discovery.manifest import require_current
from redoline.discovery.targets import polled_target
from redoline.enrichment.grouping import SpillBuffer, as_one_text
from redoline.enrichment.projection import Projection
from redoline.files.reading import FileError, ImportOptions, NoRowsError, Rows, read_file
from redoline.operations.loading.planning import begin_import, put_in_place
from redoline.operations.loading.staging import keys_in_stage, new_stage, write_rows
from redoline.operations.loading.type_choice import with_chosen_types, with_widening
from redoline.operations.transfers.poll import swap_in
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.waiting import waiter
from redoline.sources.oracle.catalog import character_lengths
from redoline.state.holds import require_not_held
from redoline.table_errors import as_table_error


def import_files(
    pipeline: Pipeline,
    sinks: Mapping[str, Sink],
    route: Route,
    paths: Sequence[Path],
    options: ImportOptions,
    scn: int | None,
) -> int:
    """Return how many rows the table now has from them. Oracle is asked only for the table's layout."""
    owner, sink = pipeline.owner, sinks[route.engine]
    if scn and route.mode != "cdc":
        raise TableError(f"{route.source} does not follow the redo.", remedy="Leave out --scn.")
    require_not_held(pipeline.state, route)
    with pipeline.locks.hold(f"plan-{route.id}"), as_table_error(route):
        with pipeline.oracle("import") as session:
            lengths = character_lengths(session, route.source)
            polled = polled_target(pipeline.state, session, route) if route.mode != "cdc" else None
        files = partial(_Files, pipeline, paths, options, lengths)
        tables = Tables(pipeline.clickhouse(), owner)

        def fill(target: Target) -> tuple[Engine, str, int]:
            with new_stage(engine := sink.engine_for(target), owner) as load_id:
                count = files(engine).write(load_id)
                require_current(pipeline, route)
            return engine, load_id, count

        if polled:
            target = tables.settle(with_chosen_types(polled, pipeline.clickhouse(), None, may_narrow=False))
            engine, load_id, count = with_widening(target, fill)
            swap_in(pipeline, engine, load_id, fresh_as_of=None)
            return count
        plan = begin_import(pipeline, route, scn)
        engine, load_id, count = with_widening(plan.target, fill)
        plan = plan.but(target=engine.target, load_id=load_id)
        put_in_place(pipeline, plan)
    with waiter(pipeline, sinks) as wait:
        wait.until(
            [route], lambda _, cursor: (cursor.is_live and not cursor.has_unknown_start) or wait.has_stopped(cursor)
        )
    cursor = plan.cursor_from(pipeline.state.cursors().get(route.id))
    if not cursor.is_live:
        gone = TableError(f"{route.source} is gone.", remedy="See `redoline status`.")
        raise cursor.pause.error if cursor.pause else gone
    return count


@dataclass
class _Files:
    pipeline: Pipeline
    paths: Sequence[Path]
    options: ImportOptions
    lengths: Mapping[str, int]
    engine: Engine

    def __post_init__(self) -> None:
        self._target = self.engine.target
        self._projection = Projection(self._target, self.engine.client, self.pipeline.config.hash_secret)

    def write(self, load_id: str) -> int:
        """Fill the stage. If a row is invalid, read the files again to find its line, which is slower."""
        try:
            count = write_rows(self.engine, load_id, (it.batch for it in self._rows()))
        except NarrowTypeError:
            raise
        except TableError:
            for rows in self._rows():
                self._require_storable(rows)
            raise
        if keys_in_stage(self.engine, load_id) < count:
            self._require_distinct_keys()
        return count

    def _rows(self) -> Iterator[Rows]:
        """Yield the shaped rows that the target is to have."""
        projection, table, condition = self._projection, self._target.in_oracle, self._projection.filter
        read = {it.name: it for it in (condition.columns if condition else ())} | projection.read
        shown = {it.name for it in self._target.stored.columns if not it.mask}
        # A view or a query has no ROWIDs, so without a key its rows are numbered, as by a poll.
        is_numbered, count = bool(table.query and read.pop(ROWID.name, None)), 0
        for rows in self._read(list(read.values()), hidden=read.keys() - shown):
            if is_numbered:
                numbers = pa.array(np.arange(count + 1, (count := count + len(rows.batch)) + 1)).cast(pa.string())
                rows = replace(rows, batch=rows.batch.append_column(ROWID.name, numbers))
            if condition:
                tested = {it.name: typed(table, as_text(it), rows.batch[it.name]) for it in condition.columns}
                rows = _some(rows, np.asarray(condition.test(pa.record_batch(tested)).fill_null(False)))
            rows = replace(rows, batch=projection.shaped(rows.batch, self._target.stored.column_names))
            yield _some(rows, projection.admit(rows.batch, np.zeros(len(rows.batch), np.int64)))

    def _read(self, columns: Sequence[Column], hidden: Collection[str]) -> Iterator[Rows]:
        """Some of the files may have no rows, as the parts of an export do, but not all."""
        table, empty = self._target.in_oracle, []
        for path in self.paths:
            try:
                yield from read_file(path, table, columns, self.options, hidden=hidden, character_lengths=self.lengths)
            except NoRowsError as error:
                empty.append(error)
        if len(empty) == len(self.paths) and not self.options.allow_empty:
            raise empty[0] if empty else FileError("No file is named.", remedy="Name the files to import.")

    def _require_storable(self, rows: Rows) -> None:
        """Raise for the first of these rows that ClickHouse cannot keep, if there is one."""
        try:
            storable(self._target.stored, rows.batch, self.engine.client.years)
        except NarrowTypeError:
            return
        except TableError as error:
            if (count := len(rows.batch)) == 1:
                raise FileError(f"{rows.location(0)}: {error.cause}", remedy=error.remedy) from None
            for half in (np.arange(count) < count // 2, np.arange(count) >= count // 2):
                self._require_storable(_some(rows, half))

    def _require_distinct_keys(self) -> None:
        with closing(SpillBuffer(self.pipeline.config.capture)) as held:
            for rows in self._rows():
                where = pc.binary_join_element_wise(
                    f"{rows.path}, {rows.unit}", pa.array(rows.numbers).cast(pa.string()), " "
                )
                key = as_one_text(rows.batch.select([it.name for it in self._target.identity]))
                held.append(pa.record_batch({"key": key, "where": where}))
            for keys in held.grouped_by(["key"]):
                firsts = pc.index_in(keys["key"], keys["key"]).to_numpy()
                if len(repeated := np.flatnonzero(firsts != np.arange(len(keys)))):
                    later, first = keys["where"][repeated[0]], keys["where"][firsts[repeated[0]]]
                    raise FileError(f"{later}: the row has the same key as {first}.", remedy="Give each row only once.")


def _some(rows: Rows, chosen: np.ndarray) -> Rows:
    return rows if chosen.all() else replace(rows, batch=rows.batch.filter(chosen), numbers=rows.numbers[chosen])
