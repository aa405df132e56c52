"""Recorded trainings, from an .npz file or from a study that holds whole grids.

A file has `axes`, as JSON, and `validation`, of which higher is better and NaN means diverged:

a grid      axes: each name with its values.  validation: [*axes, seed] or [*axes, seed, epoch].
            Optional: `epochs` [*axes, seed] where trials stop early, and their `grace`.
a sample    axes: the names.  configs: [config, axis].  validation and test: [config, epoch].
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from search.spec.space import Axes, Config, Profile, Range, Space, Values
from tracking.study import selection
from tracking.study.folder import Study

SEARCH_SEEDS = 3


@dataclass(frozen=True)
class Listed(Space):
    """A space whose configs are at hand, since listing them anew would take most of a replay."""

    recorded: Sequence[Config] = ()
    evenly: Callable[[], np.ndarray] | None = None  # indices into `recorded`
    size = property(lambda self: len(self.recorded))
    grid = property(lambda self: self.recorded)

    @cached_property
    def even_order(self) -> list[Config]:
        if not self.evenly:
            return super().even_order
        return [self.recorded[k] for k in self.evenly().tolist()]


@dataclass(frozen=True)
class Table:
    name: str
    axes: Axes
    validation: np.ndarray  # [config, seed, epoch]
    epochs: np.ndarray  # [config, seed]: a diverged trial's last one is NaN
    grace: int = 1
    configs: np.ndarray | None = None  # [config, axis], of a sample
    test: np.ndarray | None = None  # [config, epoch]

    @cached_property
    def bests(self) -> np.ndarray:
        return np.nan_to_num(np.fmax.reduce(self.validation, axis=2), nan=-np.inf)

    @cached_property
    def length(self) -> float:
        """The mean epochs of a training that did not diverge."""
        last = np.take_along_axis(self.validation, self.epochs[..., None] - 1, axis=2)[..., 0]
        return float(self.epochs[~np.isnan(last)].mean())

    @property
    def seeds(self) -> int:
        """That a search sees. At least one more judges its pick, unless there are test scores."""
        return max(min(SEARCH_SEEDS, self.validation.shape[1] - 1), 1)

    def regret(self, pick: int | None, seeds: np.ndarray) -> float:
        """What the whole table's pick scores, less this one. No pick counts as the worst."""
        seen, unseen = seeds[: self.seeds], seeds[self.seeds :]
        if self.test is None:
            scores = self.bests[:, unseen if len(unseen) else seen].mean(axis=1)
        else:
            best = np.nan_to_num(self.validation[:, 0], nan=-np.inf).argmax(axis=1)
            scores = self.test[np.arange(len(best)), best]
        worst = scores[np.isfinite(scores)].min()
        scores = np.where(np.isfinite(scores), scores, worst)
        whole = scores[self.bests[:, seen].mean(axis=1).argmax()]
        return float(whole - (worst if pick is None else scores[pick]))

    def space(self, random: np.random.Generator) -> Space:
        """In an order of its own, on which some strategies' draws depend."""
        configs = self._configs
        if self.configs is not None:
            places = self.places(self.configs)

            def nearest(values: Values) -> Config:
                """Any config stands for the nearest recorded one."""
                wanted = self.places(np.array([[values[key] for key in self.axes]]))
                return configs[((places - wanted) ** 2).sum(axis=1).argmin()]

            shuffled = [configs[k] for k in random.permutation(len(configs))]
            return Listed(self.axes, nearest, recorded=shuffled)
        orders = [random.permutation(len(values)) for values in self.axes.values()]
        pairs = zip(self.axes.items(), orders, strict=True)
        axes = {key: tuple(values[k] for k in order) for (key, values), order in pairs}
        indices = np.arange(len(configs)).reshape(list(map(len, orders)))[np.ix_(*orders)]
        shuffled = [configs[k] for k in indices.ravel().tolist()]
        return Listed(axes, self._on_grid, recorded=shuffled, evenly=lambda: self._evenly)

    @cached_property
    def _configs(self) -> list[Config]:
        profile = Profile(self.validation.shape[2], self.grace)
        rows = product(*self.axes.values()) if self.configs is None else self.configs.tolist()
        named = enumerate(dict(zip(self.axes, row, strict=True)) for row in rows)
        return [
            Config((("config", k),), values, {**values, "#": k}, profile) for k, values in named
        ]

    @cached_property
    def _evenly(self) -> np.ndarray:
        """A grid's even order depends on its values' places, and not on the values."""
        return np.array([c.settings["#"] for c in Space(self.axes, self._on_grid).even_order])

    def _on_grid(self, values: Values) -> Config:
        index = 0
        for key, axis in self.axes.items():
            index = index * len(axis) + axis.index(values[key])
        return self._configs[index]

    def places(self, configs: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [
                np.log(x / a.low) / math.log(a.high / a.low) if a.log else x / (a.high - a.low)
                for x, a in zip(configs.T, self.axes.values(), strict=True)
            ]
        )


def read(path: Path) -> list[Table]:
    if path.is_dir():
        return list(_whole_grids(path))
    arrays = dict(np.load(path))
    axes, validation = json.loads(str(arrays["axes"])), arrays["validation"]
    if "configs" in arrays:
        axes = dict(zip(axes, map(_range, arrays["configs"].T), strict=True))
        validation = validation[:, None]
    else:
        axes = {key: tuple(values) for key, values in axes.items()}
        shape = validation.shape
        validation = validation.reshape(math.prod(shape[: len(axes)]), shape[len(axes)], -1)
    lost = np.isnan(validation)
    epochs = np.where(lost.any(axis=2), lost.argmax(axis=2) + 1, validation.shape[2])
    epochs = arrays.get("epochs", epochs).reshape(epochs.shape)
    extras = int(arrays.get("grace", 1)), arrays.get("configs"), arrays.get("test")
    return [Table(path.stem, axes, validation, epochs, *extras)]


def _range(values: np.ndarray) -> Range:
    """On a log scale, if that spreads the values more evenly."""
    low, high, middle = float(values.min()), float(values.max()), float(np.median(values))
    return Range(low, high, low > 0 and middle < (math.sqrt(low * high) + (low + high) / 2) / 2)


def _whole_grids(folder: Path) -> Iterator[Table]:
    snapshot = Study.existing(folder).read()
    for plan in snapshot.plans:
        groups = selection.groups(plan, snapshot.records)
        keys = dict.fromkeys(key for group in groups for key in group.config)
        axes = {key: tuple(dict.fromkeys(g.config.get(key) for g in groups)) for key in keys}
        ended = all(sum(r.finished or r.failed for r in g.records) == g.planned for g in groups)
        if not (groups and ended) or len(groups) != math.prod(map(len, axes.values())):
            continue
        groups.sort(key=lambda g: [values.index(g.config.get(key)) for key, values in axes.items()])
        epochs = np.array([[len(r.curve) + r.failed for r in group.records] for group in groups])
        validation = np.full((*epochs.shape, epochs.max()), np.nan)
        for config, group in enumerate(groups):
            for seed, record in enumerate(group.records):
                validation[config, seed, : len(record.curve)] = record.curve
        yield Table(" ".join(plan.key), axes, -validation if plan.minimize else validation, epochs)
