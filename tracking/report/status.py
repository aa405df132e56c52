"""How far a study has come, also while a launch is writing it."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import Any, get_args

from tracking import wording
from tracking.mlflow.writer import Bookmark
from tracking.report import notes
from tracking.report.export import failure, spread
from tracking.report.results import Result
from tracking.study import standing
from tracking.study.folder import Study
from tracking.study.live import Live, as_lines
from tracking.study.records import Status
from tracking.study.stored import validated
from tracking.terminal import one_line, text_grid, text_list


def status_of(study: Study, top: int = 1) -> dict[str, Any]:
    """As JSON, with the `top` best configs of each row, as its latest launch asked for it."""
    running, live, snapshot = study.running_launch(), study.live(), study.read()
    tasks, plans = standing.task_order(snapshot.plans), standing.current(snapshot.plans)
    results = [Result.of(plan, snapshot) for plan in plans]
    results.sort(key=lambda result: (tasks.index(result.dataset), result.plan.place or 0))
    rows = [_row(result, top) for result in results]
    lines = [
        f"{result.dataset}, {result.row}: {fact}."
        for result in results
        for fact in (*notes.required([result]), *notes.unmet(result))
    ]
    lines += [*standing.Standing.of(snapshot).notes, *(f"{line}." for line in snapshot.damaged)]
    if not running and Bookmark.of(study).behind:
        lines.append("MLflow may lack some runs; the next launch, report or ui sends them.")
    trained = bool(rows) and all(row["complete"] for row in rows) and not snapshot.lacks_rows
    return {
        "study": str(study.folder),
        "running": running,
        "live": asdict(live) if live else None,
        "complete": not running and trained and study.reported,
        "trained": trained,
        "cells": rows,
        "failures": [line for r in results for line in notes.failures(r, str(study.folder))],
        "notes": lines,
    }


def as_text(status: dict[str, Any]) -> str:
    rows = status["cells"]
    blocks = [one_line(f"{status['study']}: {_state(status)}")]
    if status["live"]:
        blocks.append("\n".join(as_lines(validated(Live, status["live"]))))
    # The live view has each row's leader already.
    if rows and (not status["live"] or any(len(row["best"]) > 1 for row in rows)):
        header = ["task", "row", "trials", "configs", "finals", "validation", "best config"]
        mixed = len({(row["metric"], row["minimize"]) for row in rows}) > 1
        lines = [line for row in rows for line in _lines(row, mixed)]
        blocks.append(text_grid(header, "lllrrrl", lines))
    lists = {"Failures": notes.shortened(status["failures"]), "Notes": status["notes"]}
    return "\n\n".join(blocks + [text_list(name, lines) for name, lines in lists.items() if lines])


def _row(result: Result, top: int) -> dict[str, Any]:
    plan = result.plan
    best = result.whole
    if plan.by_fold and (chosen := result.chosen) and chosen.scores:  # as the table has it
        best = [chosen, *(group for group in best if group.config_id != chosen.config_id)]
    outcomes = Counter(record.status for group in result.groups for record in group.records)
    outcomes["crashed"] = sum(not record.final for record in plan.crashes)
    return {
        "dataset": plan.dataset,
        "model": plan.model,
        "row": plan.row,
        "metric": plan.metric,
        "minimize": plan.minimize,
        "requirements": list(plan.requirements),
        "complete": result.complete,
        "trials": {
            "planned": plan.configs_planned * len(plan.repeats()),
            **{name: outcomes[name] for name in get_args(Status)},
        },
        "configs_done": result.configs_done,
        "strategy": plan.strategy,
        "open_ended": plan.stops_early and not plan.lists_grid,  # it plans its trials as it goes
        "configs_planned": plan.configs_planned,
        "finals_done": len(result.finals),
        "finals_planned": result.finals_planned,
        "best": [{"config": dict(g.config), **spread(g.scores)} for g in best[:top]],
        "failures": [failure(record, plan) for record in result.failures],
        "crashes": [failure(record, plan) for record in plan.crashes],
        "errors": list(plan.errors),
    }


def _state(status: dict[str, Any]) -> str:
    if status["running"]:
        return f"{status['running']} is running"
    if status["complete"]:
        return "complete; `cptree report` has the table"
    if status["trained"]:
        return "trained, but its report was not written; the same launch command writes it"
    failures = (failed for row in status["cells"] for failed in row["failures"])
    if any(failed["final"] and failed["status"] != "timed_out" for failed in failures):
        return (
            "unfinished: a final run failed, and a launch repeats it only if its record is deleted"
        )
    if any(
        row["requirements"] and row["configs_done"] and not row["best"] for row in status["cells"]
    ):
        return "unfinished: a row has no config that complies with its requirements"
    return "unfinished, and no launch is running; the same launch command continues it"


def _lines(row: dict[str, Any], with_metric: bool) -> list[list[str]]:
    trials = row["trials"]
    failed = trials["diverged"] + trials["out_of_memory"] + trials["timed_out"] + trials["crashed"]
    others = {"stopped": trials["stopped"], "skipped": trials["skipped"], "failed": failed}
    progress = [
        f"{row['dataset']} ({row['metric']})" if with_metric else row["dataset"],
        row["row"],
        str(trials["finished"])
        + ("" if row["open_ended"] else f"/{trials['planned']}")
        + "".join(f", {number} {name}" for name, number in others.items() if number),
        f"{row['configs_done']}/{row['configs_planned']}",
        f"{row['finals_done']}/{row['finals_planned']}",
    ]
    best = [
        [
            wording.spread(top["scores"], wording.digits_for(top["mean"])),
            wording.axes(top["config"]),
        ]
        for top in row["best"]
    ]
    first, *rest = best or [[wording.NOTHING, ""]]
    return [progress + first, *([""] * len(progress) + line for line in rest)]
