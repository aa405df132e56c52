"""A space as the unit cube, on which a model can tell how alike two configs are.

An axis is a coordinate, on which a list's values are evenly spaced. Numbers with other values
beside them have a second one, which says whether one of those is taken. An inactive one is NaN.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from search.spec.space import Axis, Config, Range, Space
from search.spec.values import Value, Values, canonical, is_number

_STRAYS = (0.05, 0.15, 0.4)  # how far a neighbour strays along an axis
_FEWEST_ORDERED = 3  # numbers in a list that also has words, for their order to count
_FINENESS = 1000  # A range has at least so many steps, and ten for each config tried.
# A coordinate is bent into an arc of length 1. An inactive one lies at the arc's centre, so it is
# no nearer to one value than to another.
_ANGLE = 1.5


class Coordinate(NamedTuple):
    key: str
    axis: Axis
    switch: bool = False  # whether `axis` holds the values beside some numbers, which are level 0

    @property
    def levels(self) -> int:
        return 0 if isinstance(self.axis, Range) else len(self.axis) + self.switch

    @property
    def unordered(self) -> bool:
        return self.switch or not (isinstance(self.axis, Range) or all(map(is_number, self.axis)))


class Cube:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._coordinates = [c for key, axis in space.axes.items() for c in _coordinates(key, axis)]
        self.keys = [coordinate.key for coordinate in self._coordinates]
        self.words = np.array([coordinate.unordered for coordinate in self._coordinates], bool)
        self.levels = np.array([coordinate.levels for coordinate in self._coordinates], int)
        self._ranks = [_ranks(coordinate) for coordinate in self._coordinates]
        self._first = {key: values[0] for key, values in space.levels.items()}
        self._conditional = bool(space.conditions) or len(set(self.keys)) < len(self.keys)

    def encode(self, values: Values) -> list[float]:
        places = []
        for (key, axis, switch), ranks in zip(self._coordinates, self._ranks, strict=True):
            if key not in values:
                places.append(math.nan)
            elif isinstance(axis, Range):
                places.append(_place(axis, values[key]))
            else:
                rank = ranks.get(canonical(values[key]), 0 if switch else math.nan)
                places.append(rank / (len(axis) + switch - 1))
        return places

    def decode(self, vector: np.ndarray, tried: int = 0) -> Config:
        return self._space.make(self._values(vector, max(_FINENESS, 10 * tried)))

    def masked(self, vectors: np.ndarray) -> np.ndarray:
        """Draws as their configs would be encoded, without what is inactive."""
        if not self._conditional:
            return vectors
        active = (self._space.active(self._values(vector, _FINENESS)) for vector in vectors)
        return np.array([self.encode(values) for values in active]).reshape(vectors.shape)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        places = random.random((count, len(self.keys)))
        listed = np.floor(places * self.levels) / np.maximum(self.levels - 1, 1)
        return np.where(self.levels > 0, listed, places)

    def neighbours(self, of: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Each differs from one of these vectors on about two axes."""
        starts = of[random.integers(len(of), size=count)]
        if np.isnan(starts).any():
            starts = np.where(np.isnan(starts), self.draw(count, random), starts)
        gaps = np.maximum(self.levels - 1, 1)
        least = np.where(self.levels > 0, 1 / gaps, 0)
        steps = np.maximum(random.choice(_STRAYS, (count, 1)), least)
        moved = np.clip(starts + steps * random.standard_normal(starts.shape), 0, 1)
        moved = np.where(self.levels > 0, np.round(moved * gaps) / gaps, moved)
        moved = np.where(self.words, self.draw(count, random), moved)
        return np.where(random.random(starts.shape) * len(self.keys) < 2, moved, starts)

    def gaps(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[axis, a, b]: squared distances. Two words are either the same or a whole axis apart."""
        gaps = ((_arc(a).T[:, :, :, None] - _arc(b).T[:, :, None, :]) ** 2).sum(axis=1)
        for axis in np.flatnonzero(self.words):
            gaps[axis] = _differ(a[:, axis], b[:, axis])
        return gaps

    def distances(self, a: np.ndarray, b: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """[a, b]: the sum of `gaps` over squared `lengths`, without the large array between."""
        weights = ~self.words / lengths
        x, y = ((_arc(side) * weights).reshape(len(side), 2 * len(lengths)) for side in (a, b))
        total = np.maximum((x**2).sum(1)[:, None] + (y**2).sum(1) - 2 * x @ y.T, 0)
        for axis in np.flatnonzero(self.words):
            total += _differ(a[:, axis], b[:, axis]) / lengths[axis] ** 2
        return total

    def _values(self, vector: np.ndarray, fineness: int) -> dict[str, Value]:
        values = dict(self._first)
        for (key, axis, switch), place in zip(self._coordinates, vector.tolist(), strict=True):
            if isinstance(axis, Range):
                values[key] = _value(axis, place, fineness)
            elif (rank := round(place * (len(axis) + switch - 1))) >= switch:
                values[key] = axis[rank - switch]
        return values


def _coordinates(key: str, axis: Axis) -> list[Coordinate]:
    if isinstance(axis, Range):
        ordered: Axis = axis
        beside = axis.beside
    else:
        numbers: list[Any] = list(filter(is_number, axis))
        ordered, beside = tuple(sorted(numbers)), tuple(v for v in axis if not is_number(v))
        if len(axis) == 1:
            return []
        if beside and len(ordered) < _FEWEST_ORDERED:
            return [Coordinate(key, axis)]
    return [Coordinate(key, ordered), *([Coordinate(key, beside, switch=True)] if beside else [])]


def _arc(vectors: np.ndarray) -> np.ndarray:
    """[vector, 2, axis]"""
    angles = _ANGLE * vectors
    points = np.stack([np.cos(angles), np.sin(angles)], axis=1) / _ANGLE
    return np.where(np.isnan(points), 0, points)


def _differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.fmax(a, -1)[:, None] != np.fmax(b, -1)  # NaN counts as one more word.


def _ranks(coordinate: Coordinate) -> dict[str, int]:
    values = () if isinstance(coordinate.axis, Range) else coordinate.axis
    return {canonical(value): rank for rank, value in enumerate(values, coordinate.switch)}


def _ends(axis: Range) -> tuple[float, float]:
    """The first and last whole number get as much room as the others."""
    return (axis.low - 0.5, axis.high + 0.5) if axis.whole else (axis.low, axis.high)


def _place(axis: Range, value: Any) -> float:
    """A number beside the range stands at its nearer end, as 0 does beside a log range."""
    if not is_number(value):
        return math.nan
    value = min(max(value, axis.low), axis.high)
    low, high, value = map(math.log if axis.log else float, (*_ends(axis), value))
    return (value - low) / (high - low)


def _value(axis: Range, place: float, fineness: int) -> float:
    low, high = _ends(axis)
    value = low * (high / low) ** place if axis.log else low + (high - low) * place
    # Few digits read well and hide last-bit differences. A narrow range gets more of them.
    step = (value * math.log(high / low) if axis.log else high - low) / fineness
    value = round(value) if axis.whole else round(value, -math.floor(math.log10(step)))
    return min(max(value, axis.low), axis.high)
