"""The report for programs and spreadsheets."""

from __future__ import annotations

import csv
import io
import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tracking import wording
from tracking.report import differences, published
from tracking.report.assembly import Report
from tracking.report.column import Column
from tracking.report.results import Result
from tracking.statistics.metrics import METRICS
from tracking.study.records import TrialRecord
from tracking.study.selection import deviation
from tracking.terminal import one_line

FORMAT = 1

_SOURCE_KEYS = ("parser", "trees", "parses", "tokenized", "coverage", "node_labels")
_CSV_COLUMNS = (
    *("dataset", "model", "metric", "split", "mean", "std", "n", "best", "complete"),
    *("validation_mean", "validation_std", "config", "composition_parameters"),
    *("trainable_parameters", "configs_done", "configs_tried", "configs_planned", "failed_trials"),
    *("difference", "low", "high", "p", "significant", "recipe"),
    *("row", "against", "more_seeds", "overridden", *METRICS),
)


def document(report: Report) -> dict[str, Any]:
    """The same study gives the same document, wherever and whenever it is read."""
    paper = report.layout.paper
    found: dict[str, Any] = {
        "format": FORMAT,
        "complete": report.complete,
        "cells": [_cell(r, column, paper) for column in report.columns for r in column.results],
        "comparisons": [
            {"dataset": column.dataset, **comparison}
            for column in report.columns
            for comparison in _comparisons(column).values()
        ],
        "earlier": [_result(result) for result in report.earlier],
        "notes": report.notes,
    }
    if paper:
        found["differences_from_paper"] = differences.from_paper(report.results)
    return found


def as_json(report: Report) -> str:
    return json.dumps(document(report), indent=2) + "\n"


def as_csv(report: Report) -> str:
    text = io.StringIO()
    names = [*_CSV_COLUMNS, *["published_mean", "published_std"] * report.layout.paper]
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for column in report.columns:
        for result in column.results:
            writer.writerow({key: inert(entry) for key, entry in _row(result, column).items()})
    return text.getvalue()


def spread(scores: Sequence[float]) -> dict[str, Any]:
    mean = statistics.fmean(scores) if scores else None
    return {"mean": mean, "std": deviation(scores), "n": len(scores), "scores": list(scores)}


def failure(record: TrialRecord) -> dict[str, Any]:
    return {name: getattr(record, name) for name in ("config", "seed", "final", "status", "error")}


def _cell(result: Result, column: Column, paper: bool) -> dict[str, Any]:
    interval = column.interval(result)
    found = {
        **_result(result),
        "best": column.is_best(result),
        "metrics": column.metrics(result),
        "interval": interval and [_rounded(end) for end in interval],
        "majority": column.majority and asdict(column.majority),
    }
    if paper:
        score = published.score(result.plan, result.metric)
        found["published"] = score and {"mean": score[0], "std": score[1]}
    return found


def _result(result: Result) -> dict[str, Any]:
    plan = result.plan
    searched = [seed for seed, _ in plan.repeats()]
    return {
        "dataset": result.dataset,
        "model": result.model,
        "row": result.row,
        "metric": result.metric,
        "minimize": result.minimize,
        "split": result.split,
        **spread(result.scores),
        "seeds": [run.seed for run in result.runs],
        "folders": result.folders,
        "folds": plan.folds,
        "complete": result.complete,
        "config": dict(result.config),
        "fold_configs": result.fold_configs,
        "parameters": dict(result.parameters),
        "validation": {**spread(result.validation_scores), "seeds": searched},
        "selected_by": plan.metric,
        "configs_done": result.configs_done,
        "configs_tried": result.configs_tried,
        "configs_planned": plan.configs_planned,
        "failures": [failure(record) for record in result.failures],
        "errors": list(plan.errors),
        "findings": dict(plan.findings),
        "best_epochs": [run.best_epoch for run in result.runs],
        "settings": dict(result.settings),
        **_provenance(result),
    }


def _provenance(result: Result) -> dict[str, Any]:
    names = ("strategy", "budget", "recipe", "command", "hardware", "protocol", "fingerprint")
    return {
        **{name: getattr(result.plan, name) for name in names},
        "overridden": list(result.plan.overridden),
        "held": dict(result.plan.held),
        "reused": list(result.plan.reused),
        "function": result.plan.function,
        "epochs": sum(len(record.history) for record in result.records),
        "trial_seconds": round(result.seconds, 1),
        "code_versions": sorted({record.code_version for record in result.records}),
        "data_hash": result.plan.data_hash,
        "task": _task(result.plan.task),
        "coverage_percent": _coverage(result.plan.task),
    }


def _coverage(task: Mapping[str, Any]) -> float | None:
    """As `cptree prepare --json` gives it. The task's own `coverage` is a share."""
    share = task.get("source", {}).get("coverage")
    return None if share is None else round(100 * share, 2)


def _task(task: Mapping[str, Any]) -> dict[str, Any]:
    """A report gets published, so it leaves out the corpus's sentences and where files lay."""
    source = task.get("source", {})
    kept = {key: source[key] for key in _SOURCE_KEYS if key in source}
    vectors = {k: v for k, v in source.get("vectors", {}).items() if k not in ("path", "mean")}
    return {**task, "source": {**kept, "vectors": vectors}} if task else {}


def _comparisons(column: Column) -> dict[str, dict[str, Any]]:
    return {
        row: {
            "model": row,
            "best": found.against,
            **{k: _rounded(v) if isinstance(v, float) else v for k, v in asdict(found).items()},
            "significant": found.significant,
            # A released key. Adding seeds on its advice doubled the false claims.
            "more_seeds": 0 if found.significant else None,
            "verdict": column.verdict(found),
        }
        for row, found in column.comparisons.items()
    }


def _rounded(value: float) -> float:
    """The last digits of a long sum depend on the machine."""
    return float(f"{value:.8g}")


def _row(result: Result, column: Column) -> dict[str, Any]:
    row = _cell(result, column, paper=True)
    return {
        **{name: score for name, score in row["metrics"].items() if name in METRICS},
        **_comparisons(column).get(result.row, {}),
        **row,
        **{f"validation_{key}": entry for key, entry in row["validation"].items()},
        **{f"published_{key}": entry for key, entry in (row["published"] or {}).items()},
        **{f"{kind}_parameters": number for kind, number in result.parameters.items()},
        "config": wording.axes(result.config),
        "overridden": " ".join(result.plan.overridden),
        "failed_trials": len(result.failures),
    }


def inert(entry: Any) -> Any:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe leads it."""
    if not isinstance(entry, str):
        return entry
    text = one_line(entry)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
