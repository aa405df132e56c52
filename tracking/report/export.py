"""The report for programs and spreadsheets."""

from __future__ import annotations

import csv
import io
import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tracking import wording
from tracking.report import space
from tracking.report.assembly import StudyReport
from tracking.report.column import Column
from tracking.report.describer import Describer
from tracking.report.results import Result
from tracking.report.summary import Summary
from tracking.statistics.metrics import METRICS
from tracking.study.folder import LOG
from tracking.study.records import Plan, TrialRecord
from tracking.terminal import one_line

FORMAT = 1

_CSV_COLUMNS = (
    *("dataset", "model", "metric", "split", "mean", "std", "n", "best", "complete"),
    *("validation_mean", "validation_std", "config", "trainable_parameters"),
    *("configs_done", "configs_tried", "configs_planned", "failed_trials"),
    *("difference", "low", "high", "p", "significant", "row", "against", "more_seeds", *METRICS),
)


def document(report: StudyReport) -> dict[str, Any]:
    """The same study gives the same document, wherever and whenever it is read."""
    describer = report.describer
    return {
        "format": FORMAT,
        "complete": report.complete,
        "cells": [_cell(r, column, describer) for column in report.columns for r in column.results],
        "comparisons": [
            {"dataset": column.dataset, **comparison}
            for column in report.columns
            for comparison in _comparisons(column).values()
        ],
        **_summary(report.summary),
        "earlier": [_result(result, describer) for result in report.earlier],
        "notes": report.notes,
        **{key: lines for key, _, lines in describer.remarks(report.results)},
    }


def as_json(report: StudyReport) -> str:
    return json.dumps(document(report), indent=2) + "\n"


def as_csv(report: StudyReport) -> str:
    text = io.StringIO()
    names = list(_CSV_COLUMNS)
    for name, after in report.describer.csv_columns.items():
        names.insert(names.index(after) + 1, name)
    if report.describer.citation:
        names += ["published_mean", "published_std"]
    shown = {f"values.{name}" if name in names else name: name for name in report.layout.show}
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, [*names, *shown]))
    for column in report.columns:
        for result in column.results:
            row = _row(result, column, report.describer)
            entries = [*map(row.get, names), *map(result.values.get, shown.values())]
            writer.writerow(map(inert, entries))
    return text.getvalue()


def spread(scores: Sequence[float]) -> dict[str, Any]:
    mean, std = statistics.fmean(scores) if scores else None, wording.deviation(scores)
    return {"mean": mean, "std": std, "n": len(scores), "scores": list(scores)}


def failure(record: TrialRecord, plan: Plan) -> dict[str, Any]:
    names = ("id", "config", "seed", "fold", "final", "status", "error")
    log = str(Path(plan.folder, LOG.format(record.id)))
    return {**{name: getattr(record, name) for name in names}, "log": log}


def _summary(summary: Summary | None) -> dict[str, Any]:
    if summary is None:
        return {"summary": [], "rank_test": None}
    entries = [
        {
            "row": row,
            "rank": rank,
            "wins": summary.wins[row],
            "better_than": summary.better_than(row),
        }
        for row, rank in summary.mean_ranks.items()
    ]
    test = summary.test and {k: v and _rounded(v) for k, v in asdict(summary.test).items()}
    return {"summary": [{**e, "tasks": summary.tasks} for e in entries], "rank_test": test}


def _cell(result: Result, column: Column, describer: Describer) -> dict[str, Any]:
    interval = column.interval(result)
    found = {
        **_result(result, describer),
        "best": column.is_best(result),
        "metrics": column.metrics(result),
        "interval": interval and [_rounded(end) for end in interval],
        "importance": {axis: own._asdict() for axis, own in result.importance.items()},
        "majority": column.majority and asdict(column.majority),
    }
    if describer.citation:
        score = describer.published(result)
        found["published"] = score and {"mean": score[0], "std": score[1]}
    return found


def _result(result: Result, describer: Describer) -> dict[str, Any]:
    plan = result.plan
    searched = [seed for seed, _ in plan.repeats()]
    launch = ("strategy", "budget", "command", "hardware", "protocol", "fingerprint", "function")
    return {
        "dataset": result.dataset,
        "model": plan.model,
        "row": result.row,
        "metric": result.metric,
        "minimize": result.minimize,
        "split": result.split,
        **spread(result.scores),
        "seeds": [run.seed for run in result.runs],
        "folders": [str(Path(plan.folder, "finals", run.id)) for run in result.finals],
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
        "values": result.values,
        "space": space.axes(plan),
        "space_size": plan.space_size,
        **{
            name: list(getattr(plan, name))
            for name in ("when", "starts", "requirements", "libraries")
        },
        "failures": [failure(record, plan) for record in result.failures],
        "crashes": [failure(record, plan) for record in plan.crashes],
        "errors": list(plan.errors),
        "findings": {key: own for key, own in plan.findings.items() if key != "importance"},
        "best_epochs": [run.best_epoch for run in result.runs],
        "settings": dict(result.settings),
        **{name: getattr(plan, name) for name in launch},
        "held": dict(plan.held),
        "reused": list(plan.reused),
        "epochs": sum(len(record.history) for record in result.records),
        "trial_seconds": round(sum(record.seconds for record in result.records), 1),
        "code_versions": sorted({record.code_version for record in result.records}),
        "data_hash": plan.data_hash,
        # A report gets published, and a source may quote examples or say where files lay.
        "task": {key: value for key, value in plan.task.items() if key != "source"},
        **describer.json(plan),
    }


def _comparisons(column: Column) -> dict[str, dict[str, Any]]:
    return {
        row: {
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


def _row(result: Result, column: Column, describer: Describer) -> dict[str, Any]:
    row = _cell(result, column, describer)
    lists = [key for key in describer.csv_columns if isinstance(row.get(key), list)]
    return {
        **{name: score for name, score in row["metrics"].items() if name in METRICS},
        **_comparisons(column).get(result.row, {}),
        **row,
        **{f"validation_{key}": entry for key, entry in row["validation"].items()},
        **{f"published_{key}": entry for key, entry in (row.get("published") or {}).items()},
        **{f"{kind}_parameters": number for kind, number in result.parameters.items()},
        "config": wording.axes(result.config),
        **{key: " ".join(row[key]) for key in lists},
        "failed_trials": len(result.failures),
    }


def inert(entry: Any) -> Any:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe leads it."""
    if not isinstance(entry, str):
        return entry
    text = one_line(entry)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
