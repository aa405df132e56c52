"""Which saved model stands for each row. Validation scores decide, and test scores never."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracking.errors import StudyError
from tracking.study import selection
from tracking.study.records import Plan, Snapshot, TrialRecord
from tracking.study.selection import Records
from tracking.study.standing import Standing, alike

FORMAT = 1
"""Of `winners.json`, which `cptree.load` reads without this module."""


def index(snapshot: Snapshot) -> dict[str, Any]:
    """The content of `winners.json`. A model's name stands for the best of its rows."""
    tasks = {}
    plans = _serving(snapshot)
    for dataset in dict.fromkeys(plan.dataset for plan in plans):
        if ranked := _ranked([p for p in plans if p.dataset == dataset], snapshot.records):
            folders = {plan.row: f"finals/{run.id}" for plan, run in ranked}
            for plan, _ in ranked:
                folders.setdefault(plan.model, folders[plan.row])
            tasks[dataset] = {"best": ranked[0][0].row, "models": folders}
    return {"format": FORMAT, "tasks": tasks}


def choose(snapshot: Snapshot, dataset: str | None, name: str | None) -> tuple[Plan, TrialRecord]:
    """The row with this name, or that model's best, or else the best of all; and its final run."""
    plans = _serving(snapshot)
    tasks = sorted({plan.dataset for plan in plans})
    if dataset is None and len(tasks) > 1:
        raise StudyError(f"the study has several tasks; choose --dataset {'|'.join(tasks)}")
    if tasks and dataset not in (None, *tasks):
        raise StudyError(f"the study has no task {dataset!r}; it has {', '.join(tasks)}")
    plans = [plan for plan in plans if dataset in (None, plan.dataset)]
    named = [plan for plan in plans if name in (None, plan.row)]
    named = named or [plan for plan in plans if plan.model == name]
    if plans and not named:
        rows = ", ".join(plan.row for plan in plans)
        raise StudyError(f"the study has no model {name!r}; it has {rows}")
    if named and not any(plan.saves_model for plan in named):
        raise StudyError(
            f"{named[0].row} is a training function or a command: its model is not saved"
        )
    if not (ranked := _ranked(named, snapshot.records)):
        raise StudyError(
            f"the study has no trained winner{f' for {name}' if name else ''} yet: "
            "finish the search, with --final-seeds 1 or more"
        )
    return ranked[0]


def _serving(snapshot: Snapshot) -> list[Plan]:
    """A row's plan in the table or, if that has no saved model, its newest plan that has one."""
    shown = Standing.of(snapshot).shown
    others = sorted([*snapshot.plans, *snapshot.replaced], key=lambda plan: -plan.created_at)
    trained = [p for p in (*shown, *others) if selection.best_final_run(p, snapshot.records)]
    first: dict[tuple[str, str], Plan] = {}
    for plan in (*trained, *shown):
        first.setdefault(plan.key, plan)
    return list(first.values())


def _ranked(plans: Sequence[Plan], records: Records) -> list[tuple[Plan, TrialRecord]]:
    """Each row's best final run, in the order of the winners' mean validation scores.

    Those whose scores cannot be set against the first row's come last.
    """
    found = []
    for plan in plans:
        run, won = selection.best_final_run(plan, records), selection.winner(plan, records)
        if run and won and plan.saves_model:
            found.append((won.merit if won.scores else run.merit, plan, run))
    rivals = alike(plan for _, plan, _ in found)
    found.sort(key=lambda entry: (entry[1] not in rivals, -entry[0]))
    return [(plan, run) for _, plan, run in found]
