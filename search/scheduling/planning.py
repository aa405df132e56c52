"""The plan that a launch prints first, and the timing behind `--dry-run` and `--budget`."""

from __future__ import annotations

import psutil

from search.experiment.notices import notices
from search.experiment.rows import Row
from search.scheduling.row_search import RowSearch
from search.scheduling.schedule import Schedule
from search.spec.conditions import write_when
from search.spec.options import Spec
from search.spec.space import Axis, Config, Range
from search.spec.values import write_start
from tracking import wording
from tracking.terminal import padded
from tracking.wording import count


def totals(schedule: Schedule) -> dict[str, int]:
    """`cached` counts the search trials that will not run again."""
    searches = schedule.searches
    ended = (r for s in searches for config in s.configs for r in s.records(config))
    return {
        "configs": sum(folds[0].strategy.configs() or 0 for folds in schedule.rows),
        "trials": sum(map(_trials, searches)),
        "cached": sum(record.status not in ("stopped", "timed_out") for record in ended),
    }


def describe(spec: Spec, schedule: Schedule, timed: bool = False) -> list[str]:
    searches, total = schedule.searches, totals(schedule)
    rows = [search.row for search, *_ in schedule.rows]
    finals = sum(len(search.row.repeats(final=True)) for search in searches)
    most = "" if all(s.strategy.whole_groups for s in searches) and not spec.budget else "at most "
    configs = f"{count(total['configs'], 'config')}, " if total["configs"] else ""
    unit = "trial" if total["configs"] else "whole training"
    uncapped = bool(spec.budget and not (total["configs"] or spec.trials))
    work = "as many trainings as fit" if uncapped else configs + most + count(total["trials"], unit)
    head = (
        f"Plan ({spec.search}): {work} "
        f"({total['cached']:,} already in the study), then {count(finals, 'final run')}."
    )
    columns = [_configs] * (not uncapped) + [lambda folds: _time(schedule, folds)] * timed
    table = [[*f[0].row.key, *(c(f) for c in columns), _axes(f[0])] for f in schedule.rows]
    lines = ["  " + "  ".join(line).rstrip() for line in padded(table, f"ll{'r' * len(columns)}l")]
    notes = list({row.dataset.guess for row in rows} - {""}) or notices(spec, rows)
    unseen = (s.row for s in searches if s.row.model.project and not s.recorded.current)
    if len(rows) > 1 and any(len(row.space.axes) > 1 for row in unseen):
        notes.append("An axis that your code turns out not to read will be left out for it.")
    for row in {row.name: row for row in rows}.values():
        own = [f"starts from {write_start(start)}" for start in row.starts]
        own += [f"needs {text}" for text in row.requirements]
        own += [
            f"has {text.replace(':', ' only if ', 1)}" for text in write_when(row.space.conditions)
        ]
        notes += [f"{row.name} {', '.join(own)}."] if own else []
    return [head, *lines, _direction(rows), *notes, *filter(None, map(_too_large, rows))]


def probe(schedule: Schedule) -> None:
    """Time the cheapest and the dearest config of each row, in this process."""
    for search, *_ in schedule.rows:
        row = search.row
        configs = sorted(fitting(row), key=lambda config: config.profile.weight)
        for config in dict.fromkeys(configs[:1] + configs[-1:]):
            if seconds := row.model.probe(row.dataset, config):
                search.costs.add_seconds(config, seconds)


def fitting(row: Row) -> list[Config]:
    memory = psutil.virtual_memory().total
    return [config for config in row.space.sample if row.objective.least_bytes(config) < memory]


def _direction(rows: list[Row]) -> str:
    """Until a task is prepared, its own metric is not known."""
    goals = (
        f"the {'lowest' if row.objective.minimize else 'highest'} "
        + (row.objective.metric if row.dataset.ready or not row.model.needs_data else "score")
        for row in rows
    )
    where = "each fold's own validation set" if rows[0].folds else "validation"
    return f"On {where}, {wording.distinct(goals, ' or ')} wins."


def _too_large(row: Row) -> str:
    largest = max(row.space.sample, key=lambda config: config.profile.weight)
    needed, memory = row.objective.least_bytes(largest), psutil.virtual_memory().total
    if needed < memory:
        return ""
    return (
        f"{row} cannot fit with {largest}: that needs over {needed / 1e9:,.0f} GB of memory, "
        f"and this machine has {memory / 1e9:.0f} GB."
    )


def _trials(search: RowSearch) -> int:
    configs = search.strategy.configs()
    return configs * len(search.row.repeats()) if configs else round(search.strategy.trainings())


def _configs(folds: list[RowSearch]) -> str:
    configs = folds[0].strategy.configs()
    return count(configs, "config") if configs else count(sum(map(_trials, folds)), "training")


def _time(schedule: Schedule, folds: list[RowSearch]) -> str:
    known = folds[0].costs.known and not schedule.budget
    left = [schedule.row_seconds(fold) for fold in folds if known and fold.phase != "done"]
    return wording.duration(max(sum(left), 1)) if left else ""


def _axes(search: RowSearch) -> str:
    """And after them what its model fixes."""
    row, axes = search.row, search.space.axes
    fixed = {key: (value,) for key, value in row.objective.fixed.items() if key not in axes}
    return " ".join(f"{key}={_values(axis)}" for key, axis in {**axes, **fixed}.items())


def _values(axis: Axis) -> str:
    if isinstance(axis, Range):
        return str(axis)
    return ",".join(map(wording.value, axis if len(axis) <= 8 else [*axis[:3], "...", axis[-1]]))
