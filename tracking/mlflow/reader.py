"""Reading a study back from MLflow alone."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from tracking.errors import StudyError
from tracking.mlflow import database, layout
from tracking.mlflow.connection import all_runs, cause, check_uri, connect, is_outage
from tracking.mlflow.target import named, studies
from tracking.redaction import redact
from tracking.study import predictions
from tracking.study.records import Plan, Snapshot, TrialRecord


class MlflowStudy:
    """Answers `read` and `predictions` as the study's folder would. It writes nothing."""

    def __init__(self, uri: str, experiment: str | None = None) -> None:
        check_uri(uri)
        self._uri, self._name = uri, experiment
        self._where = redact(uri, uri)
        self._file = database.path_of(uri)
        if self._file and not self._file.is_file():
            raise StudyError(f"there is no MLflow database at {self._file}")
        self._run_ids: dict[str, str] = {}

    def read(self) -> Snapshot:
        try:
            self._client = connect(self._uri)
            runs = all_runs(self._client, self._experiment(), "tags.kind != 'summary'")
        except StudyError:
            raise
        except Exception as error:
            message = f"cannot read MLflow at {self._where}: {cause(error, self._uri)}"
            raise StudyError(message, exit_code=1 if is_outage(error) else 2) from None
        return self._snapshot(runs)

    def predictions(self, trial: str) -> bytes | None:
        run_id = self._run_ids[trial]
        try:
            if self._file:  # beside the database, wherever that has been moved
                moved = database.artifact_folder(self._file) / run_id / "artifacts"
                if moved.is_dir():
                    return (moved / predictions.FILE).read_bytes()
            with tempfile.TemporaryDirectory() as folder:
                path = self._client.download_artifacts(run_id, predictions.FILE, folder)
                return Path(path).read_bytes()
        except Exception:  # tables need no artifacts, and the report says what it lacks
            return None

    def _experiment(self) -> str:
        found = studies(self._client)
        if not found:
            raise StudyError(f"MLflow at {self._where} holds no study")
        if self._name is None and len(found) > 1:
            names = ", ".join(sorted(study.name for study in found))
            raise StudyError(f"MLflow holds several studies; choose one with --study: {names}")
        return str((named(found, self._uri, self._name) if self._name else found[0]).experiment_id)

    def _snapshot(self, runs: list[Any]) -> Snapshot:
        plans, records, damaged = [], [], []
        for run in runs:
            tags = run.data.tags
            if f"{layout.STORED_TAG}.0" not in tags:
                continue
            try:
                if tags[layout.KEY_TAG].startswith("study/"):
                    plans += [Plan.from_json(plan) for plan in layout.unpack(tags)]
                else:
                    records.append(TrialRecord.from_json(layout.unpack(tags)))
                    self._run_ids[records[-1].id] = run.info.run_id
            except (ValueError, KeyError, TypeError):
                damaged.append(f"the MLflow run {run.info.run_id} is damaged and was left out")
        # Several study folders may share an experiment. The latest plan of a row stands.
        latest = {plan.key: plan for plan in sorted(plans, key=lambda plan: plan.created_at)}
        replaced = [plan for plan in plans if plan.winner and latest[plan.key] is not plan]
        return Snapshot.of(latest.values(), records, damaged, replaced)
