"""A trained model on disk: weights as safetensors, beside a JSON description."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cptree import __version__
from cptree.catalogue import BUILT_IN, Model
from cptree.errors import InputError
from cptree.heads import Target
from cptree.network import Network
from cptree.settings import Settings
from cptree.task import Task

FORMAT = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


@dataclass(frozen=True)
class SavedModel:
    dataset: str
    data_hash: str
    source: Mapping[str, Any]  # the task's, which says how new text becomes trees and vectors
    target: Target
    model: Model
    settings: Settings
    seed: int
    words: tuple[str, ...]
    vectors: np.ndarray
    weights: Mapping[str, np.ndarray]

    @classmethod
    def of(
        cls, task: Task, model: Model, settings: Settings, seed: int, network: Network
    ) -> SavedModel:
        return cls(
            task.name,
            task.data_hash,
            task.source,
            network.target,
            model,
            settings,
            seed,
            task.words,
            network.vectors.cpu().numpy().copy(),
            {name: values.cpu().numpy().copy() for name, values in network.state_dict().items()},
        )

    def files(self) -> dict[str, bytes]:
        from safetensors.numpy import save

        description = {
            "format": FORMAT,
            "cptree": __version__,
            "dataset": self.dataset,
            "data_hash": self.data_hash,
            "model": asdict(self.model),
            "settings": self.settings.as_dict(),
            "seed": self.seed,
            "target": asdict(self.target),
            "source": dict(self.source),
            "words": self.words,
        }
        return {
            DESCRIPTION: json.dumps(description, indent=1).encode(),
            WEIGHTS: save({"vectors": self.vectors, **self.weights}),
        }

    @classmethod
    def read(cls, folder: Path, trust_code: bool = False) -> SavedModel:
        saved = cls._read(folder)
        if saved.model.source and not trust_code:
            raise InputError(
                f"opening {saved.model.name} runs the Python source in {folder / DESCRIPTION}; "
                "if it is yours or you trust it, add --trust-code (in Python, trust_code=True)"
            )
        if not saved.model.source and saved.model.name not in BUILT_IN:
            raise InputError(f"{folder} holds a {saved.model.name!r} model; upgrade cptree")
        return saved

    @classmethod
    def _read(cls, folder: Path) -> SavedModel:
        from safetensors import SafetensorError
        from safetensors.numpy import load

        try:
            described = json.loads((folder / DESCRIPTION).read_bytes())
            if described["format"] > FORMAT:
                raise ValueError(f"it has format {described['format']}; upgrade cptree")
            weights, target = load((folder / WEIGHTS).read_bytes()), described["target"]
            if len(weights["vectors"]) != len(described["words"]):
                raise ValueError(f"{WEIGHTS} does not belong to {DESCRIPTION}")
            scores = tuple(target["score_range"]) if target["score_range"] else None
            return cls(
                described["dataset"],
                described["data_hash"],
                described["source"],
                Target(target["pair"], tuple(target["labels"]), scores),
                Model(**described["model"]),
                Settings(**described["settings"]),
                described["seed"],
                tuple(described["words"]),
                weights.pop("vectors"),
                weights,
            )
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(f"cannot open the model in {folder}: {error}") from None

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
