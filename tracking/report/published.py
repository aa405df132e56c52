"""Table 1 of Castellana and Bacciu (COLING 2020)."""

from __future__ import annotations

from tracking.study.records import Plan

SOURCE = "Castellana and Bacciu (2020), Table 1"
TASKS = ("sst5", "sst2", "sick-e", "sick-r", "trec")
_TABLE = {
    "binary-sum": ((51.5, 0.7), (87.9, 0.2), (82.3, 0.5), (84.3, 0.7), (92.3, 0.8)),
    "binary-cp": ((50.3, 0.8), (88.0, 0.3), (82.4, 0.3), (85.9, 0.1), (90.4, 0.2)),
    "child-sum": ((49.4, 0.6), (85.5, 0.8), (82.6, 0.4), (84.9, 0.2), (91.9, 1.0)),
    "invariant-cp": ((48.3, 0.8), (85.3, 0.3), (84.2, 0.4), (86.4, 0.1), (90.0, 0.7)),
    "treenet": ((48.4, 1.5), (87.0, 0.5), (81.2, 0.3), (84.5, 0.3), (91.3, 1.1)),
}
MODELS = tuple(_TABLE)


def score(plan: Plan, metric: str) -> tuple[float, float] | None:
    """Mean and deviation, if the paper has this row by this metric."""
    # A user's own file or cell may bear one of the paper's names.
    own = plan.task.get("own") or plan.fingerprint or plan.function
    alike = plan.row == plan.model and metric in ("accuracy", "pearson")
    if plan.dataset in TASKS and plan.model in _TABLE and alike and not own:
        return _TABLE[plan.model][TASKS.index(plan.dataset)]
    return None
