"""Searches all that Redoline keeps for a planted value."""

import re
import zlib
from contextlib import suppress

import pyarrow.parquet as pq

from redoline.destinations.clickhouse.client import quote


def tables_with(replica, value):
    """Rows that FINAL or a lightweight delete hides count too, and so does a table's definition."""
    own = f"FROM system.tables WHERE database = '{replica.database}'"
    found = replica.client.rows(f"SELECT name {own} AND position(create_table_query, '{value}')")
    for (name,) in replica.client.rows(f"SELECT name {own} AND engine LIKE '%MergeTree'"):
        found += replica.client.rows(
            f"SELECT '{name}' FROM {replica.database}.{quote(name)} WHERE position(toString(tuple(*)), '{value}') "
            "LIMIT 1 SETTINGS apply_deleted_mask = 0, apply_patch_parts = 0"
        )
    return sorted({re.sub(r"(_[0-9a-f]{16})+.*", "", name) for (name,) in found})


def files_with(folder, value):
    files = (it for it in folder.rglob("*") if it.is_file())
    return [str(it.relative_to(folder)) for it in files if any(value.encode() in part for part in _contents(it))]


def _contents(file):
    """The bytes as they are, since SQLite's free pages count too, and whatever is compressed in them."""
    content = file.read_bytes()
    yield content
    if content.startswith(b"PAR1"):
        yield str(pq.ParquetFile(file).read().to_pylist()).encode()
    for start in (found.start() for found in re.finditer(b"\x78\x9c", content)):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(content[start : start + 4000])
