"""The four kinds of `--vectors`, and the description by which a saved model finds them again."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cptree.data.cache import digest
from cptree.data.download import Mirror, Published
from cptree.data.request import DataRequest
from cptree.data.vectors import hub
from cptree.data.vectors.extracts import extract
from cptree.data.vectors.files import check_vectors
from cptree.data.vectors.lookup import Spellings, Vector, look_up, stacked, tokens_needed
from cptree.errors import InputError

GLOVE = Published(
    "vectors/glove.840B.300d.zip",
    "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
    (
        Mirror("https://nlp.stanford.edu/data/glove.840B.300d.zip"),
        Mirror(
            "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip",
            checksum_known=False,
        ),
    ),
)
# Fourteen symbols learn fastest from far apart; words start near GloVe's spread.
_LEARNED_SYMBOLS = {"dimension": 32, "range": 2.0}
_LEARNED_WORDS = {"dimension": 100, "range": 0.5}

Description = dict[str, Any]


def identity(request: DataRequest) -> list[str]:
    """Changes whenever the vectors would. Downloads nothing."""
    choice = request.vector_choice
    if choice == "learned":
        return [choice]
    if choice.startswith("hf:"):
        return [hub.lasting_name(choice[3:]), *hub.identity(choice[3:])]
    path = _file(request)
    return [choice, str(path.resolve()), digest(path)] if path else [choice, GLOVE.sha256]


def fetch(request: DataRequest) -> None:
    """Have the vectors at hand, so that their absence shows before an hour of parsing."""
    choice = request.vector_choice
    if choice.startswith("hf:"):
        hub.locate(choice[3:])
    elif choice != "learned" and (path := _file(request)):
        check_vectors(path)
    elif choice == "glove":
        try:
            GLOVE.fetch(None)
        except InputError as error:
            raise InputError(f"{error}. --vectors learned needs no download") from None


def _file(request: DataRequest) -> Path | None:
    if request.vector_choice != "glove":
        return Path(request.vector_choice).expanduser()
    # The largest is the whole of GloVe, where extracts stand beside it.
    found = (request.data_dir / "vectors").glob("glove.840B.300d*") if request.data_dir else ()
    files = [path for path in found if path.suffix in (".zip", ".gz", ".txt") and path.is_file()]
    return max(sorted(files), key=lambda path: path.stat().st_size, default=None)


def task_vectors(
    request: DataRequest, spellings: Spellings, training_words: Collection[str]
) -> tuple[Vector, Description, Collection[str]]:
    """A row for each word, the description of their source, and the words that it covers."""
    choice = request.vector_choice
    if choice == "learned":
        sizes = _LEARNED_SYMBOLS if request.dataset == "listops" else _LEARNED_WORDS
        rows = stacked(spellings, {}, int(sizes["dimension"]), sizes["range"])
        return rows, {"kind": choice, "name": choice, **sizes}, spellings
    if choice.startswith("hf:"):
        found, description = _from_hub(choice[3:], spellings, training_words)
    else:
        found, description = _from_file(request, spellings)
    return stacked(spellings, found, description["dimension"]), description, found


def _from_file(request: DataRequest, spellings: Spellings) -> tuple[dict[str, Vector], Description]:
    path = _file(request)
    sha256 = digest(path) if path else GLOVE.sha256
    table, dimension = extract(sha256, lambda: path or GLOVE.fetch(None), tokens_needed(spellings))
    return look_up(spellings, table), {
        "kind": "glove" if request.vector_choice == "glove" else "file",
        "name": path.name if path else GLOVE.name,
        "path": str(path.resolve()) if path else None,
        "sha256": sha256,
        "dimension": dimension,
    }


def _from_hub(
    model: str, spellings: Spellings, training_words: Collection[str]
) -> tuple[dict[str, Vector], Description]:
    files, revision = hub.locate(model)
    means, dimension = hub.piece_means(files, spellings)
    training = np.array([row for word, row in means.items() if word in training_words], np.float64)
    if len(training) < 2 or not np.ptp(training, axis=0).any():
        raise InputError(f"hf:{model} knows almost none of the training words")
    # Rounded, so that the last bit of a sum on another processor renames no trial.
    mean = training.mean(axis=0).round(7)
    description = {
        "kind": "hf",
        "name": hub.lasting_name(model),
        "revision": revision,
        "dimension": dimension,
        "mean": mean.tolist(),
        "scale": round(hub.GLOVE_SPREAD / float((training - mean).std()), 6),
    }
    return _standardised(means, description), description


def _standardised(means: Mapping[str, Vector], description: Mapping[str, Any]) -> dict[str, Vector]:
    mean, scale = np.array(description["mean"], np.float32), np.float32(description["scale"])
    return {word: (row - mean) * scale for word, row in means.items()}


def found_again(spellings: Spellings, description: Mapping[str, Any]) -> dict[str, Vector]:
    """What the source of a prepared task has for new words."""
    if description["kind"] == "hf":
        files, _ = hub.locate(description["name"], description.get("revision"))
        return _standardised(hub.piece_means(files, spellings)[0], description)
    table, _ = extract(
        description["sha256"], lambda: _same_file(description), tokens_needed(spellings)
    )
    return look_up(spellings, table)


def _same_file(description: Mapping[str, Any]) -> Path:
    """The file that training read. Prediction never downloads 2 GB."""
    path = Path(description["path"] or GLOVE.cached)
    if path.is_file() and (not description["path"] or digest(path) == description["sha256"]):
        return path
    raise InputError(
        f"{path} has changed since training" if path.is_file() else f"{path} is missing"
    )
