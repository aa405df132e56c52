"""All that the mirror takes from MLflow beyond its public interface.

pyproject.toml caps MLflow at the last minor version that these were tested with.
"""

from __future__ import annotations

import contextlib
import json
import math
import sqlite3
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tracking.errors import StudyError
from tracking.mlflow.calls import Change

HIDDEN = "mlflow."
"""The UI hides the tags that begin so."""

TRAINING_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}
"""Without these tags the UI asks what kind of experiment it is, and opens on traces."""

_NAME_TAG = "mlflow.runName"
_BUSY_SECONDS = 20  # as long as MLflow waits for a SQLite file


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
    with _opened(database) as connection:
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


class Tables:
    """Leaves the same rows in a SQLite file as `Calls` would, but many runs in one transaction.

    MLflow's client takes seven commits and some 40 ms of CPU time for a run.
    """

    room = 10_000  # values in a transaction. It keeps readers out for a fraction of a second

    def __init__(self, database: Path, experiment: str) -> None:
        self._database, self._experiment = database, experiment

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """The other methods work only in here, and MLflow's client cannot write meanwhile."""
        with _opened(self._database) as self._connection:
            self._connection.execute("PRAGMA cache_size = -65536")  # or it syncs when 2 MB are full
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def create(self, name: str, started_at: int, tags: Mapping[str, str]) -> str:
        from mlflow.utils.uri import append_to_uri_path

        experiment = self._connection.execute(
            "SELECT artifact_location FROM experiments"
            " WHERE experiment_id = ? AND lifecycle_stage = 'active'",
            (self._experiment,),
        ).fetchone()
        if not experiment:
            raise StudyError(f"the experiment {self._experiment} was deleted")
        run_id = uuid.uuid4().hex
        artifacts = append_to_uri_path(experiment[0], run_id, "artifacts")
        self._connection.execute(
            "INSERT INTO runs (run_uuid, name, start_time, artifact_uri, experiment_id, status,"
            " lifecycle_stage, user_id, source_type, source_name, source_version, entry_point_name)"
            " VALUES (?, ?, ?, ?, ?, 'RUNNING', 'active', 'unknown', 'UNKNOWN', '', '', '')",
            (run_id, name, started_at, artifacts, self._experiment),
        )
        self._set("tags", run_id, {**tags, _NAME_TAG: name})
        return run_id

    def change(self, run_id: str, change: Change) -> None:
        if not self._connection.execute(
            "UPDATE runs SET name = ifnull(?, name), status = ifnull(?, status),"
            " end_time = ifnull(?, end_time) WHERE run_uuid = ? AND lifecycle_stage = 'active'",
            (change.name, change.status, change.ended_at, run_id),
        ).rowcount:
            raise StudyError(f"the run {run_id} was deleted")
        renamed = {} if change.name is None else {_NAME_TAG: change.name}
        self._set("tags", run_id, {**renamed, **change.tags})
        self._set("params", run_id, change.params)
        rows = [(run_id, key, at, step, *_number(value)) for key, value, at, step in change.points]
        values = "(run_uuid, key, timestamp, step, value, is_nan) VALUES (?, ?, ?, ?, ?, ?)"
        self._connection.executemany(f"INSERT INTO metrics {values} ON CONFLICT DO NOTHING", rows)
        self._connection.executemany(
            f"INSERT INTO latest_metrics {values} ON CONFLICT (key, run_uuid) DO UPDATE"
            " SET timestamp = excluded.timestamp, step = excluded.step, value = excluded.value,"
            " is_nan = excluded.is_nan"
            " WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)",
            rows,
        )

    def _set(self, table: str, run_id: str, values: Mapping[str, str]) -> None:
        self._connection.executemany(
            f"INSERT INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)"
            " ON CONFLICT (key, run_uuid) DO UPDATE SET value = excluded.value",
            [(run_id, *item) for item in values.items()],
        )


def _number(value: float) -> tuple[float, bool]:
    """As MLflow stores it: finite, and with a flag for NaN."""
    if math.isfinite(value):
        return float(value), False
    return (0.0, True) if math.isnan(value) else (math.copysign(sys.float_info.max, value), False)


@contextlib.contextmanager
def _opened(database: Path) -> Iterator[sqlite3.Connection]:
    """Commits at the end, unless an exception passes. A file that is gone is not made again."""
    connection = sqlite3.connect(f"{database.as_uri()}?mode=rw", _BUSY_SECONDS, uri=True)
    with contextlib.closing(connection), connection:
        yield connection


@dataclass(frozen=True, kw_only=True)
class SavedView:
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
