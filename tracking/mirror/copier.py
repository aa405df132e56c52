"""Which runs MLflow still lacks, and writing them one at a time."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tracking import predictions, selection
from tracking.mirror import database, layout, view
from tracking.mirror.connection import connect
from tracking.mirror.experiment import Experiment, find_or_create
from tracking.records import Plan, TrialRecord
from tracking.study import Study

MODEL_LOADER = "search.mlflow_model"
"""Saved models name this module, so it must keep its name and its `_load_pyfunc`."""

# This project is not among them: MLflow would ask a package index for its name.
_MODEL_REQUIREMENTS = ["nltk", "numba", "numpy", "pandas", "safetensors", "torch"]


@dataclass(frozen=True)
class Target:
    uri: str | None = None  # None: the study's own database
    experiment: str | None = None  # None: the one that the study has, or its folder's name
    model_loader: str = MODEL_LOADER

    def uri_for(self, study: Study) -> str:
        file = database.path_of(self.uri) if self.uri else study.folder / "mlflow.db"
        return database.uri_of(file) if file else str(self.uri)


class Copier:
    """After a failure, `open` again: what MLflow holds is then learnt from MLflow itself."""

    def __init__(self, study: Study, target: Target) -> None:
        self._study = study
        self._target = target
        snapshot = study.read()
        self._plans = {plan.key: plan for plan in snapshot.plans}
        self._records = dict(snapshot.records)
        # Dicts keep their order, so runs arrive as their trials did.
        self._waiting: dict[str, None] = {}
        self._plans_changed = True

    def probe(self) -> None:
        """Make a real call that writes."""
        uri = self._target.uri_for(self._study)
        artifacts = None
        if file := database.path_of(uri):
            if not file.exists() or not file.stat().st_size:
                database.create(file)
            artifacts = database.artifact_folder(file).as_uri()
        elif not uri.startswith(("http", "databricks")):
            artifacts = (self._study.folder / "mlflow-artifacts").as_uri()
        self._client = connect(uri)
        if file:
            database.relocate(file)
        study_id, name = self._study.id, self._study.folder.name or "study"
        self._id = find_or_create(self._client, study_id, self._target.experiment, name, artifacts)
        self._client.set_experiment_tag(self._id, layout.STUDY_TAG, study_id)

    def open(self) -> None:
        self._experiment = Experiment(self._client, self._id)
        self._waiting = dict.fromkeys(self._records)
        self._plans_changed = True

    def add_plan(self, plan: Plan) -> None:
        self._plans[plan.key] = plan
        self._plans_changed = True

    def add_record(self, record: TrialRecord) -> None:
        # The study may already have shown a later state of this trial.
        if record.ended_at >= self._records.get(record.id, record).ended_at:
            self._records[record.id] = record
            self._waiting[record.id] = None

    def add_page(self) -> None:
        self._plans_changed = True

    def steps(self) -> Iterator[int]:
        """Write what is waiting. After each run, yield how many trials are left."""
        if self._plans_changed and self._plans:
            self._plans_changed = False
            self._put_study()
            yield len(self._waiting)
        while self._waiting:
            record = self._records[next(iter(self._waiting))]
            del self._waiting[record.id]
            attach = partial(self._attach_predictions, record) if record.final else None
            self._experiment.put(layout.trial_run(record), attach)
            self._summarise(record)
            yield len(self._waiting)

    def last_steps(self) -> Iterator[int]:
        """Summarise the groups that will get no more seeds now, and end whatever is RUNNING."""
        yield from self.steps()
        for plan in self._plans.values():
            for group in selection.groups(plan, self._records):
                if group.scores:
                    self._experiment.put(layout.summary_run(plan, group))
                    yield 0
            self._put_winner(plan, whole_only=False)
        for key in self._experiment.unfinished():
            self._experiment.remove(key)
        if self._experiment.artifact_failure:
            raise self._experiment.artifact_failure

    def _summarise(self, record: TrialRecord) -> None:
        plan = self._plans.get((record.dataset, record.model))
        if plan is None or record.config_id not in plan.configs:
            return
        if record.final:
            self._put_winner(plan, whole_only=True)
        elif (group := selection.group(plan, record.config_id, self._records)).whole:
            self._experiment.put(layout.summary_run(plan, group))

    def _put_winner(self, plan: Plan, whole_only: bool) -> None:
        search = selection.winner(plan, self._records)
        best = selection.best_final_run(plan, self._records)
        if search is None or best is None:
            return
        finals = selection.group(plan, search.config_id, self._records, final=True)
        if finals.whole or not whole_only:
            run = layout.winner_run(plan, search, finals)
            self._experiment.put(run, partial(self._attach_model, best))

    def _put_study(self) -> None:
        page = self._study.page
        mark = hashlib.sha256(page.read_bytes()).hexdigest() if page.is_file() else ""
        run = layout.study_run(self._study.id, [p for _, p in sorted(self._plans.items())], mark)
        self._experiment.put(run, partial(self._attach, page))
        self._client.set_experiment_tag(self._id, view.TAG, view.saved_view(self._plans.values()))

    def _attach_predictions(self, record: TrialRecord, run_id: str) -> None:
        self._attach(self._study.final_folder(record.id) / predictions.FILE, run_id)

    def _attach(self, file: Path, run_id: str) -> None:
        if file.is_file():
            self._client.log_artifact(run_id, str(file))

    def _attach_model(self, record: TrialRecord, run_id: str) -> None:
        from mlflow import pyfunc

        saved = self._study.final_folder(record.id)
        if not saved.is_dir():
            return
        with tempfile.TemporaryDirectory() as folder:
            data, model = Path(folder) / "winner", Path(folder) / "model"
            shutil.copytree(saved, data, ignore=shutil.ignore_patterns(predictions.FILE, ".*"))
            pyfunc.save_model(
                str(model),
                loader_module=self._target.model_loader,
                data_path=str(data),
                pip_requirements=_MODEL_REQUIREMENTS,
            )
            self._client.log_artifacts(run_id, str(model), "model")
