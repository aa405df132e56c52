"""Which MLflow, and which of its experiments, a study goes to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tracking.errors import StudyError
from tracking.mlflow import database, internals
from tracking.mlflow.connection import all_pages, connect, is_server
from tracking.mlflow.layout import STUDY_TAG
from tracking.study.folder import Study

if TYPE_CHECKING:
    from mlflow import MlflowClient


@dataclass(frozen=True)
class Target:
    uri: str | None = None  # None: the study's own database
    experiment: str | None = None  # None: the one that the study has, or its folder's name

    def uri_for(self, study: Study) -> str:
        file = database.path_of(self.uri) if self.uri else study.folder / "mlflow.db"
        return database.uri_of(file) if file else str(self.uri)

    def open(self, study: Study) -> tuple[MlflowClient, str]:
        """A client and the experiment's id, after a real call that writes."""
        uri, study_id = self.uri_for(study), study.id
        artifacts = None if is_server(uri) else (study.folder / "mlflow-artifacts").as_uri()
        if file := database.path_of(uri):
            if not file.exists() or not file.stat().st_size:
                database.create(file, inside=study.folder)
            artifacts = database.artifact_folder(file).as_uri()
        client = connect(uri)
        if file:
            database.relocate(file)
        if self.experiment:
            name = experiment_name(uri, self.experiment)
        else:
            name = _own_name(client, study_id, experiment_name(uri, study.folder.name or "study"))
        experiment = _find_or_create(client, name, study_id, artifacts)
        client.set_experiment_tag(experiment, STUDY_TAG, study_id)
        return client, experiment


def experiment_name(uri: str, name: str) -> str:
    """Databricks names an experiment by its path in the workspace."""
    return f"/Shared/{name}" if uri.startswith("databricks") and name[:1] != "/" else name


def studies(client: MlflowClient) -> list[Any]:
    """The experiments that hold a study, the newest first."""
    found = [e for e in all_pages(client.search_experiments) if STUDY_TAG in e.tags]
    return sorted(found, key=lambda experiment: -(experiment.creation_time or 0))


def named(found: Sequence[Any], uri: str, name: str) -> Any:
    """The experiment among `found` that `--study` names."""
    by_name = {experiment.name: experiment for experiment in found}
    if experiment := by_name.get(experiment_name(uri, name)):
        return experiment
    names = ", ".join(sorted(by_name)) or "none"
    raise StudyError(f"MLflow holds no study named {name!r}; it has: {names}")


def _own_name(client: MlflowClient, study_id: str, default: str) -> str:
    """A study that is given no name never lands in another study's experiment."""
    if own := [e for e in studies(client) if e.tags[STUDY_TAG] == study_id]:
        return str(own[0].name)
    names = [default, *(f"{default}-{study_id[:length]}" for length in range(6, 32))]
    return next(name for name in names if client.get_experiment_by_name(name) is None)


def _find_or_create(client: MlflowClient, name: str, study_id: str, artifacts: str | None) -> str:
    found = client.get_experiment_by_name(name)
    if found is None:
        tags = {STUDY_TAG: study_id, **internals.TRAINING_EXPERIMENT}
        return client.create_experiment(name, artifacts, tags)
    if found.lifecycle_stage != "active":
        raise StudyError(
            f"the experiment {name!r} was deleted and keeps its name: restore it, "
            "or choose another --study"
        )
    return str(found.experiment_id)
