"""Which axes a score depends on. Pure functions of configs and their scores.

The score is modelled as a sum of curves, one for each axis and each pair of axes, plus noise. Each
axis has a weight, which is zero with prior probability 1/2. An axis's share is the part of the
score's variance over the whole space that involves it, as in a functional ANOVA. Its interval
comes from draws of the posterior, so it is wide where the configs cannot tell two axes apart.
benchmarks/significance.py measures how often an idle axis is credited.
"""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from tracking.statistics.metrics import Array
from tracking.statistics.significance import ALPHA

MOST_LEVELS = 7  # an axis with more numbers than this counts as continuous
_FEWEST_CONFIGS, _CONFIGS_FOR_AN_AXIS, _MOST_CONFIGS = 20, 4, 120
_WEIGHTS = np.array([*[0.0] * 7, *np.geomspace(1e-3, 1, 7)])
_NOISES = np.geomspace(1e-5, 1, len(_WEIGHTS))
_MISFIT = 0.15  # of a config's distance from the best: poor configs are erratic, and few
_WAVES, _WARM_UP, _DRAWS = 10, 50, 300


class Share(NamedTuple):
    share: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        return self.low > 0


def importance(
    configs: Sequence[Mapping[str, Any]], merits: Sequence[float], log: Collection[str] = ()
) -> dict[str, Share]:
    """For each axis that varies; empty with too few configs. Those in `log` have that scale."""
    rng = np.random.default_rng(0)
    kept = rng.permutation(len(configs))[:_MOST_CONFIGS]
    configs, scores = [configs[n] for n in kept], np.array(merits)[kept]
    names = sorted({axis for config in configs for axis in config})
    curves = {axis: own for axis in names if (own := _curves(configs, axis, axis in log))}
    enough = len(configs) >= max(_FEWEST_CONFIGS, _CONFIGS_FOR_AN_AXIS * len(curves))
    if not (enough and curves and len(set(scores) - {-math.inf}) > 1):
        return {}
    gaps = scores.max() - scores.clip(scores[scores > -math.inf].min())
    target = np.arcsinh(gaps / np.quantile(gaps[gaps > 0], 0.9))  # It tames the outliers.
    draws = list(_shares(list(curves.values()), target, rng))
    ends = np.quantile(draws, [0.5, ALPHA / 2, 1 - ALPHA / 2], axis=0, method="lower")
    return {
        axis: Share(*(float(f"{end:.3g}") for end in own))
        for axis, own in zip(curves, ends.T, strict=True)
    }


def _curves(
    configs: Sequence[Mapping[str, Any]], axis: str, log: bool
) -> tuple[Array, Array] | None:
    """[configs, curves] of cosines over the axis, which are zero where it is inactive, and each
    curve's variance over the space."""
    having = [n for n, config in enumerate(configs) if axis in config]
    values = [configs[n][axis] for n in having]
    texts = np.array([json.dumps(value) for value in values])
    if len(set(texts)) < 2:
        return None
    scaled = np.array([type(v) in (int, float) and (v > 0 or not log) for v in values])
    numbers = np.array([value for value, own in zip(values, scaled, strict=True) if own], float)
    if len(set(numbers)) > MOST_LEVELS:
        numbers, waves = np.log(numbers) if log else numbers, np.arange(1, _WAVES + 1)
        places, sizes = (numbers - numbers.min()) / np.ptp(numbers), waves**-1.5
    else:
        ordered = scaled.all()
        levels, places = np.unique(numbers if ordered else texts, return_inverse=True)
        places, waves = (places + 0.5) / len(levels), np.arange(1, len(levels))
        sizes, scaled[:] = 1 / waves if ordered else np.full(len(waves), len(waves) ** -0.5), True
    beside = np.unique(texts[~scaled])  # such as None, beside a range
    found = np.zeros((len(configs), len(waves) + len(beside)))
    cosines = math.sqrt(2) * np.cos(math.pi * places[:, None] * waves)
    found[np.array(having)[scaled], : len(waves)] = sizes * cosines
    found[having, len(waves) :] = texts[:, None] == beside
    spread = (texts[:, None] == beside).var(axis=0)
    return found, np.array([*sizes**2, *spread]) * len(having) / len(configs)


def _shares(
    curves: Sequence[tuple[Array, Array]], target: Array, rng: np.random.Generator
) -> Iterator[Array]:
    """Draws of the posterior: the weights by Metropolis, and the curves by Matheron's rule."""
    features, variances = (np.concatenate(part, axis=-1) for part in zip(*curves, strict=True))
    owner = np.repeat(range(len(curves)), [len(own) for _, own in curves])
    kernels, paired = np.array([own @ own.T for own, _ in curves]), owner[:, None] < owner
    squares = kernels**2

    def factor(weights: Array, noise: float) -> Array:
        single = np.tensordot(weights, kernels, 1)
        pairs = (single**2 - np.tensordot(weights**2, squares, 1)) / 2
        kernel = 1 + single + pairs + np.diag(noise + (_MISFIT * target) ** 2)
        return scipy.linalg.cholesky(kernel, lower=True, check_finite=False)

    @cache
    def likelihood(state: tuple[float, ...]) -> float:
        lower = factor(np.array(state[1:]), state[0])
        white = scipy.linalg.solve_triangular(lower, target, lower=True, check_finite=False)
        return float(-white @ white / 2 - np.log(lower.diagonal()).sum())

    state = (0.01,) * (1 + len(curves))
    for sweep in range(_WARM_UP + _DRAWS):
        for place, pick in enumerate(rng.integers(len(_WEIGHTS), size=len(state))):
            other = (*state[:place], (_WEIGHTS if place else _NOISES)[pick], *state[place + 1 :])
            state = other if likelihood(state) - likelihood(other) < rng.exponential() else state
        if sweep < _WARM_UP:
            continue
        noise, weights = state[0], np.array(state[1:])
        own, size = features * np.sqrt(weights[owner]), variances * weights[owner]
        single, pairs = rng.normal(size=len(owner)), rng.normal(size=paired.shape) * paired
        drawn = rng.normal() + own @ single + (own @ pairs * own).sum(axis=1)
        drawn += rng.normal(0, np.sqrt(noise + (_MISFIT * target) ** 2))
        pull = scipy.linalg.cho_solve((factor(weights, noise), True), target - drawn)
        single = size * (single + pull @ own) ** 2
        pairs = np.outer(size, size) * (pairs + (own.T * pull) @ own * paired) ** 2
        involved = np.bincount(owner, single + pairs.sum(axis=0) + pairs.sum(axis=1))
        yield involved / (single.sum() + pairs.sum() + noise)
