"""The global random generators of Python, NumPy and torch."""

from __future__ import annotations

import random
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from search.isolation.inside.waiting import when_imported

_seed = [0]  # for a torch that is imported later


def seed(value: int) -> None:
    _seed[0] = value
    random.seed(value)
    np.random.seed(value)
    when_imported("torch", lambda torch: torch.manual_seed(_seed[0]))


def states() -> dict[str, Any]:
    """As JSON."""
    name, words, *rest = np.random.get_state()
    found = {"python": random.getstate(), "numpy": [name, np.asarray(words).tolist(), *rest]}
    if torch := sys.modules.get("torch"):
        gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        found["torch"] = [state.numpy().tobytes().hex() for state in [torch.get_rng_state(), *gpus]]
    return found


def restore(found: Mapping[str, Any]) -> None:
    version, words, spare = found["python"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(tuple(found["numpy"]))
    if (torch := sys.modules.get("torch")) and "torch" in found:
        texts = map(bytes.fromhex, found["torch"])
        own, *gpus = (torch.tensor(list(text), dtype=torch.uint8, device="cpu") for text in texts)
        torch.set_rng_state(own)
        torch.cuda.set_rng_state_all(gpus)
