"""From a specification to the rows of the table: which model tries which configs on which task."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cptree.errors import InputError
from search.experiment.finding import Models
from search.experiment.rows import Row
from search.models.dataset import Dataset
from search.models.model import Model, Objective
from search.spec.conditions import When, check_when
from search.spec.options import FIRST_FINAL_SEED, NamedRow, Spec, did_you_mean
from search.spec.space import Axes, Space, Values
from search.spec.values import write_start
from search.strategies import STRATEGIES
from tracking import wording


def plan_rows(spec: Spec, found: Models, datasets: Sequence[Dataset]) -> list[Row]:
    if spec.search not in STRATEGIES:
        raise InputError(
            f"unknown --search {spec.search!r}; {did_you_mean(spec.search, STRATEGIES)}"
        )
    models = [model for *_, model in found]
    metrics = _metrics(spec.metric, [dataset.name for dataset in datasets])
    for model in models:
        model.check_tasks(metrics)
    rows: list[Row] = []
    for dataset in datasets:
        own = replace(spec, metric=metrics[dataset.name])
        table = [(*x, _axes(spec, x[0], x[2], models)) for x in found]
        wholes = [m.objective(dataset, own.for_row(r), a).space for _, r, m, a in table]
        _check_shared(spec, [space.axes for space in wholes])
        for (name, named, model, axes), whole in zip(table, wholes, strict=True):
            rows += _rows(
                _for_row(own, named, whole.axes), dataset, name, named, model, axes, whole
            )
    for name, count in Counter(dataset.name for dataset in datasets).items():
        if count > 1:
            raise InputError(f"two tasks would both be {name!r} in tables: rename one")
    for (_, name), count in Counter(row.key for row in rows).items():
        if count > 1:
            raise InputError(f"two rows are both called {name!r}: rename one")
    for key in spec.rows:
        if not any(row.model.spelling(key) in row.held for row in rows):
            raise InputError(f"--rows {key} needs values that a model reads: --set {key}=A,B")
    if spec.baseline and spec.baseline not in (names := dict.fromkeys(row.name for row in rows)):
        raise InputError(
            f"--baseline {spec.baseline!r} is no row; {did_you_mean(spec.baseline, names)}"
        )
    hashes: dict[str, str] = {}
    for dataset in datasets:  # Trials are named by their data.
        if (first := hashes.setdefault(dataset.hash, dataset.name)) != dataset.name:
            raise InputError(f"{first} and {dataset.name} hold the same data: give one of them")
    return rows


def _axes(spec: Spec, name: str | None, model: Model, models: Sequence[Model]) -> Axes:
    """What the user set for this model. An axis for all goes to those that have it."""

    def has(model: Model, key: str) -> bool:
        return model.keys is None or model.spelling(key) in model.keys

    axes = {}
    tables = [("set", spec.axes), (f"grid.{model.name}", spec.grids.get(model.name, {}))]
    tables += [(f"row.{name}", spec.named_rows[name].axes)] if name else []
    for place, table in tables:
        rivals = models if place == "set" else [model]
        for key, axis in table.items():
            unclaimed = not any(has(rival, key) for rival in rivals)
            if has(model, key):
                axes[model.spelling(key)] = axis
            elif unclaimed and model.spelling(key) not in model.family_keys:
                known = (k for rival in rivals for k in (*(rival.keys or ()), *rival.family_keys))
                raise InputError(f"{place}: {model.lacks(key, dict.fromkeys(known))}")
    return axes


def _metrics(given: str | None, tasks: Sequence[str]) -> dict[str, str | None]:
    """From one name for all tasks, or from text such as "iris=accuracy,housing=mse"."""
    parts = (part.partition("=") for part in (given or "").split(","))
    pairs = {task.strip(): metric.strip() for task, equals, metric in parts if equals}
    if not pairs or (len(pairs) == len(tasks) == 1 and tasks[0] not in pairs):
        return dict.fromkeys(tasks, given)
    for task in pairs.keys() - set(tasks):
        raise InputError(f"--metric names {task!r}, which is no task; {did_you_mean(task, tasks)}")
    return {task: pairs.get(task) for task in tasks}


def _check_shared(spec: Spec, tables: Sequence[Axes]) -> None:
    """A condition or a start for all rows holds for those that have its axes."""
    for key, parents in spec.when.items():
        fitting = [axes for axes in tables if {key, *parents} <= axes.keys()]
        check_when({key: parents}, (fitting or tables)[0])
    for start in spec.start:
        if not any(start.keys() <= axes.keys() for axes in tables):
            raise _foreign_start(start, max(tables, key=lambda axes: len(start.keys() & axes)))


def _for_row(spec: Spec, named: NamedRow, axes: Axes) -> Spec:
    """Its own conditions and requirements come on top of the shared ones."""
    when: When = named.options.get("when", {})
    check_when(when, axes)
    for start in named.options.get("start", ()):
        if not start.keys() <= axes.keys():
            raise _foreign_start(start, axes)
    shared = replace(spec, start=tuple(s for s in spec.start if s.keys() <= axes.keys()))
    require = (*spec.require, *named.options.get("require", ()))
    return replace(shared.for_row(named), when={**spec.when, **when}, require=require)


def _foreign_start(start: Values, axes: Axes) -> InputError:
    key = next(key for key in start if key not in axes)
    return InputError(f"--start {write_start(start)!r}: {key} is no axis; give it with --set")


def _rows(
    spec: Spec,
    dataset: Dataset,
    name: str | None,
    named: NamedRow,
    model: Model,
    axes: Axes,
    whole: Space,
) -> Iterator[Row]:
    own = {model.spelling(key) for key in named.axes}
    split = [key for key in map(model.spelling, spec.rows) if key in whole.axes.keys() - own]
    for key in whole.ranges:
        if key in split or not STRATEGIES[spec.search].takes_ranges:
            cure = "needs --search tpe or --search auto" if key not in split else "gives no rows"
            raise InputError(f"the range {key}={whole.axes[key]} {cure}; or give it a step")
    for values in itertools.product(*(whole.levels[key] for key in split)):
        held = dict(zip(split, values, strict=True))
        title = " ".join([name or model.name, *(wording.axes({k: v}) for k, v in held.items())])
        objective = model.objective(dataset, spec, {**axes, **{k: (v,) for k, v in held.items()}})
        objective = replace(objective, space=replace(objective.space, when=spec.when))
        starts: tuple[Values, ...] = tuple({**start, **held} for start in spec.start)
        for start in starts:
            objective.space.start(start)  # It refuses one that lacks an axis.
        held |= {k: v[0] for k, v in objective.space.levels.items() if k in own and len(v) == 1}
        most, require = spec.max_parameters, spec.require
        if most and objective.parameters:
            objective, starts = _at_most(objective, most, title), _within(objective, most, starts)
        elif most:  # They are known only once it has trained.
            most, require = None, (*require, f"parameters<={most}")
        finals = objective.final_seeds if spec.final_seeds is None else spec.final_seeds
        yield Row(
            *(title, dataset, model, objective),
            seeds=tuple(range(spec.seeds or objective.seeds)),
            final_seeds=tuple(range(FIRST_FINAL_SEED, FIRST_FINAL_SEED + finals)),
            folds=spec.folds,
            held=held,
            max_parameters=most,
            starts=starts,
            requirements=require,
            holds_epochs=bool(spec.max_epochs),
            **_resources(spec, model),
        )


def _resources(spec: Spec, model: Model) -> dict[str, Any]:
    gpus, device = spec.gpus_per_trial, spec.device
    if gpus and device == "cpu":
        raise InputError("--gpus-per-trial and --device cpu contradict each other")
    if gpus is not None:
        device = "cuda" if gpus else "cpu"
    if model.small:
        return {"device": device, "gpus": gpus and min(gpus, 1)}
    return {"device": device, "gpus": gpus, "cpus": spec.cpus_per_trial or 1}


def _within(objective: Objective, most: int, starts: Sequence[Values]) -> tuple[Values, ...]:
    count = objective.parameters
    assert count
    return tuple(start for start in starts if count(objective.space.start(start)) <= most)


def _at_most(objective: Objective, most: int, row: str) -> Objective:
    count = objective.parameters
    assert count
    if (least := min(map(count, objective.space.sample))) > most:
        raise InputError(
            f"{row} has no config with at most {most:,} parameters: its smallest has {least:,}"
        )
    return replace(
        objective, space=replace(objective.space, admits=lambda config: count(config) <= most)
    )
