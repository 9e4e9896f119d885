"""NUMBER without a precision: a Decimal(76,20), and the whole text beside it if that had to round."""

from decimal import ROUND_HALF_UP, Context, Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redoline.core.errors import TableError
from redoline.core.names import TableName
from redoline.core.table import Table
from redoline.destinations.clickhouse.types import storable
from redoline.sources.oracle.types import column_of

WIDE = Context(prec=200, rounding=ROUND_HALF_UP)
COLUMNS = [column_of(name, "NUMBER", 22, None, None, nullable=True) for name in "AB"]
NUMBERS = st.none() | st.builds(
    lambda digits, exponent: WIDE.scaleb(Decimal(digits), exponent),
    st.integers(-(10**40) + 1, 10**40 - 1) | st.integers(-999, 999),
    st.integers(-130, 15) | st.integers(-25, 0),
)


def store(rows, key=()):
    table = Table(name=TableName("APP", "T"), object_id=1, columns=COLUMNS, key=key)
    batch = pa.record_batch([pa.array(column, pa.string()) for column in zip(*rows, strict=True)], names=["A", "B"])
    return storable(table, batch, range(1, 10000)).to_pylist()


@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1), st.sampled_from(["f", "E"]))
def test_a_number_is_exact_in_its_column_or_beside_it(rows, spelling):
    stored = store([[None if it is None else format(it, spelling) for it in row] for row in rows])
    for row, kept in zip(rows, stored, strict=True):
        rounded = [None if it is None else WIDE.quantize(it, Decimal("1E-20")) for it in row]
        assert [kept["a"], kept["b"]] == rounded
        whole = {
            name: format(WIDE.normalize(it), "f")
            for name, it, near in zip("ab", row, rounded, strict=True)
            if it != near
        }
        assert dict(kept["_exact"]) == whole


@pytest.mark.parametrize(
    ("text", "rounded", "whole"),
    [
        ("-.000000000000000000005", "-1E-20", "-0.000000000000000000005"),
        (".999999999999999999995", "1", "0.999999999999999999995"),
        ("-9.000000000000000000004900", "-9", "-9.0000000000000000000049"),
    ],
)
def test_halves_round_away_from_zero_as_oracle_spells_them(text, rounded, whole):
    assert store([[text, None]]) == [{"a": Decimal(rounded), "b": None, "_exact": [("a", whole)]}]


@pytest.mark.parametrize(
    ("text", "key"), [("1E+56", ()), ("9" * 57, ()), ("~", ()), ("-~", ()), (".000000000000000000001", ("A",))]
)
def test_a_number_too_large_or_a_key_too_fine_is_pointed_out(text, key):
    with pytest.raises(TableError, match="column A") as raised:
        store([["1", "1"], [text, "2"], [None, "3"]], (*key, "B"))

    assert f"a value, {text}," in raised.value.cause
    assert raised.value.cause.endswith("B = 2.")
