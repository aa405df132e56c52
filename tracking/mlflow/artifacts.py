"""What goes to MLflow with a run: the study's files, and what a trial's own code logged."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tracking.mlflow import examples, own_values
from tracking.study import predictions
from tracking.study.folder import Study

if TYPE_CHECKING:
    from mlflow import MlflowClient

MODEL_LOADER = "search.mlflow_model"
"""Saved models name this module, so it must keep its name and its `_load_pyfunc`."""

# This project is not among them: MLflow would ask a package index for its name.
_MODEL_REQUIREMENTS = ["nltk", "numba", "numpy", "pandas", "pydantic", "safetensors", "torch"]
LARGEST_FILES = 100 * 10**6
"""Bytes that go with one final run, of the files that it wrote. The study has them all."""


class Artifacts:
    def __init__(self, client: MlflowClient, study: Study, with_examples: bool) -> None:
        self._client, self._study, self._with_examples = client, study, with_examples

    def of_trial(self, trial: str, run_id: str) -> None:
        answers = self._study.final_folder(trial) / predictions.FILE
        self._quoting_file(answers, examples.predictions_without, run_id)
        self._file(self._study.log_path(trial), run_id)
        if self._is_traced(trial):
            self._kept_files(self._study.final_folder(trial), run_id)
        if (log := self._study.own_log(trial)) and (record := self._study.record(trial)):
            own_values.add(self._client, run_id, log, record)

    def of_study(self, run_id: str) -> None:
        self._quoting_file(self._study.page, examples.page_without, run_id)

    def of_winner(self, trial: str, run_id: str) -> None:
        saved = self._study.final_folder(trial)
        if not (saved / "model.json").is_file() or self._is_traced(trial):
            return
        from mlflow import pyfunc

        with tempfile.TemporaryDirectory() as folder:
            data, model = Path(folder) / "winner", Path(folder) / "model"
            shutil.copytree(saved, data, ignore=shutil.ignore_patterns(predictions.FILE, ".*"))
            if not self._with_examples:
                described = data / "model.json"
                described.write_bytes(examples.model_without(described.read_bytes()))
            pyfunc.save_model(
                str(model),
                loader_module=MODEL_LOADER,
                data_path=str(data),
                pip_requirements=_MODEL_REQUIREMENTS,
            )
            if self._study.exists:  # MLflow would make a folder again that has just been moved
                self._client.log_artifacts(run_id, str(model), "model")

    def _is_traced(self, trial: str) -> bool:
        """Whether its folder holds what a user's code wrote, whatever those files are called."""
        record = self._study.final_folder(trial).is_dir() and self._study.record(trial)
        return bool(record and record.trace)

    def _kept_files(self, folder: Path, run_id: str) -> None:
        """The smallest first, as many as fit."""
        files = (p for p in folder.rglob("*") if p.is_file() and p != folder / predictions.FILE)
        room = LARGEST_FILES
        for size, file in sorted((file.stat().st_size, file) for file in files):
            if (room := room - size) >= 0:
                place = Path("files", file.parent.relative_to(folder)).as_posix()
                self._client.log_artifact(run_id, str(file), place)

    def _quoting_file(
        self, file: Path, without: Callable[[bytes], bytes | None], run_id: str
    ) -> None:
        if self._with_examples:
            self._file(file, run_id)
        elif file.is_file() and (content := without(file.read_bytes())):
            with tempfile.TemporaryDirectory() as folder:
                (copy := Path(folder) / file.name).write_bytes(content)
                self._file(copy, run_id)

    def _file(self, file: Path, run_id: str) -> None:
        if file.is_file():
            self._client.log_artifact(run_id, str(file))
