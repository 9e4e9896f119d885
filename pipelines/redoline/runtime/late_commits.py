"""The writer's watch for commits that become readable only after their window. See `logminer.commit_digests`."""

import time
from collections.abc import Sequence
from itertools import product

from redoline.core.commits import Commits
from redoline.core.errors import LoggingGapError, RedoGapError, TableError
from redoline.core.recent_commits import LateCommit, MinedRange, RecentCommits
from redoline.destinations.archive.chain import chains_in
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.pipeline import Pipeline, log
from redoline.runtime import error_policy, healing
from redoline.runtime.table_task import TableTask
from redoline.runtime.task_set import TaskSet
from redoline.sources.change_source import ChangeSource, ReadResult
from redoline.sources.oracle.database import Head, written_scns
from redoline.sources.oracle.logminer import commit_digests
from redoline.sources.oracle.session import Session
from redoline.table_errors import as_table_error

# Unless somebody waits for them, the ranges are listed again once the oldest is this old. Each listing costs a pass.
DUE_SECONDS = 40
# Those that are then this old are settled.
SETTLING_SECONDS = 10
# A settled range is listed when its log is closed, and this often until then.
SETTLED_DUE_SECONDS = 600


class LateCommits:
    """Keeps a digest of each range that was read from an open log, lists it again later, and heals what differs."""

    def __init__(self, pipeline: Pipeline, tasks: TaskSet, source: ChangeSource) -> None:
        self._pipeline, self._tasks, self._source = pipeline, tasks, source
        # The logs are known to be closed up to here, so nothing more can appear in them.
        self._closed_scn = 0

    def note(self, head: Head, window: ReadResult) -> None:
        """The head is the one from which the window was read, which may be some steps old."""
        self._tasks.unsaved_windows.append((head, window))
        self._closed_scn, recent = max(self._closed_scn, window.closed_scn), self._tasks.recent_commits
        ranges = list(recent.ranges) if recent.database == head.identity else []
        ranges += [it for it in window.open_ranges if it not in ranges]
        for scn in window.late_commit_scns:
            # Either range is due at once and lacks that commit, so the next listing finds it to be late.
            ranges = [it.but(mined_at=0) if it.is_settled and it.holds(scn) else it for it in ranges]
            if not any(it.holds(scn) for it in ranges):
                ranges.append(MinedRange(after_scn=scn - 1, end_scn=scn))
        self._keep(head, ranges)

    def restore(self) -> None:
        """Note again the windows of a step that failed before it saved. Their changes are still on their way."""
        windows, self._tasks.unsaved_windows = self._tasks.unsaved_windows, []
        for head, window in windows:
            self.note(head, window)

    def recheck(self, session: Session, head: Head) -> None:
        """List the commits of the ranges that are due again, and note the tables that lack one."""
        ranges, now = self._ranges(head), time.time()
        recent = [it for it in ranges if not it.is_settled]
        is_awaited = not self._tasks.recent_commits.are_confirmed_to(self._pipeline.state.goal().scn)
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

    def heal(self, tasks: Sequence[TableTask]) -> None:
        """Heal those of these tables that lack a late commit, unless something is under way on them."""
        if not (late := self._tasks.recent_commits.late):
            return
        ready = {it.plan.load_id for it in self._tasks.quiet(tasks)}
        waiting = {it.route.id for it in self._tasks.tasks.values() if it.plan.load_id not in ready}
        for commit, task in product(late, self._tasks.tasks.values()):
            is_its = task.route.id == commit.route_id and commit.route_id not in waiting and not task.cursor.gone
            if is_its and _has_passed(task, commit.scn, commit.unlisted_until_scn or commit.scn):
                try:
                    with as_table_error(task.route):
                        self._heal(task, commit)
                except TableError as error:
                    error_policy.fail(task, error)
        late = tuple(it for it in late if it.route_id in waiting)
        self._tasks.recent_commits = self._tasks.recent_commits.but(late=late)

    def _is_due(self, settled: MinedRange, now: float) -> bool:
        return settled.after_scn < self._closed_scn or abs(now - settled.mined_at) >= SETTLED_DUE_SECONDS

    def _ranges(self, head: Head) -> list[MinedRange]:
        """Return the ranges on record, unless they are of another database or of a later state of this one."""
        recent, latest_scn = self._tasks.recent_commits, max(head.current_scn, head.furthest_written_scn)
        return [it for it in recent.ranges if it.end_scn <= latest_scn and recent.database == head.identity]

    def _keep(self, head: Head, ranges: Sequence[MinedRange]) -> None:
        self._tasks.recent_commits = RecentCommits(
            database=head.identity, ranges=_with_settled_joined(ranges), late=self._tasks.recent_commits.late
        )

    def _relisted(self, session: Session, head: Head, run: list[MinedRange]) -> tuple[list[MinedRange], Commits]:
        """Return the ranges as they are now and their commits, or nothing if their logs are gone."""
        after_scn, end_scn = _span(run)
        tasks = [it for it in self._tasks.tasks.values() if it.plan.database == head.identity and not it.cursor.gone]
        try:
            listed = self._source.commits(session, head, after_scn, end_scn)
            compared = [commit_digests.compared(it, listed) for it in run]
            if late := sum((suspects for _, suspects in compared), Commits.none()):
                changed = self._source.commit_scns_by_table(session, head, late, [it.subscription for it in tasks])
                for task, scns in zip(tasks, changed, strict=True):
                    if passed := [it for it in scns if _has_passed(task, it, it)]:
                        is_shared = any((listed.scn == scn).sum() > 1 for scn in passed)
                        self._note_late(LateCommit(route_id=task.route.id, scn=min(passed), shares_its_scn=is_shared))
        except (RedoGapError, LoggingGapError):
            for doubted, task in product((it for it in run if not it.is_confirmed), tasks):
                if _has_passed(task, first := doubted.after_scn + 1, doubted.end_scn):
                    self._note_late(LateCommit(route_id=task.route.id, scn=first, unlisted_until_scn=doubted.end_scn))
            return [], Commits.none()
        return [now for now, _ in compared], listed

    def _note_late(self, commit: LateCommit) -> None:
        recent = self._tasks.recent_commits
        if commit not in recent.late:
            self._tasks.recent_commits = recent.but(late=(*recent.late, commit))

    def _heal(self, task: TableTask, commit: LateCommit) -> None:
        source, scn = task.route.source, commit.scn
        if commit.unlisted_until_scn is not None:
            # With no sign of a late commit, a table that no repair can compare is not stopped for this.
            if task.is_countable:
                cause = "the latest logs were gone before they could be checked for commits that appear late"
                healing.owe_repair(task, f"{source}: {cause}.", (scn, min(task.scn, commit.unlisted_until_scn)))
        elif self._prepare_replay(task, commit):
            healing.replay(task, scn)
            task.read_again()
        else:
            cause = f"{source}: the commit at SCN {scn} appeared too late in the redo to be applied."
            healing.owe_repair(task, cause, (min(scn, task.cursor.position.scn), task.scn))

    def _prepare_replay(self, task: TableTask, commit: LateCommit) -> bool:
        """Return whether the table can go back to before the commit."""
        # No cursor can go back past its start or DDL that is applied, or into redo that a repair has given up.
        ddl_scn = task.due_ddl.scn if task.due_ddl else task.plan.ddl_scn
        may_go_back = commit.scn > max(task.plan.start.scn, ddl_scn, task.floor_scn)
        try:
            with as_table_error(task.route):
                self._void_archive(task, commit.scn)
                # A history numbers the changes of each commit SCN, and completes each change from the earlier ones.
                if may_go_back and (commit.shares_its_scn or task.cursor.lacks_columns):
                    task.cursor.blocks = {}
                    task.engine.forget_changes(task.table, commit.scn)
        except TableError as error:
            log.warning("%s", error)
            return False
        return may_go_back

    def _void_archive(self, task: TableTask, scn: int) -> None:
        if (archive := self._pipeline.archive) and scn <= task.cursor.position.scn:
            for chain in chains_in(archive.of_table(task.route.database, task.route.name)):
                if chain.first_scn <= task.scn:
                    chain.void_from(scn)


def _has_passed(task: TableTask, first_scn: int, last_scn: int) -> bool:
    """Tell whether the table was to get some commits between these SCNs, and has been read past them."""
    plan, route = task.plan, task.plan.target.route
    # Rows read from Oracle have all that came before their load began. Those from an earlier table may not.
    may_inherit = ENGINES[route.engine].keeps_history(route) and task.is_countable
    has_older_rows = plan.is_seeded or (may_inherit and task.cursor.is_live)
    return first_scn <= task.scn and (last_scn > plan.start.scn or has_older_rows)


def _with_settled_joined(ranges: Sequence[MinedRange]) -> tuple[MinedRange, ...]:
    joined: list[MinedRange] = []
    for it in sorted((it for it in ranges if it.is_settled), key=lambda it: it.after_scn):
        if earlier := next((earlier for earlier in joined if earlier.end_scn == it.after_scn), None):
            joined.remove(earlier)
        joined.append(earlier.followed_by(it) if earlier else it)
    return (*joined, *(it for it in ranges if not it.is_settled))


def _span(run: list[MinedRange]) -> tuple[int, int]:
    return run[0].after_scn, max(it.end_scn for it in run)


def _adjoining(ranges: list[MinedRange]) -> list[list[MinedRange]]:
    """Group the ranges that one pass can list without reading any redo between them."""
    runs: list[list[MinedRange]] = []
    for it in sorted(ranges, key=lambda it: it.after_scn):
        if not runs or it.after_scn > max(earlier.end_scn for earlier in runs[-1]):
            runs.append([])
        runs[-1].append(it)
    return runs
