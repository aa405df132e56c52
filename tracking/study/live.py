"""What a launch is doing at this moment. The launch prints it, and `status` prints the same."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tracking.terminal import one_line, text_grid
from tracking.wording import count, duration

_TRIALS_SHOWN = 8
_LONG_SILENCE = 120.0  # seconds


@dataclass(frozen=True)
class LiveTrial:
    name: str  # its config and seed
    epochs: int  # that it has reported
    silent: float  # seconds since it started or last reported


@dataclass(frozen=True)
class LiveRow:
    dataset: str
    row: str
    stage: str  # such as "searching", "final runs" or "done"
    finished: int
    planned: int | None  # None where the strategy decides as it goes
    leader: str  # its config
    score: float | None  # the leader's mean on validation
    running: list[LiveTrial] = field(default_factory=list)


@dataclass(frozen=True)
class Live:
    stage: str  # such as "starting Ray" or "searching"
    elapsed: float
    seconds_left: float | None = None
    rows: list[LiveRow] = field(default_factory=list)

    def after(self, seconds: float) -> Live:
        """As it stands that much later, if nothing has happened."""
        rows = [
            replace(row, running=[replace(t, silent=t.silent + seconds) for t in row.running])
            for row in self.rows
        ]
        left = None if self.seconds_left is None else max(self.seconds_left - seconds, 0.0)
        return Live(self.stage, self.elapsed + seconds, left, rows)


def as_lines(live: Live) -> list[str]:
    """The totals, then a table of the rows, then the running trials."""
    if not live.rows:
        return [_totals(live)]
    header = ["task", "row", "stage", "trials", "validation", "leading config"]
    table = text_grid(header, "lllrrl", [_row(row) for row in live.rows])
    return [_totals(live), *(f"  {line}" for line in [*table.splitlines(), *_running(live)])]


def _totals(live: Live) -> str:
    parts = [one_line(live.stage)]
    if live.rows:
        finished = sum(row.finished for row in live.rows)
        planned = [row.planned for row in live.rows if row.planned is not None]
        known = len(planned) == len(live.rows)
        trials = f"{finished:,} of {count(sum(planned), 'trial')}"
        parts[0] += f": {trials if known else count(finished, 'trial')} finished"
        parts.append(f"{sum(len(row.running) for row in live.rows):,} running")
    if live.seconds_left is not None:
        parts.append(f"about {duration(max(live.seconds_left, 1.0))} left")
    return f"[{duration(live.elapsed)}] {', '.join(parts)}"


def _row(row: LiveRow) -> list[str]:
    trials = f"{row.finished:,}" + ("" if row.planned is None else f"/{row.planned:,}")
    score = "" if row.score is None else f"{row.score:#.4g}".rstrip(".")
    return [row.dataset, row.row, row.stage, trials, score, row.leader]


def _running(live: Live) -> list[str]:
    trials = [(row, trial) for row in live.rows for trial in row.running]
    trials.sort(key=lambda pair: pair[1].silent < _LONG_SILENCE)  # these must not be cut off
    lines = [
        one_line(f"running {row.dataset} {row.row} {trial.name}: {_progress(trial)}")
        for row, trial in trials[:_TRIALS_SHOWN]
    ]
    if more := len(trials) - len(lines):
        lines.append(f"and {more:,} more")
    return lines


def _progress(trial: LiveTrial) -> str:
    done = f"{count(trial.epochs, 'epoch')} done" if trial.epochs else "started"
    return done if trial.silent < _LONG_SILENCE else f"{done}, silent for {duration(trial.silent)}"
