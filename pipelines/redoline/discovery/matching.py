"""Turns the config's patterns into routes, one for each Oracle table and target."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from redoline.core.config.sections import Config, TableEntry
from redoline.core.errors import ConfigError, RedolineError
from redoline.core.hashing import Hasher
from redoline.core.names import NamePattern, TableName, fold
from redoline.core.route import ColumnRule, Inherited, Route
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.admission import admitted
from redoline.sources.oracle import catalog
from redoline.sources.oracle.session import Session
from redoline.state.store import State


@dataclass
class Named:
    """The result of matching the config's entries against Oracle's catalog."""

    # The CDC routes, and the routes that are polled or copied once.
    entries: dict[Route, TableEntry]
    polled: dict[Route, TableEntry]
    # The tables that Oracle has, with their object ids.
    existing: dict[TableName, int | None]
    first_names: dict[int, TableName]
    renamed: frozenset[int]
    container: str
    # Why each table or entry that cannot be copied is left out, by its name.
    refused: dict[str, RedolineError]


def named_routes(config: Config, session: Session, state: State) -> Named:
    container = catalog.container_of(session)
    for typed in (*(it.source for it in config.tables), *config.exclude, config.capture.marker_table):
        if typed:
            _require_container(typed, container)
    schemas = [entry.source.owner for entry in config.tables]
    owners = [name for name in catalog.list_owners(session) if any(it.matches(name) for it in schemas)]
    tables = [table for owner in owners for table in catalog.list_tables(session, owner)]
    manifest, existing = state.manifest(), {it.name: it.object_id for it in tables}
    known = manifest.first_names if manifest else {}
    first_names = {it.object_id: known.get(it.object_id, it.name) for it in tables if it.object_id}
    renamed_from = {
        it.name: was
        for it in tables
        if it.object_id and not it.is_internal and (was := first_names[it.object_id]) != it.name
    }
    # A table that has a load plan stays listed when it vanishes from Oracle, and so pauses visibly.
    copied = {plan.target.route.source for plan in state.plans(state.routes()).values()}
    tables += [catalog.Listed(name, is_internal=False) for name in {*copied, *renamed_from.values()}]
    polling = [it.source.owner for it in config.tables if it.mode != "cdc"]
    views = [it for name in owners if any(p.matches(name) for p in polling) for it in catalog.list_views(session, name)]
    refused: dict[str, RedolineError] = {}
    known_sources = {it.source for it in state.all_routes()}

    def matching_tables(pattern: NamePattern, among: list[catalog.Listed]) -> set[TableName]:
        """If a name matches several tables, keep the one that is already known and refuse the others."""
        try:
            return _matching(pattern, among)
        except ConfigError as error:
            found = {it.name for it in among if pattern.matches(it.name)}
            meant = found & known_sources if len(found & known_sources) == 1 else set()
            refused.update(dict.fromkeys(map(str, found - meant), error))
            return found

    excluded = [(it, matching_tables(it, tables + views)) for it in config.exclude]
    excluded = [(it, hit - known_sources if len(hit) > 1 and not it.is_wild else hit) for it, hit in excluded]
    if marker := config.capture.marker_table:
        excluded.append((marker, {marker.in_sql}))
    entries: dict[TableName, list[TableEntry]] = defaultdict(list)
    for entry in config.tables:
        matching = matching_tables(entry.source, tables if entry.mode == "cdc" else tables + views)
        if not matching and not entry.source.is_wild and entry.mode != "cdc":
            matching = {entry.source.in_sql}  # this names a query, or else a missing table, which its poll will report
        if not matching and not entry.source.is_wild:
            refused[entry.source.text] = catalog.missing_table(session, entry.source.text)
        elif not matching and not any(map(entry.source.owner.matches, owners)):
            refused[entry.source.text] = ConfigError(
                f"Oracle has no schema for {entry.source.text}.", remedy="Check the name in `tables`."
            )
        for table in matching:
            if not any(table in hit and pattern.specificity >= _rank(entry) for pattern, hit in excluded):
                entries[table].append(entry)

    chosen = {table: _most_specific(candidates) for table, candidates in entries.items()}
    by_name, renamed = dict(chosen), set(first_names.keys() & (manifest.renamed if manifest else ()))
    for name, was in renamed_from.items():
        now = by_name.get(name, [])
        if was not in by_name and name not in copied and any(was in hit for _, hit in excluded):
            chosen[name] = [it for it in now if not it.source.is_wild]
        elif was in by_name and not any(name in hit for _, hit in excluded):
            chosen[name] = _after_rename(now, by_name[was], is_name_taken=was in existing)
        if object_id := existing[name]:
            renamed.add(object_id)
            hides_no_less = _hiding_patterns(config, was, name) == _hiding_patterns(config, name)
            # At its next rename, the table keeps the settings of this name.
            if now and chosen[name] == now and (hides_no_less or not now[0].source.is_wild):
                first_names[object_id] = name

    routes: dict[Route, TableEntry] = {}
    for table, its_entries in sorted(chosen.items(), key=lambda it: (it[0] not in existing, it[0])):
        first_name = first_names.get(existing.get(table) or 0, table)
        for route, entry in ((_route(config, table, it, first_name), it) for it in its_entries):
            # A table that no longer exists keeps its route, unless it was renamed and the new name has the same target.
            is_kept = table in copied and not any(it.id == route.id for it in routes)
            if table in existing or is_kept or (entry.mode != "cdc" and table not in renamed_from.values()):
                routes[route] = entry
    routes = {route: it for route, it in routes.items() if str(route.source) not in refused}
    routes = admitted(routes, existing, state, refused)
    if refused and not routes:
        raise next(iter(refused.values()))
    in_order = sorted(routes.items(), key=lambda it: it[0].source)
    followed = {route: it for route, it in in_order if it.mode == "cdc"}
    polled = {route: it for route, it in in_order if it.mode != "cdc"}
    return Named(followed, polled, existing, first_names, frozenset(renamed), container, refused)


def routes_of(config: Config, source: TableName) -> list[Route]:
    """Return the table's CDC routes, from the config alone."""
    exclusions = [it.specificity for it in config.exclude if it.matches(source)]
    entries = [it for it in config.tables if it.source.matches(source) and all(one < _rank(it) for one in exclusions)]
    return [_route(config, source, it, source) for it in (entries and _most_specific(entries)) if it.mode == "cdc"]


def _most_specific(entries: list[TableEntry]) -> list[TableEntry]:
    best = max(entry.source.specificity for entry in entries)
    return [entry for entry in entries if entry.source.specificity == best]


def _after_rename(now: list[TableEntry], before: list[TableEntry], *, is_name_taken: bool) -> list[TableEntry]:
    """Keep a renamed table's entries, and so its masks, unless the new name is listed exactly or alone hides data."""
    if now and (not now[0].source.is_wild or now == before or _hides(now) > _hides(before)):
        return now
    if not is_name_taken:
        return before
    # The old targets now belong to the table that took the old name.
    return [before[0].model_copy(update={"target": now[0].target})] if now else []


def _hides(entries: list[TableEntry]) -> bool:
    return any(it.filter or _hidden_by(it) != Inherited() for it in entries)


def _hidden_by(entry: TableEntry) -> Inherited:
    masks = tuple((name, it.mask) for name, it in sorted(entry.columns.items()) if it.mask and it.mask != "none")
    return Inherited(masks=masks, include_columns=entry.include_columns, exclude_columns=entry.exclude_columns)


def _hiding_patterns(config: Config, *names: TableName) -> list[TableEntry]:
    """Return the patterns that hide columns, and match any of a table's names."""
    matching = (it for it in config.tables if it.source.is_wild and any(map(it.source.matches, names)))
    return [it for it in matching if _hidden_by(it) != Inherited()]


def container_of(state: State) -> str | None:
    return manifest.container if (manifest := state.manifest()) else None


def tables_named(state: State, routes: Sequence[Route], names: Sequence[str]) -> list[Route]:
    """Find the routes for a command's arguments, each of which names an Oracle table or a target."""
    container = container_of(state)
    found = {typed: routes_meant(routes, typed, container) for typed in names}
    if unknown := [typed for typed, its in found.items() if not its]:
        raise ConfigError(f"The config copies no table {unknown[0]}.", remedy="`redoline status` lists the tables.")
    return list(dict.fromkeys(route for its in found.values() for route in its))


def routes_meant(routes: Sequence[Route], typed: str, container: str | None) -> list[Route]:
    if exactly := [route for route in routes if typed in (str(route), route.name, str(route.source))]:
        return exactly
    roughly = [route for route in routes if typed.casefold() in (str(route).casefold(), route.name.casefold())]
    try:
        pattern = NamePattern.parse(typed)
    except ValueError:
        return roughly
    if roughly and pattern.container:  # the second dot is in the target's name
        return roughly
    _require_container(pattern, container)
    sources = _matching(pattern, [catalog.Listed(it.source, False) for it in routes])
    # A shell takes the quotes off "HR"."Emp", and what is left would mean HR.EMP.
    spelled = TableName(pattern.owner.text, pattern.name.text)
    if spelled not in sources and any(it.source == spelled for it in routes):
        raise ConfigError(
            f"{typed} could mean {pattern.in_sql} or {spelled}.",
            remedy=f"Write {pattern.in_sql}, or '{spelled}' so that the shell leaves the quotes on.",
        )
    return [route for route in routes if route.source in sources] or roughly


def _require_container(pattern: NamePattern, container: str | None) -> None:
    if not pattern.container or (container and pattern.container.matches(container)):
        return
    if not container:
        raise ConfigError(
            f"{pattern.text} names a PDB, and Oracle has not yet been asked which one it is.",
            remedy="Leave the PDB out, or run `redoline sync` first.",
        )
    raise ConfigError(
        f"{pattern.text} names the database {pattern.container.text}, but Redoline is connected to {container}.",
        remedy="Correct the name, or connect to that one. Each PDB needs a config of its own.",
    )


def _rank(entry: TableEntry) -> tuple[bool, int]:
    """Every exclusion beats a pattern, but only an exact one beats a table that is named exactly."""
    return not entry.source.is_wild, 0


def _matching(pattern: NamePattern, tables: list[catalog.Listed]) -> set[TableName]:
    found = {it.name for it in tables if pattern.matches(it.name) and not (pattern.is_wild and it.is_internal)}
    if pattern.is_wild or len(found) < 2:
        return found
    # Names that differ only in case: as in SQL, a bare name means the one in capitals.
    if pattern.in_sql not in found:
        raise ConfigError(
            f"{pattern.text} could mean {' or '.join(map(str, sorted(found)))}.", remedy="Put the name in quotes."
        )
    return {pattern.in_sql}


def _route(config: Config, table: TableName, entry: TableEntry, first_name: TableName) -> Route:
    template = entry.target or "{table}"
    fields = {"schema": fold(table.owner), "table": fold(table.name)}
    parts = template.split(".")
    if len(parts) > 2 or not all(parts) or not fields.keys() >= set(re.findall(r"\{(.*?)\}", template.lower())):
        raise ConfigError(
            f"{template!r} is not a `target`.", remedy="Write table or database.table, with {schema} and {table}."
        )
    # Split first, as a dot in Oracle's name is only text.
    *database, name = (re.sub(r"\{(.*?)\}", lambda field: fields[field[1].lower()], part) for part in parts)
    settings = {key: value for key, value in entry if key in Route.model_fields}
    settings |= {key: tuple(sorted(settings[key].items())) for key in ("settings", "codecs", "indexes", "projections")}
    settings["computed"] = tuple(entry.computed.items())  # in the order of the view's columns
    settings |= _column_settings(entry)
    patterns = [it for it in _hiding_patterns(config, table, first_name) if it is not entry]
    settings["inherited"] = tuple(dict.fromkeys(map(_hidden_by, patterns)))
    if any(rule.mask == "hash" for it in (entry, *patterns) for rule in it.columns.values()):
        if not config.hash_secret:
            raise ConfigError(
                f"{table} has a hashed column, and the config has no `hash_secret`.",
                remedy="Add `hash_secret: ${REDOLINE_HASH_SECRET}`, with 16 characters or more.",
            )
        settings["hash_fingerprint"] = Hasher(config.hash_secret).fingerprint
    if entry.deletes == next(iter(ENGINES[entry.engine].ways_to_delete), None):
        settings["deletes"] = None  # naming the default must not make this a different route
    place = {"database": database[0] if database else config.target.database, "name": name}
    return Route.model_validate(settings | place | {"source": table})


def _column_settings(entry: TableEntry) -> dict[str, object]:
    """`mask: none` is kept apart from the rules, so that giving it to a column which is shown needs no reload."""
    rules, unmasked = [], []
    for name, it in sorted(entry.columns.items()):
        rule = ColumnRule(column=name, **dict(it) | ({"mask": None} if it.mask == "none" else {}))
        unmasked += [name] * (it.mask == "none")
        rules += [rule] * (it.mask != "none" or rule != ColumnRule(column=name))
    return {"columns": tuple(rules), "unmasked": tuple(unmasked)}
