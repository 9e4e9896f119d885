"""Shares the one Oracle session that is reserved for the writer among the coordinator and the table workers."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from redoline.core.errors import TableError
from redoline.pipeline import Pipeline
from redoline.sources.oracle.session import Session

# LogMiner's memory on the server grows for as long as its session lives.
_SESSION_SECONDS = 600
# Most uses of the reserved session end within this time, which is cheaper to wait out than a login.
_WAIT_SECONDS = 0.25


@dataclass
class _Open:
    session: Session
    closing: ExitStack
    is_reserved: bool
    purpose: str = "capture"
    opened_at: float = field(default_factory=time.monotonic)


class SessionPool:
    """Lends the reserved session. While that is out for long, it lends any that `source.max_sessions` has free."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._idle: _Open | None = None
        self._is_reserved_lent = False
        self._changed = threading.Condition()
        # The jobs together leave one session to the coordinator.
        self._job_slots = threading.Semaphore(pipeline.config.source.max_sessions - 1)

    @contextmanager
    def borrow(self, purpose: str = "capture") -> Iterator[Session]:
        it, is_sound = self._take(), False
        try:
            if purpose != it.purpose:
                it.session.use_for(purpose)
                it.purpose = purpose
            yield it.session
            is_sound = True
        except TableError:
            is_sound = True
            raise
        finally:
            self._give_back(it, keeps=is_sound and time.monotonic() < it.opened_at + _SESSION_SECONDS)

    @contextmanager
    def lend_to_job(self, purpose: str, *, is_long: bool = False) -> Iterator[Session]:
        """A job that is expected to take long gets a session of its own, if one is free."""
        with self._job_slots, self._pipeline.spare_sessions(purpose, int(is_long)) as spare, ExitStack() as stack:
            yield spare[0] if spare else stack.enter_context(self.borrow(purpose))

    def close(self) -> None:
        if self._idle:
            self._idle.closing.close()
            self._idle = None

    def _take(self) -> _Open:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._idle or not self._is_reserved_lent, _WAIT_SECONDS)
                idle, self._idle = self._idle, None
                is_reserved, self._is_reserved_lent = not self._is_reserved_lent, True
            if it := idle or self._connect(is_reserved=is_reserved):
                return it

    def _connect(self, *, is_reserved: bool) -> _Open | None:
        with ExitStack() as stack:
            if not is_reserved:
                spare = stack.enter_context(self._pipeline.spare_sessions("capture", 1))
                return _Open(spare[0], stack.pop_all(), is_reserved) if spare else None
            try:
                return _Open(stack.enter_context(self._pipeline.connect_oracle("capture")), stack.pop_all(), True)
            except BaseException:
                self._give_back(None, keeps=False)
                raise

    def _give_back(self, it: _Open | None, *, keeps: bool) -> None:
        """A spare session is kept only while the reserved one is out, since loads wait for it. None is the reserved."""
        if it and not keeps:
            it.closing.close()  # before anybody logs in in its place
        with self._changed:
            surplus = it
            if it is None or it.is_reserved:
                surplus, self._idle, self._is_reserved_lent = self._idle, it if keeps else None, False
            elif keeps and self._is_reserved_lent and not self._idle:
                surplus, self._idle = None, it
            self._changed.notify_all()
        if surplus:
            surplus.closing.close()
