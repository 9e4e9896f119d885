"""Samples the tables before they are copied: finds values that will not fit, and narrower types that would do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from redoline.core.column_names import find_column
from redoline.core.errors import TableError
from redoline.core.findings import Finding
from redoline.core.limits import Limits
from redoline.core.numbers import longest
from redoline.core.route import Route
from redoline.core.table import NUMBERS, TIMES, Column, Kind
from redoline.core.target import Target
from redoline.core.unfit import UnfitValuesError, shown_key, ways_to_fit
from redoline.core.values import as_text, typed
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.types import bare, column_type
from redoline.discovery.targets import target_of
from redoline.enrichment.projection import Projection
from redoline.pipeline import Pipeline
from redoline.sources.oracle.queries import describe_source
from redoline.sources.oracle.rows import percent_holding
from redoline.sources.oracle.selection import select
from redoline.sources.oracle.session import Session
from redoline.table_errors import as_table_error

SAMPLED_ROWS = 10_000
_MOST_BYTES = 64 * 2**20
# A suggested number has room for values a thousand times the largest that was seen.
_SPARE_DIGITS = 3
# More decimal places than this suggest a division, whose next result may have any number of them.
_MOST_PLACES = 12
_ROWS_PER_REPEATED_VALUE, _FEWEST_ROWS_TO_JUDGE_REPEATS = 10, 100


@dataclass(frozen=True)
class Profile:
    """What a sample of one table showed."""

    route: Route
    # How much of the table was read.
    extent: str
    findings: list[Finding] = field(default_factory=list)
    # The entry's `columns` as YAML, with the types that are suggested, if there are any.
    narrower: str = ""


def profiles(pipeline: Pipeline, routes: Sequence[Route]) -> Iterator[Profile]:
    with pipeline.oracle("profile") as session, pipeline.clickhouse() as client:
        for route in routes:
            try:
                with as_table_error(route):
                    yield _profile(session, client, target_of(route, describe_source(session, route)))
            except TableError as error:
                yield Profile(route, "not sampled", [Finding(error.cause, error.remedy)])


def _profile(session: Session, client: Client, target: Target) -> Profile:
    """Sample one table, without reading its hidden or large columns."""
    projection, shown = Projection(target, client, None), [it for it in target.stored.columns if not it.mask]
    judged = [it for it in shown if it.kind in (*NUMBERS, *TIMES, Kind.TEXT) and not it.is_lob and not it.opaque_type]
    read = {it.name: as_text(projection.read[it.name]) for it in shown if it in judged or it in target.identity}
    if not judged:
        return Profile(target.route, "it has no number, time or short text to sample")
    percent = None if target.in_oracle.query else percent_holding(session, target.route.source, SAMPLED_ROWS)
    most = 2 * SAMPLED_ROWS
    selection = replace(projection.selection, columns=tuple(read.values()), sample_percent=percent)
    batches, size = [], 0
    for batch in select(session, selection, [f"ROWNUM <= {most}"], {}):
        batches.append(batch)
        if (size := size + batch.nbytes) > _MOST_BYTES:
            break
    count = sum(map(len, batches))
    is_whole = percent is None and count < most and size <= _MOST_BYTES
    extent = f"{'read all' if is_whole else 'sampled'} {count:,} rows"
    if not count:
        return Profile(target.route, extent)

    rows, findings, types = pa.concat_batches(batches), [], {}
    keys = projection.shown_key(rows.select)
    for column in judged:
        try:
            values = typed(target.in_oracle, read[column.name], rows[column.name])
        except UnfitValuesError as error:
            findings.append(Finding(error.explained(keys).cause, error.remedy))
            continue
        if column.kind is not Kind.TEXT:
            findings += _unfit(target, column, values, keys, client.years)
        if narrower := _narrower(target.in_oracle.column(column.name), values.drop_null()):
            types[column.name] = narrower
    return Profile(target.route, extent, findings, _as_config(target, types))


def _unfit(target: Target, column: Column, values: pa.Array, keys: pa.RecordBatch, years: range) -> Iterator[Finding]:
    is_key = column.name in target.source.key
    unfit = np.flatnonzero(Limits.of(column, years, is_key=is_key).refuses(values))
    if len(unfit):
        outcome = "be clamped" if column.clamps else "be set aside" if column.name in target.sets_aside else ""
        key = shown_key(keys, unfit[0])
        yield Finding(
            f"{target.route.source}: in {len(unfit):,} of those rows, column {column.name} holds a value that "
            f"{bare(column_type(column))} cannot keep, such as {values[unfit[0]]}{key and ' at '}{key}.",
            f"They will {outcome}, as the config says." if outcome else ways_to_fit(column, is_key=is_key),
            blocks=not outcome,
        )


def _narrower(column: Column, values: pa.Array) -> str | None:
    """Suggest a narrower ClickHouse type for these values, which are canonical text."""
    if not len(values):
        return None
    if column.kind is Kind.TEXT:
        repeats = len(values) >= max(_FEWEST_ROWS_TO_JUDGE_REPEATS, _ROWS_PER_REPEATED_VALUE * len(values.unique()))
        return "LowCardinality(String)" if repeats else None
    whole, fraction = pc.extract_regex(values, r"^-?(?P<whole>[^.]*)\.?(?P<fraction>\d*)$").flatten()
    digits, places = longest(whole) + _SPARE_DIGITS, longest(fraction)
    if column.kind in TIMES:
        return "DateTime64(6)" if places <= 6 < column.scale else None
    if (column.kind is Kind.NUMBER or (column.precision > 18 and not column.scale)) and not places and digits <= 18:
        return "Int64"
    if column.kind is Kind.NUMBER and places <= _MOST_PLACES and digits + places <= 38:
        return f"Decimal({18 if digits + places <= 18 else 38}, {places})"
    return None


def _as_config(target: Target, types: dict[str, str]) -> str:
    """Return `columns` as YAML. It repeats the entry's rules, so that pasting it over them unmasks nothing."""
    route, columns = target.route, target.in_oracle.columns
    by_name = {find_column(route, columns, it.column, "columns").name: it for it in route.columns}
    rules = {name: it.model_dump(exclude={"column"}, exclude_none=True) for name, it in by_name.items()}
    # A type that the config already gives takes precedence.
    merged = rules | {name: {"type": it} | rules.get(name, {}) for name, it in types.items()}
    if merged == rules:
        return ""
    return yaml.safe_dump({"columns": merged}, default_flow_style=None, sort_keys=False, allow_unicode=True).rstrip()
