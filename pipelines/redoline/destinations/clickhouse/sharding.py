"""Which shard a row belongs to, worked out here just as ClickHouse does for the Distributed table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from redoline.core.table import Column, Kind
from redoline.destinations.clickhouse.sql import quote
from redoline.destinations.clickhouse.types import bare, column_type

Hashes = NDArray[np.uint64]

# ClickHouse's intHash64 is MurmurHash3's finalizer, applied after an XOR with this salt.
_SALT = np.uint64(0x4CF2D2BAAE6DA887)
_MULTIPLIERS = np.array([0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53], np.uint64)
_TICKS = {"s": 0, "us": 6, "ns": 9}
# Stands for the type of a column that may be widened. Only its whole part is hashed, so that no row then moves.
_ANY_NUMBER = "Number"


class ShardKey:
    """A hash of some columns that are never NULL. Without any, every row goes to the first shard."""

    def __init__(self, columns: Sequence[Column] = ()) -> None:
        self._types = {
            it.target_name: _ANY_NUMBER if it.kind is Kind.NUMBER and it.clickhouse_type else bare(column_type(it))
            for it in columns
        }

    @property
    def sql(self) -> str:
        sql = "toUInt64(0)"
        for name, kind in self._types.items():
            if term := _as_number(quote(name), kind):
                sql = f"intHash64(bitXor({sql}, toUInt64({term})))"
        return sql

    def hashes_like(self, other: "ShardKey", renames: Mapping[str, str]) -> bool:
        """Tell whether each row has the same hash under both. `renames` gives the other's names for our columns."""
        mine = [(renames.get(name), _family(kind)) for name, kind in self._types.items()]
        return mine == [(name, _family(kind)) for name, kind in other._types.items()]

    def split(self, rows: pa.RecordBatch, weights: Sequence[int]) -> list[pa.RecordBatch]:
        """Return each shard's rows, in their order. The rows must be as `storable` gives them."""
        hashes: Hashes = np.zeros(len(rows), np.uint64)
        for name, kind in self._types.items():
            if _family(kind):
                hashes = _mixed(hashes ^ _numbers(rows[name], kind))
        shards = np.repeat(np.arange(len(weights)), weights)[hashes % np.uint64(sum(weights))]
        return [rows.filter(shards == number) for number in range(len(weights))]


def _family(kind: str) -> str:
    """Types of one family give a value the same number. A type that has none is left out of the hash."""
    name, _, arguments = kind.removesuffix(")").partition("(")
    if name == "Decimal":
        scale = int(arguments.split(",")[1])
        return f"scale {scale}" if scale else "whole"
    if name in (_ANY_NUMBER, "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"):
        return "whole"
    return name if name in ("String", "DateTime64") else ""


def _as_number(name: str, kind: str) -> str | None:
    if kind == _ANY_NUMBER:
        return f"reinterpretAsInt64(toDecimal256({name}, 0))"
    if kind == "String":
        return f"toUInt32(javaHash({name}))"
    if kind.startswith("DateTime64"):
        scale = int(kind.removeprefix("DateTime64(")[0])
        return f"intDiv(reinterpretAsInt64({name}), {10**scale})"
    if kind.startswith("Decimal"):
        is_narrow = int(kind.removeprefix("Decimal(").split(",")[0]) <= 9
        return f"reinterpretAsInt{32 if is_narrow else 64}({name})"
    return name if _family(kind) else None


def _numbers(values: pa.Array, kind: str) -> Hashes:
    if kind == "String":
        return _java_hashes(values.cast(pa.binary()))
    if pa.types.is_timestamp(values.type):
        values = pc.divide(values.view(pa.int64()), 10 ** _TICKS[values.type.unit])
    if kind == _ANY_NUMBER and pa.types.is_decimal(values.type):
        values = values.cast(pa.decimal256(76, 0), safe=False)
    if pa.types.is_decimal(values.type):  # the low 64 bits of its digits
        words = values.type.bit_width // 64
        return np.frombuffer(values.buffers()[1], np.uint64)[values.offset * words :: words][: len(values)]
    return np.asarray(values.to_numpy().astype(np.uint64))


def _java_hashes(values: pa.Array) -> Hashes:
    """Sum each signed byte times 31 to the power of how many follow it."""
    offsets = np.frombuffer(values.buffers()[1], np.int32)[values.offset :][: len(values) + 1]
    data = np.frombuffer(values.buffers()[2] or b"", np.int8)[offsets[0] : offsets[-1]]
    ends, lengths = offsets[1:] - offsets[0], np.diff(offsets)
    powers = np.r_[np.uint32(1), np.cumprod(np.full(lengths.max(initial=0), 31, np.uint32), dtype=np.uint32)]
    terms = data.astype(np.uint32) * powers[np.repeat(ends, lengths) - np.arange(1, len(data) + 1)]
    sums = np.r_[np.uint32(0), np.cumsum(terms, dtype=np.uint32)]
    return np.asarray((sums[ends] - sums[ends - lengths]).astype(np.uint64))


def _mixed(numbers: Hashes) -> Hashes:
    numbers = numbers ^ _SALT
    for multiplier in _MULTIPLIERS:
        numbers = (numbers ^ (numbers >> np.uint64(33))) * multiplier
    return numbers ^ (numbers >> np.uint64(33))
