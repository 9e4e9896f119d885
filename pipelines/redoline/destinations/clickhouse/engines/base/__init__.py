"""The base class of all engines.

A load writes to a stage of versioned rows, which also takes the changes. Once the stage has caught up, `fill` builds
the table from it. From then on each flush writes its changes to a batch table, and `apply` moves them in by SQL.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from redoline.core.hiding import Hiding, Redactor
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base.applying import EngineApplying


@dataclass(frozen=True)
class Build:
    """The inputs from which `fill` makes a loaded stage into the table."""

    stage: TableRef
    # An empty table with the target's definition, unless the stage itself is swapped in.
    table: TableRef
    # The table that it will replace, if that is one of ours.
    old: TableRef | None
    load_id: str
    # The SCN and the time from which changes were captured for the load.
    scn: int
    time: datetime
    redactor: Redactor
    old_hiding: Hiding | None = None
    # The new names of the old table's columns that DDL has renamed.
    renames: Mapping[str, str] = field(default_factory=dict)


class Engine(EngineApplying):
    """Writes and reads one target. A new engine implements the four methods below.

    All else has a default, in `layout`, `reading` and `applying`. The usual ones to override are `own_columns` if the
    table has extra columns, `recover` if a replay cannot finish an interrupted `apply`, and the flags in `layout`.
    """

    @abstractmethod
    def definition(self) -> Definition:
        """Return the live table's definition. `_laid_out` adds the layout that the config asks for."""

    @abstractmethod
    def fill(self, build: Build) -> None:
        """Copy the live rows of a loaded stage into the empty table."""

    def apply(self, batch: TableRef, table: TableRef, stage: TableRef) -> None:
        """Move a batch of whole transactions into the table. It is needed unless `uses_batch` is always false.

        It must be idempotent: any statement may be interrupted, and the changes then come again in a batch with other
        bounds. Only after `MutationPending` is it called again with the same batch.
        """
        raise NotImplementedError

    @abstractmethod
    def current(self, table: TableRef) -> str:
        """Return the query for the live rows, expired ones too. It may have more columns than `current_columns`."""
