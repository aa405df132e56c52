"""The saved views that `cptree ui` opens: the configs, best first, and the latest trials."""

from __future__ import annotations

from collections.abc import Sequence

from tracking.mlflow import layout, names
from tracking.mlflow.internals import SavedView
from tracking.study.records import Plan, common_size
from tracking.study.standing import task_order

CONFIGS, TRIALS = "configs", "trials"
_MOST_CHARTS = 3  # older servers take 5,000 characters for a view


def views(plans: Sequence[Plan]) -> list[SavedView]:
    """Scores by different metrics have no common order, so each metric has its own configs."""
    by_metric: dict[tuple[str, bool], list[Plan]] = {}
    tasks = task_order(plans)
    for plan in sorted(plans, key=lambda plan: tasks.index(plan.dataset)):
        by_metric.setdefault((plan.metric, plan.minimize), []).append(plan)
    configs = [
        _configs(own, f"{CONFIGS}-{place}" if place else CONFIGS, alone=len(by_metric) == 1)
        for place, own in enumerate(by_metric.values())
    ]
    trials = SavedView(
        key=TRIALS,
        title="Trials, newest first",
        created_at=min(plan.created_at for plan in plans),
        where="tags.trial_id LIKE '%'",
        order="attributes.start_time",
        ascending=False,
        metrics=["best_validation", "epochs", "seconds"],
        parallel=[],
        curves=["validation", "loss"],
    )
    return [*configs, trials]


def _configs(plans: Sequence[Plan], key: str, alone: bool) -> SavedView:
    size = common_size(plans)
    measure, title = layout.measure(plans[0]), "Configs, best first"
    where = ["tags.kind = 'summary'"]
    if not alone:
        title += f" by {measure['metric']}"
        where += [f"tags.{name} = '{value}'" for name, value in measure.items()]
    if any(plan.requirements for plan in plans):
        where.append(f"tags.outcome != '{layout.VIOLATES}'")
    return SavedView(
        key=key,
        title=title,
        created_at=min(plan.created_at for plan in plans),
        where=" and ".join(where),
        order="metrics.`validation_mean`",
        ascending=plans[0].minimize,
        metrics=["validation_mean", "validation_std", "n", f"{size}_parameters"],
        parallel=_parallel(plans),
        curves=["validation"],
    )


def _parallel(plans: Sequence[Plan]) -> list[list[str]]:
    """A chart leaves out the runs that lack one of its axes, so each set of axes has its own."""
    varying = names.varying(config for plan in plans for config in plan.configs.values())
    has = {(p.key, frozenset(varying & c.keys())) for p in plans for c in p.configs.values()}
    charts = []
    for axes in sorted({axes for _, axes in has}, key=lambda axes: (-len(axes), sorted(axes))):
        shown = [{"dataset": key[0], "row": key[1]} for key, own in has if axes <= own]
        if params := [*sorted(names.varying(shown)), *map(names.param, sorted(axes))]:
            charts.append(params)
    # The last has the fewest axes, and so the most runs.
    return charts[: _MOST_CHARTS - 1] + charts[_MOST_CHARTS - 1 :][-1:]
