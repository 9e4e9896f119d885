"""Notices that a target has lost writes which ClickHouse had acknowledged, and has the table repaired.

A power cut, a restored disk, a dropped part and a TRUNCATE all take block numbers away. See `core.written_blocks`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from redoline.core.tally import Tally
from redoline.core.written_blocks import ShardBlocks, WrittenBlocks
from redoline.destinations.clickhouse.catalog import Found
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.parts import Parts, latest_parts_of, parts_of
from redoline.destinations.clickhouse.preflight import RIGHT_TO_SEE_PARTS, require_sight_of_parts
from redoline.destinations.clickhouse.tables import stage_table
from redoline.pipeline import Pipeline
from redoline.runtime import healing
from redoline.runtime.error_policy import attempt, for_each
from redoline.runtime.table_task import TableTask


class LostWrites:
    """Compares the parts of idle tables with the block numbers that their cursors have on record."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._client = pipeline.clickhouse()
        # By load id, its tables' sizes and recorded blocks at the last look. The parts are read again once either has
        # changed. The recorded blocks go back if a step fails before it saves them.
        self._seen: dict[str, object] = {}
        self._may_see_parts = False

    def look(self, tasks: Sequence[TableTask], found: Mapping[TableRef, Found]) -> None:
        """Call this before writing, since a restarted server gives the lost numbers out again."""
        # A stage that is swapped in keeps its size, and must be put on record under its new name.
        sizes = {
            it.plan.load_id: {table: found[table].size for table in _tables_of(it) if table in found} for it in tasks
        }
        changed = [it for it in tasks if self._seen.get(it.plan.load_id) != (sizes[it.plan.load_id], it.cursor.blocks)]
        self._seen |= {it.plan.load_id: (sizes[it.plan.load_id], it.cursor.blocks) for it in self._compare(changed, {})}

    def note_flushes(self, flushes: Sequence[tuple[TableTask, Tally]]) -> None:
        """Call this before the cursors are saved, so that they are saved with the numbers of these writes."""
        tallies = {task.plan.load_id: tally for task, tally in flushes}
        for load_id in tallies:
            self._seen.pop(load_id, None)
        self._compare([task for task, _ in flushes], tallies)

    def look_after_copy(self, task: TableTask) -> bool:
        """Return whether rows were lost. Call this once a job has copied the table, since the copy has no record."""
        if not task.cursor.blocks:
            return False
        return self._compare_tables(task, parts_of(self._client, _tables_of(task)), None)

    def _compare(self, tasks: Sequence[TableTask], flushed: Mapping[str, Tally]) -> list[TableTask]:
        """Return the tasks that were compared."""
        still = [it for it in tasks if not it.is_stopped and (not it.due_ddl or it.cursor.blocks)]
        if not still:
            return []
        self._may_see_parts = self._may_see_parts or self._client.is_granted(RIGHT_TO_SEE_PARTS)
        if not self._may_see_parts:
            for_each(still, lambda _: require_sight_of_parts(self._client))
            return []
        parts = parts_of(self._client, {table for it in still for table in _tables_of(it)})
        for it in still:
            attempt(it, partial(self._compare_tables, it, parts, flushed.get(it.plan.load_id)))
        return [it for it in still if not it.is_stopped]

    def _compare_tables(self, task: TableTask, parts: Mapping[TableRef, list[Parts]], flushed: Tally | None) -> bool:
        """Return whether rows were lost."""
        blocks, is_replicated, is_lost = {}, self._client.topology.is_replicated, False
        for table in _tables_of(task):
            look = _Look(task, table, parts[table], flushed)
            if look.lacks_something and is_replicated:
                look = _Look(task, table, latest_parts_of(self._client, table), flushed)
            if look.lacks_something and self._is_loss(task, look):
                self._owe_repair(task, table)
                is_lost = True
            blocks[table.name] = look.blocks(numbers_each_partition=is_replicated)
        task.cursor.blocks = blocks
        return is_lost

    def _is_loss(self, task: TableTask, look: "_Look") -> bool:
        """Tell whether the missing numbers mean a loss, and cannot be explained by deletes or expiry."""
        is_erased = self._pipeline.state.is_erased(task.plan)
        if look.lacks_a_lasting_part and not is_erased:
            return True
        # Users drop the old partitions of a table that is not meant to have all of Oracle's rows.
        if not task.is_countable:
            return False
        if look.has_restarted or not (look.shrinks or is_erased):
            return True
        if look.lacks_all_earlier_parts or look.lacks_the_new_rows:
            task.doubt_row_count()
        return False

    def _owe_repair(self, task: TableTask, table: TableRef) -> None:
        scn, cause = task.cursor.position.scn, f"ClickHouse has lost rows that were written to {table}"
        healing.owe_repair(task, f"{task.route.source}: {cause}.", (min(task.plan.start.scn + 1, scn), scn))


@dataclass(frozen=True)
class _Look:
    """One table's parts, beside what its cursor has on record."""

    task: TableTask
    table: TableRef
    parts: list[Parts]
    # The changes that have just been written, if any.
    flushed: Tally | None

    @property
    def lacks_something(self) -> bool:
        lacks_numbers = any(now.lacks_any_of(was) for was, now in self._shards)
        return lacks_numbers or self.lacks_the_new_rows or self._lacks_its_truncate or self._may_hide_a_loss

    @property
    def lacks_the_new_rows(self) -> bool:
        return self._has_added_a_row and not self.has_parts

    @property
    def lacks_a_lasting_part(self) -> bool:
        return any(0 <= now.newest < was.lasting and now.last <= was.last for was, now in self._shards)

    @property
    def lacks_all_earlier_parts(self) -> bool:
        return not any(now.count_up_to(was.last) for was, now in self._shards)

    @property
    def has_parts(self) -> bool:
        return any(it.newest >= 0 for it in self.parts)

    @property
    def has_restarted(self) -> bool:
        earlier = self.task.cursor.blocks.get(self.table.name)
        return earlier is not None and any(it.server_started_at >= earlier.seen_at for it in self.parts)

    @property
    def shrinks(self) -> bool:
        """Tell whether ClickHouse may leave a part without rows, and so remove it."""
        plan, route = self.task.plan, self.task.plan.target.route
        is_versioned = not ENGINES[route.engine].shrinks or self.table == stage_table(route, plan.load_id)
        return bool(plan.target.expiry) or not is_versioned

    def blocks(self, *, numbers_each_partition: bool) -> WrittenBlocks:
        """Return the new record. Replicas number each partition, so their newest part need not have the top number."""
        shards = tuple(
            ShardBlocks(
                last=now.last,
                count=now.count_up_to(now.last),
                lasting=-1 if numbers_each_partition else self._lasting(was, now),
                newest=now.newest,
                newest_partition=now.newest_partition,
            )
            for was, now in self._shards
        )
        return WrittenBlocks(shards=shards, seen_at=min(it.seen_at for it in self.parts))

    def _lasting(self, was: ShardBlocks, now: Parts) -> int:
        if not self.shrinks:
            return now.newest
        if self.flushed is None:
            return was.lasting if was.lasting <= now.newest and now.last <= was.last else -1
        if not self._has_added_a_row or now.newest <= was.last:
            return -1
        # Where merges fold rows, some of the flush's parts may hold only rows that cancel.
        return was.last + 1 if ENGINES[self.task.plan.target.route.engine].folds_rows else now.newest

    @property
    def _shards(self) -> list[tuple[ShardBlocks, Parts]]:
        earlier = self.task.cursor.blocks.get(self.table.name)
        return list(zip(earlier.shards if earlier else [ShardBlocks()] * len(self.parts), self.parts, strict=True))

    @property
    def _lacks_its_truncate(self) -> bool:
        """Tell whether a live table that had no rows has come back from a restart with some."""
        is_as_left = self.flushed is None and self.task.cursor.is_live and self.has_restarted
        return is_as_left and self.has_parts and all(was.count == 0 for was, _ in self._shards)

    @property
    def _may_hide_a_loss(self) -> bool:
        """Tell whether, since a restart, an insert that no cursor records has been merged with the recorded ones."""
        return (
            self.flushed is None and self.has_restarted and any(now.has_merged_past(was) for was, now in self._shards)
        )

    @property
    def _has_added_a_row(self) -> bool:
        """Tell whether the flush has for certain written a row that no merge can remove."""
        target, flushed = self.task.plan.target, self.flushed
        if flushed is None or target.expiry or target.route.exceptions_name:
            return False
        # Two updates of a sum can cancel each other.
        may_cancel = flushed.deletes or (ENGINES[target.route.engine].keeps_stage and self.shrinks)
        return flushed.inserts > flushed.deletes or (flushed.updates > 0 and not may_cancel)


def _tables_of(task: TableTask) -> list[TableRef]:
    route = task.plan.target.route
    kept = [stage_table(route, task.plan.load_id)] if ENGINES[route.engine].keeps_stage else []
    return list(dict.fromkeys([task.table, *kept]))
