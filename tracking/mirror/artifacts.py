"""The study's files that go to MLflow with a run."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from tracking import predictions
from tracking.study import Study

if TYPE_CHECKING:
    from mlflow import MlflowClient

# This project is not among them: MLflow would ask a package index for its name.
_MODEL_REQUIREMENTS = ["nltk", "numba", "numpy", "pandas", "pydantic", "safetensors", "torch"]


class Artifacts:
    def __init__(self, client: MlflowClient, study: Study, model_loader: str) -> None:
        self._client, self._study, self._model_loader = client, study, model_loader

    def of_trial(self, trial: str, run_id: str) -> None:
        self._file(self._study.final_folder(trial) / predictions.FILE, run_id)
        self._file(self._study.log_path(trial), run_id)

    def of_study(self, run_id: str) -> None:
        self._file(self._study.page, run_id)

    def of_winner(self, trial: str, run_id: str) -> None:
        saved = self._study.final_folder(trial)
        if not (saved / "model.json").is_file():  # as with a training function
            return
        from mlflow import pyfunc

        with tempfile.TemporaryDirectory() as folder:
            data, model = Path(folder) / "winner", Path(folder) / "model"
            shutil.copytree(saved, data, ignore=shutil.ignore_patterns(predictions.FILE, ".*"))
            pyfunc.save_model(
                str(model),
                loader_module=self._model_loader,
                data_path=str(data),
                pip_requirements=_MODEL_REQUIREMENTS,
            )
            if self._study.exists:  # MLflow would make a folder again that has just been moved
                self._client.log_artifacts(run_id, str(model), "model")

    def _file(self, file: Path, run_id: str) -> None:
        if file.is_file():
            self._client.log_artifact(run_id, str(file))
