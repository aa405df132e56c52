"""The figures of validation scores: how the search went."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from tracking import wording
from tracking.report.canvas import Canvas, Picture, Span, bars, label
from tracking.report.column import Column
from tracking.report.results import Result
from tracking.statistics.metrics import METRICS, Array
from tracking.statistics.significance import Sample, interval
from tracking.statistics.summaries import expected_best
from tracking.study.selection import Group

_BEYOND_FINISHED = 0.04  # of the score: how far a stopped config may stretch the scale
_MOST_LEVELS = 7  # a numeric axis with more values than this is drawn as continuous


def _label(column: Column, split: str = "validation") -> str:
    """The metric that selected, whichever the table shows."""
    plans = [result.plan for result in column.results]
    standard = any(plan.standard_metric for plan in plans) and plans[0].metric in METRICS
    return label(f"{split} {METRICS[plans[0].metric].label if standard else plans[0].metric}", 50)


def _span(scores: Sequence[float], like: Sequence[Group] = ()) -> Span:
    others = [Sample(np.array(group.scores)) for group in like if len(group.scores) > 1]
    return interval(Sample(np.array(scores)), others)


def _selected(column: Column) -> str:
    if all(r.plan.lists_grid and r.configs_done == r.plan.configs_planned for r in column.results):
        return ""
    return " Only configs that finished on every seed count, and they are not a whole grid."


def by_parameters(column: Column, canvas: Canvas) -> Iterator[Picture]:
    results = [r for r in column.results if r.whole and _size(r, r.whole[0])]
    if not results:
        return
    [axes] = canvas.panels()
    for result in results:
        style, leaders = canvas.style(result.row), result.whole[:10]
        best = dict(sorted({_size(result, group): group for group in result.whole[::-1]}.items()))
        _dots(axes, [(_size(result, group), group.mean) for group in result.whole], style)
        axes.plot(list(best), [group.mean for group in best.values()], **style)
        spans = [_span(g.scores, [o for o in leaders if o is not g]) for g in best.values()]
        bars(axes, list(best), spans, style["color"])
    caption = (
        "A dot is a config's mean over its seeds; a line joins the best of each size, with its "
        "95% interval if it has several seeds."
    )
    if _unfinished_configs(axes, results, canvas):
        caption += " Hollow marks finished on some seeds only."
    if _stopped_configs(axes, results, canvas):
        caption += " Crosses were stopped early, at that score; poor ones are cut off."
    axes.set(xscale="log", xlabel=f"{results[0].plan.size} parameters", ylabel=_label(column))
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(EngFormatter(sep="") if high < 3 * low else NullFormatter())
    yield canvas.finish("Validation score against parameter count", caption)


def _unfinished_configs(axes: Axes, results: list[Result], canvas: Canvas) -> bool:
    drawn = False
    for r in results:
        if points := [(_size(r, g), g.mean) for g in r.groups if g.scores and not g.whole]:
            style, drawn = {**canvas.style(r.row), "linestyle": "", "markerfacecolor": "none"}, True
            axes.plot(*zip(*points, strict=True), alpha=0.6, markeredgewidth=0.7, **style)
    return drawn


def _stopped_configs(axes: Axes, results: list[Result], canvas: Canvas) -> bool:
    """They might have got better, so they must not set the scale."""
    (low, high), drawn = axes.get_ylim(), False
    slack = _BEYOND_FINISHED * max(abs(low), abs(high))
    for result in results:
        reached = [
            (_size(result, group), score)
            for group in result.groups
            if not group.scores and all(record.status == "stopped" for record in group.records)
            if low - slack <= (score := _best_so_far(group)) <= high + slack
        ]
        if reached:
            colour, drawn = canvas.style(result.row)["color"], True
            x, y = zip(*reached, strict=True)
            axes.scatter(x, y, s=9, marker="x", color=colour, alpha=0.5, linewidths=0.6)
    return drawn


def _best_so_far(group: Group) -> float:
    reached = [record.validation for record in group.records if record.validation is not None]
    return statistics.fmean(reached) if reached else -math.inf


def _size(result: Result, group: Group) -> int:
    return (group.finished or group.records)[0].parameters.get(result.plan.size, 0)


def _dots(axes: Axes, points: list[tuple[Any, float]], style: dict[str, Any]) -> None:
    x, y = zip(*points, strict=True)
    axes.scatter(x, y, s=9, color=style["color"], alpha=0.4, linewidths=0)


def learning_curves(column: Column, canvas: Canvas) -> Iterator[Picture]:
    results = [result for result in column.results if any(len(r.curve) > 1 for r in result.runs)]
    if not results:
        return
    [axes] = canvas.panels()
    bands = {}
    for result in results:
        style = canvas.style(result.row)
        for run in result.runs:
            epochs = range(1, len(run.curve) + 1)
            axes.plot(epochs, run.curve, color=style["color"], linewidth=0.5, alpha=0.3)
        together = list(zip(*(run.curve for run in result.runs), strict=False))
        bands[style["color"]] = [_span(epoch) for epoch in together]
        mean = [statistics.fmean(epoch) for epoch in together]
        axes.plot(range(1, len(mean) + 1), mean, markevery=[len(mean) - 1], zorder=3, **style)
    axes.set_ylim(axes.get_ylim())  # A few seeds' interval would flatten all else.
    for colour, spans in bands.items():
        low, high = np.reshape(spans, (-1, 2)).T
        _band(axes, low, high, colour)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set(xlabel="epoch", ylabel=_label(column))
    yield canvas.finish(
        "The winners' learning curves",
        "Thin lines are runs. A thick one is their mean, with its 95% interval, up to where the "
        "first run stopped.",
    )


def _band(axes: Axes, low: Array, high: Array, colour: str) -> None:
    axes.fill_between(range(1, len(low) + 1), low, high, color=colour, alpha=0.1, linewidth=0)


def tuning(column: Column, canvas: Canvas) -> Iterator[Picture]:
    if all(len(result.whole) < 2 for result in column.results):
        return
    [axes] = canvas.panels()
    for result in column.results:
        if count := len(result.whole):
            sign = -1 if result.plan.minimize else 1
            expected, low, high = sign * np.array(expected_best([g.merit for g in result.whole]))
            style = canvas.style(result.row)
            axes.plot(range(1, count + 1), expected, markevery=[0, count - 1], **style)
            _band(axes, low, high, style["color"])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="configs tried", ylabel=_label(column, "best validation"))
    yield canvas.finish(
        "Expected best score against configs tried",
        "The best validation score to expect from that many configs drawn at random, and the "
        "band that holds 95% of draws. Read it at one count to compare models at equal tuning."
        + _selected(column),
    )


def effects(column: Column, canvas: Canvas) -> Iterator[Picture]:
    varied: dict[str, list[Result]] = defaultdict(list)
    for result in column.results:
        for key in sorted({key for group in result.whole for key in group.config}):
            if len(_levels(result, key)) > 1:
                varied[key].append(result)
    if not varied:
        return
    panels = canvas.panels(len(varied))
    for axes, (key, results) in zip(panels, sorted(varied.items()), strict=True):
        _effect(axes, key, results, canvas)
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(_label(column))
    yield canvas.finish(
        "The effect of each hyper-parameter",
        "A dot is a config; a line is the mean of the trials that share a value, with its 95% "
        "interval if there are several." + _selected(column),
    )


def _effect(axes: Axes, key: str, results: list[Result], canvas: Canvas) -> None:
    found = {value for result in results for value in _levels(result, key)}
    values = sorted(found, key=lambda value: (isinstance(value, str), value))
    continuous = len(values) > _MOST_LEVELS and not isinstance(values[-1], str)
    for index, result in enumerate(results):
        style, levels = canvas.style(result.row), _levels(result, key)
        shift = min(0.07, 0.5 / len(results)) * (index - (len(results) - 1) / 2)
        place = {v: v if continuous else n + shift for n, v in enumerate(values) if v in levels}
        _dots(axes, [(place[v], group.mean) for v in place for group in levels[v]], style)
        scores = [[score for group in levels[v] for score in group.scores] for v in place]
        places, means = list(place.values()), list(map(statistics.fmean, scores))
        axes.plot(places, means, linestyle="" if continuous else "-", **style)
        bars(axes, places, list(map(_span, scores)), style["color"])
    if not continuous:
        names = [label(wording.value(value), 16) for value in values]
        axes.set_xticks(range(len(values)), names, rotation=90 if len("  ".join(names)) > 24 else 0)
        axes.set_xlim(-0.4, len(values) - 0.6)
    elif 0 < 20 * values[0] < values[-1]:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(label(key, 24))


def _levels(result: Result, key: str) -> dict[Any, list[Group]]:
    """The configs that have each value of `key`."""
    levels = defaultdict(list)
    for group in result.whole:
        if group.config.get(key) is not None:
            levels[group.config[key]].append(group)
    return levels
