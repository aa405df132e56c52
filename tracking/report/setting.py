"""The conditions under which results were measured, in words."""

from __future__ import annotations

from collections.abc import Sequence

from tracking import wording
from tracking.report.column import Column
from tracking.report.results import Result
from tracking.study.records import Plan


def facts(column: Column) -> dict[str, str]:
    """What a methods section needs."""
    found = [_facts(result) for result in column.results]
    joined = {name: wording.distinct((own[name] for own in found), "; ") for name in found[0]}
    return {name: fact for name, fact in joined.items() if fact}


def changes(earlier: Result, shown: Sequence[Result]) -> str:
    """What sets an earlier result apart from its row as it stands now, or from its task."""
    rivals = [result.plan for result in shown if result.dataset == earlier.dataset]
    rivals.sort(key=lambda plan: (plan.row != earlier.plan.row, plan.model != earlier.model))
    then, now = _conditions(earlier.plan), _conditions(rivals[0]) if rivals else {}
    changed = {name: value for name, value in then.items() if value and value != now.get(name)}
    if "trees" in changed or "vectors" in changed:
        changed.pop("data", None)
    words = [f"{name} {value}" for name, value in changed.items()]
    traces = {run.trace for r in shown if r.plan.key == earlier.plan.key for run in r.runs}
    attempts = {run.attempt for r in shown if r.plan.key == earlier.plan.key for run in r.runs}
    if attempts and earlier.runs[0].attempt not in attempts and earlier.runs[0].trace not in traces:
        words.append("earlier code or inputs")
    return ", ".join(words)


def _conditions(plan: Plan) -> dict[str, str]:
    source = plan.task.get("source", {})
    return {
        "metric": plan.metric,
        "trees": source.get("trees") or source.get("parser", ""),
        "vectors": source.get("vectors", {}).get("name", ""),
        "data": plan.data_hash[:8],
        "folds": str(plan.folds or "none"),
        "code": plan.fingerprint[:8],
        "recipe": "" if plan.function else plan.recipe,
        "protocol": str(plan.protocol),
    }


def _recipe(plan: Plan) -> str:
    if plan.overridden:
        return f"{plan.recipe}, with {', '.join(plan.overridden)} overridden"
    # Format 1 recorded neither a row's place nor what it overrode.
    known = plan.place is not None
    return (
        f"the {plan.recipe} recipe" if known else f"{plan.recipe}, unless the command overrides it"
    )


def _facts(result: Result) -> dict[str, str]:
    plan, conditions = result.plan, _conditions(result.plan)
    task, source = plan.task, plan.task.get("source", {})
    covered = source.get("coverage") if source.get("vectors", {}).get("kind") != "learned" else None
    examples = ", ".join(f"{size:,} {name}" for name, size in task.get("splits", {}).items())
    return {
        "Examples": examples + f", pooled into {plan.folds} folds" * bool(examples and plan.folds),
        "Labels": ", ".join(map(str, task.get("labels") or ())),
        "Scores": " to ".join(map(wording.value, task.get("score_range") or ())),
        "Trees": conditions["trees"],
        "Vectors": conditions["vectors"] + (f", for {covered:.1%} of words" if covered else ""),
        "Search": f"{plan.strategy}, {wording.count(len(plan.seeds), 'seed')} a config"
        + (f", within {wording.duration(plan.budget)}" if plan.budget else ""),
        "Recipe": "" if plan.function else _recipe(plan),
        "Hardware": plan.hardware,
        "Code": wording.distinct((record.code_version for record in result.records), "; "),
        "Data hash": plan.data_hash if task else "",
    }
