"""A space as the unit cube: an axis is a coordinate, on which a list's values are evenly spaced."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from search.spec.space import Axis, Config, Range, Space, Value

_STEPS = (0.05, 0.15, 0.4)  # how far a neighbour strays along an axis


class Cube:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._axes = {key: _ordered(axis) for key, axis in space.axes.items()}
        varied = {k: a for k, a in self._axes.items() if isinstance(a, Range) or len(a) > 1}
        self.keys = list(varied)
        self.words = np.array([_words(axis) for axis in varied.values()], bool)
        self.levels = np.array([_levels(axis) for axis in varied.values()], int)

    def encode(self, config: Config) -> list[float]:
        """An axis that the config does not read stands at its middle."""
        shown = config.shown
        return [_place(self._axes[k], shown[k]) if k in shown else 0.5 for k in self.keys]

    def decode(self, vector: np.ndarray) -> Config:
        places = dict(zip(self.keys, vector.tolist(), strict=True))
        return self._space.config({k: _value(a, places.get(k, 0.0)) for k, a in self._axes.items()})

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        places = random.random((count, len(self.keys)))
        listed = np.floor(places * self.levels) / np.maximum(self.levels - 1, 1)
        return np.where(self.levels > 0, listed, places)

    def neighbours(self, of: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Each differs from one of these vectors on about two axes."""
        starts = of[random.integers(len(of), size=count)]
        gaps = np.maximum(self.levels - 1, 1)
        least = np.where(self.levels > 0, 1 / gaps, 0)
        steps = np.maximum(random.choice(_STEPS, (count, 1)), least)
        moved = np.clip(starts + steps * random.standard_normal(starts.shape), 0, 1)
        moved = np.where(self.levels > 0, np.round(moved * gaps) / gaps, moved)
        moved = np.where(self.words, self.draw(count, random), moved)
        return np.where(random.random(starts.shape) * len(self.keys) < 2, moved, starts)

    def gaps(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[axis, a, b]: squared distances. Two words are either the same or a whole axis apart."""
        gaps = (a.T[:, :, None] - b.T[:, None, :]) ** 2
        gaps[self.words] = gaps[self.words] > 0
        return gaps

    def distances(self, a: np.ndarray, b: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """[a, b]: the sum of `gaps` over squared `lengths`, without the large array between."""
        x, y = ((side / lengths)[:, ~self.words] for side in (a, b))
        total = np.maximum((x**2).sum(1)[:, None] + (y**2).sum(1) - 2 * x @ y.T, 0)
        for axis in np.flatnonzero(self.words):
            total += (a[:, axis, None] != b[:, axis]) / lengths[axis] ** 2
        return total


def _words(axis: Axis) -> bool:
    return not isinstance(axis, Range) and any(isinstance(value, bool | str) for value in axis)


def _ordered(axis: Axis) -> Axis:
    return axis if isinstance(axis, Range) or _words(axis) else tuple(sorted(axis))


def _levels(axis: Axis) -> int:
    return 0 if isinstance(axis, Range) else len(axis)


def _place(axis: Axis, value: Any) -> float:
    if not isinstance(axis, Range):
        return axis.index(value) / (len(axis) - 1)
    low, high, value = map(math.log if axis.log else float, (axis.low, axis.high, value))
    return (value - low) / (high - low)


def _value(axis: Axis, place: float) -> Value:
    if not isinstance(axis, Range):
        return axis[round(place * (len(axis) - 1))]
    low, high = axis.low, axis.high
    value = low * (high / low) ** place if axis.log else low + (high - low) * place
    if isinstance(low, int):
        return round(value)
    # A thousandth of the axis is plenty, reads well, and hides last-bit differences.
    step = (value * math.log(high / low) if axis.log else high - low) / 1000
    return min(max(round(value, -math.floor(math.log10(step))), low), high)
