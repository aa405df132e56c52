"""What a launch leaves behind: the table, and the page in the study and in MLflow."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracking.mlflow.writer import MlflowWriter
from tracking.report.describer import Describer
from tracking.study.folder import Study


@dataclass(frozen=True)
class Closing:
    text: str  # for standard output
    json: dict[str, Any]  # for standard output with --json: {"cells": [...], ...}
    page: Path  # the caller prints it
    complete: bool  # every result has a winner, and the winner all its final runs


def closing_report(
    study: Study,
    writer: MlflowWriter | None = None,
    only: Collection[tuple[str, str]] | None = None,
    describer: Describer = Describer(),  # noqa: B008 (it has no state)
) -> Closing:
    """The page shows the whole study; the rest `only` these, as (dataset, row), if given."""
    if writer:
        writer.start()
    # matplotlib and scipy take a second to import, which a launch need not wait for at its start.
    from tracking.report import assembly, export, figures, page, text

    study.update_winners(study.read().records)
    report = assembly.assemble(study, describer=describer)
    pictures = figures.pictures(report)
    figures.remove(report, study.folder / "figures")
    figures.save(pictures, study.folder / "figures")
    study.save_page(page.as_html(report, pictures))
    if writer:
        writer.add_page()
    shown = {result.plan.key for result in report.results}
    if only is not None and (shown != set(only) or report.pending):
        report = assembly.assemble(study, only=only, describer=describer)
    table = text.as_text(report).rstrip()
    return Closing(table, export.document(report), study.page, report.complete)
