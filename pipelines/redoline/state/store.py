"""Reads and writes a pipeline's records."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol, TypeVar, get_args

from redoline.core.hidden_columns import is_unaffected
from redoline.core.quoted_rows import without_rows
from redoline.core.route import Route, digest
from redoline.core.table import Frozen
from redoline.core.target import Target
from redoline.state.migrations import FORMAT, opened
from redoline.state.records import (
    CHUNKS,
    Based,
    ChunkProgress,
    Command,
    Counts,
    Cursors,
    Depth,
    Erasure,
    Goal,
    Hold,
    Holds,
    IdentityObservation,
    LoadFailure,
    LoadPlan,
    Manifest,
    Poll,
    Polled,
    ReadRate,
    RepairStarts,
    Replaced,
    Rolling,
    SchemaHistory,
    TableCursor,
    Verification,
)


class Storage(Protocol):
    """A store of texts by key, such as Dagster's run storage."""

    def get(self, keys: Collection[str]) -> Mapping[str, str]: ...

    def set(self, key: str, text: str) -> None: ...

    def purge(self) -> None:
        """Remove what the storage's files still have of earlier values, if it can."""


Record = TypeVar("Record", bound=Frozen)
Copy = TypeVar("Copy", LoadPlan, Poll)


class State:
    """One pipeline's stored records, with a typed reader and writer for each kind."""

    def __init__(self, storage: Storage, pipeline: str, config_id: str, *, is_shared: bool = False) -> None:
        # On one machine, configs that share a name share cursors, but each has its own list of tables. Several
        # machines may each have the one config at another path.
        self._own_manifest_key = f"manifest/{config_id}"
        self.manifest_key = "manifest/shared" if is_shared else self._own_manifest_key
        self._storage = storage
        self._known: dict[str, tuple[str, Frozen | None]] = {}
        # A cache for `_as_configured`, by route id: the stored target, today's route, and the resulting target.
        self._rerouted: dict[str, tuple[Target, Route, Target]] = {}
        self._prefix = prefix_of(pipeline)

    def manifest(self) -> Manifest | None:
        found = self._read(Manifest, {key: key for key in (self.manifest_key, self._own_manifest_key)})
        return next(iter(found.values()), None)

    def routes(self) -> tuple[Route, ...]:
        manifest = self.manifest()
        return manifest.routes if manifest else ()

    def refusals(self) -> dict[str, str]:
        manifest = self.manifest()
        return manifest.refused if manifest else {}

    def save_manifest(self, manifest: Manifest) -> None:
        self.save_record(self.manifest_key, manifest)

    def plans(self, routes: Collection[Route]) -> dict[str, LoadPlan]:
        return self._as_configured(routes, self._read(LoadPlan, {route.id: f"plan/{route.id}" for route in routes}))

    def save_plan(self, plan: LoadPlan) -> None:
        self.save_record(f"plan/{plan.target.route.id}", plan)

    def replaced(self, routes: Collection[Route]) -> dict[str, LoadPlan]:
        found = self._read(Replaced, {route.id: f"replaced/{route.id}" for route in routes})
        return {route_id: it.plan for route_id, it in found.items() if it.plan}

    def save_replaced(self, route: Route, plan: LoadPlan | None) -> None:
        self.save_record(f"replaced/{route.id}", Replaced(plan=plan))

    def loads_in_use(self, plan: LoadPlan) -> list[str]:
        """Return this load's id, and that of the outgoing one if it may still take changes."""
        route = plan.target.route
        outgoing = plan.cursor_from(self.cursors().get(route.id)).outgoing
        replaced = outgoing and self.replaced([route]).get(route.id)
        return [plan.load_id, replaced.load_id] if replaced else [plan.load_id]

    def former_plan(self, object_id: int) -> LoadPlan | None:
        """Return the last plan of a table whose target has gone to another table that took its name."""
        return self._read(LoadPlan, {"": f"former/{object_id}"}).get("")

    def save_former_plan(self, plan: LoadPlan) -> None:
        self.save_record(f"former/{plan.target.in_oracle.object_id}", plan)

    def schema_histories(self, plans: Collection[LoadPlan]) -> dict[str, SchemaHistory]:
        """Return each plan's schema history, by load id."""
        found = self._read(SchemaHistory, {it.load_id: f"survey/{it.target.route.id}" for it in plans})
        current = {load_id: it for load_id, it in found.items() if it.load_id == load_id}
        return {it.load_id: current.get(it.load_id) or it.first_schema_history() for it in plans}

    def save_schema_history(self, route: Route, schema_history: SchemaHistory) -> None:
        self.save_record(f"survey/{route.id}", schema_history)

    def progress(self, plan: LoadPlan) -> list[ChunkProgress]:
        keys = {str(chunk): f"chunk/{plan.target.route.id}/{chunk}" for chunk in range(CHUNKS)}
        found = {chunk: it for chunk, it in self._read(ChunkProgress, keys).items() if it.load_id == plan.load_id}
        return [found.get(chunk, ChunkProgress(load_id=plan.load_id)) for chunk in keys]

    def loaded_scn(self, plan: LoadPlan) -> int | None:
        """Return the SCN by which every row had been read, or None while pieces remain."""
        chunks = self.progress(plan)
        is_loaded = sum(chunk.pieces for chunk in chunks) == plan.pieces
        return max(plan.copied_scn, *(chunk.scn for chunk in chunks)) if is_loaded else None

    def save_progress(self, route: Route, chunk: int, progress: ChunkProgress) -> None:
        self.save_record(f"chunk/{route.id}/{chunk}", progress)

    def has_feed(self, route: Route) -> bool:
        return route.id in manifest.feeds if (manifest := self.manifest()) else False

    def polled(self) -> tuple[Polled, ...]:
        manifest = self.manifest()
        return manifest.polled if manifest else ()

    def all_routes(self) -> tuple[Route, ...]:
        return (*self.routes(), *(it.route for it in self.polled()))

    def polls(self, routes: Collection[Route]) -> dict[str, Poll]:
        return self._as_configured(routes, self._read(Poll, {route.id: f"poll/{route.id}" for route in routes}))

    def targets(self, routes: Collection[Route]) -> list[Target]:
        """Return the target of each route's latest load, whichever way the table is copied."""
        plans = self.plans([it for it in routes if it.mode == "cdc"])
        polls = self.polls([it for it in routes if it.mode != "cdc"])
        return [it.target for it in (plans | polls).values() if it.target]

    def save_poll(self, route: Route, poll: Poll) -> None:
        self.save_record(f"poll/{route.id}", poll)

    def based(self, routes: Collection[Route]) -> dict[str, Based]:
        return self._read(Based, {route.id: f"based/{route.id}" for route in routes})

    def save_based(self, route: Route, based: Based) -> None:
        self.save_record(f"based/{route.id}", based)

    def commands(self, routes: Collection[Route]) -> dict[str, Command]:
        return self._read(Command, {route.id: f"request/{route.id}" for route in routes})

    def save_command(self, route: Route, request: Command) -> None:
        self.save_record(f"request/{route.id}", request)

    def holds(self) -> dict[str, Hold]:
        return self.record(Holds, "holds").tables

    def save_holds(self, holds: dict[str, Hold]) -> None:
        self.save_record("holds", Holds(tables=holds))

    def goal(self) -> Goal:
        return self.record(Goal, "goal")

    def save_goal(self, goal: Goal) -> None:
        self.save_record("goal", goal)

    def read_rate(self) -> ReadRate:
        return self.record(ReadRate, "reads")

    def save_read_rate(self, debt: ReadRate) -> None:
        self.save_record("reads", debt)

    def verifications(self, routes: Collection[Route], depth: Depth) -> dict[str, Verification]:
        return self._read(Verification, {route.id: f"{depth}/{route.id}" for route in routes})

    def save_verification(self, route: Route, verification: Verification) -> None:
        """The example keys are not stored, since nothing could remove them from Dagster's files once hidden."""
        found = verification.found.but(examples=())
        stopped = verification.stopped and without_rows(verification.stopped)
        self.save_record(f"{verification.depth}/{route.id}", verification.but(found=found, stopped=stopped))

    def forget_keys(self, route: Route) -> None:
        """Make each unfinished comparison begin again, since its stored position is a row's key."""
        for depth in get_args(Depth):
            if (it := self.verifications([route], depth).get(route.id)) and it.next_key:
                self.save_verification(route, it.but(next_key=(), first_scn=0))
        if (progress := (rolling := self.rolling()).tables.get(route.id)) and progress.next_key:
            tables = rolling.tables | {route.id: progress.but(next_key=())}
            self.save_rolling(rolling.but(tables=tables))
        self._storage.purge()  # passes that have ended had positions too

    def repair_starts(self, route: Route) -> RepairStarts:
        return self.record(RepairStarts, f"repair-starts/{route.id}")

    def save_repair_starts(self, route: Route, starts: RepairStarts) -> None:
        self.save_record(f"repair-starts/{route.id}", starts)

    def rolling(self) -> Rolling:
        return self.record(Rolling, "rolling")

    def save_rolling(self, rolling: Rolling) -> None:
        self.save_record("rolling", rolling)

    def counts(self, routes: Collection[Route]) -> dict[str, Counts]:
        return self._read(Counts, {route.id: f"counts/{route.id}" for route in routes})

    def save_counts(self, route: Route, counts: Counts) -> None:
        self.save_record(f"counts/{route.id}", counts)

    def is_erased(self, plan: LoadPlan) -> bool:
        return self._read(Erasure, {"": f"erasure/{plan.target.route.id}"}).get("") == Erasure(load_id=plan.load_id)

    def save_erasure(self, plan: LoadPlan) -> None:
        self.save_record(f"erasure/{plan.target.route.id}", Erasure(load_id=plan.load_id))

    def load_failures(self, routes: Collection[Route]) -> dict[str, str]:
        found = self._read(LoadFailure, {route.id: f"failure/{route.id}" for route in routes})
        return {route_id: failure.problem for route_id, failure in found.items() if failure.problem}

    def save_load_failure(self, route: Route, problem: str | None) -> None:
        if problem != self.load_failures([route]).get(route.id):
            self.save_record(f"failure/{route.id}", LoadFailure(problem=problem))

    def identity_proof(self) -> str:
        return self.record(IdentityObservation, "identity").seen_on

    def save_identity_proof(self, seen_on: str) -> None:
        if seen_on and seen_on != self.identity_proof():
            self.save_record("identity", IdentityObservation(seen_on=seen_on))

    def last_step(self) -> Cursors:
        return self._read(Cursors, {"": "cursors"}).get("", Cursors(tables={}))

    def cursors(self) -> dict[str, TableCursor]:
        return self.last_step().tables

    def gone(self, routes: Collection[Route]) -> dict[str, str]:
        """Return, by route id, the statement that took each source away."""
        cursors = self.cursors()
        return {id: sql for id, plan in self.plans(routes).items() if (sql := plan.cursor_from(cursors.get(id)).gone)}

    def save_cursors(self, cursors: Cursors) -> None:
        self.save_record("cursors", cursors)

    def record(self, kind: type[Record], key: str) -> Record:
        """Return a record whose fields all have defaults."""
        return self._read(kind, {"": key}).get("") or kind()

    def save_record(self, key: str, record: Frozen) -> None:
        text = f'{{"format": {FORMAT}, "value": {record.model_dump_json()}}}'
        self._storage.set(self._prefix + key, text)
        self._known[key] = text, record

    def _as_configured(self, routes: Collection[Route], records: dict[str, Copy]) -> dict[str, Copy]:
        """Give each target today's route, if what patterns hide has changed without touching any of its columns."""
        for route in routes:
            if not (record := records.get(route.id)) or not (target := record.target):
                continue
            if (target.route.inherited, target.route.unmasked) == (route.inherited, route.unmasked):
                continue
            judged = self._rerouted.get(route.id)
            if not judged or judged[0] is not target or judged[1] != route:  # the writer asks in every step
                today = target.but(route=route) if is_unaffected(target, route) else target
                judged = self._rerouted[route.id] = target, route, today
            records[route.id] = record.but(target=judged[2])
        return records

    def _read(self, kind: type[Record], keys: dict[str, str]) -> dict[str, Record]:
        texts = self._storage.get({self._prefix + key for key in keys.values()})
        found = {label: texts.get(self._prefix + key) for label, key in keys.items()}
        return {label: self._parsed(kind, keys[label], text) for label, text in found.items() if text}

    def _parsed(self, kind: type[Record], key: str, text: str) -> Record:
        """Parsed records are cached, since the writer reads all of them in every step and few have changed."""
        known_text, record = self._known.get(key, ("", None))
        if text != known_text or not isinstance(record, kind):
            record = kind.model_validate(opened(key, text))
            self._known[key] = text, record
        return record


def state_of(storage: Storage, pipeline: str, config_path: Path, *, is_shared: bool = False) -> State:
    return State(storage, pipeline, digest(str(config_path.resolve())), is_shared=is_shared)


def prefix_of(pipeline: str) -> str:
    """All of the pipeline's keys begin with this."""
    return f"redoline/{pipeline}/"
