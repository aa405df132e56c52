"""The report for programs and spreadsheets."""

from __future__ import annotations

import csv
import io
import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tracking.records import TrialRecord
from tracking.report import published, wording
from tracking.report.assembly import Column, Report
from tracking.report.cells import Cell
from tracking.selection import deviation

FORMAT = 1

_SOURCE_KEYS = ("parser", "trees", "parses", "tokenized", "coverage", "node_labels")
_CSV_COLUMNS = (
    *("dataset", "model", "metric", "split", "mean", "std", "n", "best", "complete"),
    *("validation_mean", "validation_std", "config", "composition_parameters"),
    *("trainable_parameters", "configs_done", "configs_tried", "configs_planned", "failed_trials"),
    *("difference", "low", "high", "p", "significant", "recipe"),
)


def document(report: Report) -> dict[str, Any]:
    """The same study gives the same document, wherever and whenever it is read."""
    found: dict[str, Any] = {
        "format": FORMAT,
        "complete": report.complete,
        "cells": [
            _cell(c, column, report.paper) for column in report.columns for c in column.cells
        ],
        "comparisons": [
            {"dataset": column.dataset, **comparison}
            for column in report.columns
            for comparison in _comparisons(column).values()
        ],
        "notes": report.notes,
    }
    if report.paper:
        found["differences_from_paper"] = published.differences(report.cells)
    return found


def as_json(report: Report) -> str:
    return json.dumps(document(report), indent=2) + "\n"


def as_csv(report: Report) -> str:
    text = io.StringIO()
    names = [*_CSV_COLUMNS, *["published_mean", "published_std"] * report.paper]
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for column in report.columns:
        for cell in column.cells:
            writer.writerow({key: inert(entry) for key, entry in _row(cell, column).items()})
    return text.getvalue()


def spread(scores: Sequence[float]) -> dict[str, Any]:
    mean = statistics.fmean(scores) if scores else None
    return {"mean": mean, "std": deviation(scores), "n": len(scores), "scores": list(scores)}


def failure(record: TrialRecord) -> dict[str, Any]:
    return {name: getattr(record, name) for name in ("config", "seed", "final", "status", "error")}


def _cell(cell: Cell, column: Column, paper: bool) -> dict[str, Any]:
    plan = cell.plan
    found = {
        "dataset": cell.dataset,
        "model": cell.model,
        "metric": plan.metric,
        "split": cell.split,
        **spread(cell.scores),
        "seeds": [run.seed for run in cell.runs],
        "best": column.is_best(cell),
        "complete": cell.complete,
        "config": dict(cell.config),
        "parameters": dict(cell.parameters),
        "validation": {**spread(cell.validation_scores), "seeds": list(plan.seeds)},
        "configs_done": cell.configs_done,
        "configs_tried": cell.configs_tried,
        "configs_planned": plan.configs_planned,
        "failures": [failure(record) for record in cell.failures],
        "best_epochs": [run.best_epoch for run in cell.runs],
        "settings": dict(cell.settings),
        **_provenance(cell),
    }
    if paper:
        score = published.score(cell)
        found["published"] = score and {"mean": score[0], "std": score[1]}
    return found


def _provenance(cell: Cell) -> dict[str, Any]:
    names = ("strategy", "budget", "recipe", "command", "hardware", "protocol", "fingerprint")
    return {
        **{name: getattr(cell.plan, name) for name in names},
        "epochs": sum(len(record.history) for record in cell.records),
        "trial_seconds": round(cell.seconds, 1),
        "code_versions": sorted({record.code_version for record in cell.records}),
        "data_hash": cell.plan.data_hash,
        "task": _task(cell.plan.task),
    }


def _task(task: Mapping[str, Any]) -> dict[str, Any]:
    """A report gets published, so it leaves out the corpus's sentences and where files lay."""
    source = task.get("source", {})
    kept = {key: source[key] for key in _SOURCE_KEYS if key in source}
    vectors = {k: v for k, v in source.get("vectors", {}).items() if k not in ("path", "mean")}
    return {**task, "source": {**kept, "vectors": vectors}}


def _comparisons(column: Column) -> dict[str, dict[str, Any]]:
    # Rounded, since the last digits of a matrix product depend on the machine.
    return {
        found.model: {
            **{k: round(v, 6) if isinstance(v, float) else v for k, v in asdict(found).items()},
            "significant": found.significant,
        }
        for found in column.comparisons
    }


def _row(cell: Cell, column: Column) -> dict[str, Any]:
    row = _cell(cell, column, paper=True)
    return {
        **_comparisons(column).get(cell.model, {}),
        **row,
        **{f"validation_{key}": entry for key, entry in row["validation"].items()},
        **{f"published_{key}": entry for key, entry in (row["published"] or {}).items()},
        **{f"{kind}_parameters": number for kind, number in cell.parameters.items()},
        "config": wording.axes(cell.config),
        "failed_trials": len(cell.failures),
    }


def inert(entry: Any) -> Any:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe leads it."""
    if not isinstance(entry, str):
        return entry
    text = wording.one_line(entry)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
