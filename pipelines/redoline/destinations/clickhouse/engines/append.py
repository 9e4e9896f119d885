"""Plain MergeTree with a row for every change. A batch inserts those of its changes that the table lacks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import AUDIT_SCHEMA, ChangeBatch, Operation
from redoline.core.mined import SLOTS_PER_SEGMENT
from redoline.core.route import Route
from redoline.core.table import Column, Kind, Table
from redoline.core.target import Target, TtlRule
from redoline.core.values import arrow_type, filler
from redoline.destinations.clickhouse.client import TableRef, quote, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.engines.history import HistoryCopier
from redoline.destinations.clickhouse.expressions import due_time, expiring_name
from redoline.destinations.clickhouse.mutations import mutate
from redoline.destinations.clickhouse.old_columns import BEFORE
from redoline.destinations.clickhouse.types import EXACT, column_types, storable
from redoline.destinations.clickhouse.versions import among

_TIME = "DateTime64(0, 'UTC')"
_EVENT_COLUMNS = {
    "_operation": "LowCardinality(String)",
    "_commit_scn": "UInt64",
    # The change's number among the table's changes in that commit, from 1. With `_commit_scn` it is unique.
    "_position": "UInt64",
    "_commit_time": _TIME,
    "_scn": "UInt64",
    "_transaction": "String",
    "_rowid": "String",
    "_first_of_row": "UInt8",
    "_last_of_row": "UInt8",
    # Set if the values are those of this later SCN, because Oracle could no longer look back to the commit.
    "_read_scn": "Nullable(UInt64)",
}
_COPIED_EVENT_FIELDS = ("commit_scn", "commit_time", "rowid", "first_of_row", "last_of_row")
# Rows from before a reload get the SCN and the time at which that reload began.
RELOAD_SCN = "_reload_scn"
_RELOAD_COLUMNS = {RELOAD_SCN: "Nullable(UInt64)", "_reload_time": f"Nullable({_TIME})"}
_LAYOUT_COLUMNS = (
    Column(name="_commit_scn", oracle_type="", kind=Kind.INTEGER, nullable=False),
    Column(name="_commit_time", oracle_type="", kind=Kind.INSTANT, nullable=False),
)
# Rows that were re-selected by key have positions from here on. Each is one key's net change in its commit.
_LOOKED_UP = 2**62
_ALIASES = ("_valid_from", "_valid_to", "_valid_from_scn", "_valid_to_scn", "__arrives", "__position")
_IS_LOADED = "_operation = 'load'"
# Two rows can share a key in the middle of a transaction, so only each row's first and last change count.
_ARRIVES = "_last_of_row AND _operation NOT IN ('delete', 'truncate')"
_DEPARTS = "_first_of_row AND _operation IN ('update', 'delete', 'truncate')"

# On 25.8, `_ARRIVES` and `_DEPARTS` fail in PREWHERE once a column has been added with a DEFAULT.
_FIRST_WITH_SOUND_PREWHERE = (26, 1)


class Append(Engine):
    """Keeps the history of a table, with one row for each change."""

    options = ("before_images", "audit")
    view_suffixes = ("_versions",)
    folds_rows = False
    shrinks = False
    keeps_every_change = True

    @classmethod
    def layout_columns(cls, route: Route, source: Table) -> Sequence[Column]:
        return (*source.columns, *_LAYOUT_COLUMNS)

    @classmethod
    def sorting_columns(cls, route: Route, source: Table, partitioning: list[str], expiring: list[str]) -> list[str]:
        return [*source.key, "_commit_scn", "_position"]

    @classmethod
    def own_columns(cls, target: Target) -> Iterable[str]:
        before = (_before(it).name for it in _kept_before(target))
        return [*_event_columns(target.route), *_RELOAD_COLUMNS, *before, *_ALIASES]

    @classmethod
    def audit_fields(cls, route: Route) -> Sequence[str]:
        return AUDIT_SCHEMA.names if route.audit else ("user",)

    @classmethod
    def is_countable(cls, route: Route) -> bool:
        """A table whose changes expire by commit time cannot be counted, as Oracle cannot tell which rows are left."""
        return expiring_name(route).lower() != "_commit_time"

    @classmethod
    def keeps_history(cls, route: Route) -> bool:
        return True

    def definition(self) -> Definition:
        # With this index a replay finds the changes that are already stored, without reading the rest.
        indexes = self.target.indexes | {"_by_commit": "_commit_scn TYPE minmax GRANULARITY 16"}
        return replace(self._laid_out(self._columns | _RELOAD_COLUMNS, "MergeTree"), indexes=indexes)

    def stage_definition(self) -> Definition:
        order_by = [*self._key, "_commit_scn", "_position"]
        return Definition(self._columns | _RELOAD_COLUMNS, "ReplacingMergeTree", order_by)

    def batch_definition(self) -> Definition:
        """In a batch table `_position` is only the change's serial number. `apply` computes the final one."""
        order_by = ["_commit_scn", "_scn", "_transaction", "_position", *self._key]
        return Definition(self._columns, "ReplacingMergeTree", order_by)

    def uses_batch(self, table: TableRef) -> bool:
        return True

    def apply(self, batch: TableRef, table: TableRef, stage: TableRef) -> None:
        first, last = self.client.rows(f"SELECT min(_commit_scn), max(_commit_scn) FROM {batch.sql}")[0]
        position = "row_number() OVER (PARTITION BY _commit_scn ORDER BY _scn, _transaction, _position)"
        position = f"if(_position = {_LOOKED_UP}, {self._position_by_key}, {position})"
        written = f"SELECT _commit_scn, _position FROM {table.sql} WHERE _commit_scn BETWEEN {first} AND {last}"
        written += " AND _reload_scn IS NULL"
        columns = [name for name in self._columns if name != "_position"]
        self._insert_select(
            table,
            [*columns, "_position"],
            f"SELECT * FROM (SELECT {quoted(columns)}, {position} AS __position FROM {batch.sql} FINAL) "
            f"WHERE (_commit_scn, __position) NOT IN ({written})",
        )

    def fill(self, build: Build) -> None:
        scn, time = str(build.scn), _time_sql(build.time)
        changes = f"{build.stage.sql} FINAL WHERE NOT {_IS_LOADED}"
        # A row that changed during the load was read in an unknown state, so only its changes are kept.
        old_keys = f"SELECT {', '.join(self._key_befores)} FROM {changes} AND {_DEPARTS}"
        keys = f"(SELECT {quoted(self._key)} FROM {changes} AND {_ARRIVES} UNION ALL {old_keys})"
        is_touched = among(list(map(self.target.stored.column, self.target.source.key)), keys)
        values = {name: quote(name) for name in self._columns}
        at_start = {"_commit_scn": scn, "_scn": scn, "_commit_time": time}
        values |= {name: f"if({_IS_LOADED}, {value}, {name})" for name, value in at_start.items()}
        rows = f"{build.stage.sql} FINAL WHERE NOT ({_IS_LOADED} AND {is_touched})"
        self._insert_values(build.table, values, rows)

        if build.old and _RELOAD_COLUMNS.keys() <= self.client.columns_of(build.old).keys():
            reload = {"_reload_scn": f"ifNull(_reload_scn, {scn})", "_reload_time": f"ifNull(_reload_time, {time})"}
            old = HistoryCopier(self, build, build.old)
            rows = _admitted(old, build.old, self._key) if old.tested else f"SELECT * FROM {build.old.sql}"
            not_repeated = f"(_commit_scn, _transaction) NOT IN (SELECT _commit_scn, _transaction FROM {changes})"
            old.copy(f"SELECT * FROM ({rows}) WHERE {not_repeated}", reload)

    def truncate(self, stage: TableRef, scn: int, time: datetime) -> None:
        """Record a `truncate` change for each row that the table had."""
        values = {name: quote(name) for name in self._stored_names}
        values |= {_before(it).name: quote(it.target_name) for it in _kept_before(self.target)}
        values |= {"_operation": "'truncate'", "_position": self._position_by_key}
        values |= {"_first_of_row": "1", "_last_of_row": "1"}
        values |= {"_commit_scn": str(scn), "_scn": str(scn), "_commit_time": _time_sql(time)}
        self._insert_values(self.live, values, f"({self.rows_where(self.live, '1', scn)})")

    def note_gap(self, first_scn: int, last_scn: int, time: datetime) -> None:
        """Record the gap as a row of its own, which belongs to no key."""
        is_it = f"_commit_scn = {last_scn} AND _operation = 'gap'"
        if not self.client.rows(f"SELECT 1 FROM {self.live.sql} WHERE {is_it} LIMIT 1"):
            row = pa.record_batch({it.name: filler(it, 1) for it in self.target.stored.columns})
            event = {"_operation": "gap", "_scn": first_scn, "_commit_scn": last_scn, "_last_of_row": 0}
            self._insert(self.live, [self._without_redo(row, event | {"_commit_time": int(time.timestamp())})])

    def forget_changes(self, table: TableRef, first_scn: int) -> None:
        is_from_redo = "_operation IN ('insert', 'update', 'delete') AND _transaction != '0.0.0'"
        mutate(
            self.client, table, f"DELETE WHERE _commit_scn >= {first_scn} AND {is_from_redo} AND _reload_scn IS NULL"
        )

    def rows_where(self, table: TableRef, condition: str, scn: int) -> str:
        """The result may include a row whose key has changed since, but never instead of a row that has the key."""
        return self.current(table, f"{condition} AND _commit_scn <= {scn}")

    @property
    def recency(self) -> str:
        return "_commit_scn"

    def source_rows(self, table: TableRef, keys: str) -> str:
        return self.current(table, keys=keys)

    def current(self, table: TableRef, condition: str = "1", keys: str = "1") -> str:
        latest = (
            f"SELECT * FROM ({self._arrivals_and_departures(table, condition)}) WHERE _reload_scn IS NULL AND {keys} "
            f"ORDER BY {quoted(self._key)}, _commit_scn DESC, __arrives DESC LIMIT 1 BY {quoted(self._key)}"
        )
        return f"SELECT {self._stored_columns} FROM ({latest}) WHERE __arrives"

    def views(self) -> dict[str, str]:
        following = (
            f"OVER (PARTITION BY {quoted(self._key)} ORDER BY _reload_scn NULLS LAST, _commit_scn, __arrives "
            "ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)"
        )
        # A reload ends a version, unless the row changed during it, and so was not loaded: then that change does.
        is_ended_by_next = (
            f"NOT leadInFrame(__arrives) {following} "
            f"OR leadInFrame(ifNull(_reload_scn, 0)) {following} = ifNull(_reload_scn, 0)"
        )
        scn, time = (
            f"ifNull(if({is_ended_by_next}, leadInFrame(toNullable(_commit_{it})) {following}, NULL), _reload_{it})"
            for it in ("scn", "time")
        )
        spans = (
            f"SELECT {quoted(self.current_columns())}, _commit_scn AS _valid_from_scn, {scn} AS _valid_to_scn, "
            f"_commit_time AS _valid_from, {time} AS _valid_to, __arrives "
            f"FROM ({self._arrivals_and_departures(self._view_source)})"
        )
        versions = self._unexpired(f"SELECT * EXCEPT __arrives FROM ({spans}) WHERE __arrives")
        return super().views() | {"_versions": versions}

    def _arrivals_and_departures(self, table: TableRef, condition: str = "1") -> str:
        """Return the query for each commit's net effect on each key: a row arrives there, or departs."""
        when = "_commit_scn, _commit_time, _reload_scn, _reload_time"
        old_keys = dict(zip(self._key, self._key_befores, strict=True))
        departed = ", ".join(old_keys.get(name, quote(name)) for name in self._stored_names)
        settings = " SETTINGS optimize_move_to_prewhere = 0" * (self.client.release < _FIRST_WITH_SOUND_PREWHERE)
        rows = f"FROM {table.sql} WHERE {condition}"
        return (
            f"SELECT {self._stored_columns}, {when}, 1 AS __arrives {rows} AND {_ARRIVES}{settings} "
            f"UNION ALL SELECT {departed}, {when}, 0 {rows} AND {_DEPARTS}{settings}"
        )

    def _due_time(self, rule: TtlRule) -> str:
        if rule.action or rule.column not in self.target.stored.column_names:
            return super()._due_time(rule)
        # An update must not expire before the version that it replaces, or that version would be current again.
        column = self.target.stored.column(rule.column)
        name = quote(column.target_name)
        return due_time(rule, name, f"if(_operation = 'update', {quote(_before(column).name)}, {name})")

    def _later_than(self, scn: int) -> str:
        return f"_commit_scn > {scn}"

    def _encode_loaded(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return self._without_redo(rows, {"_operation": "load", "_last_of_row": 1})

    def _without_redo(self, rows: pa.RecordBatch, event: Mapping[str, object]) -> pa.RecordBatch:
        constants = {**dict.fromkeys(_EVENT_COLUMNS, 0), "_transaction": "", "_rowid": "", **event}
        events = {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
        events["_read_scn"] = pa.nulls(len(rows), pa.int64())
        events["_commit_time"] = events["_commit_time"].cast(pa.timestamp("s", "UTC"))
        audit = {
            f"_{name}": pa.nulls(len(rows), AUDIT_SCHEMA.field(name).type)
            for name in self.audit_fields(self.target.route)
        }
        return self._event_rows(rows, None, events | audit)

    def _encode(self, changes: ChangeBatch) -> Iterator[pa.RecordBatch]:
        names, before_names = self.target.stored.column_names, [it.name for it in _kept_before(self.target)]
        copied = (*_COPIED_EVENT_FIELDS, *self.audit_fields(self.target.route))
        for operation in (Operation.INSERT, Operation.UPDATE, Operation.DELETE):
            if len(indices := np.flatnonzero(changes.event("operation") == operation)):
                rows = (changes.before if operation == Operation.DELETE else changes.after)(indices, names)
                before = None
                if operation != Operation.INSERT:
                    before = changes.before(indices, before_names) if operation == Operation.UPDATE else rows
                events = changes.events.take(indices)
                columns = {
                    "_operation": pa.repeat(operation.name.lower(), len(indices)),
                    "_position": pa.repeat(_LOOKED_UP, len(indices)) if changes.revision else events["serial"],
                    "_read_scn": pa.repeat(pa.scalar(changes.read_scn, pa.int64()), len(indices)),
                    "_scn": events["change_scn"],
                    "_transaction": _transaction_ids(events["transaction"]),
                }
                yield self._event_rows(rows, before, columns | {f"_{name}": events[name] for name in copied})

    def _event_rows(
        self, rows: pa.RecordBatch, before: pa.RecordBatch | None, events: dict[str, pa.Array]
    ) -> pa.RecordBatch:
        for it in _kept_before(self.target):
            values = pa.nulls(len(rows), arrow_type(it)) if before is None else before[it.name]
            rows = rows.append_column(_before(it).name, values)
        rows = storable(self._images, rows, self.client.years)
        return pa.record_batch(dict(zip(rows.schema.names, rows.columns, strict=True)) | events)

    @cached_property
    def _images(self) -> Table:
        """The stored columns, followed by those that are kept of the before image."""
        stored = self.target.stored
        return stored.model_copy(update={"columns": (*stored.columns, *map(_before, _kept_before(self.target)))})

    @property
    def _columns(self) -> dict[str, str]:
        return column_types(self._images) | _event_columns(self.target.route)

    @property
    def _of_a_loaded_row(self) -> dict[str, str]:
        return {"_operation": "'load'", "_last_of_row": "1"}

    @property
    def _position_by_key(self) -> str:
        return f"{_LOOKED_UP} + cityHash64(toString(tuple({quoted(self._key)}))) % {_LOOKED_UP}"

    @property
    def _key_befores(self) -> list[str]:
        key = map(self.target.stored.column, self.target.source.key)
        return [quote(_before(it).name) if it.nullable else f"assumeNotNull({quote(_before(it).name)})" for it in key]


def _admitted(old: HistoryCopier, table: TableRef, key: Sequence[str]) -> str:
    """Return the query for an old history with a new filter applied to it.

    An update into the filter becomes an insert. One out of it becomes a delete, with what is known of the old row.
    """
    imaged = [it for it in old.types if BEFORE + it in old.types]
    key = [it for it in imaged if old.columns.new_name(it) in key] or imaged
    keys, old_keys = (f"toString(tuple({quoted(side + it for it in key)}))" for side in ("", BEFORE))
    is_in, was_in = old.admits(), f"{old_keys} IN (SELECT {keys} FROM {table.sql} WHERE {old.admits()})"
    if set(old.tested) <= set(imaged):  # some rows may still lack the image, if `before_images` was off
        has_image = " OR ".join(f"isNotNull({quote(BEFORE + it)})" for it in imaged if it not in key) or "1"
        was_in = f"if({has_image}, {old.admits(BEFORE)}, {was_in})"

    inserted, deleted = {"_operation": "'insert'"}, {"_operation": "'delete'"}
    for name in old.types:
        nothing = f"defaultValueOfArgumentType({quote(name)})"
        if name.startswith(BEFORE):
            inserted[name] = nothing
        elif name in imaged:
            deleted[name] = f"ifNull({quote(BEFORE + name)}, {nothing})"
        elif name not in _EVENT_COLUMNS | _RELOAD_COLUMNS and name[1:] not in AUDIT_SCHEMA.names:
            deleted[name] = nothing
    inserted[EXACT] = f"mapFilter((k, v) -> NOT startsWith(k, '{BEFORE}'), {EXACT})"
    of_before = f"mapFilter((k, v) -> startsWith(k, '{BEFORE}'), {EXACT})"
    deleted[EXACT] = f"mapConcat({of_before}, mapApply((k, v) -> (substring(k, {len(BEFORE) + 1}), v), {of_before}))"
    kinds = {
        f"_operation = 'gap' OR ({is_in} AND (_operation != 'update' OR {was_in}))": {},
        f"_operation = 'update' AND {is_in} AND NOT ({was_in})": inserted,
        f"_operation = 'update' AND NOT {is_in} AND {was_in}": deleted,
    }
    return " UNION ALL ".join(
        f"SELECT {', '.join(values.get(it, quote(it)) for it in old.types)} FROM {table.sql} WHERE {condition}"
        for condition, values in kinds.items()
    )


def _time_sql(time: datetime) -> str:
    return f"toDateTime64({int(time.timestamp())}, 0, 'UTC')"


def _event_columns(route: Route) -> dict[str, str]:
    types = {pa.string(): "Nullable(String)", pa.int64(): "Nullable(Int64)"}
    return _EVENT_COLUMNS | {f"_{it}": types[AUDIT_SCHEMA.field(it).type] for it in Append.audit_fields(route)}


def _kept_before(target: Target) -> list[Column]:
    needed = {*target.source.key, target.expiry and target.expiry.column}
    return [it for it in target.stored.columns if target.route.before_images or it.name in needed]


def _before(column: Column) -> Column:
    return column.but(name=BEFORE + column.target_name, renamed=None, nullable=True)


def _transaction_ids(transactions: pa.Array) -> pa.Array:
    """Format transaction ids as Oracle does: undo segment, slot and sequence."""
    encoded = transactions.dictionary_encode()
    ids = encoded.dictionary.to_numpy()
    parts = (*np.divmod(ids >> 32, SLOTS_PER_SEGMENT), ids & 0xFFFFFFFF)
    return pc.binary_join_element_wise(*(pa.array(it).cast(pa.string()) for it in parts), ".").take(encoded.indices)
