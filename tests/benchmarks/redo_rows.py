"""Makes LogMiner's rows for ORDERS in bulk, spelled as they are when the table logs all its columns."""

import string
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.mined import MINED_SCHEMA

START_SCN = 5_000_000_000
HOST_TIME = 1_800_000_000
_TABLE = '"APP"."ORDERS"'
_ROWID_DIGITS = np.frombuffer((string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/").encode(), "u1")


def mined(transaction: int | np.ndarray, **given: object) -> pa.RecordBatch:
    """Build a batch from arrays and constants. Every flag is 0."""
    values = dict.fromkeys(MINED_SCHEMA.names, 0) | {"host_time": HOST_TIME, "table": None, "rowid": "A" * 18}
    values |= {"sql": None, "slot": transaction >> 32, "sequence": transaction % 2**32, **given}
    columns = [
        value if isinstance(value, pa.Array | np.ndarray) else pa.repeat(pa.scalar(value, kind), len(values["scn"]))
        for value, kind in zip(values.values(), MINED_SCHEMA.types, strict=True)
    ]
    return pa.record_batch(columns, schema=MINED_SCHEMA)


def between(batches: Iterable[pa.RecordBatch], after: int, end: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        scns = batch["scn"].to_numpy()
        first, last = np.searchsorted(scns, [after, end], side="right")
        if first < last:
            yield batch.slice(first, last - first)


def rowids(keys: np.ndarray) -> pa.Array:
    """One object and one file, with 64 rows to a block."""
    digits = np.tile(np.frombuffer(b"AAAR3sAAEAAAAAAAAA", "u1"), (len(keys), 1))
    digits[:, 9:15] = _ROWID_DIGITS[keys[:, None] >> np.arange(36, 0, -6) & 63]
    digits[:, 17] = _ROWID_DIGITS[keys & 63]
    return pa.array(digits.view("S18").ravel()).cast(pa.string())


def inserts(rows: pa.RecordBatch) -> pa.Array:
    names = ",".join(f'"{name}"' for name in rows.schema.names)
    values = pc.binary_join_element_wise(*map(_literals, rows.columns), ",")
    return _joined(f"insert into {_TABLE}({names}) values (", values, ")")


def updates(rows: pa.RecordBatch, written: pa.RecordBatch) -> pa.Array:
    return _joined(f"update {_TABLE} set ", _terms(written, ", "), " where ", _terms(rows, " and "))


def deletes(rows: pa.RecordBatch) -> pa.Array:
    return _joined(f"delete from {_TABLE} where ", _terms(rows, " and "))


def _terms(rows: pa.RecordBatch, separator: str) -> pa.Array:
    terms = (_joined(f'"{name}" = ', _literals(rows[name])) for name in rows.schema.names)
    return pc.binary_join_element_wise(*terms, separator)


def _literals(values: pa.Array) -> pa.Array:
    text = values.cast(pa.string())
    if pa.types.is_timestamp(values.type):
        return _joined("TO_DATE(' ", text, "', 'SYYYY-MM-DD HH24:MI:SS')")
    return _joined("'", text, "'")


def _joined(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")
