"""Keeps loads and comparisons within what the DBA allows: `source.heavy_hours` and `source.rows_per_second`."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime

import pyarrow as pa

from redoline.pipeline import Pipeline, log
from redoline.state.records import ReadRate

_LOOK_SECONDS = 5
_BURST_SECONDS = 10


def is_within_heavy_hours(pipeline: Pipeline) -> bool:
    hours = pipeline.config.source.heavy_hours
    return not hours or any(datetime.now(UTC) in it for it in hours)


def await_heavy_hours(pipeline: Pipeline, meanwhile: Callable[[], None], deadline: float = math.inf) -> None:
    hours, has_warned = pipeline.config.source.heavy_hours, False
    while not is_within_heavy_hours(pipeline) and time.monotonic() < deadline:
        if not has_warned:
            has_warned = True
            log.warning("Waiting for `source.heavy_hours`: %s.", ", ".join(it.text for it in hours))
        meanwhile()
        time.sleep(max(0, min(_LOOK_SECONDS, deadline - time.monotonic())))


def rows_in_one_query(pipeline: Pipeline, wanted: int) -> int:
    """Cap a query's rows at a few seconds' worth of the rate limit, since a running query cannot be slowed."""
    return int(min(wanted, (pipeline.config.source.rows_per_second or math.inf) * _BURST_SECONDS))


def limit_rate(pipeline: Pipeline, rows: int, seconds: float) -> None:
    """Sleep as long as the rate limit requires after `rows` were read in `seconds`. All processes share the limit."""
    if rate := pipeline.config.source.rows_per_second:
        with pipeline.locks.hold("reads"):
            last, now = pipeline.state.read_rate(), time.time()
            set_back = max(0, last.noted_at - now)  # how far the clock has been set back since the last read
            next_read_at = max(last.paid_at - set_back, now - seconds) + rows / rate
            pipeline.state.save_read_rate(ReadRate(paid_at=next_read_at, noted_at=now))
        time.sleep(max(0, next_read_at - time.time()))


def rate_limited(pipeline: Pipeline, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    began = time.monotonic()
    for batch in batches:
        limit_rate(pipeline, len(batch), time.monotonic() - began)
        began = time.monotonic()
        yield batch
