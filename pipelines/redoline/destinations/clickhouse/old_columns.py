"""Traces the columns of a table that a reload replaces to those that the config names today."""

import re
from collections.abc import Collection, Mapping

from redoline.core.hidden_columns import Way
from redoline.core.hiding import Hiding
from redoline.core.table import Column
from redoline.core.target import Target

BEFORE = "_before_"
# The suffix that sets the history of a dropped or retyped column apart from a later column of the same name.
_RETAINED = re.compile(r"(?:_old|_until_\d+)$")


class OldColumns:
    """Tells each old column's name today, and how it must be hidden."""

    def __init__(self, target: Target, names: Collection[str], renames: Mapping[str, str], was: Hiding | None) -> None:
        self._target, self._names, self._renames, self._was = target, names, renames, was
        self._now, route = Hiding.of(target), target.route
        self._shown = {it.target_name for it in target.source.columns if not it.mask}
        hidden = [*route.exclude_columns, *(it.column for it in route.columns if it.mask)]
        traced = {it.casefold() for name in names for it in self._lineage(name)}.union(was.columns if was else ())
        # A column that is hidden now, and that the old table seems to lack, may be there under any other name.
        self._is_one_missing = any(it.casefold() not in traced for it in hidden)
        named = [*route.listed_columns, *(it.name or it.column for it in route.columns)]
        self._known = set(map(str.casefold, named if route.listed_columns else [*named, *target.in_oracle.dropped]))

    def new_name(self, name: str) -> str:
        if name.startswith(BEFORE):
            return BEFORE + self.new_name(name.removeprefix(BEFORE))
        return self._renames.get(name, f"{name}_old" if name in self._renames.values() else name)

    def way(self, name: str) -> Way | None:
        """Tell how the column must be hidden today, if at all."""
        if self.new_name(name).removeprefix(BEFORE) in self._shown:
            return None
        lineage = self._lineage(name)
        if ways := [way for it in lineage if (way := self._now.columns.get(it.casefold()))]:
            return ways[0]
        if lineage[0].startswith("_") or self._known.intersection(map(str.casefold, lineage)):
            return None
        is_left_out = self._now.included and not self._shown.intersection(lineage)
        return "exclude" if is_left_out or self._is_one_missing else None

    def was_shown(self, name: str) -> bool | None:
        """Tell whether the old table had the column unmasked. None if its release did not record that."""
        return not any(it.casefold() in self._was.columns for it in self._lineage(name)) if self._was else None

    def holding(self, column: Column) -> str | None:
        """Return the old column that has this Oracle column's unmasked values, if there is one."""
        shaped = (it.target_name for it in self._target.source.columns if it.name == column.name)
        for wanted in (*shaped, column.target_name):
            for name in (it for it in self._names if self.new_name(it) == wanted):
                return name if (self.was_shown(name) if self._was else not self.way(name)) else None
        return None

    def _lineage(self, name: str) -> list[str]:
        """Return the column's name with and without its suffixes, each after and before any rename."""
        names = [name.removeprefix(BEFORE)]
        while _RETAINED.search(names[-1]):
            names.append(_RETAINED.sub("", names[-1]))
        return [it for name in names for it in (self._renames.get(name, name), name)]
