"""A final run's answers on the test set, from which a report measures and explains it."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FILE = "predictions.npz"

_ARRAYS = ("predictions", "probabilities", "targets", "lengths")


@dataclass(frozen=True)
class Predictions:
    """A training function may give the predictions alone."""

    predictions: NDArray[np.float64]  # [examples] a class's index, or a score
    probabilities: NDArray[np.float32] | None = None  # [examples, classes]
    targets: NDArray[np.float64] | None = None  # [examples]
    lengths: NDArray[np.int32] | None = None  # [examples] words, in the longer sentence of a pair
    texts: Sequence[str] | None = None  # [examples] a line break parts a pair's sentences

    def to_bytes(self) -> bytes:
        given = {name: getattr(self, name) for name in _ARRAYS}
        arrays = {name: np.asarray(array) for name, array in given.items() if array is not None}
        if any(array.dtype.hasobject for array in arrays.values()):  # numpy would pickle them
            raise ValueError("predictions must be numbers or strings, one for each example")
        if self.texts is not None:
            # An array of strings would pad every text to the longest.
            arrays["texts"] = np.frombuffer(json.dumps(list(self.texts)).encode(), np.uint8)
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Predictions:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            texts = json.loads(arrays["texts"].tobytes()) if "texts" in arrays else None
            return cls(**{name: arrays[name] for name in _ARRAYS if name in arrays}, texts=texts)
