"""The figures of validation scores: what the configs and the winners reached."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from tracking.report.canvas import Canvas, Picture, Span, bars, label, log_scale
from tracking.report.column import Column
from tracking.report.results import Result
from tracking.report.space import is_wide
from tracking.statistics.direction import means_gain
from tracking.statistics.metrics import METRICS
from tracking.statistics.significance import Sample, interval
from tracking.statistics.summaries import expected_best, front
from tracking.study.records import common_size
from tracking.study.requirements import Requirement
from tracking.study.selection import Group

_BEYOND_FINISHED = 0.04  # of the score: how far a stopped config may stretch the scale


def _label(column: Column, split: str = "validation") -> str:
    """The metric that selected, whichever the table shows."""
    plans = [result.plan for result in column.results]
    standard = any(plan.standard_metric for plan in plans) and plans[0].metric in METRICS
    return label(f"{split} {METRICS[plans[0].metric].label if standard else plans[0].metric}", 50)


def scale_scores(axes: Axes, column: Column, scores: Sequence[float]) -> None:
    """A few large losses would flatten all else."""
    if column.results[0].plan.minimize and is_wide(scores):
        log_scale(axes, "y")
    if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        axes.set_ylabel(_label(column))


def _span(scores: Sequence[float], like: Sequence[Group] = ()) -> Span:
    others = [Sample(np.array(group.scores)) for group in like if len(group.scores) > 1]
    return interval(Sample(np.array(scores)), others)


def by_parameters(column: Column, canvas: Canvas) -> Iterator[Picture]:
    results = [r for r in column.results if _sized(r.whole, "trainable")]
    if not results:
        return
    kind = common_size(result.plan for result in results)
    [axes] = canvas.panels()
    for result in results:
        style, leaders = canvas.style(result.row), result.whole[:10]
        sized = _sized(result.whole, kind)
        best = dict(sorted(dict(sized[::-1]).items()))
        _dots(axes, [(size, group.mean) for size, group in sized], style)
        axes.plot(list(best), [group.mean for group in best.values()], **style)
        spans = [_span(g.scores, [o for o in leaders if o is not g]) for g in best.values()]
        bars(axes, list(best), spans, style["color"])
    caption = (
        "A dot is a config's mean over its seeds; a line joins the best of each size, with its "
        "95% interval if it has several seeds."
    )
    if _unfinished_configs(axes, results, kind, canvas):
        caption += " Hollow marks finished on some seeds only."
    if _stopped_configs(axes, results, kind, canvas):
        caption += " Crosses were stopped early, at that score; poor ones are cut off."
    axes.set(xscale="log", xlabel=f"{kind} parameters", ylabel=_label(column))
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(EngFormatter(sep="") if high < 3 * low else NullFormatter())
    yield canvas.finish("Validation score against parameter count", caption)


def _unfinished_configs(axes: Axes, results: list[Result], kind: str, canvas: Canvas) -> bool:
    drawn = False
    for r in results:
        if points := [(n, g.mean) for n, g in _sized(r.groups, kind) if g.scores and not g.whole]:
            style, drawn = {**canvas.style(r.row), "linestyle": "", "markerfacecolor": "none"}, True
            axes.plot(*zip(*points, strict=True), alpha=0.6, markeredgewidth=0.7, **style)
    return drawn


def _stopped_configs(axes: Axes, results: list[Result], kind: str, canvas: Canvas) -> bool:
    """They might have got better, so they must not set the scale."""
    (low, high), drawn = axes.get_ylim(), False
    slack = _BEYOND_FINISHED * max(abs(low), abs(high))
    for result in results:
        reached = [
            (size, score)
            for size, group in _sized(result.groups, kind)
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


def _sized(groups: Sequence[Group], kind: str) -> list[tuple[int, Group]]:
    """Those that counted their parameters, each with its count."""
    firsts = (
        (record, group) for group in groups for record in (group.finished or group.records)[:1]
    )
    return [(size, group) for record, group in firsts if (size := record.parameters.get(kind))]


def _dots(axes: Axes, points: list[tuple[Any, float]], style: dict[str, Any]) -> None:
    x, y = zip(*points, strict=True)
    axes.scatter(x, y, s=9, color=style["color"], alpha=0.4, linewidths=0)


def against_value(column: Column, canvas: Canvas, name: str) -> Iterator[Picture]:
    """The front is that of all rows together."""
    points = [
        (result, group, statistics.fmean(values))
        for result in column.results
        for group in result.groups
        if group.scores and not any(record.failed for record in group.records)
        if (values := group.values.get(name))
    ]
    if len(points) < 2:
        return
    [axes] = canvas.panels()
    for result, whole in product(column.results, (False, True)):
        if own := [(x, g.mean) for r, g, x in points if r is result and g.whole == whole]:
            style = canvas.style(result.row)
            style["fillstyle"] = "full" if whole else "none"
            axes.plot(
                *zip(*own, strict=True), linestyle="", alpha=0.7, markeredgewidth=0.7, **style
            )
    required = (Requirement.of(text) for r in column.results for text in r.plan.requirements)
    bounds = sorted({bound for bound in required if bound.name == name})
    higher = all(">" in bound.sign for bound in bounds) if bounds else means_gain(name)
    # A config on some of the folds has been tested on other examples than the rest.
    done = [(x, group) for _, group, x in points if group.whole or not column.folds]
    best = [
        done[n] for n in front([-x if higher else x for x, _ in done], [g.merit for _, g in done])
    ]
    ring: dict[str, Any] = {"marker": "o", "markersize": 8, "markerfacecolor": "none"}
    x, y = [x for x, _ in best], [group.mean for _, group in best]
    axes.plot(x, y, color="#333333", linewidth=0.8, drawstyle="steps-post", **ring)
    caption = (
        "A mark is a config's mean over its seeds. Rings mark the front: no config has both a "
        f"better score and a {'higher' if higher else 'lower'} {name}."
    )
    if not all(group.whole for _, group, _ in points):
        lacking = "runs, and are not counted" if column.folds else "seeds, so they are less sure"
        caption += f" Hollow marks lack some {lacking}."
    for bound in bounds:
        axes.axvline(bound.bound, color="#777777", linestyle="--", linewidth=0.8)
        caption += f" A dashed line is the requirement {bound}."
    if is_wide([x for *_, x in points] + [bound.bound for bound in bounds]):
        log_scale(axes, "x")
    axes.set_xlabel(label(name))
    scale_scores(axes, column, [group.mean for _, group, _ in points])
    yield canvas.finish(f"Validation score against {name}", caption)


def learning_curves(column: Column, canvas: Canvas) -> Iterator[Picture]:
    results = [result for result in column.results if any(len(r.curve) > 1 for r in result.runs)]
    if not results:
        return
    [axes] = canvas.panels()
    for result in results:
        style = canvas.style(result.row)
        for run in result.runs:
            epochs = range(1, len(run.curve) + 1)
            axes.plot(epochs, run.curve, color=style["color"], linewidth=0.5, alpha=0.4)
        together = zip(*(run.curve for run in result.runs), strict=False)
        mean = [statistics.fmean(epoch) for epoch in together]
        axes.plot(range(1, len(mean) + 1), mean, markevery=[len(mean) - 1], zorder=3, **style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set(xlabel="epoch", ylabel=_label(column))
    yield canvas.finish(
        "The winners' learning curves",
        "Thin lines are runs. A thick one is their mean, up to where the first run stopped.",
    )


def tuning(column: Column, canvas: Canvas) -> Iterator[Picture]:
    """Of whole grids only: the configs that a strategy lets finish are no fair sample."""
    results = [result for result in column.results if result.exhaustive and result.whole]
    if all(len(result.whole) < 2 for result in results):
        return
    [axes] = canvas.panels()
    for result in results:
        sign, counts = -1 if result.plan.minimize else 1, range(1, len(result.whole) + 1)
        expected, low, high = sign * np.array(expected_best([g.merit for g in result.whole]))
        style = canvas.style(result.row)
        axes.plot(counts, expected, markevery=[0, len(counts) - 1], **style)
        axes.fill_between(counts, low, high, color=style["color"], alpha=0.1, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="configs tried", ylabel=_label(column, "best validation"))
    yield canvas.finish(
        "Expected best score against configs tried",
        "The best validation score to expect from that many configs drawn at random from those "
        "that could win, and the band that holds 95% of draws. Read it at one count to compare "
        "models at equal tuning.",
    )
