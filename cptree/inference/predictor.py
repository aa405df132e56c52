"""The public way to use a winner from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, final

import numpy as np

from cptree.data.stored import read_json
from cptree.errors import InputError
from cptree.inference.running import Inference, Prediction
from cptree.models.saved import DESCRIPTION, SavedModel

WINNERS, WINNERS_FORMAT = "winners.json", 1
_UNSAVED = "a training function's model is never saved"


@final
class Predictor:
    """A trained model, as `load` returns it."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference

    def predict(self, inputs: Iterable[str | Sequence[str]]) -> list[Prediction]:
        """One prediction for each sentence or, with a model of pairs, for each two-item tuple.

        A sentence is text or a bracketed tree. It may hold words that training never saw.
        """
        width = 1 + self._inference.saved.target.pair
        return self._inference.predict(_sentences(inputs, width, "predict"))

    def encode(self, sentences: Iterable[str]) -> np.ndarray:
        """The vector that the head reads for each sentence, as an array [sentences, d].

        A model of pairs also takes single sentences here.
        """
        return self._inference.encode(_sentences(sentences, 1, "encode"))


def _sentences(inputs: Iterable[Any], width: int, method: str) -> list[str]:
    if isinstance(inputs, str):
        raise InputError(f"{method} takes a list of inputs: put the sentence in a list")
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
        raise InputError(f"{method} takes a list of inputs: pass a table's column, or its rows")
    sentences = []
    for item in inputs:
        texts = list(item) if isinstance(item, tuple | list | np.ndarray) else [item]
        if len(texts) != width or not all(isinstance(text, str) for text in texts):
            wanted = "a pair of sentences" if width == 2 else "one sentence"
            raise InputError(f"each input of this model's {method} is {wanted}, not {item!r:.80}")
        sentences += texts
    return sentences


def load(
    path: str | os.PathLike[str],
    *,
    dataset: str | None = None,
    model: str | None = None,
    parser: str | None = None,
    trust_code: bool = False,
) -> Predictor:
    """Open a study's winner, or the folder of one saved model.

    In a study, `dataset` chooses among several tasks, and `model` names a row, or a model's best
    row, in place of the one that did best on validation. `parser` replaces the one that the task
    was parsed with. A user's own cell or encoder is saved as Python source, which runs only with
    `trust_code`.
    """
    folder = Path(path)
    if not (folder / DESCRIPTION).exists():
        folder = _winner(folder, dataset, model)
    return Predictor(Inference(SavedModel.read(folder, trust_code), parser))


@dataclass(frozen=True)
class _Winners:
    best: str
    models: Mapping[str, str]  # the folder of each row's or model's winner


@dataclass(frozen=True)
class _Index:
    tasks: Mapping[str, _Winners]


def _winner(study: Path, dataset: str | None, model: str | None) -> Path:
    index = study / WINNERS
    tasks = read_json(index, _Index, WINNERS_FORMAT).tasks if index.exists() else {}
    if not tasks:
        raise InputError(
            f"{study} is not a saved model, nor a finished study with a final run; {_UNSAVED}"
        )
    if dataset is None and len(tasks) == 1:
        (dataset,) = tasks
    if dataset is None or dataset not in tasks:
        raise InputError(f"choose the dataset from those of {study}: {', '.join(tasks)}")
    models = tasks[dataset].models
    name = tasks[dataset].best if model is None else model
    if name not in models:
        raise InputError(
            f"{study} has no winner for {name!r}, only for {', '.join(models)}; {_UNSAVED}"
        )
    return study / models[name]
