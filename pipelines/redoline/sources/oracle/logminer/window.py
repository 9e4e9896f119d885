"""One window of redo: the transactions that committed between two SCNs, whole, in batches."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import EVENT_SCHEMA, Ints, Operation, RedoBatch, audit_fields_of
from redoline.core.commits import Commits
from redoline.core.config.sections import CaptureConfig
from redoline.core.errors import RedoGapError, TableError, UnknownDdlError, UnreadableRedoError
from redoline.core.mined import Miner
from redoline.core.position import Position
from redoline.core.spool import Spool
from redoline.core.table import Table
from redoline.core.times import in_utc
from redoline.sources.oracle.logminer import netting, refusals, reselection
from redoline.sources.oracle.logminer.decode import DecodedStatements
from redoline.sources.oracle.logminer.netting import Fate
from redoline.sources.oracle.logminer.passes import Bounds, Passes
from redoline.sources.oracle.logminer.reading import Pass, take
from redoline.sources.oracle.logminer.text import cut
from redoline.sources.oracle.logminer.transactions import belongs_to_a_transaction


@dataclass(frozen=True)
class Subject:
    """A table that a window is mined for, and how far it has already got."""

    table: Table
    delivered_scn: int
    # The table's DDL is known up to this SCN. The window ends at the next known DDL that affects the table.
    ddl_known_scn: int = 0
    # Redo up to this SCN may predate DDL that `table` already reflects, until the schema history rules that out.
    described_scn: int = 0
    # Set while the table's rows are re-selected by key, because one of its changes could not be read.
    is_reselected: bool = False


class Window:
    """Mines one SCN range for several tables: call `mine`, then read `changes`.

    Tables are named by their index in `subjects`. One in `refused` or `deferred` must keep its old position.
    """

    def __init__(self, subjects: Sequence[Subject], host_zone: str, config: CaptureConfig) -> None:
        self._subjects = subjects
        self._tables = tables = [it.table for it in subjects]
        self._delivered_scns = np.array([it.delivered_scn for it in subjects], np.int64)
        self._ddl_known_scns = np.maximum(self._delivered_scns, [it.ddl_known_scn for it in subjects])
        self._host_zone = host_zone
        self._config = config
        self._has_quotes_in_names = any(map(_has_quotes_in_names, tables))
        self._is_reselected = np.array([it.is_reselected or it.table.is_loosely_logged for it in subjects], np.bool_)
        self._spools: list[Spool] = []
        self._delivering, self._noting = threading.Lock(), threading.Lock()
        self.refused: dict[int, TableError] = {}
        # The tables that a long transaction may have changed. The caller mines them again, without `may_defer`.
        self.deferred: set[int] = set()
        # By table, the latest SCN of a change that may be missing from its batches. Only a repair can make up for it.
        self.unattributed: dict[int, int] = {}
        self.commits = Commits.none()
        # By table, the commit SCNs of each batch.
        self._commit_scns: dict[int, list[pa.Array]] = {}
        # The SCNs of commits that this window found, although they belong to an earlier one.
        self.late_commit_scns: list[int] = []
        self.last_commit_time: datetime | None = None
        # Set if the window lacks a transaction that began below `Bounds.floor_scn`.
        self.gap: RedoGapError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for spool in self._spools:
            spool.close()

    def mine(
        self, miner: Miner, bounds: Bounds, *others: Miner, early: Callable[[int, RedoBatch], None] | None = None
    ) -> Position:
        """Read the window's redo, and return the position that holds once its changes are written.

        A large window gives most of its changes to `early` as it goes, one call at a time but from any thread.
        """
        object_ids = [it.object_id for it in self._tables]
        passes = Passes([miner, *others], bounds, object_ids, self._new_spool, self._prepare)
        self._serials = passes.serials
        self._passes, position = passes.mine(partial(self._deliver, early) if early else None)
        self.commits = commits = passes.commits
        self.late_commit_scns = passes.late_commit_scns
        if passes.unattributed_scns:
            self._note_unattributed(range(len(self._tables)), max(passes.unattributed_scns))
        if commits:
            self.last_commit_time = in_utc(self._host_zone, commits.host_time[[commits.scn.argmax()]])[0].as_py()
        self.gap, self.deferred = passes.gap, passes.deferred
        # A deferred table gets no more batches. Its own pass will find any reason to refuse it.
        for table in self.deferred:
            self._delivered_scns[table] = bounds.end_scn
            self.refused.pop(table, None)
        return position

    def changes(self) -> Iterator[tuple[int, RedoBatch]]:
        """Yield each batch that was not given early, with its table's index."""
        yield from self._changes(self._passes)
        for table, error in self.refused.items():
            if isinstance(error, UnreadableRedoError):
                all_scns = pa.chunked_array(self._commit_scns.get(table, []), pa.int64()).to_numpy()
                error.commit_ranges = refusals.ranges_of(error.commit_scns, all_scns)

    def _deliver(self, early: Callable[[int, RedoBatch], None], mined: Pass) -> None:
        for table, batch in self._changes([mined], is_slice=True):
            with self._delivering:
                early(table, batch)

    def _changes(self, passes: Sequence[Pass], *, is_slice: bool = False) -> Iterator[tuple[int, RedoBatch]]:
        # Only a slice is sure to fit in memory. Anything larger is read twice, first without its values for netting.
        row_count = sum(it.rows.row_count for it in passes)
        held = list(self._committed(passes)) if is_slice else None
        row_changes = (
            take(rows.select(netting.COLUMNS), np.flatnonzero(~self._is_reselected[rows["table"].to_numpy()]))
            for rows in held or self._committed(passes, without=["shape", "literals"])
        )
        fates = netting.fates(row_changes, self._serials.count, self._new_spool, row_count)
        if (is_unmatched := fates & Fate.UNMATCHED != 0).any():  # refuse before yielding a change that was undone
            for rows in held or self._committed(passes, without=["shape", "literals"]):
                unmatched = rows.filter(is_unmatched[rows["serial"].to_numpy()])
                self._refuse(unmatched, refusals.unmatched_undo)
        pieces = reselection.Pieces()
        for rows in held or self._committed(passes):
            if (is_reselected := self._is_reselected[rows["table"].to_numpy()]).any():
                rows = pieces.take_out(rows, is_reselected)
            tables = rows["table"].to_numpy()
            fate = fates[rows["serial"].to_numpy()] | self._is_reselected[tables] * np.uint8(Fate.SURVIVES)
            order = np.flatnonzero(fate & Fate.SURVIVES)
            order = order[np.argsort(tables[order], kind="stable")]
            for places in np.split(order, np.flatnonzero(np.diff(tables[order])) + 1):
                if len(places) and (batch := self._batch_of(table := int(tables[places[0]]), rows, places, fate)):
                    yield table, batch
        for table, commit_scn in pieces.without_a_row():
            self._note_unattributed([table], commit_scn)

    def _prepare(self, rows: pa.RecordBatch, sql: pa.Array) -> pa.RecordBatch:
        tables, scns = rows["table"].to_numpy(), rows["scn"].to_numpy()
        if (is_ddl := rows["operation"].to_numpy() == Operation.DDL).any():
            # DDL takes effect whether or not LogMiner shows a commit for it.
            unknown = rows.append_column("sql", sql).filter(is_ddl & (scns > self._ddl_known_scns[tables]))
            self._refuse(unknown, refusals.unknown_ddl)
            rows, sql = rows.filter(~is_ddl), sql.filter(~is_ddl)
        is_stray = ~belongs_to_a_transaction(rows["transaction"].to_numpy())  # no COMMIT row can match these
        if is_stray.any():
            strays = rows.filter(is_stray & (rows["undo"].to_numpy() == 0))
            self._note_unattributed(strays["table"].unique().to_pylist(), int(scns.max()))
        if self._is_reselected.any():
            rows, sql = self._only_touches(rows, sql)
        is_plain = pc.or_(refusals.is_row_change(rows), self._is_reselected[rows["table"].to_numpy()])
        shapes, literals = cut(sql, quotes_in_names=self._has_quotes_in_names)
        rows = rows.append_column("is_plain", is_plain)
        return rows.append_column("shape", shapes).append_column("literals", literals)

    def _only_touches(self, rows: pa.RecordBatch, sql: pa.Array) -> tuple[pa.RecordBatch, pa.Array]:
        # An undo row can only take back a change of its own transaction, whose row is re-selected anyway.
        is_kept = ~self._is_reselected[rows["table"].to_numpy()] | (rows["undo"].to_numpy() == 0)
        rows, sql = rows.filter(is_kept), sql.filter(is_kept)
        tables, operations = rows["table"].to_numpy(), rows["operation"].to_numpy().copy()
        for table in np.unique(tables[self._is_reselected[tables]]):
            its = tables == table
            operations[its], named = reselection.touches(self._tables[table], operations[its], sql.filter(its))
            sql = pc.replace_with_mask(sql, its, named)
        return _with_column(rows, "operation", operations), sql

    def _committed(self, passes: Sequence[Pass], without: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        """Yield the committed row changes that are not yet delivered, each with its commit. Refuse any other kind."""
        for mined in passes:
            for rows in mined.rows.read(without=without) if mined.commits else ():
                transactions = mined.transactions.identify(rows)
                commit = mined.commits.find(transactions)
                commit_scns = mined.commits.scn[commit]
                is_due = (commit >= 0) & (commit_scns > self._delivered_scns[rows["table"].to_numpy()])
                rows = _with_column(rows, "transaction", transactions)
                rows = rows.append_column("commit_scn", pa.array(commit_scns))
                rows = rows.append_column("host_time", pa.array(mined.commits.host_time[commit]))
                is_plain = np.asarray(rows["is_plain"])
                if (odd := is_due & ~is_plain).any():
                    self._refuse(rows.filter(odd), refusals.odd_rows)
                if rows := take(rows, np.flatnonzero(is_due & is_plain)):
                    yield rows

    def _refuse(self, rows: pa.RecordBatch, reason: Callable[[Table, pa.RecordBatch], TableError | None]) -> None:
        for table in rows["table"].unique().to_pylist():
            if error := reason(self._tables[table], rows.filter(pc.equal(rows["table"], table))):
                self._note_refusal(table, error)

    def _note_refusal(self, table: int, error: TableError) -> None:
        with self._noting:
            self.refused[table] = refusals.combined(self.refused.get(table), error)

    def _note_unattributed(self, tables: Iterable[int], scn: int) -> None:
        with self._noting:
            self.unattributed |= {table: max(scn, self.unattributed.get(table, 0)) for table in tables}

    def _batch_of(self, table: int, rows: pa.RecordBatch, places: Ints, fate: np.ndarray) -> RedoBatch | None:
        # After an unreadable change the rest are still parsed, so that the table learns of all of them at once.
        if table in self.refused and not isinstance(self.refused[table], UnreadableRedoError):
            return None
        rows = take(rows, places)
        self._commit_scns.setdefault(table, []).append(rows["commit_scn"].unique())
        try:
            batch = self._decode(table, rows, fate[places])
        except TableError as error:
            self._note_refusal(table, error)
            return None
        return None if table in self.refused else batch

    def _decode(self, number: int, rows: pa.RecordBatch, fate: np.ndarray) -> RedoBatch:
        subject, table, scns = self._subjects[number], self._tables[number], rows["scn"].to_numpy()
        is_numbered = rows["status"].to_numpy() == refusals.NOT_EXECUTABLE
        if is_numbered.any() and not table.is_loosely_logged:
            if table.stored_count is None:
                raise refusals.unknown_layout(table, scns[is_numbered][0])
            if (scns[is_numbered] <= subject.described_scn).any():
                raise UnknownDdlError(table.name)
        events = {
            "operation": rows["operation"],
            "commit_scn": rows["commit_scn"],
            "commit_time": in_utc(self._host_zone, rows["host_time"].to_numpy()),
            "change_scn": rows["scn"],
            "transaction": rows["transaction"],
            "rowid": rows["rowid"],
            "serial": rows["serial"],
            "first_of_row": fate & Fate.FIRST != 0,
            "last_of_row": fate & Fate.LAST != 0,
        }
        if self._is_reselected[number]:
            statements = DecodedStatements.leniently(table, rows["shape"], rows["literals"])
        else:
            statements = refusals.decoded(table, rows)
        batch = pa.record_batch(events).cast(EVENT_SCHEMA)
        for name in audit_fields_of(rows):
            batch = batch.append_column(name, rows[name])
        return RedoBatch(batch, statements, rows.nbytes)

    def _new_spool(self, sharers: int) -> Spool:
        # Two passes and the netting each get a third of the memory.
        spool = Spool(self._config.spill_after // 3 // sharers, self._config.spill_directory)
        self._spools.append(spool)
        return spool


def _has_quotes_in_names(table: Table) -> bool:
    names = (table.name.owner, table.name.name, *table.column_names, *(it.name_today or "" for it in table.columns))
    return any("'" in name for name in names)


def _with_column(rows: pa.RecordBatch, name: str, values: np.ndarray) -> pa.RecordBatch:
    return rows.set_column(rows.schema.get_field_index(name), name, pa.array(values))
