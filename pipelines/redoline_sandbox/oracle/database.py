"""The state that all sessions share. One lock guards all of it."""

from __future__ import annotations

import copy
import itertools
import math
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from redoline_sandbox.oracle.profiles import Profile
from redoline_sandbox.oracle.redo.journal import Journal
from redoline_sandbox.oracle.redo.members import MemberStatuses
from redoline_sandbox.oracle.redo.records import Transaction
from redoline_sandbox.oracle.settings import Settings
from redoline_sandbox.oracle.storage.anomalies import AnomalyDraw
from redoline_sandbox.oracle.storage.tables import Constraint, SchemaObject, Segment, Table
from redoline_sandbox.oracle.storage.transactions import TransactionStatus
from redoline_sandbox.oracle.storage.users import CAPTURE_GRANTS, User
from redoline_sandbox.oracle.values.datetimes import SECOND, Zoned, parse_zone

ROOT, PDB, OTHER_PDB = "CDB$ROOT", "ORCLPDB1", "OTHERPDB"
# The suffix of the second site's service names. That site starts as the standby.
SECOND_SITE = "_STBY"


@dataclass
class Counters:
    """What clients did over the network, by upper-case user name. In-process sessions are not counted."""

    open_sessions: Counter[str] = field(default_factory=Counter)
    peak_sessions: Counter[str] = field(default_factory=Counter)
    logins: Counter[str] = field(default_factory=Counter)
    statements: Counter[str] = field(default_factory=Counter)
    round_trips: Counter[str] = field(default_factory=Counter)
    rows_queried: Counter[str] = field(default_factory=Counter)
    rows_mined: Counter[str] = field(default_factory=Counter)
    """Those of `rows_queried` that came from queries on V$LOGMNR_CONTENTS."""
    redo_bytes_scanned: Counter[str] = field(default_factory=Counter)
    rows_read: Counter[str] = field(default_factory=Counter)
    """By table, as OWNER.NAME: the rows that their statements went through, returned or not."""
    mining_starts: int = 0
    logs_added: int = 0


@dataclass(frozen=True)
class MiningThrottle:
    """The most that LogMiner does for one session. None is no limit."""

    rows_per_second: float | None = None
    bytes_per_second: float | None = None

    def __post_init__(self) -> None:
        if any(rate is not None and rate <= 0 for rate in (self.rows_per_second, self.bytes_per_second)):
            raise ValueError("a rate must be above 0, or None for no limit")

    def least_seconds(self, rows: int, scanned_bytes: int) -> float:
        return max(rows / (self.rows_per_second or math.inf), scanned_bytes / (self.bytes_per_second or math.inf))


@dataclass
class PlannedFailure:
    """An error that `sandbox.fail_next` has scheduled for the next matching statement."""

    code: int
    sql_fragment: str
    after_rows: int | None


class OpenSession(Protocol):
    """What V$SESSION, lock waits and the faults need from the sessions that the database lists."""

    id: int
    serial: int
    thread: int
    logon_time: int
    user: User
    tags: dict[str, str | None]
    transaction: Transaction | None
    waiting_for: TransactionStatus | None
    disconnect: Callable[[], None] | None

    @property
    def on_standby(self) -> bool: ...

    def join_an_instance(self) -> None: ...

    def rollback(self) -> None: ...

    def close(self) -> None: ...

    def kill(self) -> None: ...


class Database:
    """One simulated database: its users, objects, redo and injected faults."""

    def __init__(
        self,
        settings: Settings,
        *,
        seed: int,
        capture_password: str,
        profile: Profile,
        threads: int,
        host_zone: str,
        log_size_bytes: int,
        anomaly_rate: float,
    ) -> None:
        self.settings = settings
        self.lock = threading.Condition()
        """Notified whenever a transaction ends."""
        self.journal = Journal(seed, threads, log_size_bytes)
        # This generator is separate from the journal's, so that timers and samples do not disturb a seed's course.
        self.chance = random.Random(seed + 1)
        self.anomalies = AnomalyDraw(seed, anomaly_rate)
        self.member_statuses = MemberStatuses(seed)
        self.profile = profile
        self.multitenant = multitenant = profile.multitenant
        self.name = "ORCLCDB" if multitenant else "ORCL"
        self.home_container = PDB if multitenant else None
        self.host_zone = parse_zone(host_zone)
        self.created = self.sysdate()
        self.users = {
            "SYS": User("SYS", None, oracle_maintained=True),
            "SYSTEM": User("SYSTEM", None, {"DBA"}, oracle_maintained=True),
            "APP": User("APP", "app", {"DBA"}),
            "CDC": User("CDC", capture_password, set(CAPTURE_GRANTS)),
        }
        if profile.rds:
            self.users |= {"RDSADMIN": User("RDSADMIN", None), "ADMIN": User("ADMIN", None, {"DBA"}, rds_master=True)}
        common = ["SYS", "SYSTEM", *(["CDC"] if profile.common_capture_user else [])] if multitenant else []
        if profile.common_capture_user:
            self.users["CDC"].grants.add("SET CONTAINER")
        self.root_users = {name: copy.deepcopy(self.users[name]) for name in common}
        """The common users, with what they were granted in the root."""
        self.standby_site = SECOND_SITE
        self.apply_held_at: int | None = None
        self.archives_are_local = False
        self.objects: dict[tuple[str, str], SchemaObject] = {}
        self.catalog_version = 0
        self.supplemental_logging = {"MINIMAL", "ALL"}
        self.pdb_supplemental_logging: set[str] = set()
        self.has_local_undo = True
        self.force_logging = profile.captures_from_standby
        self.pdb_forces: str | None = None
        """LOGGING or NOLOGGING."""
        self.tablespace_forces_logging = False
        self.standby_nologging: str | None = None
        self.mines_identity_tables = settings.is_23ai
        self.ddl_is_in_latin1 = False
        self.oldest_undo_scn = 0
        self.unrecoverable_scn = 0
        self.pdb_incarnation_scn = 1
        self.unrecoverable_time: int | None = None
        self.hide_start_scn = False
        self.recovery_area_use: tuple[int, int] | None = (1, 0)
        """The percent that is used, and the percent that is reclaimable."""
        self.archive_error: str | None = None
        self.sessions: dict[int, OpenSession] = {}
        self.session_numbers = itertools.count(101)
        self.counters = Counters()
        self.mining_throttle = MiningThrottle()
        self.planned_failures: list[PlannedFailure] = []
        self._object_ids = itertools.count(73_000)

    def host_date(self, moment: int) -> int:
        return Zoned.at(moment - moment % SECOND, self.host_zone).wall

    def sysdate(self) -> int:
        return self.host_date(self.journal.now())

    @property
    def logging_levels(self) -> set[str]:
        """Before 23ai, or with shared undo, a PDB's supplemental logging counts only while the root has some too."""
        if not self.supplemental_logging and not (self.settings.is_23ai and self.has_local_undo):
            return set()
        return self.supplemental_logging | self.pdb_supplemental_logging

    def logs_direct_loads(self, segment: Segment) -> bool:
        """The database overrides the PDB, the PDB the tablespace, and the tablespace the segment."""
        if self.force_logging or self.pdb_forces:
            return self.force_logging or self.pdb_forces == "LOGGING"
        return self.tablespace_forces_logging or segment.logging

    def users_in(self, container: str | None) -> dict[str, User]:
        return self.root_users if container == ROOT else self.users

    def new_object_id(self) -> int:
        return next(self._object_ids)

    def new_segment(self, name: str | None, bound: Any = None) -> Segment:
        """Create a segment. If the name is an empty string, one is generated."""
        number = self.new_object_id()
        return Segment(f"SYS_P{number}" if name == "" else name, number, number, bound)

    def tables(self) -> Iterator[Table]:
        return (each for each in self.objects.values() if isinstance(each, Table) and not each.dropped)

    def references_to(self, parent: Table) -> list[tuple[Table, Constraint]]:
        return [
            (table, each)
            for table in self.tables()
            for each in table.constraints
            if each.parent and each.parent[0] is parent
        ]

    def note_unlogged_write(self) -> None:
        if self.unrecoverable_scn != self.journal.scn:
            self.unrecoverable_scn, self.unrecoverable_time = self.journal.advance(), self.sysdate()
