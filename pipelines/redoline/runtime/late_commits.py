"""The writer's watch for commits that become readable only after their window. See `redo.commit_digests`."""

import time
from collections.abc import Iterator, Mapping, Sequence

from redoline.core.errors import LoggingGapError, RedoGapError, TableError
from redoline.core.recent_commits import MinedRange, RecentCommits
from redoline.destinations.archive.chain import chains_in
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.pipeline import Pipeline, Sink, log
from redoline.runtime import healing
from redoline.runtime.capture import Outcome
from redoline.runtime.error_policy import Setbacks
from redoline.runtime.table_task import TableTask
from redoline.runtime.task_set import TaskSet
from redoline.sources.oracle.database import Head, written_scns
from redoline.sources.oracle.logminer import commit_digests
from redoline.sources.oracle.logminer.transactions import Commits
from redoline.sources.oracle.mining import LogMiner
from redoline.sources.oracle.session import Session
from redoline.table_errors import TryAgain, as_table_error

# Unless somebody waits for them, the ranges are listed again once the oldest is this old. Each listing costs a pass.
DUE_SECONDS = 40
# Those that are then this old are settled.
SETTLING_SECONDS = 10
# A settled range is listed when its log is closed, and this often until then.
SETTLED_DUE_SECONDS = 600


class LateCommits:
    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink], roster: TaskSet, setbacks: Setbacks) -> None:
        self._pipeline, self._sinks, self._roster, self._setbacks = pipeline, sinks, roster, setbacks
        # The logs are known to be closed up to here, so nothing more can appear in them.
        self._closed_scn = 0

    def note(self, head: Head, window: Outcome) -> None:
        self._closed_scn = max(self._closed_scn, window.closed_scn)
        ranges = [*self._ranges(head), *window.open_ranges]
        for scn in window.late_commit_scns:
            # Either range is due at once and lacks that commit, so the next listing finds it to be late.
            ranges = [it.model_copy(update={"mined_at": 0}) if it.is_settled and it.holds(scn) else it for it in ranges]
            if not any(it.holds(scn) for it in ranges):
                ranges.append(MinedRange(after_scn=scn - 1, end_scn=scn))
        self._keep(head, ranges)

    def recheck(self, session: Session, head: Head) -> None:
        """List the commits of the ranges that are due again, and heal the tables that lack one."""
        ranges, now = self._ranges(head), time.time()
        recent = [it for it in ranges if not it.is_settled]
        is_awaited = not self._roster.recent_commits.are_confirmed_to(self._pipeline.state.goal().scn)
        is_due = any(abs(now - it.mined_at) >= DUE_SECONDS for it in recent)
        due = [it for it in ranges if it.is_settled and self._is_due(it, now)]
        if is_awaited or is_due:
            archived_only = self._pipeline.config.capture.archived_only
            written_scn, _ = written_scns(session, head.identity, head.current_scn, archived_only=archived_only)
            due += [it for it in recent if written_scn > it.furthest_written_scn]
        kept = [it for it in ranges if it not in due]
        for run in _adjoining(due):
            relisted, listed = self._relisted(session, head, run)
            relisted = [it for it in relisted if it.end_scn > self._closed_scn]
            old = [it for it in relisted if it.is_settled or (is_due and abs(now - it.mined_at) >= SETTLING_SECONDS)]
            kept += [it for it in relisted if it not in old]
            for after_scn, end_scn in map(_span, _adjoining(old)):
                kept.append(commit_digests.settled(listed, max(after_scn, self._closed_scn), end_scn))
        self._keep(head, kept)

    def _is_due(self, settled: MinedRange, now: float) -> bool:
        return settled.after_scn < self._closed_scn or abs(now - settled.mined_at) >= SETTLED_DUE_SECONDS

    def _ranges(self, head: Head) -> list[MinedRange]:
        """Return the ranges on record, unless they are of another database or of a later state of this one."""
        recent, latest_scn = self._roster.recent_commits, max(head.current_scn, head.furthest_written_scn)
        return [it for it in recent.ranges if it.end_scn <= latest_scn and recent.database == head.identity]

    def _keep(self, head: Head, ranges: Sequence[MinedRange]) -> None:
        self._roster.recent_commits = RecentCommits(database=head.identity, ranges=_with_settled_joined(ranges))

    def _relisted(self, session: Session, head: Head, run: list[MinedRange]) -> tuple[list[MinedRange], Commits]:
        """Return the ranges as they are now and their commits, or nothing if their logs are gone."""
        after_scn, end_scn = _span(run)
        tasks = [it for it in self._roster.tasks if it.plan.database == head.identity and not it.cursor.gone]
        try:
            miner = LogMiner(session, head.identity, [], self._pipeline.config.capture)
            listed = commit_digests.listed_commits(miner.commits(after_scn, end_scn), after_scn)
            compared = [commit_digests.compared(it, listed) for it in run]
            if late := sum((suspects for _, suspects in compared), Commits.none()):
                self._heal_tables(session, head, tasks, late, listed)
        except (RedoGapError, LoggingGapError):
            for doubted in (it for it in run if not it.is_confirmed):
                # With no sign of a late commit, a table that no repair can compare is not stopped for this.
                for task in (it for it in tasks if it.plan.is_countable(self._pipeline.config)):
                    if self._has_passed(task, doubted.after_scn + 1, doubted.end_scn):
                        cause = "the latest logs were gone before they could be checked for commits that appear late"
                        self._repair(task, cause, (doubted.after_scn + 1, min(task.scn, doubted.end_scn)))
            return [], Commits.none()
        return [now for now, _ in compared], listed

    def _heal_tables(
        self, session: Session, head: Head, tasks: list[TableTask], late: Commits, listed: Commits
    ) -> None:
        tables = {it.plan.target.in_oracle.object_id: it.target_today.in_oracle for it in tasks}
        partition_ids: dict[int, set[int]] = {number: set() for number in tables}
        for it in tasks:
            partition_ids[it.plan.target.in_oracle.object_id].update(it.schema_history.partition_ids)
        config = self._pipeline.config.capture
        miner = LogMiner(session, head.identity, [*tables.values()], config, (), [*partition_ids.values()])
        changed = dict(zip(tables, commit_digests.changed_tables(miner, late, len(tables)), strict=True))
        for task in tasks:
            scns = [it for it in changed[task.plan.target.in_oracle.object_id] if self._has_passed(task, it, it)]
            if scns:
                self._heal(task, min(scns), shares_an_scn=any((listed.scn == scn).sum() > 1 for scn in scns))

    def _heal(self, task: TableTask, scn: int, *, shares_an_scn: bool) -> None:
        # No cursor can go back past its start or DDL that is applied, or into redo that a repair has given up.
        ddl_scn = task.due_step.scn if task.due_step else task.plan.ddl_scn
        may_go_back = scn > max(task.plan.start.scn, ddl_scn, task.floor_scn)
        try:
            with as_table_error(task.route):
                self._void_archive(task, scn)
                # A history numbers the changes of each commit SCN, and completes each change from the earlier ones.
                if may_go_back and (shares_an_scn or task.cursor.lacks_columns):
                    may_go_back = self._forget_changes(task, scn)
        except TableError as error:
            log.warning("%s", error)
            may_go_back = False
        if may_go_back:
            healing.replay(task, scn)
            self._setbacks.hold_up(task, TryAgain())
        else:
            cause = f"the commit at SCN {scn} appeared too late in the redo to be applied"
            self._repair(task, cause, (scn, task.scn))

    def _void_archive(self, task: TableTask, scn: int) -> None:
        if (archive := self._pipeline.archive) and scn <= task.cursor.position.scn:
            for chain in chains_in(archive.of_table(task.route.database, task.route.name)):
                if chain.first_scn <= task.scn:
                    chain.void_from(scn)

    def _forget_changes(self, task: TableTask, scn: int) -> bool:
        """Return whether the table is then fit for a replay."""
        engine = self._engine_of(task)
        if engine.keeps_every_change and self._roster.is_busy(task):
            return False
        task.update(blocks={})
        engine.forget_changes(task.table, scn)
        return True

    def _repair(self, task: TableTask, cause: str, scns: tuple[int, int]) -> None:
        config, cause = self._pipeline.config, f"{task.route.source}: {cause}."
        try:
            with as_table_error(task.route):
                healing.owe_repair_behind_cursor(task, self._engine_of(task), config, cause, scns)
        except TableError as error:
            self._setbacks.hold_up(task, error)

    def _has_passed(self, task: TableTask, first_scn: int, last_scn: int) -> bool:
        """Tell whether the table was to get some commits between these SCNs, and has been mined past them."""
        plan, route = task.plan, task.plan.target.route
        # Rows read from Oracle have all that came before their load began. Those from an earlier table may not.
        may_inherit = task.cursor.is_live and ENGINES[route.engine].keeps_history(route)
        has_older_rows = plan.is_seeded or (may_inherit and plan.is_countable(self._pipeline.config))
        return first_scn <= task.scn and (last_scn > plan.start.scn or has_older_rows)

    def _engine_of(self, task: TableTask) -> Engine:
        return self._sinks[task.plan.target.route.engine].engine_for(task.plan.target)


def _with_settled_joined(ranges: Sequence[MinedRange]) -> tuple[MinedRange, ...]:
    joined: list[MinedRange] = []
    for it in sorted((it for it in ranges if it.is_settled), key=lambda it: it.after_scn):
        if earlier := next((earlier for earlier in joined if earlier.end_scn == it.after_scn), None):
            joined.remove(earlier)
        joined.append(earlier.followed_by(it) if earlier else it)
    return (*joined, *(it for it in ranges if not it.is_settled))


def _span(run: list[MinedRange]) -> tuple[int, int]:
    return run[0].after_scn, max(it.end_scn for it in run)


def _adjoining(ranges: list[MinedRange]) -> Iterator[list[MinedRange]]:
    """Group the ranges that one pass can list without reading any redo between them."""
    run: list[MinedRange] = []
    for it in sorted(ranges, key=lambda it: it.after_scn):
        if run and it.after_scn > max(earlier.end_scn for earlier in run):
            yield run
            run = []
        run.append(it)
    if run:
        yield run
