"""Changes a live table's columns in place, where ClickHouse can."""

from collections.abc import Mapping

from redoline.destinations.clickhouse.additions import refusal
from redoline.destinations.clickhouse.client import literal, quote
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.elements import Element, columns_among, elements_of
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.mutations import mutate, require_no_backlog
from redoline.destinations.clickhouse.types import EXACT, column_type, column_types, holds, nullable, renamed_exact


class Alteration:
    """Compares a target before and after some DDL, and gives the ALTER commands that lead from one to the other."""

    def __init__(self, old: Engine, new: Engine, renames: Mapping[str, str], defaults: Mapping[str, str]) -> None:
        """`renames` uses Oracle's column names. `defaults` has SQL for added columns, by their ClickHouse names."""
        self._old, self._new, self._defaults = old, new, defaults
        self._before, self._after = old.definition(), new.definition()
        self._client, self._table = new.client, new.live
        # Oracle renames in a statement of its own, so the engine's columns then pair up in order.
        pairs = zip(self._before.columns, self._after.columns, strict=True) if renames else ()
        self.renames = {was: now for was, now in pairs if was != now}
        stored = column_types(old.target.stored), column_types(new.target.stored)
        self._stored_renames = (
            dict(zip(*stored, strict=True)) if renames else {it: it for it in stored[0] if it in stored[1]}
        )
        self._stored = stored
        self.added = [name for name in stored[1] if name not in (EXACT, *self._stored_renames.values())]

    @property
    def is_empty(self) -> bool:
        return self._before == self._after and self._stored[0] == self._stored[1]

    @property
    def keeps_all_values(self) -> bool:
        kept = (holds(self._stored[1][now], self._stored[0][was]) for was, now in self._stored_renames.items())
        return all(kept) and not self._moves_rows_between_shards

    @property
    def _moves_rows_between_shards(self) -> bool:
        """Each shard rebuilds a table from its own rows, which is right only if they still belong there."""
        old, new = (it.shard_key(it.target) for it in (self._old, self._new))
        return self._client.topology.is_sharded and not old.hashes_like(new, self._stored_renames)

    @property
    def values(self) -> dict[str, str]:
        """Return SQL for each of the new stored columns, given a row with the old ones."""
        values = {now: quote(was) for was, now in self._stored_renames.items()} | dict(self._defaults)
        return values | ({EXACT: renamed_exact(self._stored_renames)} if EXACT in values else {})

    def is_possible(self) -> bool:
        old, new = self._old.target, self._new.target
        placed = [[(it.target_name, column_type(it)) for it in map(t.stored.column, t.placed_by)] for t in (old, new)]
        if placed[0] != placed[1] or self._new.keeps_stage:
            return False
        # The keys of `_exact` are column names, which an ALTER does not rename or remove.
        going = [name for name in self._stored[0] if self._stored_renames.get(name) != name]
        if not going or EXACT not in self._stored_renames or EXACT not in self._client.columns_of(self._table):
            return True
        mentions = f"hasAny(mapKeys({EXACT}), [{', '.join(map(literal, going))}])"
        return not self._client.rows(f"SELECT 1 FROM {self._table.sql} WHERE {mentions} LIMIT 1")

    def dependents(self, scn: int) -> tuple[list[Element], list[Element]]:
        """Return the indexes and projections to drop before the columns change, and those to add afterwards.

        Raise if something that the user added would not outlast the change. Right only until `commands` have run.
        """
        found, have = elements_of(self._client, self._table), self._client.columns_of(self._table)
        before, after, columns = self._renamed_before, self._after.columns, columns_among(found)
        renames = self.renames | self._old_columns_in_the_way(scn)
        going = [name for name in before if name not in after]
        retyped = [name for name in after if before.get(name, after[name]) != after[name]]
        changing = {*renames, *going, *retyped}
        was_asked, asked = _configured(self._before), _configured(self._after)
        given_up = was_asked.keys() - asked.keys()
        for it in found:
            gone = [] if self._new.keeps_every_change else [name for name in it.names_used if name in going]
            if gone and it.key not in given_up and not (it.kind in ("column", "column TTL") and it.name in going):
                raise refusal(self._client, self._new.target, found, it, f"it uses {gone[0]}, which Oracle has dropped")
            if it.kind == "column" and it.name in after and it.name not in have:
                raise refusal(self._client, self._new.target, found, it, "Oracle now has a column of that name")
        blocking = [
            it
            for it in found
            if it.kind in ("index", "projection")
            and (it.key in given_up or changing.intersection(it.names_used) or (changing and it.has_all_columns))
        ]
        kept = [it.renamed(columns, lambda name: renames.get(name, name)) for it in blocking if it.key not in given_up]
        return blocking, [*kept, *(it for key, it in asked.items() if key not in was_asked)]

    def await_mutations(self) -> None:
        require_no_backlog(self._client, self._table)
        self._new.before_clone()

    def set_aside_old_columns(self, scn: int) -> None:
        """Rename retained history columns whose names are needed again. Idempotent until `commands` have run."""
        for was, now in self._old_columns_in_the_way(scn).items():
            self._client.alter(self._table, f"RENAME COLUMN {quote(was)} TO {quote(now)}")

    def _old_columns_in_the_way(self, scn: int) -> dict[str, str]:
        have, before = self._client.columns_of(self._table), self._renamed_before
        new = [name for name in self._after.columns if name not in before or name in self.renames.values()]
        return {name: f"{name}_until_{scn}" for name in new if name in have and name != EXACT}

    def commands(self) -> list[str]:
        """Return the commands of one idempotent ALTER."""
        before, after, have = self._renamed_before, self._after.columns, self._client.columns_of(self._table)
        commands = [f"RENAME COLUMN {quote(was)} TO {quote(now)}" for was, now in self.renames.items() if was in have]
        previous = "FIRST"
        for name, kind in after.items():
            if name not in before:
                default = f" DEFAULT {self._defaults[name]}" if name in self._defaults else ""
                commands.append(f"ADD COLUMN IF NOT EXISTS {quote(name)} {kind}{default} {previous}")
            elif kind != before[name] and not holds(have[name], kind):
                commands.append(f"MODIFY COLUMN {quote(name)} {kind}")
            previous = f"AFTER {quote(name)}"
        for name in (it for it in before if it not in after and it in have):
            drop = [f"DROP COLUMN {quote(name)}"]
            commands += self._retain(name, have[name]) if self._new.keeps_every_change else drop
        return commands

    @property
    def _renamed_before(self) -> dict[str, str]:
        return {self.renames.get(name, name): kind for name, kind in self._before.columns.items()}

    def _retain(self, name: str, kind: str) -> list[str]:
        """History keeps a dropped column, with NULL in the rows that come later."""
        has_default = f"{self._table.is_it('table')} AND name = {literal(name)} AND default_kind = 'DEFAULT'"
        if self._client.rows(f"SELECT 1 FROM system.columns WHERE {has_default}"):
            mutate(self._client, self._table, f"MATERIALIZE COLUMN {quote(name)}")
            self._client.alter(self._table, f"MODIFY COLUMN {quote(name)} REMOVE DEFAULT")
        return [] if name == EXACT or kind == nullable(kind) else [f"MODIFY COLUMN {quote(name)} {nullable(kind)}"]


def _configured(definition: Definition) -> dict[tuple[str, str], Element]:
    """The config's indexes and projections come and go with the columns that they name."""
    indexes = [Element("index", *it) for it in definition.indexes.items()]
    return {it.key: it for it in (*indexes, *(Element("projection", *it) for it in definition.projections.items()))}
