"""Progress bars for loads and for catching up."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress

from dagster_redoline.cli.terminal import err, printable
from dagster_redoline.resources import Progress
from redoline.core.route import Route
from redoline.core.verdict import Difference
from redoline.state.records import LoadPlan, Verification


class Bars(Progress):
    """Draws the progress of a command's jobs in the terminal."""

    def __init__(self, display: progress.Progress) -> None:
        self._display = display
        self._task = display.add_task("Connecting", total=None)
        self._load_id = ""
        self._rows = 0
        self._examples: dict[Route, tuple[Difference, ...]] = {}

    def examples(self, route: Route) -> tuple[Difference, ...]:
        return self._examples.get(route, ())

    def loaded(self, plan: LoadPlan, rows: int) -> None:
        if plan.load_id != self._load_id:
            self._load_id, self._rows = plan.load_id, 0
        self._rows += rows
        description = f"Loading {printable(plan.target.route.source)}: {self._rows:,} rows"
        total = max(plan.estimated_rows, self._rows + 1)
        self._display.update(self._task, description=description, completed=self._rows, total=total)

    def caught_up(self, done: int, total: int) -> None:
        self._display.update(self._task, description="Applying changes", completed=done, total=max(total, 1))

    def compared(self, route: Route, so_far: Verification) -> None:
        self._examples[route] = so_far.found.examples
        description = f"Comparing {printable(route.source)}: {so_far.found.rows:,} rows"
        self._display.update(self._task, description=description, completed=0)


@contextmanager
def progress_bars() -> Iterator[Bars]:
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as display:
        yield Bars(display)
