"""Exports tables and queries to files, or shows their first rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa

from redoline.core.config.export import ExportEntry, ReadOptions, Selection
from redoline.core.errors import ConfigError
from redoline.core.table import Kind
from redoline.destinations.clickhouse.reading.reading import Reading, UnexpectedValueError
from redoline.destinations.clickhouse.reading.shapes import CsvLines, Texts, Typed
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.types import EXACT
from redoline.discovery.matching import container_of
from redoline.files.writing.formats import write_csv, write_parquet
from redoline.files.writing.staging import staged
from redoline.operations.health.staleness import Staleness, staleness_of
from redoline.operations.transfers.selections import Finder, Found, routes_in
from redoline.pipeline import Pipeline

# Is called with the table that is being written, and the number of its rows so far.
OnRows = Callable[[str, int], None]


@dataclass(frozen=True)
class Exported:
    """Describes one file that an export has written."""

    path: Path
    rows: int
    bytes: int
    how: str
    # What the user must know to read the file rightly.
    notices: Sequence[str]
    # Whether a notice says that a copy is too far behind, or has an error.
    is_stale: bool


def export(pipeline: Pipeline, entry: ExportEntry, on_rows: OnRows = lambda name, rows: None) -> list[Exported]:
    finder = _finder(pipeline, entry)
    tables = pipeline.retrying()(finder.find, entry.tables)
    # A relative path in the config starts at the config.
    paths = _paths((pipeline.config_path.parent / entry.to.expanduser()).resolve(), entry, tables)

    def write(found: Found, path: Path, file: IO[bytes]) -> Exported:
        stale = _staleness(pipeline, found)  # first, since the rows are no older than it says
        reading, report = _open(pipeline, finder, found), partial(on_rows, found.name)
        try:
            rows, formulas = _write(reading, entry, file, report)
        except UnexpectedValueError:  # too rare to make every export look for such values first
            reading.detect_special_values()
            rows, formulas = _write(reading, entry, file, report)
        notices = [*_value_notices(reading, entry, formulas), *_query_notices(pipeline, found)]
        notices = [f"{path.name}: {it}" for it in (*notices, *(it.problem for it in stale))]
        return Exported(path, rows, file.tell(), reading.how, notices, any(it.is_failing for it in stale))

    with staged(paths, share_folder=not entry.is_one_file) as files:
        return [pipeline.retrying()(write, *each) for each in zip(tables, paths, files, strict=True)]


def preview(
    pipeline: Pipeline, selections: Sequence[Selection], options: ReadOptions, rows: int
) -> Iterator[tuple[str, pa.Table, list[Staleness]]]:
    """Give each selection's name, its first rows as text, and how they may be stale."""
    finder = _finder(pipeline, options)
    for found in finder.find(selections):
        reading = _open(pipeline, finder, found)
        reading.limit_to(rows)
        reading.detect_special_values()
        yield found.name, pa.Table.from_batches(reading.batches(Texts())), _staleness(pipeline, found)


def _finder(pipeline: Pipeline, options: ReadOptions) -> Finder:
    config, state = pipeline.config, pipeline.state
    return Finder(config.target, options, config, state.all_routes(), container_of(state))


def _open(pipeline: Pipeline, finder: Finder, found: Found) -> Reading:
    """A copy's RAW and BLOB columns are bytes, even if today's values happen to be valid text."""
    reading, place = finder.open(found), found.table and found.table.ref
    state = pipeline.state
    for route in (it for it in state.all_routes() if place in (live_table(it), (it.database, it.view_name))):
        copied = (state.plans if route.mode == "cdc" else state.polls)([route]).get(route.id)
        columns = copied.target.stored.columns if copied and copied.target else ()
        reading.take_as_bytes([it.target_name for it in columns if it.kind is Kind.BINARY])
    return reading


def _staleness(pipeline: Pipeline, found: Found) -> list[Staleness]:
    sql = f"FROM {found.table.ref}" if found.table else found.selection.query or ""
    routes = routes_in(sql, pipeline.state.all_routes(), ("", "_current", "_versions", "_all"))
    return list(staleness_of(pipeline.config, pipeline.state, routes).values())


def _paths(to: Path, entry: ExportEntry, tables: Sequence[Found]) -> list[Path]:
    if entry.is_one_file:
        if len(tables) > 1:
            raise ConfigError(f"{to} is one file, and {len(tables)} are needed.", remedy="Export to a folder.")
        return [to]
    # A table's name may be any text. Readers of a folder pass over names that begin with a dot or an underscore.
    names = [re.sub(r"^[._]|[^\w .$#-]", lambda found: f"%{ord(found[0]):02X}", it.name) for it in tables]
    for name, times in Counter(map(str.casefold, names)).items():
        if times > 1:
            raise ConfigError(
                f"Two files would be named {name}.{entry.file_format}.",
                remedy="Export them one by one, or give each a `name` under `exports` in the config.",
            )
    return [to / f"{name}.{entry.file_format}" for name in names]


def _write(reading: Reading, entry: ExportEntry, file: IO[bytes], on_rows: Callable[[int], None]) -> tuple[int, int]:
    """Start the file afresh. Return how many rows it has, and how many of its texts a spreadsheet would run."""
    file.seek(0)
    file.truncate()
    rows, formulas, is_csv = 0, 0, entry.file_format == "csv"

    def counted(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        nonlocal rows
        yield next(batches)
        for batch in batches:
            on_rows(rows := rows + len(batch))
            yield batch

    with closing(reading.batches(CsvLines(entry.escape_formulas) if is_csv else Typed())) as batches:
        if is_csv:
            formulas = write_csv(counted(batches), file)
        else:
            write_parquet(counted(batches), file)
    return rows, formulas


def _query_notices(pipeline: Pipeline, found: Found) -> Iterator[str]:
    for route in routes_in(found.selection.query or "", pipeline.state.all_routes(), [""]):
        yield f"the query reads {route.name} as it is stored. Only {route.view_name} has just the live rows."


def _value_notices(reading: Reading, entry: ExportEntry, formulas: int) -> Iterator[str]:
    for column in reading.columns:
        if column.name == EXACT:
            yield f"{EXACT} has the whole text of the values that were rounded or clamped, by column."
        if column.is_binary:
            yield f"{column.name} holds bytes, and is written as {'hex' if entry.file_format == 'csv' else 'binary'}."
        if column.has_far_times:
            yield f"{column.name} has times that nanoseconds do not reach, and is written as text, in UTC."
    if formulas and entry.escape_formulas:
        yield f"a ' was put before each text that a spreadsheet would run as a formula ({formulas:,} in all)."
