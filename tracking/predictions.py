"""A final run's answers on the test set, which the significance test and Fig. 3a read."""

from __future__ import annotations

import io
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

FILE = "predictions.npz"


@dataclass(frozen=True)
class Predictions:
    predictions: NDArray[np.float64]  # [examples] a class's index, or a score
    probabilities: NDArray[np.float32]  # [examples, classes]
    targets: NDArray[np.float64]  # [examples]
    lengths: NDArray[np.int32]  # [examples] words in the sentence, or in the longer of a pair

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **vars(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Predictions:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(**{item.name: arrays[item.name] for item in fields(cls)})
