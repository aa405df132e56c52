"""A report in the format of one's choice."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from tracking.errors import StudyError
from tracking.report import export, latex, text
from tracking.report.assembly import StudyReport, assemble
from tracking.report.describer import Describer
from tracking.report.layout import Layout, require
from tracking.study.folder import Study

# Each format with its files' ending and its writer. The page also needs the figures.
_TABLES: Mapping[str, tuple[str, Callable[[StudyReport], str]]] = {
    "text": (".txt", text.as_text),
    "markdown": (".md", text.as_markdown),
    "latex": (".tex", latex.as_latex),
    "csv": (".csv", export.as_csv),
    "json": (".json", export.as_json),
}
ENDINGS = {ending: form for form, (ending, _) in _TABLES.items()} | {".html": "html"}
FORMATS = tuple(ENDINGS.values())


def render(report: StudyReport, form: str, folder: Path | str | None = None) -> str:
    """Also writes every figure into `folder`, if one is given."""
    require(form, FORMATS, "format")
    if not report.results:
        raise StudyError(" ".join(["the study has no search to report on yet.", *report.notes]), 1)
    if folder or form == "html":
        from tracking.report import figures, page  # matplotlib is slow to import

        pictures = figures.pictures(report)
        if folder:
            figures.save(pictures, Path(folder))
        if form == "html":
            return page.as_html(report, pictures)
    _, write = _TABLES[form]
    return write(report)


def report_of(
    out: str | Path | Iterable[str | Path],
    form: str,
    describer: Describer,
    figures: str | Path | None = None,
    **layout: Any,
) -> str:
    studies = studies_in([out] if isinstance(out, str | Path) else out)
    return render(assemble(studies, Layout.of(**layout), describer=describer), form, figures)


def studies_in(folders: Iterable[Path | str]) -> dict[str, Study]:
    """By as much of their paths as tells them apart. A single study needs no name."""
    studies = {study.folder: study for study in map(Study.existing, folders)}
    named = (
        {"/".join(folder.parts[::-1][:depth][::-1]): study for folder, study in studies.items()}
        for depth in itertools.count()
    )
    return next(found for found in named if len(found) == len(studies))
