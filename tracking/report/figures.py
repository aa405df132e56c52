"""Every figure of a report. `canvas` holds how they all look."""

from __future__ import annotations

from tracking.report import score_figures, search_figures
from tracking.report.assembly import Report
from tracking.report.canvas import Canvas, Picture, file_stem, house_style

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


def pictures(report: Report) -> list[Picture]:
    """Every figure for which the study has data."""
    with house_style():
        return [
            picture
            for column in report.columns
            for kind, draw in _KINDS.items()
            for picture in draw(column, Canvas(column.name, kind, report.rows))
        ]


def possible_names(report: Report) -> set[str]:
    """Of every figure that these tasks can have, drawn or not."""
    return {file_stem(column.name, kind) for column in report.columns for kind in _KINDS}
