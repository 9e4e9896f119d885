"""The ClickHouse types for a NUMBER without a precision. Each column gets the narrowest that holds its values."""

import re
from collections.abc import Mapping
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.errors import TableError
from redoline.core.limits import INTEGER_RANGES, NUMBER_DIGITS, NUMBER_PLACES
from redoline.core.numbers import canonical_number, compare_numbers, longest
from redoline.core.table import Column, Kind
from redoline.core.target import Target

NARROWEST, WIDEST = "Int64", f"Decimal({NUMBER_DIGITS}, {NUMBER_PLACES})"
# Whole numbers get no scale, because ClickHouse's `%` is wrong on a Decimal that has one. Fractions get a scale to
# spare, because a quotient is cut to that of its left side, but no more, because a product's scale is the sum of its
# factors'. With more than six places, everyday products would overflow 38 digits without an error.
NUMBER_TYPES = (NARROWEST, "Decimal(38, 0)", "Decimal(38, 6)", "Decimal(66, 10)", WIDEST)
_DIGITS_OF_INTEGERS = {"Int8": 2, "Int16": 4, "Int32": 9, "Int64": 18, "Int128": 38, "Int256": 76}

# One of `NUMBER_TYPES` for each of some columns, by ClickHouse's name for the column.
NumberTypes = Mapping[str, str]


class NarrowTypeError(TableError):
    """Some values need wider types than their columns have. Nothing of their batch has been written."""

    def __init__(self, table: object, needed: NumberTypes) -> None:
        name, kind = next(iter(needed.items()))
        super().__init__(
            f"{table}: column {name} holds a value that needs the type {kind}.",
            remedy="Run `redoline reload` for this table.",
        )
        self.needed = needed


def digits_of(type_name: str) -> tuple[int, int] | None:
    """Return the digits that a signed number always has room for, before and after its point."""
    if decimal := re.fullmatch(r"Decimal\((\d+), (\d+)\)", type_name):
        return int(decimal[1]) - int(decimal[2]), int(decimal[2])
    return (_DIGITS_OF_INTEGERS[type_name], 0) if type_name in _DIGITS_OF_INTEGERS else None


def digits_needed_by(type_name: str) -> tuple[int, int] | None:
    """Return the room that another type needs for this one's values, as `digits_of` counts it."""
    if type_name.startswith("UInt") and type_name in INTEGER_RANGES:
        return len(str(INTEGER_RANGES[type_name][1])), 0
    return digits_of(type_name)


def type_for_values(text: pa.Array) -> str:
    """Return the narrowest type for these numbers. It is the widest if none holds them exactly."""
    if not len(text := canonical_number(text.drop_null())):
        return NARROWEST
    whole, fraction = pc.extract_regex(text, r"^-?(?P<whole>\d*)\.?(?P<fraction>\d*)$").flatten()
    lowest, highest = (compare_numbers(text, str(it)) for it in INTEGER_RANGES[NARROWEST])
    if not longest(fraction) and pc.min(lowest).as_py() >= 0 >= pc.max(highest).as_py():
        return NARROWEST
    return _with_room_for(longest(whole), longest(fraction))


def type_that_holds(*type_names: str) -> str:
    """Return the narrowest type for all the values of these. Types that are no exact numbers ask for nothing."""
    digits = [(0, 0), *(digits_needed_by(it) or (0, 0) for it in type_names)]
    return _with_room_for(*map(max, zip(*digits, strict=True)))


def merged(*types: NumberTypes) -> dict[str, str]:
    def merge(first: dict[str, str], second: NumberTypes) -> dict[str, str]:
        return first | {name: type_that_holds(first.get(name, it), it) for name, it in second.items()}

    return reduce(merge, types, {})


def number_columns(target: Target) -> list[Column]:
    return [it for it in target.stored.columns if it.kind is Kind.NUMBER]


def types_of(target: Target) -> dict[str, str]:
    """A column that was made before types were chosen has the widest."""
    return {it.target_name: it.clickhouse_type or WIDEST for it in number_columns(target)}


def with_types(target: Target, types: NumberTypes) -> Target:
    """Return the target with these types, and with the narrowest for its other NUMBER columns."""
    chosen = {it.name: types.get(it.target_name, NARROWEST) for it in number_columns(target)}
    return with_columns(
        target, {name: target.source.column(name).but(clickhouse_type=it) for name, it in chosen.items()}
    )


def widened(target: Target, needed: NumberTypes) -> Target:
    """Return the target with types that hold both its own values and the needed ones."""
    wider = merged(now := types_of(target), needed)
    changed = (it for it in number_columns(target) if wider[it.target_name] != now[it.target_name])
    return with_columns(target, {it.name: it.but(clickhouse_type=wider[it.target_name]) for it in changed})


def with_columns(target: Target, columns: Mapping[str, Column]) -> Target:
    """Replace some of the target's columns, by Oracle's names."""
    source = target.source.but(columns=tuple(columns.get(it.name, it) for it in target.source.columns))
    return target if source == target.source else target.but(source=source, unshaped=target.in_oracle)


def _with_room_for(whole: int, places: int) -> str:
    rooms = ((it, digits_of(it)) for it in NUMBER_TYPES)
    return next((it for it, room in rooms if room and room[0] >= whole and room[1] >= places), WIDEST)
