"""One seeded history: the workload, loads and the writer take turns, while faults strike at every step."""

import math
import os
import random
import threading
from collections import Counter, defaultdict
from contextlib import closing, suppress
from functools import partial
from unittest.mock import patch

from redoline.core.errors import BacklogError, TableError, TransientError
from redoline.core.number_types import NARROWEST, types_of
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.table_names import live_table
from redoline.discovery.manifest import discover
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.runtime import coordinator, late_commits, reader
from redoline.runtime.coordinator import Coordinator
from redoline.sources.oracle.logminer import passes, table_locks
from redoline.state.due_loads import not_loaded
from redoline.state.records import CHUNKS, Goal
from redoline_sandbox.oracle import OracleServer
from tests.simulation.config_edits import ConfigEdits
from tests.simulation.feeds import Feeds
from tests.simulation.healing import Healing
from tests.simulation.model import KINDS, TABLES, Workload, is_looked_up
from tests.simulation.schema_changes import SchemaChanges
from tests.simulation.seeded_jobs import SeededJobs
from tests.simulation.target_faults import TargetFaults, UnreliableClient
from tests.simulation.targets import entry_for, expected
from tests.support.faults import Faults, FaultyStorage, Killed
from tests.support.replica import Replica, sinks_on

TURNS = 16
# Each of the product's statements may bring more work, so without a limit a slow turn would never catch up.
MOST_WORK_WITHIN_A_TURN = 40
# Of each anomaly, for each transaction.
ANOMALY_RATES = (0.01, 0.03, 0.06)
# The share of numbers that need a wider type. At 0, every column has a precision.
ODD_NUMBER_RATES = (0, 0, 0, 0.02, 0.05)
# How likely a job is to end within one of the coordinator's waits.
PROMPTNESS = (1, 0.8, 0.5)
# Any other reload would hide that DDL was not followed.
REASONS_TO_RELOAD = (
    "during its load",
    "no key but its ROWIDs",
    "was NOT NULL when the table was loaded",
    "needs a wider type for the rows of",
    "during its rebuild",
    "just as its rebuild was swapped in",
)


class History:
    def __init__(self, seed, replica, engines, is_plain):
        self._random, self._replica, self._faults = random.Random(seed), replica, Faults()
        choice, self._kind = self._random.choice, KINDS[seed % len(KINDS)]
        replica.storage = FaultyStorage(self._faults)
        # Each engine copies one of the tables, and a lone engine both.
        pairs = [(it, table) for it in engines for table in (TABLES if len(engines) == 1 else [choice(TABLES)])]
        replica.configure(
            source={"fetch_size": choice([3, 8, 1000])},
            load={"piece_size": choice([2000, 10**9])},
            capture={"window_size": choice([1, 10**9, 10**9]), "spill_after": choice([0, 10**9])},
            upload={
                "events": choice([4, 10**5]),
                "interval_seconds": choice([0, 0, 3600]),
                "inserts_per_second": 10**5,
                "threads": 1,
            },
            tables=[entry_for(engine, table, self._random, self._kind) for engine, table in pairs],
            retry={"attempts": 10, "first_wait_seconds": 0, "longest_wait_seconds": 0},
        )
        self._feeds = Feeds(replica, random.Random(f"feeds {seed}") if not is_plain else None, self._kind)
        self._edits = ConfigEdits(replica, self._faults, self._kind, random.Random(f"edits {seed}"))
        self._pipeline = replica.pipeline
        client = UnreliableClient(self._pipeline.config.target, self._faults, random.Random(f"inserts {seed}"))
        self._pipeline.clickhouse = lambda: client
        self._sinks = sinks_on(client)
        self._is_plain = is_plain
        odd_number_rate = 0 if is_plain else random.Random(f"numbers {seed}").choice(ODD_NUMBER_RATES)
        self._workload = Workload(replica.oracle, self._random, self._kind, odd_number_rate)
        self._routes = discover(self._pipeline).routes
        self._start_a_writer()
        self._ddl, self._has_ddl = SchemaChanges(self._workload, self._random), seed % 5 > 0
        self._healing = Healing(replica, self._sinks, self._random)
        self._target_faults = TargetFaults(replica, client, self._healing, random.Random(f"target {seed}"))
        self._is_beating, self._work_left = False, 0
        self._has_losses = seed % 3 == 2
        self._is_quiet, self._is_working = False, threading.Lock()
        # Where the changes of each table's loads began.
        self._loads = defaultdict(dict)
        # The routes whose rows have been looked up because some redo could not be applied.
        self._looked_up = set()
        self._heals = {}
        self.judged = Counter()

    def run(self):
        if self._random.random() < 0.7:  # or few histories would get far past their loads
            for _ in range(30):
                self._workload.step()
            self._load_all()
            self._catch_up()
        self._replica.oracle.before_statement = self._meanwhile
        for _ in range(TURNS):
            for _ in range(self._random.randrange(12)):
                self._work()
            self._arm_a_fault()
            self._work_left = MOST_WORK_WITHIN_A_TURN
            turns = {self._load_some: 6, self._write: 12, self._catch_up: 8, self._reload: 1}
            turns[partial(self._as_a_command, self._healing.verify)] = 2
            turns |= {self._target_faults.land_late_inserts: 3, self._target_faults.cut_the_power: 3}
            turns |= {partial(self._edit, self._edits.change_the_secret): 2}
            turns |= {partial(self._edits.skip_a_user_for_a_moment, self._writer.step): 1}
            turns[self._jobs.run_some] = 2
            if not self._is_plain:
                turns[partial(self._edit, self._edits.change_a_layout)] = 2
            if self._has_losses:
                turns |= {self._healing.lose_logs: 2, self._healing.damage: 2}
            if self._has_losses or self._healing.is_owed_a_repair():
                turns[partial(self._as_a_command, self._healing.repair_some)] = 8
            try:
                self._random.choices(list(turns), list(turns.values()))[0]()
            except Killed:
                self._restart()

        self._faults.arm(0, None)
        self._is_quiet = True
        self._workload.finish()
        for _ in range(6):  # DDL may call for a reload, and a table that was looked up late needs a later window
            self._load_all()
            assert self._catch_up(most_steps=500), "The writer does not catch up, though the faults have ended."
            for route, cursor in self._healing.cursors().items():
                if self._healing.needs_repair(route, cursor):
                    self._as_a_command(partial(self._healing.repair, route))
                elif cursor.loss:  # its load has lost its redo
                    with self._tried_again():
                        self._plan(route, afresh=True)
        self._writer.close()
        self._target_faults.land_late_inserts()
        self.judged.update(lost_parts=self._target_faults.lost_parts, late_inserts=self._target_faults.late_inserts)
        for heals in self._heals.values():
            self.judged.update({f"heals by {method}": count for method, count in heals.items()})
        self.judged.update(verifications=self._healing.verified, repairs=self._healing.repaired)
        self.judged.update(config_edits=self._edits.count)
        plans = self._pipeline.state.plans(self._routes).values()
        self.judged.update(wide_columns=sum(it != NARROWEST for plan in plans for it in types_of(plan.target).values()))
        failures = self._pipeline.state.load_failures(self._routes)
        # A column was renamed in the lost redo, so their loads wait for the config to be edited.
        waiting = [id for id, it in failures.items() if self._healing.has_lost_logs and "has no column" in it]
        for route in (it for it in self._routes if it.id not in waiting):
            self._judge(route, 2**63)
            if route.engine == "append" and route not in self._healing.touched and not self._healing.has_lost_logs:
                self._judge_events(route)
        left = self._replica.query("SELECT name FROM system.tables WHERE database = '{db}' AND name LIKE '\\\\_%'")
        # The next comparison replaces what a killed one has left.
        kept = tuple(f"_redoline_{it}_" for it in ("rows", "check", "differences", "fetched", "feed"))
        strays = [name for (name,) in left if not name.startswith(kept) and not any(id in name for id in waiting)]
        assert not strays, "a stage was left behind"

    def _as_a_command(self, work):
        """It is the writer while it runs."""
        self._writer.close()
        self._is_beating = True
        try:
            with suppress(TransientError):
                work()
        finally:
            self._is_beating = False
            self._note_heals()
            self._restart()

    def _meanwhile(self, user, sql):
        """Transactions and DDL also go on between any two of the product's statements."""
        if "all_col_comments" in sql:  # no row depends on its answer
            return
        # Each beat gives a standby a new log, and a window may be only one log long.
        is_shipping = "MAX(LEAST(next_change#" in sql and self._random.random() < 0.2
        if self._is_beating and ("MIN(last_redo_change#" in sql or is_shipping):
            self._replica.app.execute("BEGIN sandbox.heartbeat; END;")
        # Between a comparison's clone and its checksums, chance alone would seldom commit a change to that table.
        is_compared = not self._is_plain and self._is_beating and "STANDARD_HASH" in sql
        is_due = not self._is_quiet and self._work_left and (is_compared or self._random.random() < 0.2)
        if is_due and self._is_working.acquire(blocking=False):
            try:
                self._work_left -= 1
                self._work()
                if is_compared:
                    self._workload.finish()
            finally:
                self._is_working.release()

    def _work(self):
        # Before a table's first load, a renamed column would only make the config wrong.
        if self._has_ddl and len(self._loads) == len(self._routes) and self._random.random() < 0.03:
            self._ddl.run_one()
        else:
            self._workload.step()

    def _restart(self):
        self._writer.close()  # as the system would
        self._start_a_writer()

    def _start_a_writer(self):
        self._jobs = coordinator.Jobs(1)
        self._writer = Coordinator(self._pipeline, self._sinks, self._jobs)

    def _catch_up(self, most_steps=12):
        """Return whether the writer has caught up."""
        was_quiet, self._is_quiet = self._is_quiet, True
        try:
            for _ in range(3):
                self._replica.app.execute("BEGIN sandbox.heartbeat; END;")
            ((scn,),) = self._replica.app.execute("SELECT current_scn FROM v$database")
            with suppress(TransientError):  # the goal has the earlier windows' commits listed again
                self._pipeline.state.save_goal(Goal(scn=int(scn)))
            return any(not self._write(may_hold_back=False) for _ in range(most_steps))
        finally:
            self._is_quiet = was_quiet

    def _judge(self, route, scn):
        client, view = self._replica.client, TableRef(route.database, route.view_name)
        found = tuple(client.columns_of(view)), Counter(self._replica.fetch(f"SELECT * FROM {view.sql}"))
        states = self._workload.states_at(_table_of(route), scn)
        wanted = [
            (found[0] if route.group_by else names, expected(route, self._edits.masked(route, rows)))
            for names, rows in states
        ]
        assert found in wanted, (
            f"{route.name} differs: {found[0]} has {found[1] - wanted[0][1]}, and not {wanted[0][1] - found[1]}"
        )
        engine = ENGINES[route.engine](client, self._pipeline.state.plans([route])[route.id].target)
        assert not engine.faults(live_table(route)), f"{route.name} fails a check of its own"
        self.judged[route.engine] += 1
        if self._healing.cursors()[route].feed or scn == 2**63:
            self.judged.update(feeds=self._feeds.judge(route))

    def _judge_events(self, route):
        """Every change is there once, except that a row which was looked up has one for each commit."""
        client, changes = self._replica.client, f"FROM {route} WHERE _operation NOT IN ('load', 'truncate')"
        names = self._workload.columns[_table_of(route)][:3]
        columns = ", ".join([*(f"_before_{it}" for it in names), *names])
        rows = self._replica.fetch(f"SELECT _operation, {columns} {changes} AND _position < {2**62}")
        # A late insert can repeat the row that marks a gap, which is no change.
        figures = "count(), countIf(_operation != 'gap') - uniqExactIf(_commit_scn, _position, _operation != 'gap')"
        count, repeated = client.rows(f"SELECT {figures} {changes}")[0]
        assert not repeated, "a change is there twice"
        events = Counter(
            (None if operation == "insert" else tuple(images[:3]), None if operation == "delete" else tuple(images[3:]))
            for operation, *images in rows
        )
        # A reload that DDL calls for begins where Oracle then is.
        is_whole = not is_looked_up(self._kind) and not (self._ddl.count and len(self._loads[route.id]) > 1)
        is_whole &= count == len(rows) or "lean" not in self._kind
        is_whole &= route not in self._looked_up
        committed = self._workload.changes_after(_table_of(route), min(self._loads[route.id].values()))
        assert any(events == it if is_whole else events <= it for it in committed), "the changes differ"

    def _arm_a_fault(self):
        self._faults.arm(0, None)
        errors = {
            "kill": Killed(),
            "lost reply": TransientError("no reply", remedy=""),
            "backlog": BacklogError(252, "too many parts", remedy=""),
        }
        kind = self._random.choices(["none", *errors, "oracle", "undo"], [7, 6, 3, 2, 2, 2])[0]
        if kind in errors:
            self._faults.arm(self._random.randint(1, self._random.choice([8, 12 * len(self._routes)])), errors[kind])
        elif kind == "undo":
            self._replica.app.execute("BEGIN sandbox.expire_undo; END;")
        elif kind == "oracle":
            code, rows = self._random.choice([310, 1291, 3113, 4036]), self._random.randrange(4)
            self._replica.app.execute(f"BEGIN sandbox.fail_next({code}, 'v$logmnr_contents', {rows}); END;")

    def _load_some(self):
        unloaded = not_loaded(self._pipeline.state, self._routes)
        for route in self._random.sample(unloaded, -(-len(unloaded) * 2 // 3)):
            self._load(route, self._random.sample(range(CHUNKS), 7))

    def _load_all(self):
        for route in not_loaded(self._pipeline.state, self._routes):
            self._load(route, range(CHUNKS))

    def _load(self, route, chunks):
        with self._tried_again():
            ChunkLoad(self._pipeline, self._plan(route), chunks).write_to(self._sinks[route.engine])

    def _reload(self):
        with self._tried_again():
            self._plan(self._random.choice(self._routes), afresh=True)

    def _edit(self, change):
        for old, new in change().items():
            self._routes = self._pipeline.state.routes()
            for routes in (self._healing.damaged, self._healing.touched, self._looked_up):
                routes |= {new} if old in routes else set()

    def _tried_again(self):
        """Dagster would run the load again. DDL can take a column away from under one."""
        return suppress(TransientError, *([TableError] if self._has_ddl else []))

    def _plan(self, route, afresh=False):
        try:
            return plan_load(self._pipeline, route, afresh=afresh)
        finally:
            for plan in self._pipeline.state.plans([route]).values():
                if not plan.is_seeded:
                    self._loads[route.id][plan.load_id] = plan.start.scn

    def _write(self, may_hold_back=None):
        is_behind = self._writer.step(may_hold_back=self._random.random() < 0.5 if may_hold_back is None else False)
        self._note_heals()
        self._feeds.read()
        state = self._pipeline.state
        cursors, plans = state.cursors(), state.plans(self._routes)
        schema_histories = state.schema_histories(plans.values())
        for route in self._routes:
            if (cursor := cursors.get(route.id)) and cursor.load_id == (plan := plans[route.id]).load_id:
                is_excused = cursor.wants_reload and any(it in cursor.paused for it in REASONS_TO_RELOAD)
                is_excused |= self._healing.has_lost_logs and bool(cursor.loss or cursor.wants_reload)
                is_excused |= route in self._healing.touched and cursor.loss == "rows"
                assert not cursor.paused or is_excused, cursor.paused
                if cursor.awaits_repair or route in self._healing.damaged or self._may_lack_a_late_commit(cursor):
                    continue
                is_at_ddl = any(
                    it.scn <= cursor.position.scn for it in schema_histories[plan.load_id].steps_after(plan.ddl_scn)
                )
                is_ahead = plan.ahead_scn > cursor.position.scn
                if cursor.is_flowing and self._is_settled(cursor) and not is_at_ddl and not is_ahead:
                    self._judge(route, cursor.position.scn)
        return is_behind or any(it.slowed and not (it.paused or it.gone) for it in cursors.values())

    def _note_heals(self):
        for route, cursor in self._healing.cursors().items():
            self._heals[cursor.load_id] = cursor.totals.heals
            self._looked_up |= {route} if cursor.reselected or cursor.shown.reselected else set()
            self._healing.touched |= (
                {route} if any(it.totals.heals_by_repair for it in (cursor, cursor.shown)) else set()
            )

    def _is_settled(self, cursor):
        """Tell whether the table holds just what its cursor says."""
        tasks = self._writer.tasks
        task = tasks.tasks[cursor.load_id]
        return task.is_settled(self._writer.dirty_scn) and task.route.id not in tasks.routes_with_jobs(long_only=True)

    def _may_lack_a_late_commit(self, cursor):
        """The product is excused only while it has still to list that commit's range again, or to heal the table."""
        recent = self._pipeline.state.last_step().recent_commits
        ranges = [it for it in recent.ranges if not it.is_confirmed]
        late = (scn for scn in self._replica.oracle.late_commit_scns if scn <= cursor.position.scn)
        return bool(recent.late) or any(it.after_scn < scn <= it.end_scn for scn in late for it in ranges)


def _table_of(route):
    return route.source.name.lower()


def run_history(seed, clickhouse, directory, engines=tuple(ENGINES), *, is_plain=False):
    """Return at how many settled positions each engine was judged.

    A plain history has no odd numbers, change feeds, edits of layouts or commits that are timed for a comparison.
    """
    kind = random.Random(seed).choice([{}, {}, {"threads": 2}, {"profile": "pdb"}])
    if profile := os.environ.get("REDOLINE_ORACLE_PROFILE"):
        kind = kind | {"profile": profile}
    kind |= {"max_string_size": "EXTENDED", "anomaly_rate": random.Random(f"rate {seed}").choice(ANOMALY_RATES)}
    schedule = random.Random(f"jobs {seed}")
    promptness = schedule.choice(PROMPTNESS)
    with (
        OracleServer(seed=seed, capture_password="capture-secret", heartbeat_seconds=None, **kind) as oracle,
        closing(Replica(oracle, clickhouse, directory)) as replica,
        # So that a seed always takes the same course.
        patch.object(coordinator, "Jobs", lambda _: SeededJobs(schedule, promptness)),
        patch.object(table_locks, "_SECONDS_BETWEEN_LOOKS", 0 if seed % 4 else math.inf),
        patch.object(reader, "REJOIN_SECONDS", 0),
        patch.multiple(late_commits, DUE_SECONDS=0 if seed % 2 else math.inf, SETTLING_SECONDS=0),
        patch.object(passes, "MOST_THREADS", 1),
        patch.object(passes, "_OVERLAP_DIVISOR", 3),
    ):
        history = History(seed, replica, engines, is_plain)
        try:
            history.run()
        except BaseException as error:
            which = "".join(f" --engine {it}" for it in engines) if len(engines) < len(ENGINES) else ""
            error.add_note(f"Run it alone: uv run python -m tests.simulation --first {seed} --count 1{which}")
            raise
        return history.judged
