"""The saved views that `cptree ui` opens: the configs, best first, and the latest trials."""

from __future__ import annotations

from collections.abc import Sequence

from tracking.mlflow import names
from tracking.mlflow.internals import SavedView
from tracking.study.records import Plan

CONFIGS, TRIALS = "configs", "trials"
_MOST_CHARTS = 3  # older servers take 5,000 characters for a view


def views(plans: Sequence[Plan]) -> list[SavedView]:
    created_at = min(plan.created_at for plan in plans)
    size = next((plan.size for plan in plans if plan.size), "trainable")
    configs = SavedView(
        key=CONFIGS,
        title="Configs, best first",
        created_at=created_at,
        where="tags.kind = 'summary'",
        order="metrics.`validation_mean`",
        ascending=all(plan.minimize for plan in plans),
        metrics=["validation_mean", "validation_std", "n", f"{size}_parameters"],
        parallel=_parallel(plans),
        curves=["validation"],
    )
    trials = SavedView(
        key=TRIALS,
        title="Trials, newest first",
        created_at=created_at,
        where="tags.trial_id LIKE '%'",
        order="attributes.start_time",
        ascending=False,
        metrics=["best_validation", "epochs", "seconds"],
        parallel=[],
        curves=["validation", "loss"],
    )
    return [configs, trials]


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
