"""Which axes a score depends on. Pure functions of configs and their scores.

A Gaussian process predicts each config's rank from all the other configs, once with every axis and
once without one. That axis's importance is the growth of the squared error, as a share of the
ranks' variance. So an axis earns nothing for what the others can explain, although a strategy
tries its good values together with theirs. The interval comes from the spread over the configs.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from tracking.statistics.metrics import Array
from tracking.statistics.significance import ALPHA

_FEWEST_CONFIGS, _CONFIGS_FOR_AN_AXIS, _MOST_CONFIGS = 20, 4, 200
_WEIGHTS, _NOISES = (0, 0.01, 0.05, 0.25, 1), (0.003, 0.02, 0.1, 0.5, 2, 10)
_REACH = 0.3  # of a value's influence, as a share of all the values in their order


class Share(NamedTuple):
    share: float
    low: float
    high: float


def importance(
    configs: Sequence[Mapping[str, Any]], merits: Sequence[float]
) -> dict[str, Share | None]:
    """For each axis that varies, or None if it has no clear effect. Empty with too few configs."""
    kept = np.random.default_rng(0).permutation(len(configs))[:_MOST_CONFIGS]
    configs, target = [configs[n] for n in kept], np.array(merits)[kept]
    axes = sorted({axis for config in configs for axis in config})
    likeness = {axis: own for axis in axes if (own := _likeness(configs, axis)).any()}
    enough = len(configs) >= max(_FEWEST_CONFIGS, _CONFIGS_FOR_AN_AXIS * len(likeness))
    if not (enough and likeness and len(set(target)) > 1):
        return {}
    target = scipy.stats.zscore(scipy.stats.rankdata(target))
    weights = dict.fromkeys(likeness, _WEIGHTS[-2])
    for axis in [*likeness, *likeness]:
        fits = {w: _fit(likeness, weights | {axis: w}, target)[0] for w in _WEIGHTS}
        weights[axis] = max(fits, key=fits.__getitem__)
    _, errors = _fit(likeness, weights, target)
    reach = -scipy.special.stdtrit(len(target) - 1, ALPHA / 2 / len(likeness))
    found: dict[str, Share | None] = {}
    for axis in likeness:
        growth = _fit(likeness, weights | {axis: 0}, target)[1] - errors
        ends = growth.mean() + reach * scipy.stats.sem(growth) * np.array([0, -1, 1])
        share = Share(*ends.clip(0, 1).round(3).tolist())
        found[axis] = share if share.low > 0 else None
    return found


def _likeness(configs: Sequence[Mapping[str, Any]], axis: str) -> Array:
    """[configs, configs]. It is centred, and zero for a config that lacks the axis."""
    having = [n for n, config in enumerate(configs) if axis in config]
    values = [configs[n][axis] for n in having]
    texts = np.array([json.dumps(value) for value in values])
    alike = (texts[:, None] == texts).astype(float)
    if numbers := [n for n, value in enumerate(values) if type(value) in (int, float)]:
        places = scipy.stats.rankdata([values[n] for n in numbers], "dense")
        gaps = (places[:, None] - places) / places.max()
        alike[np.ix_(numbers, numbers)] = np.exp(-0.5 * (gaps / _REACH) ** 2)
    alike -= alike.mean(axis=0)
    found = np.zeros((len(configs), len(configs)))
    found[np.ix_(having, having)] = alike - alike.mean(axis=1, keepdims=True)
    return found


def _fit(
    likeness: Mapping[str, Array], weights: Mapping[str, float], target: Array
) -> tuple[float, Array]:
    """The log likelihood, and each config's squared error when it is left out."""
    kernel = math.prod(1 + weights[axis] * own for axis, own in likeness.items())
    spectrum, basis = np.linalg.eigh(kernel)
    projected, spectra = basis.T @ target, spectrum + np.array(_NOISES)[:, None]
    # The kernel's scale has a best value in closed form.
    likelihoods = -len(target) * np.log((projected**2 / spectra).sum(1)) - np.log(spectra).sum(1)
    best = spectra[likelihoods.argmax()]
    errors = basis @ (projected / best) / (basis**2 @ (1 / best))
    return likelihoods.max() / 2, errors**2
