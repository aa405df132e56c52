"""The configs that one model may try on one task."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cptree.errors import InputError
from cptree.settings import KEYS, Settings, Value, parse_value

LARGEST_GRID = 100_000
_BALANCED_PREFIX = 500  # Past this many configs, a shuffle is as even as anything.


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False

    def __str__(self) -> str:
        return f"{self.low}:{self.high}{':log' if self.log else ''}"


Axis = tuple[Value, ...] | Range
Axes = Mapping[str, Axis]


def parse_axis(key: str, given: Any) -> Axis:
    """From "1,2", "1e-4:1e-2:log", one value, or a list of values."""
    if isinstance(given, str) and ":" in given:
        return _parse_range(key, given)
    if isinstance(given, str):
        given = given.split(",")
    values = given if isinstance(given, list | tuple | range | np.ndarray) else [given]
    if not len(values):
        raise InputError(f"{key} needs at least one value")
    return tuple(dict.fromkeys(parse_value(key, value) for value in values))


def _parse_range(key: str, text: str) -> Range:
    first, second, *scale = (part.strip() for part in text.split(":"))
    low, high = parse_value(key, first), parse_value(key, second)
    if scale not in ([], ["log"]) or isinstance(low, bool | str) or not low < high:
        raise InputError(f"{key}={text} is not a range of numbers: write LOW:HIGH or LOW:HIGH:log")
    if scale and low <= 0:
        raise InputError(f"{key}={text}: a log range must start above 0")
    return Range(low, high, bool(scale))


@dataclass(frozen=True)
class Point:
    """A config. Two are equal when they would train alike."""

    identity: tuple[tuple[str, Value], ...]
    config: Mapping[str, Value] = field(compare=False)  # the axes that this config reads
    settings: Settings = field(compare=False, repr=False)

    def __str__(self) -> str:
        return " ".join(f"{key}={_show(value)}" for key, value in self.config.items())


def _show(value: Value) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value).lower()


@dataclass(frozen=True)
class Space:
    axes: Axes
    base: Mapping[str, Value] = field(default_factory=dict)  # what no axis overrides
    cell_options: Sequence[str] = ()

    @property
    def ranges(self) -> list[str]:
        return [key for key, axis in self.axes.items() if isinstance(axis, Range)]

    def point(self, values: Mapping[str, Value]) -> Point:
        given: dict[str, Any] = {**self.base, **values}
        settings = Settings(**given)
        read = [key for key in KEYS if key in values and settings.reads(key, self.cell_options)]
        identity = tuple(settings.identity(self.cell_options).items())
        return Point(identity, {key: getattr(settings, key) for key in read}, settings)

    @cached_property
    def grid(self) -> list[Point]:
        """Every distinct config. A range stands in by its two ends."""
        axes = [(a.low, a.high) if isinstance(a, Range) else a for a in self.axes.values()]
        if (size := math.prod(map(len, axes))) > LARGEST_GRID:
            raise InputError(f"a grid of {size:,} configs is over the limit of {LARGEST_GRID:,}")
        rows = itertools.product(*axes)
        return list(dict.fromkeys(self.point(dict(zip(self.axes, r, strict=True))) for r in rows))

    @cached_property
    def even_order(self) -> list[Point]:
        """The grid from its cheapest config on, such that every prefix covers the axes evenly."""
        # RandomState's stream is frozen, so that a study resumes alike under any numpy.
        points = [self.grid[k] for k in np.random.RandomState(0).permutation(len(self.grid))]
        levels = np.array([[str(p.config.get(key)) for key in self.axes] for p in points])
        crowding = np.zeros(len(points))
        order = [min(range(len(points)), key=lambda k: weight(points[k].settings, self))]
        while len(order) < min(len(points), _BALANCED_PREFIX):
            # The square balances pairs of values as well as single ones.
            crowding += (levels == levels[order[-1]]).sum(axis=1) ** 2
            crowding[order[-1]] = np.inf
            order.append(int(crowding.argmin()))
        return [points[k] for k in dict.fromkeys([*order, *range(len(points))])]


def weight(settings: Settings, space: Space) -> float:
    """A guess at an epoch's relative cost, which orders configs. Measurements scale it."""
    rank = settings.r if "r" in space.cell_options else 0
    parameters = settings.d * (300 + settings.d + 2 * rank + settings.s / 4)
    return (parameters + 20_000) * (1 + 12 / settings.bs)
