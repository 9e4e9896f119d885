"""The SCN, the open transactions, and the writing of redo."""

import bisect
import random
import time

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.redo.logs import DESTINATIONS, GROUPS_PER_THREAD, Incarnation, LateCommit, Log, Thread
from redoline_sandbox.oracle.redo.records import BEGINNING, Operation, Record, Transaction
from redoline_sandbox.oracle.storage.anomalies import Anomaly
from redoline_sandbox.oracle.storage.transactions import Xid
from redoline_sandbox.oracle.values.datetimes import SECOND, UNIX_EPOCH

# Past 2^32, so that a reader that keeps SCNs in 32 bits fails at once.
_FIRST_SCN = 5_000_000_000
_PRIVATE_RECORDS = 64
_RECORD_BYTES = 200
_UNDO_SEGMENTS = 4


class Journal:
    """Hands out SCNs, tracks the open transactions and writes their redo to the logs."""

    def __init__(self, seed: int, threads: int, log_size_bytes: int) -> None:
        self.random = random.Random(seed)
        self.log_size_bytes = log_size_bytes
        self.clock_shift = 0
        self.scn = _FIRST_SCN + self.random.randrange(1_000_000)
        self.incarnation = Incarnation(self.random.randrange(10**9, 2 * 10**9), self.scn, self.now(), 1_100_000_000)
        self.logs: list[Log] = []
        self.archive: dict[str, Log] = {}
        self.archiving = True
        self.archiver_held = False
        self.late_commits_held = False
        self.late_commit_scns: list[int] = []
        self.last_redo_seconds = 0.0
        """How often V$THREAD's LAST_REDO_CHANGE# is brought up to date."""
        self.threads = [self._new_thread(number) for number in range(1, threads + 1)]
        self.open_transactions: dict[tuple[int, int], Transaction] = {}
        self._slot_uses: dict[tuple[int, int], int] = {}
        self._shareable_commit_scn = 0
        self._latest_ddl: Transaction | None = None
        self._timeline = [(self.scn, self.now())]

    @property
    def open_threads(self) -> list[Thread]:
        return [thread for thread in self.threads if thread.is_open]

    def now(self) -> int:
        return time.time_ns() + UNIX_EPOCH + self.clock_shift

    def advance(self) -> int:
        """Take a new SCN. No later commit will have it or a lower one."""
        self.scn += 1
        return self.scn

    def time_of(self, scn: int) -> int:
        if not self._timeline[0][0] <= scn <= self.scn:
            raise OracleError(8181, "specified number is not a valid system change number")
        return self._timeline[bisect.bisect_right(self._timeline, scn, key=lambda entry: entry[0]) - 1][1]

    def scn_at(self, moment: int) -> int:
        if moment > self.now():
            raise OracleError(8186, "invalid timestamp specified")
        index = bisect.bisect_right(self._timeline, moment, key=lambda entry: entry[1])
        if not index:
            raise OracleError(8180, "no snapshot found based on specified time")
        return self._timeline[index - 1][0]

    def begin(self, user: str, thread: int, container: str | None, chance: random.Random | None = None) -> Transaction:
        chance = chance or self.random
        # Few slots are in play, so that they are soon reused.
        place = ((thread - 1) * _UNDO_SEGMENTS + chance.randint(1, _UNDO_SEGMENTS), chance.randrange(4))
        while place in self.open_transactions:
            place = (place[0], place[1] + 1)
        self._slot_uses[place] = self._slot_uses.get(place, 1000) + 1
        transaction = Transaction(Xid(*place, self._slot_uses[place]), user, thread, container)
        transaction.private_redo = [] if chance.random() < 0.75 else None
        transaction.vague_undo = chance.random() < 0.2
        transaction.rare_spelling = chance.random() < 0.1
        self.open_transactions[place] = transaction
        if chance.random() < 0.1:
            self._publish(Record(Operation.START, BEGINNING, scn=self.advance(), time=self.now()), thread)
        self.write(Record(Operation.START, transaction), chance=chance)
        transaction.start_scn, transaction.start_time = transaction.last_scn, self.now()
        return transaction

    def write(
        self, record: Record, *, size: int = 0, beside: Record | None = None, chance: random.Random | None = None
    ) -> None:
        """Log a change. With `beside`, it shares that record's SCN and address, as in an array operation."""
        transaction = record.transaction
        thread = self.threads[transaction.thread - 1]
        if beside and beside.scn >= thread.current.first_scn:
            record.scn, record.time, record.address = beside.scn, beside.time, beside.address
        else:
            self.scn += (chance or self.random).random() < 0.5
            thread.address += 1
            record.scn, record.time, record.address = self.scn, self.now(), thread.address
        transaction.last_scn = record.scn
        record.sequence = transaction.records_written = transaction.records_written + 1
        if record.operation is Operation.DDL:
            self._latest_ddl = transaction
        thread.current.size += _RECORD_BYTES + size
        if transaction.private_redo is None:
            self._publish(record, transaction.thread)
        else:
            transaction.private_redo.append(record)
            if len(transaction.private_redo) > _PRIVATE_RECORDS:
                self.flush(transaction)
        if thread.current.size > self.log_size_bytes:
            self.switch(thread)

    def flush(self, transaction: Transaction) -> None:
        """Private redo reaches the log late, under the SCNs it was made with."""
        for record in transaction.private_redo or ():
            self._publish(record, transaction.thread)
        transaction.private_redo = None

    def end(self, transaction: Transaction, operation: Operation) -> None:
        is_late = Anomaly.LATE_COMMIT in transaction.anomalies and transaction is not self._latest_ddl
        if not (is_late := is_late and operation is Operation.COMMIT):
            self.flush(transaction)
        # Transactions that overlapped may commit at one SCN, as long as nobody has taken a later one.
        overlapped = transaction.last_scn < self._shareable_commit_scn == self.scn
        self._shareable_commit_scn = self.scn if overlapped else self.advance()
        thread = self.threads[transaction.thread - 1]
        thread.address += 1
        thread.current.size += _RECORD_BYTES
        now = self.now()
        record = Record(operation, transaction, scn=self.scn, time=now, address=thread.address)
        record.sequence = transaction.records_written + 1
        if is_late:
            thread.late_commits.append(LateCommit([*(transaction.private_redo or ()), record]))
            self.late_commit_scns.append(record.scn)
            transaction.private_redo = None
        else:
            self._publish(record, thread.number)
        if operation is Operation.COMMIT:
            transaction.commit_scn = self.scn
            thread.user_commits += transaction.user != "SYS" and transaction is not self._latest_ddl
        transaction.open = False
        del self.open_transactions[transaction.xid[:2]]
        if now - self._timeline[-1][1] > SECOND // 100:
            self._timeline.append((self.scn, now))

    def _publish(self, record: Record, thread_number: int) -> None:
        thread = self.threads[thread_number - 1]
        if thread.unwritten is not None:
            thread.unwritten.append(record)
            return
        thread.current.add(record)
        if record.scn > thread.last_redo_scn:
            thread.last_redo_scn, thread.last_redo_time = record.scn, record.time
            if thread.late_commits and not self.late_commits_held:
                self._write_late_commits(thread, [each for each in thread.late_commits if each.is_passed])

    def report_last_redo(self, thread: Thread) -> tuple[int, int]:
        """Return the SCN and the time of the thread's latest redo, as V$THREAD shows them.

        A late commit is as late as it can be: it is written only by the first write after a client has seen it passed.
        """
        if time.monotonic() >= thread.reported_at + self.last_redo_seconds:
            thread.reported_at, thread.reported_redo = time.monotonic(), (thread.last_redo_scn, thread.last_redo_time)
            for each in thread.late_commits:
                each.is_passed = each.records[-1].scn < thread.last_redo_scn
        return thread.reported_redo

    def hold_late_commits(self, *, held: bool) -> None:
        self.late_commits_held = held
        for thread in () if held else self.threads:
            self._write_late_commits(thread, thread.late_commits)

    def _write_late_commits(self, thread: Thread, due: list[LateCommit]) -> None:
        thread.late_commits = [each for each in thread.late_commits if each not in due]
        for record in (record for each in due for record in each.records):
            self._publish(record, thread.number)

    def hold_writer(self, thread: Thread, *, held: bool) -> None:
        unwritten, thread.unwritten = thread.unwritten, None
        for record in unwritten or ():
            self._publish(record, thread.number)
        thread.unwritten = [] if held else None

    def close_thread(self, thread: Thread, *, disable: bool) -> None:
        self._write_late_commits(thread, thread.late_commits)
        self.hold_writer(thread, held=False)
        if thread.is_open:
            thread.is_open, thread.closed_scn = False, self.advance()
        if disable and thread.is_enabled:
            self._archive(self._close_current(thread))
            thread.is_enabled, thread.disable_scn = False, self.scn

    def open_thread(self, thread: Thread) -> None:
        if not thread.is_enabled:
            thread.is_enabled, thread.enable_scn = True, self.advance()
            self._begin_log(thread)
        elif not thread.is_open:
            self.switch(thread)
        thread.is_open = True

    def add_thread(self) -> None:
        self.advance()
        self.threads.append(self._new_thread(len(self.threads) + 1))

    def switch(self, thread: Thread) -> None:
        if thread.is_enabled:
            self._close_current(thread)
            self._begin_log(thread)

    def _begin_log(self, thread: Thread) -> None:
        thread.online.append(self._new_log(thread.number, thread.current.sequence + 1))
        if len(thread.online) > GROUPS_PER_THREAD:
            # Oracle would stall here until the archiver caught up.
            self._archive(thread.online.pop(0))
        self.run_archiver()

    def _close_current(self, thread: Thread) -> Log:
        for transaction in self.open_transactions.values():
            if transaction.thread == thread.number:
                self.flush(transaction)
        self._write_late_commits(thread, thread.late_commits)
        self.hold_writer(thread, held=thread.unwritten is not None)
        thread.current.next_scn = thread.last_redo_scn = self.advance()
        thread.current.next_time = thread.last_redo_time = self.now()
        return thread.current

    def run_archiver(self) -> None:
        if not self.archiver_held:
            for thread in self.threads:
                for log in thread.online[:-1]:
                    self._archive(log)

    def _archive(self, log: Log) -> None:
        if self.archiving and not log.archived:
            log.archived = True
            self.archive.update({log.archive_name(destination): log for destination in DESTINATIONS})

    def purge(self, *, keep_listed: bool) -> None:
        """Overwrite every online log, then remove every archived one."""
        for thread in self.threads:
            for _ in range(GROUPS_PER_THREAD):
                self.switch(thread)
        self.purge_archive(keep_listed=keep_listed)

    def purge_archive(self, *, keep_listed: bool) -> None:
        for log in self.logs:
            if log.archived:
                log.missing, log.deleted = True, log.deleted or not keep_listed
            if log not in self.threads[log.thread - 1].online:
                log.records = []

    def reincarnate(self, dbid: int) -> None:
        """OPEN RESETLOGS: sequences start again at 1, and the old incarnation's archives stay listed."""
        for thread in self.threads:
            self._close_current(thread)
            for log in thread.online:
                self._archive(log)
        self.incarnation = Incarnation(dbid, self.advance(), self.now(), self.incarnation.resetlogs_id + 1)
        self.threads = [self._new_thread(thread.number) for thread in self.threads]

    def _new_thread(self, number: int) -> Thread:
        return Thread(number, [self._new_log(number, 1)], self.scn, self.now(), enable_scn=self.scn)

    def _new_log(self, thread: int, sequence: int) -> Log:
        self.logs.append(Log(self.incarnation, thread, sequence, self.scn, self.now()))
        return self.logs[-1]
