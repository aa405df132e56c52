"""The figures of every trial, also those that were stopped: whether the search worked."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from tracking import wording
from tracking.report import notes, space
from tracking.report.canvas import Canvas, Picture, label
from tracking.report.column import Column
from tracking.report.results import Result
from tracking.report.search_figures import scale_scores
from tracking.statistics.importance import MOST_LEVELS
from tracking.study.records import TrialRecord

_MARKS = "A dot is a finished trial, and a cross a stopped one at the best score that it reached."
_FAILED = " Triangles on the lower edge failed."

Placed = Sequence[tuple[float, TrialRecord]]


def progress(column: Column, canvas: Canvas) -> Iterator[Picture]:
    results = [
        r for r in column.results if not r.exhaustive and r.configs_tried > 1 and _scores([r])
    ]
    if not results:
        return
    [axes] = canvas.panels()
    for result in results:
        colour, required = canvas.style(result.row)["color"], result.plan.requirements
        for search in result.searches:
            trials = sorted(
                (r for g in search for r in g.records), key=lambda r: (r.ended_at, r.id)
            )
            placed = list(zip(accumulate(r.seconds for r in trials), trials, strict=True))
            _marks(axes, placed, colour)
            allowed = {r.id for g in search if g.complies(required) for r in g.records}
            if steps := [(x, r.validation) for x, r in placed if r.id in allowed and _scored(r)]:
                seconds, scores = zip(*steps, (placed[-1][0], steps[-1][1]), strict=True)
                best = list(accumulate(scores, min if result.plan.minimize else max))
                axes.step(seconds, best, where="post", color=colour)
    axes.set_xlabel("seconds of training, summed over the trials")
    scale_scores(axes, column, _scores(results))
    caption = f"{_MARKS} A line is the best single trial so far, which its luck flatters."
    if any(result.plan.requirements for result in results):
        caption += " It counts only the configs that comply."
    if column.folds:
        caption += " Each fold's search has its own line."
    if any(record.failed for result in results for record in result.trials):
        caption += _FAILED
    yield canvas.finish("Best score so far against cost", caption)


def effects(column: Column, canvas: Canvas) -> Iterator[Picture]:
    varied: dict[str, list[tuple[Result, list[tuple[Any, TrialRecord]]]]] = defaultdict(list)
    for result in (result for result in column.results if _scores([result])):
        by_axis = defaultdict(list)
        for trial in (*result.trials, *(r for r in result.plan.crashes if not r.final)):
            for axis, value in space.read_by(trial, result.plan).items():
                by_axis[axis].append((value, trial))
        for axis, trials in by_axis.items():
            if len(space.levels(value for value, _ in trials)) > 1:
                varied[axis].append((result, trials))
    if not varied:
        return
    results = list({result.row: result for own in varied.values() for result, _ in own}.values())
    for axes, axis in zip(canvas.panels(len(varied)), sorted(varied), strict=True):
        _effect(axes, axis, varied[axis], canvas)
        scale_scores(axes, column, _scores(results))
        if len(results) == 1 and axis in results[0].importance:
            axes.set_title(notes.share_in_words(results[0].importance[axis]), size=8.5)
    failed = (r.failed for own in varied.values() for _, trials in own for _, r in trials)
    caption = _MARKS + _FAILED if any(failed) else _MARKS
    if any(map(_balanced, results)):
        caption += " Where a whole grid finished, a line joins the means at each value."
    if not all(result.exhaustive for result in results):
        caption += " A strategy crowds its trials around its favourite, also on an idle axis."
    if len(results) == 1 and results[0].importance:
        basis = notes.importance_basis(results[0])
        caption += f" Above each axis is its share of {basis}, with its 95% interval."
    yield canvas.finish("Every trial against each axis", caption)


def _effect(
    axes: Axes,
    axis: str,
    rows: Sequence[tuple[Result, Sequence[tuple[Any, TrialRecord]]]],
    canvas: Canvas,
) -> None:
    values = space.levels(value for _, trials in rows for value, _ in trials)
    continuous = sum(map(space.is_number, values)) > MOST_LEVELS
    if continuous:
        places = _continuous(axes, values, all(space.is_logarithmic(r.plan, axis) for r, _ in rows))
    else:
        places = {space.key_of(value): float(place) for place, value in enumerate(values)}
        _ticks(axes, dict(enumerate(values)))
        axes.set_xlim(-0.4, len(values) - 0.6)
    for index, (result, trials) in enumerate(rows):
        shift = 0 if continuous else min(0.1, 0.5 / len(rows)) * (index - (len(rows) - 1) / 2)
        placed = [(places[space.key_of(value)] + shift, trial) for value, trial in trials]
        style = canvas.style(result.row)
        _marks(axes, placed, style["color"])
        if _balanced(result):
            scores: dict[float, list[Any]] = defaultdict(list)
            for place, trial in sorted(placed, key=lambda pair: pair[0]):
                scores[place] += [trial.validation] if trial.finished else []
            means = {place: fmean(own) for place, own in scores.items() if own}
            axes.plot(list(means), list(means.values()), **style)
    axes.set_xlabel(label(axis, 24))


def _continuous(axes: Axes, values: Sequence[Any], log: bool) -> dict[str, float]:
    """Each value's place. Those that the scale lacks, such as None, stand to its left."""
    numbers = [value for value in values if space.is_number(value) and (value > 0 or not log)]
    scale, low, high = math.log10 if log else float, numbers[0], numbers[-1]
    locator = LogLocator(numticks=4) if log and high > 100 * low else MaxNLocator(3)
    if log and 10 * low < high <= 100 * low:
        locator = LogLocator(subs=(1, 3))
    marked = (float(f"{tick:.6g}") for tick in locator.tick_values(low, high))
    ticks = {scale(tick): tick for tick in marked if low <= tick <= high}
    places = {space.key_of(number): scale(number) for number in numbers}
    for step, value in enumerate([v for v in values if space.key_of(v) not in places], 1):
        place = places[space.key_of(value)] = scale(low) - 0.25 * step * (scale(high) - scale(low))
        ticks[place] = value
    _ticks(axes, ticks)
    return places


def _ticks(axes: Axes, values: Mapping[Any, Any]) -> None:
    names = [label(wording.value(value), 16) for value in values.values()]
    crowded = (max(map(len, names), default=0) + 1) * len(names) > 24
    axes.set_xticks(list(values), names, rotation=90 if crowded else 0)


def _marks(axes: Axes, placed: Placed, colour: str) -> None:
    style: dict[str, Any] = {"color": colour, "linestyle": "", "markersize": 3.5, "alpha": 0.6}
    for status, marker, width in (("stopped", "x", 0.7), ("finished", "o", 0)):
        if own := [(x, r.validation) for x, r in placed if r.status == status and r.history]:
            axes.plot(*zip(*own, strict=True), marker=marker, markeredgewidth=width, **style)
    if failed := [x for x, record in placed if record.failed]:
        style |= {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(failed, [0] * len(failed), marker="^", **style)


def _scored(record: TrialRecord) -> bool:
    return record.status in ("finished", "stopped") and bool(record.history)


def _scores(results: Sequence[Result]) -> list[float]:
    return [r.validation or 0.0 for result in results for r in result.trials if _scored(r)]


def _balanced(result: Result) -> bool:
    """Whether each value met the same values of the other axes."""
    return result.plan.lists_grid and all(group.whole for group in result.groups)
