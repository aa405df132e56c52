"""The configs that one row may try on one task."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cptree.errors import InputError
from tracking import wording
from tracking.study.records import digest

Value = bool | int | float | str
Values = Mapping[str, Value]

LARGEST_GRID = 100_000
_LARGEST_SAMPLE = 256
_BALANCED_PREFIX = 500  # Past this many configs, a shuffle is as even as anything.
_TYPICAL_BEST_EPOCH = 8


@dataclass(frozen=True)
class Range:
    """Of whole numbers, if both ends are."""

    low: float
    high: float
    log: bool = False

    def __str__(self) -> str:
        return f"{self.low}:{self.high}{':log' if self.log else ''}"

    def __contains__(self, value: object) -> bool:
        return isinstance(value, type(self.low)) and self.low <= value <= self.high


Axis = tuple[Value, ...] | Range
Axes = Mapping[str, Axis]


def parse_axis(key: str, given: Any) -> Axis:
    """From text such as "1,2" or "1e-4:1e-2:log", from one value, or from a list of values."""
    if isinstance(given, str):
        parts = [_read(part) for part in given.split(":")]
        if len(parts) > 1 and not any(isinstance(end, bool | str) for end in parts[:2]):
            return _range(key, given, *parts)
        if "," in given and given.strip().startswith(("[", "(")):
            raise InputError(f"{key}={given}: write values with commas alone, as in {key}=1,2")
        given = [_read(part) for part in given.split(",")]
    listed = given if isinstance(given, list | tuple | range | np.ndarray) else [given]
    values = [value.item() if isinstance(value, np.generic) else value for value in listed]
    if not values:
        raise InputError(f"{key} needs at least one value")
    for value in values:
        if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"{key} takes numbers, booleans or strings, not {value!r:.60}")
    return tuple({repr(value): value for value in values}.values())  # 1 is not 1.0


def _read(text: str) -> Value:
    """A number or boolean where the text spells one plainly, so that "007" stays text."""
    text = text.strip()
    with contextlib.suppress(ValueError):
        return int(text) if str(int(text)) == text else text
    with contextlib.suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else text
    return {"true": True, "false": False}.get(text.lower(), text)


def _range(key: str, text: str, low: Any, high: Any, *scale: Value) -> Range:
    if scale not in ((), ("log",)) or not low < high:
        raise InputError(f"{key}={text} is not a range of numbers: write LOW:HIGH or LOW:HIGH:log")
    if scale and low <= 0:
        raise InputError(f"{key}={text}: a log range must start above 0")
    kind = int if isinstance(low + high, int) else float
    return Range(kind(low), kind(high), bool(scale))


class Profile(NamedTuple):
    """What a model knows of a config before training it."""

    max_epochs: int
    grace: int = 1  # epochs before which a low score may be a plateau
    patience: int = 0  # epochs for which it goes on past its best, if that is known
    weight: float = 1.0  # an epoch's relative cost, which measurements scale
    cohort: Value = 0  # configs of one cohort make equal progress in an epoch

    @property
    def epochs(self) -> float:
        """A guess at a whole trial's length."""
        guess = max(self.grace, _TYPICAL_BEST_EPOCH) + self.patience if self.patience else 1
        return min(guess, self.max_epochs)


@dataclass(frozen=True, eq=False)
class Config:
    """A config. Two are equal when they would train alike."""

    identity: tuple[tuple[str, Any], ...]  # names its trials
    shown: Values  # the axes that it reads, for display
    settings: Values = field(repr=False)  # all that its training function gets
    profile: Profile = field(repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> str:
        return repr(self.identity)

    def __str__(self) -> str:
        shown = " ".join(f"{key}={wording.value(value)}" for key, value in self.shown.items())
        return shown or "no settings"


@dataclass(frozen=True)
class Space:
    axes: Axes
    config: Callable[[Values], Config]  # from a value for each axis
    admits: Callable[[Config], bool] = lambda config: True
    declared: Axes | None = None  # all its axes, where some have been left out

    @property
    def signature(self) -> str:
        """Tells whether a strategy's stored decisions were made on this space."""
        return digest(repr(self.axes if self.declared is None else self.declared))

    def without(self, keys: Collection[str]) -> Space:
        """These axes keep their first value, and its configs do not show them."""
        fixed = {key: self.levels[key][0] for key in keys}

        def config(values: Values) -> Config:
            whole = self.config({key: {**values, **fixed}[key] for key in self.axes})
            return replace(whole, shown={k: v for k, v in whole.shown.items() if k not in fixed})

        axes = {key: axis for key, axis in self.axes.items() if key not in fixed}
        return Space(axes, config, self.admits, self.axes) if fixed else self

    @property
    def size(self) -> float:
        """At most so many configs, without listing them."""
        return math.prod(math.inf if isinstance(a, Range) else len(a) for a in self.axes.values())

    @property
    def ranges(self) -> list[str]:
        return [key for key, axis in self.axes.items() if isinstance(axis, Range)]

    @property
    def levels(self) -> dict[str, tuple[Value, ...]]:
        """Each axis's values. A range stands in by its two ends."""
        return {k: (a.low, a.high) if isinstance(a, Range) else a for k, a in self.axes.items()}

    @cached_property
    def grid(self) -> list[Config]:
        """Every distinct config."""
        if (size := math.prod(map(len, self.levels.values()))) > LARGEST_GRID:
            raise InputError(
                f"a grid of {size:,} configs is over the limit of {LARGEST_GRID:,}: "
                "--search auto takes any size"
            )
        return self._configs(itertools.product(*self.levels.values()))

    @cached_property
    def sample(self) -> list[Config]:
        """The grid if it is small, and otherwise its two corners and some draws from it."""
        levels, draw = list(self.levels.values()), random.Random(0).choice
        if math.prod(map(len, levels)) <= _LARGEST_SAMPLE:
            return self.grid
        corners = [[values[end] for values in levels] for end in (0, -1)]
        return self._configs(corners + [list(map(draw, levels)) for _ in range(_LARGEST_SAMPLE)])

    @cached_property
    def even_order(self) -> list[Config]:
        """The grid from its cheapest config on, such that every prefix covers the axes evenly."""
        # RandomState's stream is frozen, so that a study resumes alike under any numpy.
        configs = [self.grid[k] for k in np.random.RandomState(0).permutation(len(self.grid))]
        levels = np.array([[str(p.shown.get(key)) for key in self.axes] for p in configs])
        crowding = np.zeros(len(configs))
        order = [min(range(len(configs)), key=lambda k: configs[k].profile.weight)]
        while len(order) < min(len(configs), _BALANCED_PREFIX):
            # The square balances pairs of values as well as single ones.
            crowding += (levels == levels[order[-1]]).sum(axis=1) ** 2
            crowding[order[-1]] = np.inf
            order.append(int(crowding.argmin()))
        return [configs[k] for k in dict.fromkeys([*order, *range(len(configs))])]

    def nearest(self, settings: Values) -> Config:
        """The config with these values, wherever the axes have them."""
        first = {key: values[0] for key, values in self.levels.items()}
        return self.config(first | {k: v for k, v in settings.items() if v in self.axes.get(k, ())})

    def _configs(self, rows: Any) -> list[Config]:
        configs = (self.config(dict(zip(self.axes, row, strict=True))) for row in rows)
        return list(filter(self.admits, dict.fromkeys(configs)))
