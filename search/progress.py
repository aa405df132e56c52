"""What a launch prints while it works. All of it goes to standard error."""

from __future__ import annotations

import time
from collections.abc import Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from search.cell_search import CellSearch, Work
from search.jobs import Outcome
from search.options import show_duration
from search.schedule import Schedule
from tracking.report.wording import count

_LIVE_SECONDS = 2.0
_LOG_SECONDS = 30.0
_LONG_SECONDS = 2 * 3600


def console() -> Console:
    """Names of tasks and models come from users, so nothing is read as markup."""
    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def advice(seconds: float, strategy: str, budget: float | None) -> str:
    if seconds < _LONG_SECONDS or budget:
        return ""
    race = "--search race finds a winner in about a fifth of the time, and "
    return f" {race if strategy != 'race' else ''}--budget 1h ends with a full table in an hour."


class Display:
    """A live table on a terminal, and a few lines now and then in a log."""

    def __init__(self, schedule: Schedule, strategy: str, output: Console) -> None:
        self.trained = 0
        self._schedule = schedule
        self._strategy = strategy
        self._console = output
        self._live: Live | None = None
        self._shown: float | None = None
        self._epochs: dict[Work, int] = {}
        self._logged: dict[CellSearch, str] = {}

    def say(self, line: str) -> None:
        self._console.print(line)

    def begin(self, differences: Sequence[float]) -> None:
        if differences:
            self.say(f"The fast engine agrees with DGL to {max(differences):.0e}.")
        left = self._schedule.seconds_left()
        hint = advice(left, self._strategy, self._schedule.budget)
        self.say(f"This will take about {roughly(left)}.{hint}")
        self._shown = time.monotonic()
        if self._console.is_terminal:
            self._live = Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()

    def running(self, work: Work, epochs: int | None) -> None:
        """None: no longer."""
        if epochs is None:
            self._epochs.pop(work, None)
        else:
            self._epochs[work] = epochs

    def ended(self, work: Work, outcome: Outcome) -> None:
        self.trained += outcome.status != "stopped"
        if outcome.error:
            self.say(
                f"{work} {'diverged' if outcome.status == 'diverged' else 'ran out of memory'}."
            )

    def refresh(self) -> None:
        interval = _LIVE_SECONDS if self._live else _LOG_SECONDS
        if self._shown is None or time.monotonic() - self._shown < interval:
            return
        self._shown = time.monotonic()
        if self._live:
            self._live.update(Group(self._table(), Text(self._summary())), refresh=True)
            return
        self.say(self._summary())
        for cell in self._schedule.cells:
            if (leader := _leader(cell)) and self._logged.get(cell) != leader:
                self._logged[cell] = leader
                self.say(f"  {cell.design}: {leader}")

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _summary(self) -> str:
        schedule = self._schedule
        return (
            f"[{show_duration(schedule.elapsed())}] {count(self.trained, 'trial')} finished, "
            f"{len(self._epochs)} running, about {roughly(schedule.seconds_left())} left"
        )

    def _table(self) -> Table:
        table = Table("task", "model", "trials", "now", "leader on validation", box=None)
        cells = self._schedule.cells
        begun = {cell.design.dataset for cell in cells if cell.epochs or cell.running}
        for cell in (cell for cell in cells if cell.design.dataset in begun):
            design = cell.design
            trials = f"{cell.finished}/{design.configs * len(design.seeds)}"
            row = design.dataset, design.model.name, trials, self._now(cell), _leader(cell)
            table.add_row(*map(Text, row))
        return table

    def _now(self, cell: CellSearch) -> str:
        if cell.phase in ("final", "done"):
            return "final runs" if cell.phase == "final" else "done"
        epochs = [str(self._epochs.get(work, 0) + 1) for work in cell.running.values()]
        if len(epochs) > 3:
            return f"{len(epochs)} running"
        return f"epoch {', '.join(epochs)}" if epochs else ""


def _leader(cell: CellSearch) -> str:
    return f"{cell.leader.mean:.1f} with {cell.leading_point}" if cell.leader else ""


def roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, round(seconds / 5) * 5)} seconds"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.{1 if seconds < 36_000 else 0}f} hours"
