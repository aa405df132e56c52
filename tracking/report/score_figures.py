"""The figures of test scores: how good the winners are, and where they go wrong."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

import numpy as np
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from tracking.report import mistakes
from tracking.report.answers import Answers
from tracking.report.canvas import Canvas, Picture, Span, bars, label
from tracking.report.column import Column
from tracking.report.summary import Summary
from tracking.statistics import jackknife
from tracking.statistics.metrics import METRICS
from tracking.statistics.significance import Sample, interval
from tracking.statistics.summaries import length_bins

_MOST_NUMBERED = 12  # classes, beyond which a confusion matrix has only its shades
_MOST_DOTS = 2000  # in a panel


def scores(column: Column, canvas: Canvas) -> Iterator[Picture]:
    results = [result for result in column.results if result.finals and result.scores]
    if not results:
        return
    [axes] = canvas.panels(height=max(3.3, 0.8 + 0.25 * len(results)))
    for place, result in enumerate(results):
        style = canvas.style(result.row, in_legend=False)
        below = [place + 0.2] * len(result.scores)
        axes.scatter(result.scores, below, s=9, color=style["color"], alpha=0.4, linewidths=0)
        axes.plot([statistics.fmean(result.scores)], [place], markersize=5, **style)
        if span := column.interval(result):
            axes.hlines(place, *span, style["color"], linewidth=1.2)
    caption = (
        "Each mean with its 95% interval, and the final runs as dots. Two intervals can overlap "
        "though the difference is real, as all models answer the same examples."
    )
    if column.floor is not None:
        caption += " The dashed line is the majority class's score."
        axes.axvline(column.floor, color="#777777", linestyle="--", linewidth=0.8)
    axes.set_yticks(range(len(results)), [label(result.row, 30) for result in results])
    axes.set(ylim=(len(results) - 0.4, -0.6), xlabel=label(f"test {column.label}"))
    axes.grid(axis="x")
    axes.grid(False, axis="y")
    yield canvas.finish("Test scores with their intervals", caption)


def mean_ranks(summary: Summary | None, canvas: Canvas) -> Iterator[Picture]:
    """Demšar's critical-difference diagram, with a line for each row."""
    if summary is None or summary.test is None:
        return
    rows = sorted(summary.rows, key=summary.mean_ranks.__getitem__)
    ranks, test = [summary.mean_ranks[row] for row in rows], summary.test
    [axes] = canvas.panels(height=1.2 + 0.28 * len(rows))
    reached = 0
    for place, (row, rank) in enumerate(zip(rows, ranks, strict=True)):
        axes.plot([rank], [place], markersize=5, zorder=3, **canvas.style(row, in_legend=False))
        last = max(n for n in range(place, len(rows)) if not test.separates(rank, ranks[n]))
        if last > max(place, reached):
            corner, reached = (rank - 0.07, place - 0.3), last
            size = ranks[last] - rank + 0.14, last - place + 0.6
            axes.add_patch(
                Rectangle(corner, *size, facecolor="#00000014", edgecolor="#777777", linewidth=0.6)
            )
    critical = test.critical_difference
    axes.plot([1, 1 + critical], [-0.9, -0.9], color="black", marker="|", linewidth=1)
    axes.text(1, -1.15, f"critical difference {critical:.2f}", size=8)
    axes.set_yticks(range(len(rows)), [label(row, 30) for row in rows])
    axes.set(xlim=(0.8, len(rows) + 0.2), ylim=(len(rows) - 0.4, -1.8))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel(f"mean rank on {len(summary.tasks)} tasks (1 is best)")
    yield canvas.finish(
        "Mean ranks and their critical difference",
        "The tests cannot tell apart the models that share a box.",
    )


def by_length(column: Column, canvas: Canvas) -> Iterator[Picture]:
    rows = {row: answers for row, answers in column.labelled.items() if answers.has("lengths")}
    if not rows:
        return
    first = next(iter(rows.values()))
    metric = column.metric if column.metric in first.scores else next(iter(first.scores))
    bins = length_bins(first.lengths)
    [axes] = canvas.panels()
    for index, row in enumerate(result.row for result in column.results if result.row in rows):
        members = {place: np.isin(rows[row].lengths, span) for place, span in enumerate(bins)}
        found = {n: _part(rows[row], metric, own) for n, own in members.items() if own.sum() > 2}
        if found:
            places = [place + 0.05 * (index - (len(rows) - 1) / 2) for place in found]
            means, spans = zip(*found.values(), strict=True)
            axes.plot(places, means, **canvas.style(row))
            bars(axes, places, spans, canvas.style(row)["color"])
    names = [str(b.start) if len(b) == 1 else f"{b.start}–{b[-1]}" for b in bins]
    sizes = [np.isin(first.lengths, span).sum() for span in bins]
    axes.set_xticks(range(len(bins)), [f"{s}\n({n:,})" for s, n in zip(names, sizes, strict=True)])
    sentence = "the longer sentence" if first.plan.task.get("pair") else "the sentence"
    axes.set(xlabel=f"words in {sentence} (examples)", ylabel=f"test {METRICS[metric].label}")
    caption = "The mean of each winner's final runs, with its 95% interval."
    yield canvas.finish("Test score by sentence length", caption)


def _part(answers: Answers, metric: str, members: NDArray[np.bool_]) -> tuple[float, Span]:
    runs, targets = answers.predictions[:, members], answers.targets[members]
    sample = Sample(
        np.array([METRICS[metric].score(run, targets) for run in runs]),
        np.stack([jackknife.contributions(metric, run, targets) for run in runs]),
    )
    low, high = np.clip(interval(sample), *METRICS[metric].bounds)
    return float(sample.scores.mean()), (low, high)


def confusion(column: Column, canvas: Canvas) -> Iterator[Picture]:
    """Of the best row. The page has the others' as tables, which cost no time to draw."""
    row, answers = next(iter(column.labelled.items()), ("", None))
    if answers is None or not answers.of_classes:
        return
    found = mistakes.Confusion.of(answers)
    [axes] = canvas.panels()
    axes.imshow(found.shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    names, few = [label(name, 16) for name in found.labels], len(found.labels) <= _MOST_NUMBERED
    for (true, answer), share in np.ndenumerate(found.shares) if few else ():
        if share >= 0.5:
            colour = "white" if share > 55 else "black"
            style = {"ha": "center", "va": "center", "size": 7.5, "in_layout": False}
            axes.text(answer, true, f"{share:.0f}", color=colour, **style)  # type: ignore[arg-type]
    crowded = max(map(len, names)) * len(names) > 42
    axes.set_xticks(range(len(names)), names, rotation=90 if crowded else 0)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0, labelsize=8.5 if few else 6)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    axes.set(xlabel=f"answer of {label(row)}", ylabel="true class")
    yield canvas.finish("Confusion matrix of the best model", found.caption)


def scatter(column: Column, canvas: Canvas) -> Iterator[Picture]:
    rows = {row: answers for row, answers in column.labelled.items() if not answers.of_classes}
    if not rows:
        return
    for axes, (row, answers) in zip(canvas.panels(len(rows)), rows.items(), strict=True):
        step = -(-len(answers.targets) // _MOST_DOTS)
        targets, predicted = answers.targets[::step], answers.predictions[0, ::step]
        colour = canvas.style(row, in_legend=False)["color"]
        alpha = min(0.7, 8 / len(targets) ** 0.5)
        axes.scatter(
            targets, predicted, s=5, color=colour, alpha=alpha, linewidths=0, rasterized=True
        )
        ends = targets.min(), targets.max()
        axes.plot(ends, ends, color="#777777", linestyle="--", linewidth=0.8)
        axes.set_title(label(row, 26), size=8.5)
        axes.set_xlabel("true score")
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("predicted score")
    yield canvas.finish(
        "Predicted against true scores",
        f"A dot is a test example under the first final seed; at most {_MOST_DOTS:,} are drawn. "
        "The dashed line is a perfect answer.",
    )
