"""What each figure shows. `canvas` holds how they all look."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from tracking.report import wording
from tracking.report.assembly import Column, Report
from tracking.report.canvas import Canvas, Picture, file_stem, house_style
from tracking.report.results import Result
from tracking.selection import Group
from tracking.statistics import expected_best, length_bins, scores

_KINDS = ("length", "parameters", "curves", "tuning", "effects")
_BELOW_FINISHED = 3.0  # points
_MOST_LEVELS = 7  # an axis with more values than this is drawn as continuous


def pictures(report: Report) -> list[Picture]:
    """Every figure for which the study has data."""
    with house_style():
        return [
            picture
            for column in report.columns
            for draw in (_by_length, _by_parameters, _learning_curves, _expected_best, _effects)
            for picture in draw(column, Canvas(column.dataset, report.models))
        ]


def possible_names(report: Report) -> set[str]:
    """Of every figure that these tasks can have, drawn or not."""
    return {file_stem(column.dataset, kind) for column in report.columns for kind in _KINDS}


def _label(split: str, column: Column) -> str:
    return f"{split} {'accuracy (%)' if column.metric == 'accuracy' else 'Pearson r × 100'}"


def _selected(column: Column) -> str:
    if all(result.configs_done == result.plan.configs_planned for result in column.results) and all(
        result.plan.strategy != "tpe" for result in column.results
    ):
        return ""
    return " Only configs that finished on every seed count, and they are not a whole grid."


def _by_length(column: Column, canvas: Canvas) -> Iterator[Picture]:
    if not column.predictions:
        return
    first = next(iter(column.predictions.values()))[0]
    bins = length_bins(first.lengths)
    members = np.array([(first.lengths >= b.start) & (first.lengths < b.stop) for b in bins], float)
    [axes] = canvas.panels()
    for index, (model, runs) in enumerate(column.predictions.items()):
        answers = np.stack([run.predictions for run in runs])
        by_run = scores(column.metric, answers, first.targets, members)
        places = np.arange(len(bins)) + 0.05 * (index - (len(column.predictions) - 1) / 2)
        errors = by_run.std(axis=1, ddof=1) if len(runs) > 1 else None
        axes.errorbar(places, by_run.mean(axis=1), errors, elinewidth=0.7, **canvas.style(model))
    spans = [str(b.start) if len(b) == 1 else f"{b.start}–{b[-1]}" for b in bins]
    sizes = members.sum(axis=1)
    axes.set_xticks(
        range(len(bins)), [f"{s}\n({n:,.0f})" for s, n in zip(spans, sizes, strict=True)]
    )
    sentence = "the longer sentence" if column.results[0].plan.task.get("pair") else "the sentence"
    axes.set(xlabel=f"words in {sentence} (examples)", ylabel=_label("test", column))
    yield canvas.finish(
        "length",
        "Test score by sentence length",
        "Mean and standard deviation over each winner's final runs. The paper's Fig. 3a.",
    )


def _by_parameters(column: Column, canvas: Canvas) -> Iterator[Picture]:
    results = [result for result in column.results if result.whole and _size(result.whole[0])]
    if not results:
        return
    [axes] = canvas.panels()
    for result in results:
        style = canvas.style(result.model)
        best = {_size(group): group.mean for group in reversed(result.whole)}
        _dots(axes, [(_size(group), group.mean) for group in result.whole], style)
        axes.plot(*zip(*sorted(best.items()), strict=True), **style)
    partial = _unfinished_configs(axes, results, canvas)
    stopped = _stopped_configs(axes, results, canvas)
    axes.set(xscale="log", xlabel="composition parameters", ylabel=_label("validation", column))
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(EngFormatter(sep="") if high < 3 * low else NullFormatter())
    yield canvas.finish(
        "parameters",
        "Validation score against parameter count",
        "A dot is a config's mean over its seeds; a line joins the best of each size. "
        + "Hollow marks finished on some seeds only. " * partial
        + "Crosses were stopped early, at that score; low ones are cut off. " * stopped
        + "The paper's Fig. 3b.",
    )


def _unfinished_configs(axes: Axes, results: list[Result], canvas: Canvas) -> bool:
    found = [(result, g) for result in results for g in result.groups if g.scores and not g.whole]
    for result in results:
        points = [(_size(group), group.mean) for owner, group in found if owner is result]
        if points:
            style = {**canvas.style(result.model), "linestyle": "", "markerfacecolor": "none"}
            axes.plot(*zip(*points, strict=True), alpha=0.6, markeredgewidth=0.7, **style)
    return bool(found)


def _stopped_configs(axes: Axes, results: list[Result], canvas: Canvas) -> bool:
    """Most of a raced grid. Their scores are lower bounds, so they must not set the scale."""
    low, drawn = axes.get_ylim()[0], False
    for result in results:
        reached = [
            (_size(group), score)
            for group in result.groups
            if not group.scores and all(record.status == "stopped" for record in group.records)
            if (score := _best_so_far(group)) >= low - _BELOW_FINISHED
        ]
        if reached:
            colour, drawn = canvas.style(result.model)["color"], True
            x, y = zip(*reached, strict=True)
            axes.scatter(x, y, s=9, marker="x", color=colour, alpha=0.5, linewidths=0.6)
    return drawn


def _best_so_far(group: Group) -> float:
    reached = [record.validation for record in group.records if record.validation is not None]
    return statistics.fmean(reached) if reached else -math.inf


def _size(group: Group) -> int:
    return (group.finished or group.records)[0].parameters.get("composition", 0)


def _dots(axes: Axes, points: list[tuple[Any, float]], style: dict[str, Any]) -> None:
    x, y = zip(*points, strict=True)
    axes.scatter(x, y, s=9, color=style["color"], alpha=0.4, linewidths=0)


def _learning_curves(column: Column, canvas: Canvas) -> Iterator[Picture]:
    results = [result for result in column.results if result.runs]
    if not results:
        return
    [axes] = canvas.panels()
    for result in results:
        style = canvas.style(result.model)
        for run in result.runs:
            epochs = range(1, len(run.curve) + 1)
            axes.plot(epochs, run.curve, color=style["color"], linewidth=0.5, alpha=0.3)
        together = zip(*(run.curve for run in result.runs), strict=False)
        mean = [statistics.fmean(epoch) for epoch in together]
        axes.plot(range(1, len(mean) + 1), mean, markevery=[len(mean) - 1], zorder=3, **style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set(xlabel="epoch", ylabel=_label("validation", column))
    yield canvas.finish(
        "curves",
        "The winners' learning curves",
        "Thin lines are seeds. A thick one is their mean, up to where the first seed stopped.",
    )


def _expected_best(column: Column, canvas: Canvas) -> Iterator[Picture]:
    if all(len(result.whole) < 2 for result in column.results):
        return
    [axes] = canvas.panels()
    for result in column.results:
        if count := len(result.whole):
            expected = expected_best([group.mean for group in result.whole])
            style = canvas.style(result.model)
            axes.plot(range(1, count + 1), expected, markevery=[0, count - 1], **style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="configs tried", ylabel=_label("best validation", column))
    yield canvas.finish(
        "tuning",
        "Expected best score against configs tried",
        "The best validation score to expect from that many configs drawn at random. "
        "Read it at one count to compare models at equal tuning." + _selected(column),
    )


def _effects(column: Column, canvas: Canvas) -> Iterator[Picture]:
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
            axes.set_ylabel(_label("validation", column))
    yield canvas.finish(
        "effects",
        "The effect of each hyper-parameter",
        "A dot is a config; a line is the mean of those that share a value." + _selected(column),
    )


def _effect(axes: Axes, key: str, results: list[Result], canvas: Canvas) -> None:
    values = sorted({value for result in results for value in _levels(result, key)})
    continuous = len(values) > _MOST_LEVELS
    for index, result in enumerate(results):
        style, levels = canvas.style(result.model), _levels(result, key)
        shift = 0.07 * (index - (len(results) - 1) / 2)
        place = {v: v if continuous else values.index(v) + shift for v in sorted(levels)}
        _dots(axes, [(place[v], mean) for v, means in levels.items() for mean in means], style)
        means = [statistics.fmean(levels[value]) for value in place]
        axes.plot(list(place.values()), means, linestyle="" if continuous else "-", **style)
    if not continuous:
        axes.set_xticks(range(len(values)), [wording.value(value) for value in values])
        axes.set_xlim(-0.4, len(values) - 0.6)
    elif 0 < 20 * values[0] < values[-1]:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(key)


def _levels(result: Result, key: str) -> dict[Any, list[float]]:
    """The mean scores of the configs that have each value of `key`."""
    levels = defaultdict(list)
    for group in result.whole:
        if key in group.config:
            levels[group.config[key]].append(group.mean)
    return levels
