"""The saved view that `cptree ui` opens: summary runs, best first, with their charts.

Its keys are those of the JSON that the MLflow UI stores when a user shares a view.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from tracking.records import Plan

KEY = "configs"
TAG = f"mlflow.sharedViewState.{KEY}"
_FILTER = {
    "searchFilter": "tags.kind = 'summary'",
    "orderByKey": "metrics.`validation_mean`",
    "orderByAsc": False,
}
_METRICS = ("validation_mean", "validation_std", "n", "composition_parameters")


def saved_view(plans: Collection[Plan]) -> str:
    axes = [set(config) for plan in plans for config in plan.configs.values()]
    # Parallel coordinates leave out a run that lacks one of their axes.
    shared = set.intersection(*axes) if axes else set()
    charts = [
        _chart(
            "PARALLEL",
            selectedParams=["model", *sorted(shared)],
            selectedMetrics=[_METRICS[0]],
            showAllRuns=True,
        ),
        _chart(
            "LINE", metricKey="validation", xAxisKey="step", lineSmoothness=0, scaleType="linear"
        ),
    ]
    section = {"uuid": KEY, "name": "Configs", "display": True, "isReordered": False, "columns": 1}
    columns = [f"metrics.`{metric}`" for metric in _METRICS]
    view = {
        **_FILTER,
        "selectedColumns": columns,
        "columnWidths": {"attributes.`Run Name`": 360, **dict.fromkeys(columns, 130)},
        "columnOrder": ["attributes.`Run Name`", *columns],
        "compareRunCharts": charts,
        "compareRunSections": [section],
    }
    created = round(1000 * min(plan.created_at for plan in plans))
    return json.dumps(
        {"name": "Configs, best first", "createdAt": created, "state": json.dumps(view)}
    )


def _chart(kind: str, **options: Any) -> dict[str, Any]:
    return {
        "uuid": f"{KEY}-{kind}",
        "type": kind,
        "metricSectionId": KEY,
        "isGenerated": False,
        "deleted": False,
        **options,
    }
