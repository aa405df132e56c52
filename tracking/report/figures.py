"""Every figure of a report. `canvas` holds how they all look."""

from __future__ import annotations

from itertools import product
from pathlib import Path

from tracking.report import score_figures, search_figures
from tracking.report.assembly import StudyReport
from tracking.report.canvas import Canvas, Picture, file_stem, house_style
from tracking.study.files import write_atomically

_KINDS = {
    "scores": score_figures.scores,
    "confusion": score_figures.confusion,
    "length": score_figures.by_length,
    "scatter": score_figures.scatter,
    "parameters": search_figures.by_parameters,
    "curves": search_figures.learning_curves,
    "tuning": search_figures.tuning,
    "effects": search_figures.effects,
}


def pictures(report: StudyReport) -> list[Picture]:
    """Every figure for which the study has data."""
    with house_style():
        return [
            picture
            for column in report.columns
            for kind, draw in _KINDS.items()
            for picture in draw(column, Canvas(column.name, kind, report.rows, report.describer))
        ]


def save(pictures: list[Picture], folder: Path) -> None:
    for picture in pictures:
        write_atomically(folder / f"{picture.name}.png", picture.png)
        write_atomically(folder / f"{picture.name}.pdf", picture.pdf)


def remove(report: StudyReport, folder: Path) -> None:
    """Every figure that these tasks can have, by exact name: the user's own may lie there too."""
    for column, kind, ending in product(report.columns, _KINDS, ("png", "pdf")):
        (folder / f"{file_stem(column.name, kind)}.{ending}").unlink(missing_ok=True)
