"""Chooses the type that each column is exported as. ClickHouse's own Arrow output gives many as raw bytes or counts."""

import re
from dataclasses import dataclass

from redoline.destinations.clickhouse.client import literal, quote
from redoline.destinations.clickhouse.reading.sql_text import listed
from redoline.destinations.clickhouse.sql import NAME, masked, unquoted

_POINT = "Tuple(x Float64, y Float64)"
_OF_128_BITS = "Decimal(39, 0)"
_TAGGED = "Tuple(type String, value String)"
_MIXED = ("Variant", "Dynamic", "Geometry")
_LEAVES_AS = {
    **dict.fromkeys(("Int128", "UInt128"), _OF_128_BITS),
    # Arrow's widest decimal has 76 digits, and its times lie within a day.
    **dict.fromkeys(("Int256", "UInt256", "Time", "Time64"), "String"),
    **dict.fromkeys(("UUID", "IPv4", "IPv6", "Enum8", "Enum16", "JSON", "AggregateFunction", "Nothing"), "String"),
    **dict.fromkeys(_MIXED, _TAGGED),
    "Date": "Date32",
    "BFloat16": "Float32",
    "Point": _POINT,
    **dict.fromkeys(("Ring", "LineString", "MultiPoint"), f"Array({_POINT})"),
    **dict.fromkeys(("Polygon", "MultiLineString"), f"Array(Array({_POINT}))"),
    "MultiPolygon": f"Array(Array(Array({_POINT})))",
}


@dataclass(frozen=True)
class Column:
    """A column of a result, with the SQL that converts it for export."""

    name: str
    # The type as DESCRIBE gives it.
    type: str
    # Its strings are bytes.
    is_binary: bool = False
    # It has times of 7 or 8 decimal places beyond 1677 to 2262, which Arrow cannot count in nanoseconds.
    has_far_times: bool = False

    def holds(self, pattern: str) -> bool:
        return bool(re.search(rf"\b(?:{pattern})", masked(self.type)))

    @property
    def outer_type(self) -> tuple[str, list[str]]:
        """The type's name and arguments, without wrappers such as Nullable and LowCardinality."""
        name, arguments = _parsed(self.type)
        while name in ("Nullable", "LowCardinality", "SimpleAggregateFunction"):
            name, arguments = _parsed(arguments[-1])
        return name, arguments

    @property
    def is_nested(self) -> bool:
        leaving = _leaving_type(self.type, "UTC", overrides_zones=True)
        return leaving.removeprefix("Nullable(").startswith(("Array", "Map", "Tuple"))

    def value(self, zone: str, *, overrides_zones: bool = False) -> str:
        """Return SQL for the exported value. Times without a zone of their own get `zone`."""
        kind = _leaving_type(self.type, *(("UTC", True) if self.has_far_times else (zone, overrides_zones)))
        # ClickHouse makes a decimal of a 128-bit integer only by way of text.
        steps = [kind.replace(_OF_128_BITS, "String"), kind] if self.holds("U?Int128") else [kind]
        if self.has_far_times:
            steps.append(re.sub(r"DateTime64\([78], 'UTC'\)", "String", kind))
        sql = _tagged(quote(self.name), self.type, 0)
        for step in steps if steps != [self.type] else ():
            sql = f"CAST({sql}, {literal(step)})"
        return sql


def _parsed(kind: str) -> tuple[str, list[str]]:
    name, _, arguments = kind.partition("(")
    return name, listed(arguments[:-1])


def _elements(arguments: list[str]) -> list[tuple[str, str]]:
    """Return each element of a tuple as its name with a space, if it has one, and its type."""
    named = (re.fullmatch(rf"({NAME} )?(.*)", it, re.DOTALL) for it in arguments)
    return [(found[1] or "", found[2]) for found in named if found]


def _leaving_type(kind: str, zone: str, overrides_zones: bool) -> str:
    def inner(it: str) -> str:
        return _leaving_type(it, zone, overrides_zones)

    name, arguments = _parsed(kind)
    match name:
        case "LowCardinality" | "SimpleAggregateFunction":
            return inner(arguments[-1])
        case "Nullable" | "Array" | "Map":
            return f"{name}({', '.join(map(inner, arguments))})"
        case "Nested":
            return inner(f"Array(Tuple({', '.join(arguments)}))")
        case "QBit":
            return inner(f"Array({arguments[0]})")
        case "Tuple":  # Parquet has no empty struct
            elements = ", ".join(label + inner(it) for label, it in _elements(arguments))
            return f"Tuple({elements})" if elements else "String"
        case "DateTime" | "DateTime64":
            scale, *own = ["0", *arguments] if name == "DateTime" else arguments
            return f"DateTime64({scale}, {literal(unquoted(own[0]) if own and not overrides_zones else zone)})"
    return "Int64" if name.startswith("Interval") else _LEAVES_AS.get(name, kind)


def _tagged(sql: str, kind: str, depth: int) -> str:
    """Convert each value whose type varies by row to its type's name and its text, since Parquet has no unions."""
    name, arguments = _parsed(kind)
    item = f"__item{depth}"
    if name in _MIXED:
        type_of = "dynamicType" if name == "Dynamic" else "variantType"
        return f"tuple(toString({type_of}({sql})), ifNull(toString({sql}), ''))"
    if not re.search(rf"\b({'|'.join(_MIXED)})\b", masked(kind)):
        return sql
    match name:
        case "Array" | "Nested":
            element = arguments[0] if name == "Array" else f"Tuple({', '.join(arguments)})"
            return f"arrayMap({item} -> {_tagged(item, element, depth + 1)}, {sql})"
        case "Map":
            return f"mapFromArrays(mapKeys({sql}), {_tagged(f'mapValues({sql})', f'Array({arguments[1]})', depth)})"
        case "Tuple":
            elements = enumerate(_elements(arguments), 1)
            return f"tuple({', '.join(_tagged(f'tupleElement({sql}, {at})', it, depth) for at, (_, it) in elements)})"
        case "Nullable":
            return f"if({sql} IS NULL, NULL, {_tagged(f'assumeNotNull({sql})', arguments[0], depth)})"
    return sql
