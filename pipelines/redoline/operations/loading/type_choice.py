"""Chooses the types of a new load's NUMBER columns, and widens them until all of its rows fit."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.limits import Limits
from redoline.core.number_types import (
    NarrowTypeError,
    NumberTypes,
    merged,
    number_columns,
    type_for_values,
    widened,
    with_types,
)
from redoline.core.numbers import canonical_number
from redoline.core.target import Target
from redoline.core.unfit import UnfitError
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.widening import require_our_definition, types_in_live_table
from redoline.enrichment.projection import Projection
from redoline.sources.oracle.rows import percent_holding
from redoline.sources.oracle.selection import select
from redoline.sources.oracle.session import Session

# The sample only spares the load some widening, so it can be small.
SAMPLED_ROWS = 1000

_Result = TypeVar("_Result")


def with_chosen_types(
    target: Target,
    client: Client,
    session: Session | None,
    *,
    may_narrow: bool,
    renames: Mapping[str, str] | None = None,
) -> Target:
    """Choose from a sample of Oracle's rows, if there is a session.

    Unless `may_narrow` is set, no column gets narrower than in the table that the load replaces. A history's never
    does, because it has values that Oracle no longer has. `renames` gives the new names of that table's columns.
    """
    keeps_types = not may_narrow or ENGINES[target.route.engine].keeps_history(target.route)
    kept = types_in_live_table(client, target, renames or {}) if keeps_types else {}
    return with_types(target, merged(kept, _sampled_types(session, client, target) if session else {}))


def with_widening(target: Target, attempt: Callable[[Target], _Result]) -> _Result:
    """Repeat an attempt that fills a new stage, each time with wider types, until its rows fit."""
    while True:
        try:
            return attempt(target)
        except NarrowTypeError as error:
            require_our_definition(target, error.needed)
            target = widened(target, error.needed)


def _sampled_types(session: Session, client: Client, target: Target) -> NumberTypes:
    if not (columns := [it for it in number_columns(target) if not it.mask]):
        return {}
    projection = Projection(target, client, None)
    percent = None if target.in_oracle.query else percent_holding(session, target.route.source, SAMPLED_ROWS)
    read = tuple(projection.read[it.name] for it in columns)
    selection = replace(projection.selection, columns=read, sample_percent=percent)
    batches, types = list(select(session, selection, [f"ROWNUM <= {2 * SAMPLED_ROWS}"], {})), {}
    for column in columns if batches else ():
        with suppress(UnfitError):  # the load will name that value's row
            values = canonical_number(pa.concat_arrays([it[column.name] for it in batches]))
            if column.name in target.sets_aside:
                limits = Limits.of(column, client.years, is_key=column.name in target.source.key)
                values = values.filter(pc.invert(limits.refuses(values)))
            types[column.target_name] = type_for_values(values)
    return types
