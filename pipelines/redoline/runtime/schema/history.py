"""Finds the DDL between a table's cursor and now, and makes sure that it is understood before any of it is applied.

The layout after each statement is worked out from its text. Only if the last of them is what the catalog shows today
are they trusted, to read the redo that LogMiner can no longer name the columns of.
"""

import re
from collections.abc import Iterator, Sequence

from redoline.core import ddl
from redoline.core.errors import ReloadNeededError, TableError
from redoline.core.hidden_columns import hidden_columns
from redoline.core.mined import MinedDdl
from redoline.core.names import TableName
from redoline.core.route import Route, digest
from redoline.core.times import in_utc
from redoline.discovery.targets import table_of
from redoline.runtime.schema.evolution import Evolution, Setting
from redoline.runtime.table_task import TableTask
from redoline.sources.change_source import ChangeSource
from redoline.sources.oracle import catalog
from redoline.sources.oracle.catalog import Description
from redoline.sources.oracle.database import Head, host_zone
from redoline.sources.oracle.logminer.ddl import actions_of
from redoline.sources.oracle.logminer.ddl_words import without_values
from redoline.sources.oracle.session import Session
from redoline.state.records import DdlStep, SchemaHistory

_SHOWN_SQL = 200
# The password of an ENCRYPT clause. A statement's text goes to logs and to the journal.
_COLUMN_PASSWORD = re.compile(r"""(?i)\bIDENTIFIED\s+BY\s*("[^"]*"|[^\s,)]+)""")


def mine_ddl(source: ChangeSource, session: Session, head: Head, tasks: Sequence[TableTask]) -> list[MinedDdl]:
    """Read the DDL since the cursors of these tables. One pass serves them all."""
    first_scn = min((_unread_after(it) for it in tasks if not _lost_step(it)), default=head.written_scn)
    return source.ddl(session, head, first_scn)


def history_of(
    source: ChangeSource, session: Session, head: Head, task: TableTask, mined: list[MinedDdl]
) -> SchemaHistory | None:
    """Work out the table's schema history. Return None if it must wait for more redo."""
    plan, table = task.plan, task.plan.target.in_oracle
    if step := _lost_step(task):
        raise ReloadNeededError(f"{table.name}: the redo was lost before this could be applied: {step.sql}")
    if head.is_standby and head.written_scn < plan.described_scn:
        return None  # DDL that the saved layout already has may not be archived yet
    name = catalog.name_of(session, table.name.owner, table.object_id)
    today = catalog.describe(session, name) if name else None
    course = _Course(session, task, today, [it for it in mined if it.scn > _unread_after(task)])
    if doubt := course.doubt():
        sight, observation = digest([repr(today)]), task.schema_history.unexplained
        if not observation or observation[0] != sight:
            observation = sight, session.current_scn()
            task.schema_history = task.schema_history.but(unexplained=observation)
        if head.written_scn < observation[1]:  # the redo that would explain it may not be readable yet
            return None
        if today is None and not catalog.extents_of(session, table.name.owner, table.name.name):
            raise catalog.missing_table(session, table.name)  # a revoked grant looks just like a drop
        if today is None:
            doubt = "another table has taken its name"
        elif name != table.name:
            task.schema_history = task.schema_history.but(name=name)
        raise ReloadNeededError(f"{table.name}: {doubt}, and no DDL that can be followed explains it.")

    known = {*task.schema_history.partition_ids, *(today.extent.partition_ids if today else ())}
    if course.drops_partitions and any(
        number > table.object_id and number not in known
        for number in source.dropped_objects(session, head, task.cursor.position.scn)
    ):
        raise ReloadNeededError(
            f"{table.name}: its partitions were split or merged, and redo may lie under one never seen."
        )
    return SchemaHistory(
        load_id=plan.load_id,
        scn=head.written_scn,
        steps=tuple(course.steps),
        name=name,
        last_ddl=today.extent.last_ddl if today else "",
        segments=today.extent.segments if today else (),
        partition_ids=tuple(sorted(known)),
        key_indexes=task.schema_history.key_indexes,
    )


def _unread_after(task: TableTask) -> int:
    return task.due_ddl.scn - 1 if task.due_ddl else max(task.cursor.position.scn, task.plan.ddl_scn)


def _lost_step(task: TableTask) -> DdlStep | None:
    """Return DDL that the table had reached but not applied when a repair gave up the redo that holds it."""
    return step if (step := task.due_ddl) and step.scn < task.floor_scn else None


def _shown(statement: MinedDdl, actions: list[ddl.Action], route: Route) -> str:
    # A drop first shows as a rename into the recycle bin.
    is_binned = ddl.Leave() in actions and "BIN$" in statement.sql
    sql = _COLUMN_PASSWORD.sub("IDENTIFIED BY ***", statement.sql)
    # A default or a partition's bound may be a hidden column's value.
    sql = " ".join((without_values(sql) if route.hides_values else sql).split())
    return f"DROP TABLE {statement.table}" if is_binned else sql[:_SHOWN_SQL]


def _hidden_defaults(route: Route, evolution: Evolution) -> dict[str, str]:
    """Withhold the defaults of hidden columns: steps are stored, and a default is every earlier row's value."""
    try:
        hidden = set(hidden_columns(route, evolution.after))
    except TableError:  # which is met again when the step is applied
        hidden = set(evolution.defaults)
    return dict.fromkeys(evolution.defaults.keys() & hidden, ddl.UNKNOWN)


class _Course:
    """Works out one table's DDL steps, and tells whether they lead to what the catalog shows."""

    def __init__(self, session: Session, task: TableTask, today: Description | None, mined: list[MinedDdl]) -> None:
        target = task.plan.target
        self._first, self._today = target.in_oracle, today
        self._is_key_enforced = target.is_key_enforced and not target.in_oracle.is_keyed_by_rowid
        self._segments = set(task.schema_history.segments if not task.pending_ddl else self._first.segments)
        setting = Setting(
            storage=catalog.storage_of(session),
            gains_default_guard=bool(today and today.has_default_guard),
            is_key_configured=bool(target.route.key),
            is_back=bool(today and today.name == self._first.name),
        )
        self.steps: list[DdlStep] = []
        self.drops_partitions = self._replaces_segments = False
        self._last = self._first
        for statement, actions in self._statements(mined):
            evolution = Evolution(self._last, setting)
            for action in actions:
                evolution.apply(action)
            self.drops_partitions |= ddl.MoveRows(drops_partitions=True) in actions
            if {ddl.MoveRows(drops_partitions=True), ddl.RenamePartition()} & set(actions) and self._doubt_exchange():
                break
            self._replaces_segments |= evolution.replaces_segments
            if evolution.replaces_segments and today:
                evolution.after = evolution.after.but(segments=today.extent.segments)
            if evolution.effect != "alter" or evolution.after != self._last or evolution.replaces_segments:
                self._last = evolution.after
                evolution.defaults |= _hidden_defaults(target.route, evolution)
                self.steps.append(
                    DdlStep(
                        scn=statement.scn,
                        time=in_utc(host_zone(session), [statement.host_time])[0].as_py(),
                        sql=_shown(statement, actions, target.route),
                        **{it: getattr(evolution, it) for it in ("after", "renames", "defaults", "effect", "detail")},
                    )
                )
            if evolution.effect == "reload":
                break

    def _doubt_exchange(self) -> bool:
        """An exchanged partition's rows are read by its name, which may by now mean others."""
        for at, step in enumerate(self.steps):
            if step.effect == "mend" and step.detail:
                reason = "the exchanged partition has since been split, merged or renamed"
                self.steps[at:] = [step.but(effect="reload", detail=reason)]
                return True
        return False

    def doubt(self) -> str | None:
        if any(step.effect == "reload" for step in self.steps):
            return None
        if self._today is None or self._today.name != self._first.name:
            if not any(step.effect == "leave" for step in self.steps):
                return "it is gone"
            if self._today is None:
                return None
        today = table_of(self._today)
        if self._first.stored_count is None:  # an earlier release saved no positions
            today = today.but(columns=tuple(it.but(stored_position=None) for it in today.columns))
        if today.stored_as != self._last.stored_as or any(
            it.nullable > self._last.column(it.name).nullable for it in today.columns
        ):
            return "its columns are not what they should be"
        if self._is_key_enforced and not any(map(set(self._last.key).issuperset, self._today.unique)):
            return "its key is no longer kept unique"
        if not self._replaces_segments and not self._segments.issubset(today.segments):
            return "its rows have been moved or swapped"
        return None

    def _statements(self, mined: list[MinedDdl]) -> Iterator[tuple[MinedDdl, list[ddl.Action]]]:
        name: TableName | None = self._first.name
        for statement in mined:
            is_ours = statement.object_id == self._first.object_id or statement.table == name
            if not is_ours and "EXCHANGE" not in statement.sql.upper():
                continue
            actions = actions_of(statement.sql)
            is_other = name and any(isinstance(it, ddl.ReplaceRows) and it.other_table == name.name for it in actions)
            # A partitioned table is never the other one, which is then its namesake in another schema.
            if is_other and not (self._today and self._today.extent.partition_ids):
                yield statement, [ddl.Doubt("it swaps all the table's rows with a partition's")]
            elif is_ours:
                for left in (it for it in actions if isinstance(it, ddl.Leave)):
                    name = TableName(self._first.name.owner, left.new_name) if left.new_name else None
                yield statement, actions
