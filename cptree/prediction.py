"""The public way to use a winner from Python."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, final

import numpy as np

from cptree.errors import InputError
from cptree.inference import Inference, Prediction
from cptree.saved import DESCRIPTION, SavedModel

WINNERS, WINNERS_FORMAT = "winners.json", 1


@final
class Predictor:
    """A trained model, as `load` returns it."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference

    def predict(self, inputs: Iterable[str | Sequence[str]]) -> list[Prediction]:
        """One prediction for each sentence or, with a model of pairs, for each two-item tuple.

        A sentence is text or a bracketed tree. It may hold words that training never saw.
        """
        if isinstance(inputs, str):
            raise InputError("predict takes a list of inputs: put the sentence in a list")
        if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
            raise InputError("predict takes a list of inputs: pass a table's column, or its rows")
        return self._inference.predict([text for item in inputs for text in self._sentences(item)])

    def _sentences(self, item: str | Sequence[str]) -> Sequence[str]:
        texts: list[Any] = list(item) if isinstance(item, tuple | list | np.ndarray) else [item]
        pair = self._inference.saved.target.pair
        if len(texts) != 1 + pair or not all(isinstance(text, str) for text in texts):
            wanted = "a pair of sentences" if pair else "one sentence"
            raise InputError(f"each input of this model is {wanted}, not {item!r:.80}")
        return texts


def load(
    path: str | os.PathLike[str],
    *,
    dataset: str | None = None,
    model: str | None = None,
    parser: str | None = None,
    trust_code: bool = False,
) -> Predictor:
    """Open a study's winner, or the folder of one saved model.

    In a study, `dataset` chooses among several tasks, and `model` replaces the model that did
    best on validation. `parser` replaces the one that the task was parsed with. A model with a
    user's own cell holds that cell's Python source, which runs only with `trust_code`.
    """
    folder = Path(path)
    if not (folder / DESCRIPTION).exists():
        folder = _winner(folder, dataset, model)
    return Predictor(Inference(SavedModel.read(folder, trust_code), parser))


def _winner(study: Path, dataset: str | None, model: str | None) -> Path:
    try:
        index = json.loads((study / WINNERS).read_bytes())
        if index["format"] > WINNERS_FORMAT:
            raise InputError(f"{study} is from a newer cptree; upgrade to open it")
        tasks = index["tasks"]
    except (OSError, json.JSONDecodeError, KeyError):
        tasks = {}
    if not tasks:
        raise InputError(f"{study} is not a saved model, nor a finished study with a final run")
    if dataset is None and len(tasks) == 1:
        (dataset,) = tasks
    if dataset not in tasks:
        raise InputError(f"choose the dataset from those of {study}: {', '.join(tasks)}")
    models = tasks[dataset]["models"]
    if model is not None and model not in models:
        raise InputError(f"{study} has no winner for {model!r}, only for {', '.join(models)}")
    return study / models[model or tasks[dataset]["best"]]
