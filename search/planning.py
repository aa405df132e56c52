"""The plan that a launch prints first, and all that `--dry-run` does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cptree.data.prepare import prepared
from search.cell_search import CellSearch
from search.costs import Probe
from search.design import Design, check_options, designs, ignored, unread_keys
from search.options import Options
from search.placement import describe, local_cores, plan_slots
from search.progress import advice, roughly
from search.schedule import Schedule
from search.space import Axis, Range
from tracking.report.wording import count
from tracking.study import Study


def describe_plan(
    options: Options, planned: Sequence[Design], cached: int, guessed: bool = False
) -> str:
    """A plan is `guessed` while a user's own task has not been read."""
    rows = [(d.dataset, d.model.name, count(d.configs, "config"), _axes(d)) for d in planned]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    lines = [
        f"  {task:{widths[0]}}  {model:{widths[1]}}  {configs:>{widths[2]}}  {axes}"
        for task, model, configs, axes in rows
    ]
    totals = _totals(planned)
    finals = sum(len(design.final_seeds) for design in planned)
    most = "at most " if options.search == "race" or options.budget else ""
    head = (
        f"Plan ({options.search}): {count(totals['configs'], 'config')}, "
        f"{most}{count(totals['trials'], 'trial')} ({cached:,} already in the study), "
        f"then {count(finals, 'final run')}."
    )
    if guessed:
        notes = ["Until your data is prepared, this plan takes it for single sentences."]
    else:
        notes = [ignored(key) for key in unread_keys(options, planned)]
    return "\n".join([head, *lines, *notes])


def cached_trials(cells: Sequence[CellSearch]) -> int:
    """The search trials that will not run again."""
    return sum(
        cell.curve(point, seed).state != "open"
        for cell in cells
        for point in cell.points
        for seed in cell.design.seeds
    )


def dry_run(options: Options) -> tuple[str, dict[str, Any]]:
    """The plan as text and as JSON. It downloads nothing, and leaves the study as it is."""
    requests, models = check_options(options)
    records = Study(options.out).read().records
    planned, cells, unprepared = [], [], []
    for request in requests:
        task = options.tasks.get(request) or prepared(request)
        planned += (of_task := designs(options, request, task, models))
        if task:
            cells += [CellSearch(design, task, records) for design in of_task]
        else:
            unprepared.append(request.name)
    schedule = Schedule(cells, options.budget)
    summary: dict[str, Any] = {**_totals(planned), "cached": cached_trials(cells), "hours": None}
    guessed = any(design.own_data and design.dataset in unprepared for design in planned)
    lines = [describe_plan(options, planned, summary["cached"], guessed)]
    if cells:
        seconds, workers = _estimate(schedule, options)
        summary["hours"] = None if unprepared else round(seconds / 3600, 3)
        scope = " for the prepared tasks" if unprepared else ""
        hint = advice(seconds, options.search, options.budget)
        lines.append(
            f"Nothing is left to train{scope}."
            if schedule.done
            else f"About {roughly(seconds)}{scope} on {workers}.{hint}"
        )
    if unprepared:
        lines.append(
            f"Run `cptree prepare` on {', '.join(unprepared)} for an estimate of the time."
        )
    return "\n".join(lines), summary


def _estimate(schedule: Schedule, options: Options) -> tuple[float, str]:
    """Timed in this process, as one worker of this machine."""
    if schedule.done:
        return 0.0, ""
    from cptree.training import use_one_thread

    use_one_thread()
    device, schedule.workers, words = _local_resources(options)
    for cell in schedule.cells:
        if cell.phase != "done":
            settings = tuple(point.settings for point in cell.costs.probe_points())
            probe = Probe(cell.task.without_test, cell.design.model, settings)
            cell.costs.add_probe(next(probe.run(device)))
    schedule.start()
    return schedule.seconds_left(), words


def _local_resources(options: Options) -> tuple[str, int, str]:
    import torch

    resources = {"CPU": options.workers or local_cores(), "GPU": torch.cuda.device_count()}
    node = {"Alive": True, "NodeID": "", "NodeManagerHostname": "", "Resources": resources}
    slots = plan_slots([node], options.trials_per_gpu, options.workers)
    return slots[0].device, len(slots), f"{describe(slots)} like this machine's"


def _totals(planned: Sequence[Design]) -> dict[str, int]:
    return {
        "configs": sum(design.configs for design in planned),
        "trials": sum(design.configs * len(design.seeds) for design in planned),
    }


def _axes(design: Design) -> str:
    """And after them what the grid fixes."""
    space = design.space
    read = {key for point in space.grid for key, _ in point.identity}
    fixed = {key: (value,) for key, value in space.base.items() if key in read - space.axes.keys()}
    return " ".join(f"{key}={_values(axis)}" for key, axis in {**space.axes, **fixed}.items())


def _values(axis: Axis) -> str:
    if isinstance(axis, Range):
        return str(axis)
    return ",".join(map(str, axis if len(axis) <= 8 else [*axis[:3], "...", axis[-1]])).lower()
