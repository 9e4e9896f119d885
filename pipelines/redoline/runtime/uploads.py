"""Holds each table's mined changes until the upload policy says to write them.

Tables are written side by side. One table's flushes follow each other, and its cursor moves at the end of each.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import numpy as np

from redoline.core.background import in_background
from redoline.core.changes import ChangeBatch
from redoline.core.errors import BacklogError, TableError, TransientClickHouseError
from redoline.core.position import Position
from redoline.core.tally import Flush, Tally
from redoline.destinations.clickhouse.delivery import Delivery
from redoline.destinations.clickhouse.mutations import MutationPending
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.recording import Recording, may_record
from redoline.runtime.table_task import TableTask
from redoline.table_errors import as_table_error

Submit = Callable[[Callable[[], None]], None]
# Steps begin about `poll_seconds` apart, and one that is a hair early must not put a flush off to the next.
_EARLY = 0.95
_OUT_OF_MEMORY = 241
_NOTHING = Tally()


@dataclass
class Outbox:
    """One table's changes since its cursor."""

    task: TableTask
    # Made with its first changes.
    delivery: Delivery | None = None
    recording: Recording | None = None
    unsent: list[ChangeBatch] = field(default_factory=list)
    unsent_events: int = 0
    unsent_size: int = 0
    events: int = 0
    tally: Tally = _NOTHING
    # Its inserts may overlap, and each counts.
    write_seconds: list[float] = field(default_factory=list)
    first_commit_time: float = math.inf
    # Set once some are sent. The rest then follow at the end of the window.
    is_due: bool = False
    # What the cursor becomes.
    position: Position | None = None
    fresh_as_of: datetime | None = None
    error: TableError | BacklogError | None = None

    @property
    def is_parked(self) -> bool:
        """Tell whether its flush waits for a mutation. It takes no more changes, and each later flush looks again."""
        return isinstance(self.error, MutationPending)

    def count(self, changes: ChangeBatch) -> None:
        self.events += len(changes)
        self.tally += changes.tally
        self.first_commit_time = min(self.first_commit_time, changes.event("commit_time").view(np.int64).min())

    def acknowledge(self) -> None:
        """Move the cursor, once all is written."""
        task, cursor, now = self.task, self.task.cursor, datetime.now(UTC)
        if self.events and self.position:
            flush = Flush(
                first_scn=cursor.position.scn + 1,
                last_scn=self.position.scn,
                acknowledged_at=now,
                lag_seconds=round(max(0, now.timestamp() - self.first_commit_time), 1),
                tally=self.tally + Tally(write_seconds=sum(self.write_seconds)),
            )
            task.update(changes=cursor.changes + self.events, totals=cursor.totals + flush.tally, last_flush=flush)
        task.update(
            position=self.position,
            fresh_as_of=self.fresh_as_of or cursor.fresh_as_of,
            chain=self.recording.chain if self.recording and may_record(task) else None,
            paused=None,
            loss=None,
            is_stuck=False,
            slowed=None,
        )


class Uploads:
    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink]) -> None:
        self._config = config = pipeline.config
        self._archive = pipeline.archive
        self._policy = config.upload
        self._most_held = config.capture.spill_after
        self._sinks = sinks
        # By load id.
        self._outboxes: dict[str, Outbox] = {}
        self._flushed_at: dict[str, float] = {}
        self._held = 0
        self._began = time.monotonic()

    @property
    def parked(self) -> set[str]:
        return {load_id for load_id, it in self._outboxes.items() if it.is_parked}

    def begin_step(self, tasks: Sequence[TableTask]) -> None:
        """Move the followers on to where they have been mined."""
        self._began = time.monotonic()
        by_load = {it.plan.load_id: it for it in tasks}
        for load_id, outbox in list(self._outboxes.items()):
            if (task := by_load.get(load_id)) and outbox.position:
                outbox.task, task.position = task, outbox.position
            else:
                self.discard(outbox.task)

    def has_sent(self, task: TableTask) -> bool:
        """Tell whether some changes from beyond the table's cursor have gone to ClickHouse."""
        return (outbox := self._outboxes.get(task.plan.load_id)) is not None and outbox.is_due

    def discard(self, task: TableTask) -> None:
        """Forget what is not written. It will be mined again."""
        if outbox := self._outboxes.pop(task.plan.load_id, None):
            self._held -= outbox.unsent_size
        task.position = task.cursor.position

    def discard_all(self) -> None:
        self._outboxes.clear()
        self._held = 0

    @contextmanager
    def adding(self, before_writing: Callable[[], object]) -> Iterator[Callable[[TableTask, ChangeBatch], None]]:
        """Give a function that takes one window's changes, and sends those of any table that has enough."""
        has_sent = False

        def add(task: TableTask, changes: ChangeBatch) -> None:
            nonlocal has_sent
            if task.is_stopped:
                return
            outbox = self._outbox_of(task)
            outbox.delivery = outbox.delivery or self._delivery_for(task)
            outbox.unsent.append(changes)
            outbox.count(changes)
            outbox.unsent_events += len(changes)
            outbox.unsent_size += changes.size
            self._held += changes.size
            full = (
                [outbox]
                if outbox.unsent_events >= self._policy.events or outbox.unsent_size >= self._policy.size
                else []
            )
            for it in list(self._outboxes.values()) if self._held > max(self._most_held, self._policy.size) else full:
                if not has_sent:
                    has_sent = True
                    before_writing()
                self._send(it, submit)

        with in_background(self._policy.threads) as submit:
            yield add

    def reach(self, task: TableTask, position: Position, fresh_as_of: datetime | None, tally: Tally | None) -> None:
        """Note that all the table's changes up to here have been added."""
        outbox = self._outbox_of(task)
        outbox.position = task.position = position
        outbox.fresh_as_of = fresh_as_of or outbox.fresh_as_of
        if tally:
            outbox.tally += tally

    def due(self, is_awaited: Callable[[TableTask], bool]) -> list[Outbox]:
        latest = self._began - self._policy.interval_seconds * _EARLY
        return [
            it
            for load_id, it in self._outboxes.items()
            if it.is_due or not it.events or is_awaited(it.task) or self._flushed_at.get(load_id, latest) <= latest
        ]

    def flush(self, outboxes: Sequence[Outbox]) -> None:
        """Write all that these hold. Each then has an error, or is parked, or is acknowledged."""
        # A reload and the table that it replaces share a query id, so ClickHouse would refuse one beside the other.
        self._flush_side_by_side([it for it in outboxes if not it.task.is_replacing])
        if reloads := [it for it in outboxes if it.task.is_replacing]:
            self._flush_side_by_side(reloads)

    def _flush_side_by_side(self, outboxes: Sequence[Outbox]) -> None:
        with in_background(self._policy.threads) as submit:
            for outbox in outboxes:
                if outbox.is_parked:
                    outbox.error = None
                if outbox.events:
                    self._flushed_at[outbox.task.plan.load_id] = self._began
                    self._send(outbox, submit, then_finish=True)
        for outbox in outboxes:
            if not outbox.is_parked:
                self._outboxes.pop(outbox.task.plan.load_id, None)

    def _outbox_of(self, task: TableTask) -> Outbox:
        if task.plan.load_id not in self._outboxes:
            archive = self._archive if may_record(task) else None
            recording = Recording(archive, self._config, task) if archive else None
            self._outboxes[task.plan.load_id] = Outbox(task, recording=recording)
        return self._outboxes[task.plan.load_id]

    def _delivery_for(self, task: TableTask) -> Delivery:
        plan = task.plan
        engine = self._sinks[plan.target.route.engine].engine_for(plan.target)
        engine.may_lack_rows = not plan.is_countable(self._config) or task.cursor.awaits_repair
        return Delivery(engine, plan.load_id, task.table)

    def _send(self, outbox: Outbox, submit: Submit, *, then_finish: bool = False) -> None:
        if outbox.unsent or then_finish:
            submit(partial(_write, outbox, outbox.unsent, then_finish=then_finish))
            self._held -= outbox.unsent_size
            outbox.unsent, outbox.unsent_events, outbox.unsent_size, outbox.is_due = [], 0, 0, True


def _write(outbox: Outbox, batches: list[ChangeBatch], *, then_finish: bool) -> None:
    if outbox.error or outbox.task.is_stopped or not outbox.delivery:
        return
    began = time.monotonic()
    try:
        with as_table_error(outbox.task.route):
            outbox.delivery.write(batches)
            if outbox.recording:
                outbox.recording.write(batches)
            if then_finish:
                outbox.delivery.finish()
                if outbox.recording and outbox.position and may_record(outbox.task):
                    outbox.recording.finish(outbox.position, outbox.fresh_as_of)
        outbox.write_seconds.append(time.monotonic() - began)
    except (TableError, BacklogError) as error:
        outbox.error = error
    except TransientClickHouseError as error:
        if error.code != _OUT_OF_MEMORY:
            raise
        # One table's statement may be the cause, and must not stop the rest.
        outbox.error = BacklogError(error.code, error.cause, remedy=error.remedy)
