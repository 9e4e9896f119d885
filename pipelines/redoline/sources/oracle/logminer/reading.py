"""Reads one LogMiner pass, and keeps the rows of our tables.

A long pass need not keep them all. It is read in slices, and a transaction that begins and commits within one slice can
be handed over at once, so that ClickHouse works while Oracle does and little is spilled.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from redoline.core.buffers import buffers_of, from_buffers
from redoline.core.changes import Ints, Operation, audit_fields_of
from redoline.core.commits import Commits
from redoline.core.errors import TransientError
from redoline.core.spool import Spool
from redoline.sources.oracle.logminer.text import take_text
from redoline.sources.oracle.logminer.transactions import CONTROLS, Transactions, events_of

# Turns rows of our tables, committed or not, and their SQL into the batch that is spooled.
Prepare = Callable[[pa.RecordBatch, pa.Array], pa.RecordBatch]
SLICE_ROWS = 100_000


@dataclass
class Pass:
    """The result of one LogMiner query: the rows of our tables, and the transactions that they belong to."""

    # The rows of our tables, numbered by `serial` across all passes.
    rows: Spool
    transactions: Transactions
    # The transactions that this pass saw whole, and so delivers.
    commits: Commits


@dataclass
class _Slice:
    # The highest SCN before this slice, and in it. Rows come in SCN order, so it has every row between the two.
    low_scn: int
    high_scn: int
    first_batch: int
    rows: list[pa.RecordBatch] = field(default_factory=list)
    size: int = 0

    def append(self, rows: pa.RecordBatch) -> None:
        self.rows.append(rows)
        self.size += rows.get_total_buffer_size()

    def is_full(self, room: int) -> bool:
        return sum(map(len, self.rows)) >= SLICE_ROWS or self.size > room


class Serials:
    """Gives each row a serial number that is unique across the passes that run in parallel."""

    def __init__(self) -> None:
        self.count, self._lock = 0, threading.Lock()

    def next(self, count: int) -> Ints:
        with self._lock:
            self.count += count
            return np.arange(self.count - count, self.count)


@dataclass
class Reading:
    """Consumes the rows of one pass: it spools those of our tables, and tracks every transaction."""

    spool: Spool
    serials: Serials
    prepare: Prepare
    postponed: Collection[int] = ()
    # Delivers, while the pass is still reading, the transactions that commit after `after_scn`.
    deliver_early: Callable[[Pass], None] | None = None
    after_scn: int = 0

    def __post_init__(self) -> None:
        self._events: list[np.ndarray] = []
        self._skipped: list[Ints] = []
        self._slice = _Slice(0, 0, 0)

    def read(self, batches: Iterator[pa.RecordBatch]) -> tuple[Spool, Transactions]:
        """Return the rows that were not handed over, and all the transactions."""
        # A second thread would be slower: the driver releases the GIL for each packet, and each would wake that thread.
        for batch in _whole_statements(batches):
            self._keep(batch)
        if self.deliver_early and self._slice.first_batch:
            self._hand_over(self.deliver_early)
        for rows in self._slice.rows:
            self.spool.append(rows)
        return self.spool, Transactions(self._events, self._skipped)

    def _keep(self, batch: pa.RecordBatch) -> None:
        if self.deliver_early and self._slice.is_full(self.spool.memory_bytes // 2):
            self._hand_over(self.deliver_early)
        serials = self.serials.next(len(batch))
        transactions = batch["slot"].to_numpy() << 32 | batch["sequence"].to_numpy()
        is_control = np.isin(batch["operation"].to_numpy(), CONTROLS)
        events = events_of(batch, serials, transactions, is_control)
        if self.postponed:  # their changes are left out, so they must never count as seen whole
            is_start = events["operation"] == Operation.START
            events = events[~is_start | ~np.isin(events["transaction"], [*self.postponed])]
        self._events.append(events)
        self._skipped.append(np.unique(transactions[batch["skips"].to_numpy() != 0]))
        self._slice.high_scn = max(self._slice.high_scn, int(batch["scn"].to_numpy().max()))
        if len(ours := np.flatnonzero(~is_control & np.asarray(batch["table"].is_valid()))):
            kept = {name: batch[name] for name in ("scn", "table", "rowid", *audit_fields_of(batch))}
            kept |= {name: batch[name].to_numpy().astype(np.int16) for name in ("operation", "undo", "status")}
            rows = take(pa.record_batch(kept | {"serial": serials, "transaction": transactions}), ours)
            keep = self._slice.append if self.deliver_early else self.spool.append
            keep(self.prepare(rows, take_text(batch["sql"], ours)))

    def _hand_over(self, deliver: Callable[[Pass], None]) -> None:
        done = self._slice
        self._slice = _Slice(done.high_scn, done.high_scn, len(self._events))
        transactions = Transactions(self._events[done.first_batch :], self._skipped[done.first_batch :])
        commits = transactions.to_deliver(transactions.within(done.low_scn, done.high_scn, self.after_scn))
        for rows in done.rows:
            ids = transactions.identify(rows)
            if len(later := np.flatnonzero(commits.find(ids) < 0)):
                self.spool.append(take(rows, later))
        if commits:
            deliver(Pass(Spool.holding(done.rows), transactions, commits))


def _whole_statements(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join the statements that LogMiner cut into rows of 4,000 bytes."""
    unfinished = None
    for batch in batches:
        if unfinished:
            batch = pa.concat_batches([unfinished, batch])
        ends = np.flatnonzero(batch["continues"].to_numpy() == 0) + 1
        finished = ends[-1] if len(ends) else 0
        unfinished = batch.slice(finished)
        if finished:
            yield batch if len(ends) == len(batch) else _join(batch, np.r_[0, ends])
    if unfinished:
        raise TransientError(
            f"LogMiner's rows ended in the middle of a statement at SCN {unfinished['scn'][0]}.",
            remedy="Run again. If it persists, check the archived log that holds this SCN.",
        )


def _join(batch: pa.RecordBatch, bounds: Ints) -> pa.RecordBatch:
    # The pieces already lie side by side, so dropping the offsets between them joins them.
    offsets, data = buffers_of(batch["sql"].fill_null(""))
    statements = from_buffers(pa.string(), offsets[bounds], data)
    return batch.drop_columns("sql").take(bounds[:-1]).append_column("sql", statements)


def take(rows: pa.RecordBatch, ascending: Ints) -> pa.RecordBatch:
    return rows if len(ascending) == len(rows) else rows.take(ascending)
