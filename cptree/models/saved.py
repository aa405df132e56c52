"""A trained model on disk: weights as safetensors, beside a JSON description."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from cptree.data.messages import at, quoted
from cptree.data.stored import TextSource, read_json
from cptree.data.task import Task
from cptree.errors import InputError
from cptree.models.catalogue import BUILT_IN, Architecture, require_definition
from cptree.models.heads import TaskTarget
from cptree.models.network import Network
from cptree.models.settings import KEYS, Settings, Value, parse_value
from cptree.version import __version__

FORMAT = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


@dataclass(frozen=True)
class _Trained:
    """What a model is, and what it was trained on."""

    dataset: str
    data_hash: str
    source: TextSource  # the task's, which says how new text becomes trees and vectors
    target: TaskTarget
    model: Architecture
    seed: int
    words: tuple[str, ...]


@dataclass(frozen=True)
class _ModelFile(_Trained):
    __pydantic_config__: ClassVar = {"extra": "allow"}  # A source keeps its other keys.

    format: int
    settings: Mapping[str, Value]
    # Format 1 has neither of these.
    arguments: Mapping[str, Value] = field(default_factory=dict)
    weights_sha256: str | None = None

    def __post_init__(self) -> None:
        if bool(self.target.labels) == bool(self.target.score_range):
            raise ValueError("its target must have either labels or a score range")
        if self.format > 1 and not self.weights_sha256:
            raise ValueError("it has no weights_sha256")


@dataclass(frozen=True)
class SavedModel(_Trained):
    settings: Settings
    vectors: np.ndarray
    weights: Mapping[str, np.ndarray]

    @classmethod
    def read(cls, folder: Path, trust_code: bool = False) -> SavedModel:
        described = read_json(folder / DESCRIPTION, _ModelFile, FORMAT)
        model = described.model
        if model.source and not trust_code:
            raise InputError(
                f"opening {quoted(model.name)} runs the Python source in {folder / DESCRIPTION}; "
                "if it is yours or you trust it, add --trust-code (in Python, trust_code=True)"
            )
        if not model.source and model.name not in BUILT_IN:
            raise InputError(f"{folder} holds a {model.name!r} model; upgrade cptree")
        with at(f"cannot open the model in {folder}"):
            weights = _read_weights(folder / WEIGHTS, described.weights_sha256)
            vectors = weights.pop("vectors", np.zeros(0))
            if vectors.ndim != 2 or len(vectors) != len(described.words):
                raise InputError(f"{WEIGHTS} does not belong to {DESCRIPTION}")
            if model.source:
                require_definition(model)
            settings = Settings(**{k: parse_value(k, x) for k, x in described.settings.items()})
            settings = replace(settings, arguments=model.settings(described.arguments).arguments)
        trained = {part.name: getattr(described, part.name) for part in fields(_Trained)}
        return cls(**trained, settings=settings, vectors=vectors, weights=weights)

    def network(self, vectors: np.ndarray) -> Network:
        """The trained network on the CPU, over this table of word vectors."""
        with torch.random.fork_rng([]):
            cell = self.model.build(self.settings, vectors.shape[1])
            network = Network(cell, self.target, vectors, self.settings, torch.device("cpu"))
        try:
            network.load_state_dict({name: torch.tensor(x) for name, x in self.weights.items()})
        except RuntimeError:
            raise InputError(f"{WEIGHTS} does not fit the model in {DESCRIPTION}") from None
        return network


def model_files(
    task: Task, model: Architecture, settings: Settings, seed: int, network: Network
) -> dict[str, bytes]:
    """What `SavedModel.read` opens."""
    from safetensors.numpy import save

    tensors = {"vectors": network.vectors, **network.state_dict()}
    weights = save({name: values.cpu().numpy() for name, values in tensors.items()})
    description = {
        "format": FORMAT,
        "cptree": __version__,
        "dataset": task.name,
        "data_hash": task.data_hash,
        "model": asdict(model),
        "settings": {key: getattr(settings, key) for key in KEYS},
        "arguments": dict(settings.arguments),
        "seed": seed,
        "target": asdict(network.target),
        "source": dict(task.source),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "words": task.words,
    }
    return {DESCRIPTION: json.dumps(description, indent=1).encode(), WEIGHTS: weights}


def _read_weights(path: Path, sha256: str | None) -> dict[str, np.ndarray]:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        content = path.read_bytes()
        if sha256 not in (None, hashlib.sha256(content).hexdigest()):
            raise InputError(f"{path.name} is damaged: its checksum is not that in {DESCRIPTION}")
        return load(content)
    except OSError as error:
        raise InputError(f"cannot read {path.name}: {error.strerror}") from None
    except (SafetensorError, KeyError) as error:
        raise InputError(f"{path.name} is damaged: {error}") from None
