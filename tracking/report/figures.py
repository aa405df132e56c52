"""Every figure of a report. `canvas` holds how they all look."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tracking.report import score_figures, search_figures, trial_figures
from tracking.report.assembly import StudyReport
from tracking.report.canvas import Canvas, Picture, file_stem, house_style
from tracking.report.column import Column
from tracking.statistics.direction import measures_cost
from tracking.study.files import write_atomically
from tracking.study.requirements import Requirement

_KINDS = {
    "scores": score_figures.scores,
    "confusion": score_figures.confusion,
    "length": score_figures.by_length,
    "scatter": score_figures.scatter,
    "parameters": search_figures.by_parameters,
    "curves": search_figures.learning_curves,
    "tuning": search_figures.tuning,
    "progress": trial_figures.progress,
    "effects": trial_figures.effects,
}
_RANKS, _FRONT = "mean-ranks", "front-{}"
_MOST_COSTS = 3  # that get a figure unasked


def pictures(report: StudyReport) -> list[Picture]:
    """Every figure for which the study has data. That of all tasks has no column."""
    with house_style():
        return list(_drawn(report))


def save(pictures: list[Picture], folder: Path) -> None:
    for picture in pictures:
        write_atomically(folder / f"{picture.name}.png", picture.png)
        write_atomically(folder / f"{picture.name}.pdf", picture.pdf)


def remove(report: StudyReport, folder: Path) -> None:
    """Every figure that these tasks can have, by exact name: the user's own may lie there too."""
    stems = [_RANKS]
    for column in report.columns:
        fronts = (_FRONT.format(name) for result in column.results for name in result.reported)
        stems += [file_stem(column.name, kind) for kind in {*_KINDS, *fronts}]
    for stem in stems:
        for ending in ("png", "pdf"):
            (folder / f"{stem}.{ending}").unlink(missing_ok=True)


def _drawn(report: StudyReport) -> Iterator[Picture]:
    canvas = partial(Canvas, rows=report.rows, describer=report.describer)
    yield from score_figures.mean_ranks(report.summary, canvas("", _RANKS))
    for column in report.columns:
        for kind, draw in _KINDS.items():
            yield from draw(column, canvas(column.name, kind))
        for name in dict.fromkeys([*report.layout.show, *_costs(column)]):
            own = canvas(column.name, _FRONT.format(name))
            yield from search_figures.against_value(column, own, name)


def _costs(column: Column) -> list[str]:
    """The reported values that were required, and those that are named like a cost."""
    required = [Requirement.of(text).name for r in column.results for text in r.plan.requirements]
    reported = sorted({name for result in column.results for name in result.reported})
    return [*required, *list(filter(measures_cost, reported))[:_MOST_COSTS]]
