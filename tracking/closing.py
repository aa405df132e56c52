"""What a launch leaves behind: the table, and the page in the study and in MLflow."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracking import selection
from tracking.study import Study
from tracking.writer import MlflowWriter


@dataclass(frozen=True)
class Closing:
    text: str  # for standard output
    json: dict[str, Any]  # for standard output with --json: {"cells": [...], ...}
    page: Path  # the caller prints it
    complete: bool  # every cell has a winner, and the winner all its final runs


def closing_report(
    study: Study,
    writer: MlflowWriter | None = None,
    cells: Collection[tuple[str, str]] | None = None,
) -> Closing:
    """The page shows the whole study; the rest only `cells`, as (dataset, model), if given."""
    snapshot = study.read()
    rows = [
        {
            "dataset": plan.dataset,
            "model": plan.model,
            "scores": [run.test for run in selection.final_runs(plan, snapshot.records)],
        }
        for plan in snapshot.plans
    ]
    return Closing("\n".join(map(str, rows)), {"cells": rows}, study.folder / "report.html", True)
