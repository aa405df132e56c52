"""All that the mirror takes from MLflow beyond its public interface.

pyproject.toml caps MLflow at the last minor version that these were tested with.
"""

from __future__ import annotations

import contextlib
import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

HIDDEN = "mlflow."
"""The UI hides the tags that begin so."""

TRAINING_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}
"""Without these tags the UI asks what kind of experiment it is, and opens on traces."""


def reach_database(uri: str) -> None:
    """Fail at once, where MLflow would try again for 100 seconds."""
    from mlflow.store.db.utils import create_sqlalchemy_engine

    engine = create_sqlalchemy_engine(uri)
    try:
        engine.connect().close()
    finally:
        engine.dispose()


def move_artifacts(database: Path, root: str, tag: str) -> None:
    """Point the experiments that have this tag, and their runs, at artifacts under `root`."""
    with contextlib.closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        moved = connection.execute(
            "SELECT experiment_id FROM experiments JOIN experiment_tags USING (experiment_id)"
            " WHERE key = ? AND artifact_location != ?"
            " AND artifact_location LIKE 'file:%-artifacts'",
            (tag, root),
        ).fetchall()
        for (experiment,) in moved:
            connection.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts'"
                " WHERE experiment_id = ?",
                (root, experiment),
            )
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                (root, experiment),
            )


@dataclass(frozen=True, kw_only=True)
class View:
    """A saved view of an experiment's runs, as the UI stores one that a user shares."""

    key: str
    title: str
    created_at: float
    where: str  # a search filter
    order: str  # such as "metrics.`n`"
    ascending: bool
    metrics: Sequence[str]  # its columns. Parallel coordinates end in the first
    parallel: Sequence[Sequence[str]]  # the params of each chart of parallel coordinates
    curves: Sequence[str]

    def as_tag(self) -> tuple[str, str]:
        """Of the experiment."""
        columns = [f"metrics.`{metric}`" for metric in self.metrics]
        section = {"uuid": self.key, "name": self.title, "display": True, "columns": 1}
        state = {
            "searchFilter": self.where,
            "orderByKey": self.order,
            "orderByAsc": self.ascending,
            "selectedColumns": columns,
            "columnWidths": {"attributes.`Run Name`": 420, **dict.fromkeys(columns, 130)},
            "columnOrder": ["attributes.`Run Name`", *columns],
            "compareRunCharts": self._charts(),
            "compareRunSections": [{**section, "isReordered": False}],
        }
        created = round(1000 * self.created_at)
        saved = {"name": self.title, "createdAt": created, "state": json.dumps(state)}
        return _view_tag(self.key), json.dumps(saved)

    def _charts(self) -> list[dict[str, Any]]:
        parallel = {"type": "PARALLEL", "selectedMetrics": self.metrics[:1], "showAllRuns": True}
        line = {"type": "LINE", "xAxisKey": "step", "lineSmoothness": 0, "scaleType": "linear"}
        charts: list[dict[str, Any]] = [{**parallel, "selectedParams": p} for p in self.parallel]
        charts += [{**line, "metricKey": curve} for curve in self.curves]
        common = {"metricSectionId": self.key, "isGenerated": False, "deleted": False}
        return [{"uuid": f"{self.key}-{n}", **common, **chart} for n, chart in enumerate(charts)]


def runs_page(experiment: Any, view: str) -> str:
    """The UI's path to an experiment's runs, in the view with this key if it has that."""
    query = {"workflowType": "machine_learning"}
    if _view_tag(view) in experiment.tags:
        query["viewStateShareKey"] = view
    return f"/#/experiments/{experiment.experiment_id}/runs?{urlencode(query)}"


def _view_tag(key: str) -> str:
    return f"mlflow.sharedViewState.{key}"
