"""What a launch shows while it works: on standard error, and through the study to `status`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import get_args

from rich.console import Console
from rich.live import Live as Screen
from rich.text import Text

from search.scheduling.row_search import Phase, RowSearch
from search.scheduling.schedule import Schedule
from tracking.study.live import Live, LiveRow, LiveTrial, as_lines
from tracking.terminal import one_line
from tracking.wording import duration

_LIVE_SECONDS = 1.0
_LOG_SECONDS = 30.0
_LONG_SECONDS = 2 * 3600
_LONG_SILENCE = 300.0


def estimate(schedule: Schedule, strategy: str) -> tuple[str, str]:
    """The time left in words, and advice if that is long. Empty while it is not known."""
    if (seconds := schedule.seconds_left()) is None:
        return "", ""
    if seconds < _LONG_SECONDS or schedule.budget:
        return duration(max(5, round(seconds / 5) * 5)), ""
    auto = "" if strategy == "auto" else "--search auto finds a winner for a fraction of that, and "
    return duration(seconds), f" {auto}--budget 1h ends with a full table in an hour."


class Display:
    """A live table on a terminal, and the same now and then in a log."""

    def __init__(
        self,
        strategy: str = "grid",
        output: Console | None = None,
        save: Callable[[Live], None] = lambda live: None,
    ) -> None:
        self._strategy, self._save = strategy, save
        self._console = output or Console(stderr=True, highlight=False, soft_wrap=True)
        self._screen: Screen | None = None
        self._shown = self._logged = -_LOG_SECONDS
        self._lines: list[str] = []
        self._said: set[object] = {""}

    def say(self, *lines: str) -> None:
        """Names of tasks and models come from users, so nothing is read as markup."""
        self._console.print(Text("\n".join(map(one_line, lines))))

    def say_once(self, line: str, topic: object = None) -> None:
        if (topic or line) not in self._said:
            self._said.add(topic or line)
            self.say(line)

    def refresh(self, schedule: Schedule) -> None:
        if (now := time.monotonic()) - self._shown < _LIVE_SECONDS:
            return
        self._shown = now
        self._notices(schedule)
        rows = [_row(folds, schedule.clock()) for folds in schedule.rows]
        choosing = any(search.phase in ("searching", "closing") for search in schedule.searches)
        stage = "searching" if choosing else "final runs"
        self._save(live := Live(stage, schedule.elapsed(), schedule.seconds_left(), rows))
        if self._console.is_terminal:
            self._screen = self._screen or Screen(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._screen.start()
            table = Text("\n".join(as_lines(live)), no_wrap=True, overflow="ellipsis")
            self._screen.update(table, refresh=True)
        elif now - self._logged >= _LOG_SECONDS and any(
            t.report for t in schedule.running.values()
        ):
            lines, self._logged = as_lines(live), now
            if set(lines[3 : 3 + len(rows)]) <= set(self._lines):
                self._lines += lines[1:3]  # No row has changed, so no header either.
            self.say(*(line for line in lines if line not in self._lines))
            self._lines = lines[3:]  # Of the rows, a log repeats only those that changed.

    def close(self) -> None:
        if self._screen:
            self._screen.stop()

    def _notices(self, schedule: Schedule) -> None:
        if "time" not in self._said and (left := estimate(schedule, self._strategy))[0]:
            self.say_once(f"This will take about {left[0]}.{left[1]}", "time")
        for trial in schedule.running.values():
            silent = trial.silence(schedule.clock())
            if silent > max(2 * trial.long_silence, _LONG_SILENCE):
                words = f"{trial} has been silent for {duration(silent)}, and may hang."
                self.say_once(words, trial.id)


def _row(folds: Sequence[RowSearch], now: float) -> LiveRow:
    trials = [
        LiveTrial(t.name, len(t.report.entries) if t.report else 0, t.silence(now))
        for fold in folds
        for t in fold.running.values()
    ]
    row, strategy = folds[0].row, folds[0].strategy
    configs = strategy.configs() if strategy.whole_groups else None
    planned = configs * len(row.repeats()) * len(folds) if configs else None
    leader, score = "", None
    if len(means := [fold.leader.mean for fold in folds if fold.leader]) == len(folds):
        leader, score = (
            str(statistics.mode(f.leading_config for f in folds)),
            statistics.fmean(means),
        )
    phase: str = min((fold.phase for fold in folds), key=get_args(Phase).index)
    if phase == "done" and not all(fold.winner for fold in folds):
        phase = "no winner"
    elif phase == "done" and not all(map(_has_final_runs, folds)):
        phase = "final runs failed"
    return LiveRow(*row.key, phase, sum(f.finished for f in folds), planned, leader, score, trials)


def _has_final_runs(search: RowSearch) -> bool:
    assert search.winner
    repeats = range(len(search.row.final_seeds))
    return all(search.curve(search.winner, k, final=True).state == "finished" for k in repeats)
