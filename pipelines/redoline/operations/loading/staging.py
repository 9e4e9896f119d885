"""Fills a new load's stage with rows that come in one stream: from Oracle, from files or from the archive."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import pyarrow as pa

from redoline.core.background import WRITING_THREADS, gathered, in_background
from redoline.core.errors import ClickHouseError
from redoline.core.owner import Owner
from redoline.destinations.clickhouse.client import quoted
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.new_load import create_load
from redoline.destinations.clickhouse.tables import Tables, stage_table

_MOST_BYTES_OF_KEYS = 2**29


@contextmanager
def new_stage(engine: Engine, owner: Owner) -> Iterator[str]:
    """Yield a new load's id, and drop its stage on failure. The caller must hold the table's plan lock."""
    load_id = create_load(Tables(engine.client, owner), engine.target)
    try:
        yield load_id
    except Exception:
        route = engine.target.route
        with suppress(ClickHouseError):  # then the next load drops it
            for table in Tables(engine.client, owner).own_tables([route.database], f"{route.id}_{load_id}"):
                engine.client.drop(table.ref)
        raise


def write_rows(
    engine: Engine,
    load_id: str,
    batches: Iterable[pa.RecordBatch],
    shaped: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda rows: rows,
    on_rows: Callable[[int], None] = lambda _: None,
) -> int:
    """Return how many rows were written. They are shaped in the writing threads, so that fetching need not wait."""
    stage, counts = stage_table(engine.target.route, load_id), []

    def write(group: list[pa.RecordBatch]) -> None:
        engine.write_rows(stage, rows := list(map(shaped, group)))
        counts.append(count := sum(map(len, rows)))
        on_rows(count)

    with in_background(WRITING_THREADS) as submit:
        for group in gathered(batches, lambda it: it.nbytes):
            submit(partial(write, group))
    return sum(counts)


def keys_in_stage(engine: Engine, load_id: str) -> int:
    """Count the distinct keys, to detect duplicate or expired rows. The stage must have no changes yet."""
    key = quoted(it.target_name for it in engine.target.identity)
    groups = f"SELECT 1 FROM {stage_table(engine.target.route, load_id).sql} GROUP BY {key}"
    # Hashing takes a quarter of the time that merging the parts in order does, and works with any sorting key.
    spilling = f"max_bytes_before_external_group_by = {_MOST_BYTES_OF_KEYS}"
    return engine.client.total(f"SELECT count() FROM ({groups}) SETTINGS {spilling}")
