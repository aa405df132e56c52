"""Tables of other shapes, made from a recorded one. Each is the same whenever it is made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from replay_tables import Table

_FEW = 150  # configs


def few(table: Table) -> Table:
    """A small sample of its configs or, of a grid, at most three values of each axis."""
    random = np.random.default_rng(0)
    if table.configs is not None and table.test is not None:
        kept = random.permutation(len(table.configs))[:_FEW]
        table = replace(table, configs=table.configs[kept], test=table.test[kept])
    else:
        sizes = [len(values) for values in table.axes.values()]
        levels = [np.sort(random.permutation(size)[:3]) for size in sizes]
        kept = np.arange(len(table.epochs)).reshape(sizes)[np.ix_(*levels)].ravel()
        pairs = zip(table.axes.items(), levels, strict=True)
        table = replace(table, axes={key: tuple(v[k] for k in some) for (key, v), some in pairs})
    return replace(table, validation=table.validation[kept], epochs=table.epochs[kept])


def noisy(table: Table) -> Table:
    """Seeds and epochs each add noise, half as large as the lead of the best over the median."""
    random, size = np.random.default_rng(0), _lead(table) / 2
    luck = random.normal(0, size, (*table.epochs.shape, 1))
    growth = np.sqrt(np.linspace(0, 1, table.validation.shape[2] + 1)[1:])
    noise = luck * growth + random.normal(0, size / 2, table.validation.shape)
    return replace(table, validation=table.validation + noise)


def dead(table: Table) -> Table:
    """Three configs in four, those farthest from the best, learn nothing."""
    distances = _distances(table, _best(table))
    lost = distances > np.quantile(distances, 0.25)
    floor = np.nanquantile(table.validation[..., 0], 0.25)
    flat = floor + np.random.default_rng(0).normal(0, _lead(table) / 100, table.validation.shape)
    return _changed(table, lambda scores: np.where(lost[:, None, None], flat + 0 * scores, scores))


def far(table: Table) -> Table:
    """A second, higher hill rises around a middling config that lies far from the best."""
    means = table.bests.mean(axis=1)
    top = int(np.where(means >= np.median(means), _distances(table, _best(table)), 0).argmax())
    distances = _distances(table, top)
    hill = np.exp(-((distances / np.quantile(distances, 0.05)) ** 4))
    height = means.max() + _lead(table) / 2 - means[top]
    return _changed(table, lambda scores: scores + height * hill[:, None, None])


def late(table: Table) -> Table:
    """The third of the configs nearest to the best sit on a plateau for a quarter of a training."""
    distances = _distances(table, _best(table))
    waits = np.where(distances <= np.quantile(distances, 1 / 3), round(table.length / 4), 0)
    floor = np.nanquantile(table.validation[..., 0], 0.25)

    def delayed(scores: np.ndarray) -> np.ndarray:
        epochs = np.arange(scores.shape[2])
        return np.where(epochs < waits[:, None, None], np.minimum(scores, floor), scores)

    return _changed(table, delayed)


SHAPES = {shape.__name__: shape for shape in (few, noisy, dead, far, late)}


def reshaped(table: Table, shape: str) -> Table:
    return replace(SHAPES[shape](table), name=f"{table.name}, {shape}")


def _changed(table: Table, change: Callable[[np.ndarray], np.ndarray]) -> Table:
    test = None if table.test is None else change(table.test[:, None])[:, 0]
    return replace(table, validation=change(table.validation), test=test)


def _best(table: Table) -> int:
    return int(table.bests.mean(axis=1).argmax())


def _lead(table: Table) -> float:
    means = table.bests.mean(axis=1)
    return float(means.max() - np.median(means))


def _distances(table: Table, config: int) -> np.ndarray:
    if table.configs is None:
        sizes = np.array([len(values) for values in table.axes.values()])
        places = np.indices(sizes).reshape(len(sizes), -1).T / np.maximum(sizes - 1, 1)
    else:
        places = table.places(table.configs)
    return np.linalg.norm(places - places[config], axis=1)
