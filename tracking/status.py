"""How far a study has come, also while a launch is writing it."""

from __future__ import annotations

from collections import Counter
from typing import Any

from tracking.report import wording
from tracking.report.assembly import left_out
from tracking.report.export import failure, spread
from tracking.report.results import Result, results_of
from tracking.report.text import text_grid, text_list
from tracking.study import Study
from tracking.writer import Bookmark

_FAILURES_SHOWN = 10


def status_of(study: Study, top: int = 1) -> dict[str, Any]:
    """As JSON, with the `top` best configs of each result."""
    running, snapshot = study.running_launch(), study.read()
    results = results_of(snapshot)
    notes = left_out(snapshot)
    if not running and Bookmark.of(study).behind:
        notes.append("MLflow may lack some runs; the next launch, report or ui sends them.")
    return {
        "study": str(study.folder),
        "running": running,
        "complete": bool(results) and all(result.complete for result in results),
        "cells": [_result(result, top) for result in results],
        "notes": notes,
    }


def as_text(status: dict[str, Any]) -> str:
    results = status["cells"]
    blocks = [f"{status['study']}: {_state(status)}"]
    if results:
        header = ["task", "model", "trials", "configs", "finals", "validation", "best config"]
        blocks.append(
            text_grid(header, "lllrrrl", [row for result in results for row in _rows(result)])
        )
    failures = [_failure(result, failed) for result in results for failed in result["failures"]]
    if (more := len(failures) - _FAILURES_SHOWN) > 0:
        failures[_FAILURES_SHOWN:] = [f"and {more:,} more, which --json lists"]
    lists = {"Failures": failures, "Notes": status["notes"]}
    return "\n\n".join(blocks + [text_list(name, lines) for name, lines in lists.items() if lines])


def _result(result: Result, top: int) -> dict[str, Any]:
    outcomes = Counter(record.status for group in result.groups for record in group.records)
    return {
        "dataset": result.dataset,
        "model": result.model,
        "complete": result.complete,
        "trials": {
            "planned": result.plan.configs_planned * len(result.plan.seeds),
            **{
                name: outcomes[name]
                for name in ("finished", "stopped", "diverged", "out_of_memory")
            },
        },
        "configs_done": result.configs_done,
        "configs_planned": result.plan.configs_planned,
        "finals_done": len(result.finals),
        "finals_planned": len(result.plan.final_seeds),
        "best": [{"config": dict(g.config), **spread(g.scores)} for g in result.whole[:top]],
        "failures": [failure(record) for record in result.failures],
    }


def _state(status: dict[str, Any]) -> str:
    if status["running"]:
        return f"{status['running']} is running"
    if status["complete"]:
        return "complete; `cptree report` has the table"
    return "unfinished, and no launch is running; the same launch command continues it"


def _rows(result: dict[str, Any]) -> list[list[str]]:
    trials = result["trials"]
    others = {"stopped": trials["stopped"], "failed": trials["diverged"] + trials["out_of_memory"]}
    progress = [
        result["dataset"],
        result["model"],
        f"{trials['finished']}/{trials['planned']}"
        + "".join(f", {number} {name}" for name, number in others.items() if number),
        f"{result['configs_done']}/{result['configs_planned']}",
        f"{result['finals_done']}/{result['finals_planned']}",
    ]
    best = [[wording.spread(top["scores"]), wording.axes(top["config"])] for top in result["best"]]
    first, *rest = best or [[wording.NOTHING, ""]]
    return [progress + first, *([""] * len(progress) + row for row in rest)]


def _failure(result: dict[str, Any], failed: dict[str, Any]) -> str:
    trial = f"{result['dataset']} {result['model']} {wording.axes(failed['config'])}"
    seed = f"{'final ' * failed['final']}seed {failed['seed']}"
    error = f" ({failed['error'][:100]})" if failed["error"] else ""
    return f"{trial}, {seed}: {wording.outcome(failed['status'])}{error}"
