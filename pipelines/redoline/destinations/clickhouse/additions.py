"""Carries what a user has added to a live table over to the table that replaces it.

An addition is an element that the table's comment does not list as Redoline's.
"""

import logging
import re
from collections.abc import Iterable, Mapping

from redoline.core.errors import ClickHouseError, TableError, TransientError
from redoline.core.target import Target
from redoline.destinations.clickhouse.catalog import TableMetadata
from redoline.destinations.clickhouse.client import LOGIN_FAILED, Client, TableRef, literal, quote
from redoline.destinations.clickhouse.definition import PROJECTION_SETTINGS
from redoline.destinations.clickhouse.elements import (
    OF_A_COLUMN,
    Element,
    checksum,
    checksums_of,
    columns_among,
    elements_of,
    in_order,
)
from redoline.destinations.clickhouse.engines.append import RELOAD_SCN
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.engines.replacing import MOVED
from redoline.destinations.clickhouse.mutations import mutate, require_no_backlog
from redoline.destinations.clickhouse.old_columns import OldColumns
from redoline.destinations.clickhouse.sql import masked, unquoted
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.versions import DELETED

log = logging.getLogger("redoline")

_ACCESS_DENIED = 497
# Only CREATE TABLE can set these, so nobody has added them.
_FIXED_SETTINGS = ("index_granularity", "index_granularity_bytes", "enable_mixed_granularity_parts", "disk")
# How ClickHouse shows `expressions.due_time`.
_CONFIGURED_TTL = "toDateTime(least(greatest(ifNull(toInt64(toDateTime64("
_KEEPS_ROWS = re.compile(r" (?:TO DISK|TO VOLUME|RECOMPRESS) ")
# A default that calls one of these says nothing of whether a value was written by hand.
_VARIES = re.compile(
    r"(?i)\b(?:now|today|yesterday|UTC_?timestamp|rand|generate|current|getSetting|hostName|(?:dict|join)Get)\w*\("
)


class Additions:
    """Compares the additions of the live table with those of its successor, and makes the latter follow."""

    def __init__(
        self, engine: Engine, successor: TableRef, old: TableMetadata | None, renames: Mapping[str, str]
    ) -> None:
        """`old` is the live table's metadata, which a table of the user's own lacks until its first load."""
        self._engine, self._client, self._successor, self._old = engine, engine.client, successor, old
        target = engine.target
        self._live = in_order([*elements_of(self._client, engine.live), *(old.detached or () if old else ())])
        self._columns, self._own = columns_among(self._live), engine.definition().columns
        self._asked = set(checksums_of(engine.definition(), is_premade=target.is_premade).split())
        self._made = self._made_by_redoline()
        self._traced = OldColumns(target, self._columns, renames, old.hiding if old else None)
        self._added = [it for it in self._live if self._is_added(it, self._made, self._columns)]
        self._added_columns = columns_among(self._added)

    def carry_over(self, *, is_filled: bool = False, only_warns: bool = False) -> bool:
        """Return whether the successor had to be altered. Raise for an addition that cannot be kept. Idempotent."""
        found = elements_of(self._client, self._successor)
        columns = columns_among(found)
        made = self._asked | self._made if self._engine.target.is_premade else self._asked
        found = [it.renamed(columns, str) for it in found]
        have = [it for it in found if self._is_added(it, made, columns)]
        wanted = self._wanted(found, columns, is_filled=is_filled, only_warns=only_warns)
        settings = {*PROJECTION_SETTINGS, *(it.name for it in self._live if it.kind == "setting")}
        surplus = [
            it
            for it in reversed(have)
            if it not in wanted and it.kind != "comment" and not (it.kind == "setting" and it.name in settings)
        ]
        missing = [it for it in wanted if it not in found]
        if is_filled and any(it.materialize for it in have if it in wanted):  # an earlier try may have left one
            require_no_backlog(self._client, self._successor)
        for it in surplus:
            rules = [rule for rule in found if rule.kind == "TTL" and rule not in surplus]
            self._alter(it, _ttl_command(rules) if it.kind == "TTL" else it.drop, only_warns=only_warns)
        for it in (it for it in missing if it.kind != "comment"):
            rules = [rule for rule in in_order([*found, *missing]) if rule.kind == "TTL" and rule not in surplus]
            self._alter(it, _ttl_command(rules) if it.kind == "TTL" else it.add, only_warns=only_warns)
            if it.materialize and not only_warns:
                mutate(self._client, self._successor, it.materialize)
        # A column that could not be added yet would make the whole statement fail.
        if not only_warns and (comments := [it.add for it in missing if it.kind == "comment"]):
            self._client.alter(self._successor, ", ".join(comments))
        return bool(surplus or missing)

    def _wanted(self, found: list[Element], columns: list[str], *, is_filled: bool, only_warns: bool) -> list[Element]:
        """Return the additions as the successor must have them."""
        target, wanted = self._engine.target, []
        available = {*(columns if is_filled or target.is_premade else self._own), *self._added_columns}
        for it in self._live:
            # Without Oracle's own comments at hand, the live table's stand in.
            if it not in self._added and (it.kind != "comment" or target.comments):
                continue
            new = it.renamed(self._columns, self._new_name)
            is_configured = it.kind not in ("column", "TTL") and checksum(new.kind, new.name) in self._asked
            if is_configured or (it.kind in OF_A_COLUMN.values() and new.name not in available):
                continue
            used = [name for name in it.names_used if name in self._columns]
            gone = [name for name in used if self._new_name(name) not in available]
            # A history gets its dropped columns while it is filled, and a constraint must not refuse the load.
            may_wait = it.kind == "constraint" or (gone and it.kind != "column" and self._keeps_history)
            if may_wait and not is_filled and new not in found:
                continue
            if not (obstacle := self._obstacle(new, used, gone, is_there=new in found)):
                wanted += [new] * (it.kind != "column" or it.name not in self._own)
            elif only_warns:
                log.warning("%s Its load may stop before the swap.", self._refusal(it, obstacle).cause)
            else:
                raise self._refusal(it, obstacle)
        if any(it.kind == "projection" and it not in found for it in wanted):
            needed = (Element("setting", name, literal(value)) for name, value in PROJECTION_SETTINGS.items())
            wanted += [it for it in needed if checksum("setting", it.name) not in self._asked]
        return in_order(wanted)

    def require_no_written_values(self) -> None:
        """Raise if a column of the user's holds values that its definition would not give the reloaded rows."""
        has_every_change = RELOAD_SCN in self._columns
        for it in self._live:
            if it.kind != "column" or checksum("column", it.name) in self._made:
                continue
            is_inherited = has_every_change and (self._engine.keeps_every_change or it not in self._added)
            if is_inherited or it.filled_by not in (None, "DEFAULT") or _VARIES.search(masked(it.expression)):
                continue
            name = quote(it.name)
            default = f"CAST({it.expression}, toTypeName({name}))" if it.filled_by else None
            differs = f"toString(tuple({name})) != toString(tuple({default or f'defaultValueOfArgumentType({name})'}))"
            is_live = f"NOT {DELETED}" if MOVED in self._columns else "1"
            if self._client.rows(f"SELECT 1 FROM {self._engine.live.sql} WHERE {is_live} AND {differs} LIMIT 1"):
                raise self._refusal(it, "it holds values that Oracle does not have", "Save them elsewhere.")

    def _obstacle(self, new: Element, used: list[str], gone: list[str], *, is_there: bool) -> str | None:
        traced = self._traced
        ours = [name for name in used if name not in self._added_columns]
        if hidden := [it for it in ours if traced.way(it) in ("hash", "blank") and traced.was_shown(it) is not False]:
            return f"it uses {hidden[0]}, which the config now hides"
        if gone:
            return f"it uses {gone[0]}, which the new table lacks"
        if new.kind == "column" and new.name in self._own and new.filled_by:
            return "a column that Redoline fills now has that name"
        if is_there:
            return None
        if new.kind == "TTL" and not _KEEPS_ROWS.search(masked(new.sql)):
            return "it removes rows that the checks expect, unless the config has it under `ttl`"
        if new.kind == "column TTL" and new.name in self._own:
            return "it clears values that the checks expect"
        return "ClickHouse does not show the secret in it" if "'[HIDDEN]'" in new.sql else None

    def _is_added(self, it: Element, made: set[str], columns: list[str]) -> bool:
        if it.kind == "comment":
            return not self._old or checksum("comment", unquoted(it.sql)) not in (self._old.comments or "").split()
        if it.kind == "TTL":
            return checksum("TTL") not in made or not it.sql.startswith(_CONFIGURED_TTL)
        if it.kind == "column" and not it.filled_by and {RELOAD_SCN, MOVED}.intersection(columns):
            # It may hold the history of a dropped column. Either way the history brings it along.
            return checksum("column", it.name) not in made and not re.match(r"(LowC\w+\()?(Nullable|Map|Array)", it.sql)
        is_fixed = it.kind == "setting" and it.name in _FIXED_SETTINGS
        return checksum(it.kind, it.name) not in made and not is_fixed and not it.name.startswith("_redoline")

    def _made_by_redoline(self) -> set[str]:
        if not self._old:
            return self._asked
        if self._old.made is not None:
            return set(self._old.made.split())
        # An earlier release listed nothing, but its view shows the copied columns, and its own names begin with _.
        route = self._engine.target.route
        shown = self._client.columns_of(TableRef(route.database, route.view_name)) or self._own
        own = [it for it in self._live if it.name.startswith("_") and it.filled_by in (None, "DEFAULT")]
        listed = {checksum(it.kind, it.name) for it in own if it.kind in ("column", "index")}
        return listed | {checksum("column", it) for it in shown} | {checksum("TTL")}

    def _new_name(self, name: str) -> str:
        return name if name in self._added_columns else self._traced.new_name(name)

    @property
    def _keeps_history(self) -> bool:
        return self._engine.keeps_history(self._engine.target.route)

    def _alter(self, element: Element, command: str, *, only_warns: bool) -> None:
        try:
            self._client.alter(self._successor, command)
        except ClickHouseError as error:
            if not is_about_the_statement(error):
                raise
            if not only_warns:
                as_it_is = (it for it in self._live if it.renamed(self._columns, self._new_name) == element)
                raise self._refusal(next(as_it_is, element), error.cause.removesuffix(".")) from None

    def _refusal(self, element: Element, obstacle: str, first: str = "") -> TableError:
        return refusal(self._client, self._engine.target, self._live, element, obstacle, first)


def refusal(
    client: Client, target: Target, elements: Iterable[Element], element: Element, obstacle: str, first: str = ""
) -> TableError:
    """The remedy drops the element, after those among `elements` that depend on it."""
    live, elements, going = live_table(target.route), list(elements), [element]
    for it in going:
        if it.kind == "column":
            going += [other for other in elements if it.name in other.names_used and other not in going]
    # A rule with GROUP BY has commas of its own, so of the user's rules only those that keep rows stay.
    harmless = [it for it in elements if _KEEPS_ROWS.search(masked(it.sql)) or it.sql.startswith(_CONFIGURED_TTL)]
    rules = [it for it in harmless if it.kind == "TTL" and it not in going]
    commands = dict.fromkeys(_ttl_command(rules) if it.kind == "TTL" else it.drop for it in reversed(going))
    statements = " ".join(f"ALTER TABLE {live.sql}{client.topology.on_cluster} {it};" for it in commands)
    return TableError(
        f"{target.route.source}: {element}, which was added to {live}, cannot be kept: {obstacle}.",
        remedy=f"{first} Remove it with: {statements} Then run the command again, or `redoline resume`.".lstrip(),
    )


def is_about_the_statement(error: ClickHouseError) -> bool:
    return not isinstance(error, TransientError) and error.code not in (*LOGIN_FAILED, _ACCESS_DENIED)


def _ttl_command(rules: list[Element]) -> str:
    whole = Element("TTL", "", ", ".join(it.sql for it in rules))
    return whole.add if rules else whole.drop
