"""Prints where the tables stand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from pydantic_core import to_jsonable_python
from rich.console import Group, RenderableType
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text

from dagster_redoline.cli.terminal import out, printable
from redoline.core.config.sections import Config
from redoline.operations.health.lag import current_health
from redoline.operations.health.records import Health, NeededRedo, Reading, standing_halt
from redoline.state.status import TableStatus, table_statuses
from redoline.state.store import State

_COLOURS = {"ok": None, "warn": "yellow", "unknown": "yellow", "fail": "red"}


@dataclass(frozen=True)
class Overview:
    """Everything that `status` and `health` print about a pipeline."""

    name: str
    tables: list[TableStatus]
    health: Health
    halt: str | None
    refused: dict[str, str]

    @classmethod
    def of(cls, config: Config, state: State, health: Health | None = None) -> Self:
        tables = table_statuses(state)
        health = health or current_health(config, state, tables)
        return cls(config.name, tables, health, standing_halt(state), state.refusals())

    @property
    def is_stale(self) -> bool:
        return bool(self.halt) or any(check == "lag" and it.level == "fail" for _, check, it in self._readings())

    @property
    def problems(self) -> list[str]:
        return [it.problem for it in self.tables if it.problem] + list(self.refused.values())

    @property
    def findings(self) -> list[str]:
        halt = [f"Replication has halted. {self.halt}"] if self.halt else []
        return halt + [it.problem for _, _, it in self._readings() if it.problem]

    def as_json(self) -> Any:
        tables = [
            {"source": str(it.route.source), "target": str(it.route)}
            | {name: value for name, value in vars(it).items() if name != "route"}
            for it in self.tables
        ]
        whole = {
            "name": self.name,
            "tables": tables,
            "refused": self.refused,
            "oldest_needed_redo": self.health.needed_redo,
        }
        return to_jsonable_python(whole) | self.checks_as_json()

    def checks_as_json(self) -> Any:
        checks = [{"subject": subject, "check": check, **dict(it)} for subject, check, it in self._readings()]
        return to_jsonable_python({"halt": self.halt, "checked_at": self.health.checked_at, "checks": checks})

    def drawn(self, *, with_problems: bool = False) -> Group:
        parts: list[RenderableType] = [_line("No tables are known yet. Run `redoline sync` or `redoline up`.")]
        if self.tables:
            parts = [positions(self.tables), "", _totals(self.tables), "", _last_batches(self.tables), ""]
        if self.health.needed_redo:
            parts.append(_line(_needed(self.health.needed_redo)))
        if self.health.checked_at:
            passed = [not it.problem for _, _, it in self._readings()]
            parts.append(
                _line(f"Health checks passed: {sum(passed)} of {len(passed)}, {_ago(self.health.checked_at)}.")
            )
        parts += [_line(it, "yellow") for it in dict.fromkeys(self.findings)]
        return Group(*parts, *(_line(it, "red") for it in self.problems if with_problems))

    def drawn_checks(self) -> Table:
        table = _table(("Of", "Check", "Result", "Figures"), ())
        for subject, check, it in self._readings():
            figures = ", ".join(f"{name} {value:,}" for name, value in it.figures.items())
            table.add_row(printable(subject), check, it.level, figures, style=_COLOURS[it.level])
        return table

    def _readings(self) -> Iterator[tuple[str, str, Reading]]:
        yield from (("Oracle", *it) for it in self.health.source.items())
        for route in (it.route for it in self.tables):
            yield from ((str(route), *it) for it in self.health.tables.get(route.id, {}).items())


def positions(statuses: Sequence[TableStatus]) -> Group:
    table = _table(("Source", "Target", "State"), ("SCN", "Lag", "Loaded", "Changes"))
    for it in statuses:
        table.add_row(
            printable(it.route.source),
            printable(it.route),
            f"loading {it.pieces_loaded}/{it.pieces}" if it.state == "loading" else it.state,
            str(it.scn or ""),
            "" if it.lag_seconds is None else f"{it.lag_seconds:,.0f} s",
            f"{it.rows_loaded:,}",
            f"{it.changes:,}",
            style="red" if it.problem else None,
        )
    gone = (_line(f"{it.route} is kept as it is. Oracle ran: {it.gone}") for it in statuses if it.gone)
    return Group(table, *gone, *(_line(_heals(it)) for it in statuses if it.last_heal))


def _heals(status: TableStatus) -> str:
    counts = ", ".join(f"{count:,} by {method}" for method, count in status.totals.heals.items() if count)
    return f"{status.route} has healed itself since its load ({counts}). The latest: {status.last_heal}"


def _totals(statuses: Sequence[TableStatus]) -> Table:
    table = _table(("Since the load",), ("Inserts", "Updates", "Deletes", "Key changes", "DDLs", "Size"))
    for status in statuses:
        it = status.totals
        counts = (f"{count:,}" for count in (it.inserts, it.updates, it.deletes, it.key_changes, it.ddls))
        table.add_row(printable(status.route), *counts, decimal(it.bytes))
    return table


def _last_batches(statuses: Sequence[TableStatus]) -> Table:
    table = _table(("Last batch",), ("From SCN", "To SCN", "Changes", "Commit to ack", "When"))
    for status in statuses:
        if it := status.last_batch:
            figures = (f"{it.tally.changes:,}", f"{it.lag_seconds:,.1f} s", _ago(it.acknowledged_at))
            table.add_row(printable(status.route), str(it.first_scn), str(it.last_scn), *figures)
    return table


def _needed(redo: NeededRedo) -> str:
    logs = "; ".join(f"thread {it.thread}, sequence {it.sequence}" for it in redo.logs) or "one that is gone"
    return f"Oldest log still needed: {logs} (SCN {redo.scn}, as seen {_ago(redo.seen_at)})."


def _table(names: Sequence[str], figures: Sequence[str]) -> Table:
    if not out.is_terminal:
        out.width = 1000  # a script that reads this wants each table on one line
    return Table(
        *(Column(title, overflow="fold") for title in names),
        *(Column(title, justify="right", no_wrap=True) for title in figures),
        box=None,
        pad_edge=False,
    )


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=False, overflow="fold")


def _ago(moment: datetime) -> str:
    seconds = max(0, (datetime.now(UTC) - moment).total_seconds())
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{seconds / size:,.0f} {unit} ago"
