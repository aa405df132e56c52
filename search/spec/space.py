"""The configs that one row may try on one task."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cptree.errors import InputError
from search.spec.axes import LARGEST_GRID, Axes, Axis, Range, count, matches, parse_axis
from search.spec.conditions import When, holds, parents_first
from search.spec.values import Value, Values, canonical, write_start
from tracking import wording
from tracking.study.records import digest

__all__ = ["Axes", "Axis", "Config", "Profile", "Range", "Space", "Value", "Values", "parse_axis"]

_LARGEST_SAMPLE = 256
_BALANCED_PREFIX = 500  # Past this many configs, a shuffle is as even as anything.
_TYPICAL_BEST_EPOCH = 11  # the mean of the winners in docs/results


class Profile(NamedTuple):
    """What a model knows of a config before training it."""

    max_epochs: int
    grace: int = 1  # epochs before which a low score may be a plateau
    patience: int = 0  # epochs for which it goes on past its best, if that is known
    weight: float = 1.0  # an epoch's relative cost, which measurements scale
    cohort: Hashable = 0  # configs of one cohort make equal progress in an epoch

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
    config: Callable[[Values], Config]  # from a value for each active axis
    admits: Callable[[Config], bool] = lambda config: True
    declared: Space | None = None  # the whole space, where some axes have been left out
    when: When = field(default_factory=dict)  # What it says of other keys than `axes` is ignored.

    @cached_property
    def conditions(self) -> When:
        """The part of `when` that concerns these axes."""
        own = {key: parents for key, parents in self.when.items() if key in self.axes}
        return {key: {p: a for p, a in own[key].items() if p in self.axes} for key in own}

    @property
    def signature(self) -> str:
        """Tells whether a strategy's stored decisions were made on this space."""
        if self.declared:
            return self.declared.signature
        return digest(repr((self.axes, self.conditions) if self.conditions else self.axes))

    def active(self, values: Values) -> dict[str, Value]:
        """Without the axes whose conditions these values do not meet."""
        kept = dict(values)
        for key in self._order if self.conditions else ():
            if not holds(self.conditions.get(key, {}), kept):
                kept.pop(key, None)
        return kept

    def make(self, values: Values) -> Config:
        """From a value for each axis, active or not."""
        return self.config(self.active(values))

    def nearest(self, settings: Values) -> Config:
        """The config with these values, wherever the axes have them."""
        first = {key: values[0] for key, values in self.levels.items()}
        return self.make(first | self._own(settings))

    def start(self, values: Values) -> Config:
        """The config that a user gave in full. It may lie outside the space."""
        fixed = {key: levels[0] for key, levels in self.levels.items() if len(levels) == 1}
        given = fixed | dict(values) | self._own(values)
        lacking = [key for key in self.active(dict.fromkeys(self.axes) | given) if key not in given]
        if lacking:
            raise InputError(f"--start {write_start(values)!r} needs {', '.join(lacking)} too")
        return self.make({key: given[key] for key in (*self.axes, *given) if key in given})

    def contains(self, config: Config) -> bool:
        left_out = self.declared.axes.keys() - self.axes.keys() if self.declared else ()
        shown = {key: value for key, value in config.shown.items() if key not in left_out}
        return canonical(self.nearest(shown).shown) == canonical(shown) and self.admits(config)

    def without(self, keys: Collection[str]) -> Space:
        """These axes keep their first value and are not shown, unless others depend on them."""
        needed = parents_first((key for key in self.axes if key not in keys), self.conditions)
        fixed = {key: self.levels[key][0] for key in keys if key not in needed}
        first = {key: values[0] for key, values in self.levels.items()}

        def config(values: Values) -> Config:
            whole = self.make(first | dict(values) | fixed)
            return replace(whole, shown={k: v for k, v in whole.shown.items() if k not in fixed})

        axes = {key: axis for key, axis in self.axes.items() if key not in fixed}
        return Space(axes, config, self.admits, self.declared or self, self.when) if fixed else self

    @cached_property
    def size(self) -> float:
        """How many configs the axes and conditions make. A model may find some of them alike."""
        return self._count(self.axes)

    @property
    def ranges(self) -> list[str]:
        return [key for key, axis in self.axes.items() if isinstance(axis, Range)]

    @cached_property
    def levels(self) -> dict[str, tuple[Value, ...]]:
        """Each axis's values. A range stands in by its two ends, and the values beside it."""
        return {key: _levels(axis) for key, axis in self.axes.items()}

    @cached_property
    def grid(self) -> list[Config]:
        """Every distinct config."""
        if (size := self._count(self.levels)) > LARGEST_GRID:
            raise InputError(
                f"a grid of {size:,} configs is over the limit of {LARGEST_GRID:,}: "
                "--search auto takes any size"
            )
        rows: list[Values] = [{}]
        for key in self._order:
            rows = [longer for row in rows for longer in self._extended(row, key)]
        return self._configs({key: row[key] for key in self.axes if key in row} for row in rows)

    @cached_property
    def sample(self) -> list[Config]:
        """The grid if it is small, and otherwise its two corners and some draws from it."""
        if self._count(self.levels) <= _LARGEST_SAMPLE:
            return self.grid
        levels, draw = self.levels.items(), random.Random(0).choice
        rows = [{key: values[end] for key, values in levels} for end in (0, -1)]
        rows += [{key: draw(values) for key, values in levels} for _ in range(_LARGEST_SAMPLE)]
        return self._configs(map(self.active, rows))

    @cached_property
    def even_order(self) -> list[Config]:
        """The grid from its cheapest config on, such that every prefix covers the axes evenly."""
        # RandomState's stream is frozen, so that a study resumes alike under any numpy.
        configs = [self.grid[k] for k in np.random.RandomState(0).permutation(len(self.grid))]
        names = ([str(config.shown.get(key)) for config in configs] for key in self.axes)
        codes = [np.unique(axis, return_inverse=True)[1].astype(np.int32) for axis in names]
        crowding = np.zeros(len(configs))
        order = [min(range(len(configs)), key=lambda k: configs[k].profile.weight)]
        while len(order) < min(len(configs), _BALANCED_PREFIX):
            # The square balances pairs of values as well as single ones.
            crowding += sum(axis == axis[order[-1]] for axis in codes) ** 2
            crowding[order[-1]] = np.inf
            order.append(int(crowding.argmin()))
        return [configs[k] for k in dict.fromkeys([*order, *range(len(configs))])]

    @cached_property
    def _order(self) -> list[str]:
        return parents_first(self.axes, self.conditions)

    def _own(self, values: Values) -> dict[str, Value]:
        """Those that the axes have, in the axes' own form."""
        found = {key: matches(self.axes.get(key, ()), value) for key, value in values.items()}
        return {key: forms[0] for key, forms in found.items() if forms}

    def _extended(self, row: Values, key: str) -> list[Values]:
        if not holds(self.conditions.get(key, {}), row):
            return [row]
        return [{**row, key: value} for value in self.levels[key]]

    def _count(self, axes: Axes) -> float:
        """Axis by axis, it counts the partial configs that switch off the same later axes."""
        ways: dict[frozenset[str], float] = {frozenset(): 1}
        for key in self._order:
            children = {child: p[key] for child, p in self.conditions.items() if key in p}
            effects, before, ways = _effects(axes[key], children), ways, {}
            for off, number in before.items():
                for more, values in ({frozenset(children): 1} if key in off else effects).items():
                    later = off - {key} | more
                    ways[later] = ways.get(later, 0) + number * values
        return sum(ways.values())

    def _configs(self, rows: Iterable[Values]) -> list[Config]:
        return list(filter(self.admits, dict.fromkeys(map(self.config, rows))))


def _levels(axis: Axis) -> tuple[Value, ...]:
    if not isinstance(axis, Range):
        return axis
    ends = axis.low, axis.high
    return *ends, *(value for value in axis.beside if not matches(ends, value))


def _effects(axis: Axis, children: Axes) -> dict[frozenset[str], float]:
    """How many of a parent's values switch off each set of its children."""
    if not children or count(axis) > LARGEST_GRID:
        return {frozenset(): count(axis)}
    if isinstance(axis, Range):
        outside = (value for value in axis.beside if not axis.spans(value))
        axis = (*range(int(axis.low), int(axis.high) + 1), *outside)
    return dict(
        Counter(
            frozenset(child for child, allowed in children.items() if not matches(allowed, value))
            for value in axis
        )
    )
