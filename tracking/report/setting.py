"""The conditions under which results were measured, in words."""

from __future__ import annotations

from collections.abc import Sequence

from tracking import wording
from tracking.report.column import Column
from tracking.report.describer import Describer
from tracking.report.results import Result
from tracking.study.records import Plan


def facts(column: Column, describer: Describer) -> dict[str, str]:
    """What a methods section needs."""
    found = [facts_of(result, describer) for result in column.results]
    joined = {name: wording.distinct((own[name] for own in found), "; ") for name in found[0]}
    return {name: fact for name, fact in joined.items() if fact}


def changes(earlier: Result, shown: Sequence[Result], describer: Describer) -> str:
    """What sets an earlier result apart from its row as it stands now, or from its task."""
    rivals = [result.plan for result in shown if result.dataset == earlier.dataset]
    rivals.sort(key=lambda plan: (plan.row != earlier.plan.row, plan.model != earlier.plan.model))
    then = _conditions(earlier.plan, describer)
    now = _conditions(rivals[0], describer) if rivals else {}
    changed = {name: value for name, value in then.items() if value and value != now.get(name)}
    if changed.keys() & describer.origins(earlier.plan).keys():  # which say more than a hash
        changed.pop("data", None)
    words = [f"{name} {value}" for name, value in changed.items()]
    runs = [run for result in shown if result.plan.key == earlier.plan.key for run in result.runs]
    for old in earlier.runs[:1]:
        if runs and all(run.attempt != old.attempt and run.trace != old.trace for run in runs):
            words.append("earlier code or inputs")
    return ", ".join(words)


def _conditions(plan: Plan, describer: Describer) -> dict[str, str]:
    return {
        "metric": plan.metric,
        **describer.origins(plan),
        "data": plan.data_hash[:8],
        "folds": str(plan.folds or "none"),
        "code": plan.fingerprint[:8],
        **describer.conditions(plan),
        "protocol": str(plan.protocol),
    }


def facts_of(result: Result, describer: Describer) -> dict[str, str]:
    plan, task = result.plan, result.plan.task
    examples = ", ".join(f"{size:,} {name}" for name, size in task.get("splits", {}).items())
    search = f"{plan.strategy}, {wording.count(len(plan.seeds), 'seed')} a config"
    if plan.stops_early:
        search += " unless it is stopped early"
    pooled = f", pooled into {plan.folds} folds" if examples and plan.folds else ""
    return {
        "Examples": examples + pooled,
        "Labels": ", ".join(map(str, task.get("labels") or ())),
        "Scores": " to ".join(map(wording.value, task.get("score_range") or ())),
        **describer.facts(plan),
        "Search": f"{search}, within {wording.duration(plan.budget)}" if plan.budget else search,
        "Hardware": plan.hardware,
        "Code": wording.distinct((record.code_version for record in result.records), "; "),
        "Data hash": plan.data_hash if task else "",
    }
