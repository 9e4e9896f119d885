"""Runs redo-statements.jsonl, or the file that REDO_CASES names. Its expected values are model-labelled."""

import json
import os
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from redoline.core.table import Kind
from tests.support.redo import decimal_text, decoded, table_of

PATH = Path(os.environ.get("REDO_CASES") or Path(__file__).with_name("redo-statements.jsonl"))
CASES = [json.loads(line) for line in PATH.read_bytes().splitlines() if line.strip()]


def canonical(column, scalar):
    if not scalar.is_valid:
        return None
    match column.kind:
        case Kind.INTEGER | Kind.DECIMAL | Kind.NUMBER:
            return decimal_text(Decimal(scalar.as_py()))
        case Kind.FLOAT32 | Kind.FLOAT64:
            return repr(scalar.as_py())
        case Kind.TIMESTAMP | Kind.INSTANT:
            tick = {"s": 10**9, "us": 1000, "ns": 1}[scalar.type.unit]
            seconds, nanoseconds = divmod(scalar.cast(pa.int64()).as_py() * tick, 10**9)
            clock = (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat(" ")
            return clock if column.oracle_type == "DATE" else f"{clock}.{nanoseconds:09}"
        case Kind.MONTHS:
            years, months = divmod(abs(scalar.as_py()), 12)
            return f"{'-' if scalar.as_py() < 0 else '+'}{years}-{months:02}"
        case Kind.SECONDS:
            days, seconds = divmod(abs(scalar.as_py()), 86400)
            clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:012.9f}"
            return f"{'-' if scalar.as_py() < 0 else '+'}{days} {clock}"
        case Kind.BINARY:
            return scalar.as_py().hex()
    return scalar.as_py()


@pytest.mark.redo_cases
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_statement_gives_its_row_images(case):
    table = table_of({column["name"]: column["type"] for column in case["columns"]}, key=case["key"])
    statements, row = decoded(table, [case["sql_redo"]]), np.arange(1)

    for side in ("before", "after"):
        (given,) = getattr(statements, f"given_{side}")(row, table.column_names)
        columns = [column for column, is_given in zip(table.columns, given, strict=True) if is_given]
        image = getattr(statements, side)(row, [column.name for column in columns])
        assert {it.name: canonical(it, image[it.name][0]) for it in columns} == (case[side] or {})
