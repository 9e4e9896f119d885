"""Works out a table's layout after each DDL statement, from the layout before and the statement's text."""

import re
from dataclasses import dataclass, field
from typing import Any

from redoline.core import ddl
from redoline.core.table import ROWID, Column, Kind, Table
from redoline.sources.oracle.types import Storage, column_of, opaque

_PADDED = ("CHAR", "NCHAR")
_TYPE_FIELDS = ("oracle_type", "kind", "precision", "scale", "max_bytes", "is_lob", "character_set", "stored_zone")
# The hidden column of extended statistics, which no layout has.
_EXTENSION = re.compile(r"SYS_ST[US][\w$#]{23}")


@dataclass(frozen=True)
class Setting:
    """What the text of a statement does not say."""

    storage: Storage
    # Whether the table has the guard column today. Oracle adds it with a default that it does not write into the rows.
    gains_default_guard: bool
    # Whether the config chooses the key.
    is_key_configured: bool
    # Whether the table has its name today. If so, it only left for a while.
    is_back: bool


@dataclass
class Evolution:
    """One statement's effect, in the terms of `DdlStep`."""

    after: Table
    setting: Setting
    renames: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)
    effect: Any = "alter"
    detail: str | None = None
    replaces_segments: bool = False

    def apply(self, action: ddl.Action) -> None:
        table = self.after
        match action:
            case ddl.Doubt(reason):
                self._reload(reason)
            case ddl.AddColumn():
                self._add(action)
            case ddl.ModifyColumn(name) | ddl.RenameColumn(name) if name not in table.column_names:
                self._reload(f"it names {name}, which the saved layout lacks")
            case ddl.ModifyColumn():
                self._modify(action)
            case ddl.RenameColumn(old, new):
                self.renames[old] = new
                known_as = table.column(old).known_as or old
                self._replace(old, table.column(old).but(name=new, known_as=None if known_as == new else known_as))
                self._update(key=tuple(new if it == old else it for it in table.key))
            case ddl.DropColumns():
                self._drop(action)
            case ddl.RenameConstraint(old, new) if table.key_constraints:
                self._update(key_constraints=tuple(new if it == old else it for it in table.key_constraints))
            case ddl.Unenforce(name, columns) if not table.is_keyed_by_rowid:
                is_by_name = not columns and (table.key_constraints is None or (name or "") in table.key_constraints)
                if is_by_name or (columns and set(table.key).issuperset(columns)):
                    self._reload("the key is no longer kept unique")
            case ddl.AddPrimaryKey() if not self.setting.is_key_configured and not table.hides_rows:
                self._reload("the table has a new key")
            case ddl.Leave(new_name) if not self.setting.is_back:
                self._set("leave", new_name)
            case ddl.Truncate():
                self.replaces_segments = True
                self._set("truncate")
            case ddl.ReplaceRows(None, str()):
                self._reload("it does not name the partition that it exchanges")
            case ddl.ReplaceRows(partition):
                self.replaces_segments = True
                self._set("mend", partition)
            case ddl.MoveRows():
                self.replaces_segments = True
                if table.is_keyed_by_rowid:
                    self._reload("it moves the rows, and the table has no key but its ROWIDs")

    def _add(self, action: ddl.AddColumn) -> None:
        table = self.after
        if table.stored_count is None or action.name in table.column_names:
            self._reload("the saved layout does not say where the new column is stored")
            return
        may_be_unstored = action.default is not None and action.nullable and self.setting.gains_default_guard
        position = table.stored_count + 1 + (may_be_unstored and not table.has_default_guard)
        column = self._column(action.name, action.type, nullable=action.nullable)
        if column.is_lob and table.is_keyed_by_rowid:
            self._reload("changes that write a LOB have no ROWID")
        if action.default is not None:
            is_storable = action.default.isascii() or self.setting.storage.character_set == "AL32UTF8"
            self.defaults[action.name] = action.default if is_storable else ddl.UNKNOWN
        column = column.but(stored_position=position, has_unstored_default=may_be_unstored)
        guarded = table.has_default_guard or may_be_unstored
        self._update(columns=(*table.columns, column), stored_count=position, has_default_guard=guarded)

    def _modify(self, action: ddl.ModifyColumn) -> None:
        # NOT NULL is not followed: deleted rows and older versions may hold NULL.
        old = self.after.column(action.name)
        column = old.but(nullable=old.nullable or action.allows_null)
        if column.nullable > old.nullable and old.name in self.after.key:
            self._reload("a column of the key now allows NULL")
        if action.type:
            new = self._column(action.name, action.type, nullable=True)
            is_padded = old.oracle_type in _PADDED or new.oracle_type in _PADDED
            # CHAR(5 CHAR) takes 20 bytes, and so cannot be told from CHAR(20).
            is_unclear = old.oracle_type == "CHAR" and old.max_bytes % 4 == 0
            if is_padded and (is_unclear or (old.oracle_type, old.max_bytes) != (new.oracle_type, new.max_bytes)):
                self._reload(f"it may change the padding of {old.name}")
            column = column.but(**{it: getattr(new, it) for it in _TYPE_FIELDS})
        self._replace(action.name, column)

    def _drop(self, action: ddl.DropColumns) -> None:
        table = self.after
        names = [name for name in action.names if name in table.column_names or not _EXTENSION.fullmatch(name)]
        if action.names and not names and not table.unused_positions:  # any drop removes the unused columns too
            return
        going = [it for it in table.columns if it.name in names]
        if set(action.names) & set(table.key) - {ROWID.name}:
            self._reload("it drops a column of the key")
        has_hidden_parts = any(it.opaque_type or it.oracle_type == "XMLTYPE" for it in going)
        if len(going) < len(names) or table.stored_count is None or has_hidden_parts:
            self._reload("the saved layout does not say where the other columns are stored")
            return
        columns = [it for it in table.columns if it not in going]
        unused = sorted({*table.unused_positions, *(it.stored_position for it in going if it.stored_position)})
        count = table.stored_count
        if action.is_physical:
            columns = [
                it.but(stored_position=at and at - sum(gap < at for gap in unused))
                for it in columns
                for at in [it.stored_position]
            ]
            unused, count = [], count - len(unused)
        gone = (name for it in going for name in (it.name, it.known_as) if name)
        dropped = tuple(dict.fromkeys([*table.dropped, *gone]))
        self._update(columns=tuple(columns), unused_positions=tuple(unused), stored_count=count, dropped=dropped)

    def _column(self, name: str, declared: ddl.DeclaredType, *, nullable: bool) -> Column:
        column = column_of(name, *declared, nullable=nullable, storage=self.setting.storage)
        return opaque(column, declared.name) if column.kind is Kind.UNSUPPORTED else column

    def _replace(self, name: str, column: Column) -> None:
        self._update(columns=tuple(column if it.name == name else it for it in self.after.columns))

    def _update(self, **fields: object) -> None:
        self.after = self.after.but(**fields)

    def _reload(self, reason: str) -> None:
        self._set("reload", reason)

    def _set(self, effect: str, detail: str | None = None) -> None:
        if self.effect != "reload":
            self.effect, self.detail = effect, detail
