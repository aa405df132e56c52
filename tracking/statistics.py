"""Whether a difference is real, and what more tuning buys. Pure functions of arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

ALPHA = 0.05
REPLICATES = 1000
_BLOCK = 2_000_000  # resampling weights held at once


@dataclass(frozen=True)
class Comparison:
    """`model` less `best`, in points. The interval and p are corrected for `pairs` comparisons."""

    model: str
    best: str
    difference: float
    low: float
    high: float
    p: float
    pairs: int

    @property
    def significant(self) -> bool:
        return self.high < 0


def scores(metric: str, predictions: Array, targets: Array, weights: Array | None = None) -> Array:
    """Percentages [samples, runs] of predictions [runs, examples], weighted [samples, examples]."""
    weights = np.ones((1, len(targets))) if weights is None else weights
    weights = weights / weights.sum(axis=1, keepdims=True)
    if metric == "accuracy":
        return 100 * weights @ (predictions == targets).T
    x = (predictions - predictions.mean(axis=1, keepdims=True)).T
    y = (targets - targets.mean())[:, None]
    mean_x, mean_y = weights @ x, weights @ y
    covariance = weights @ (x * y) - mean_x * mean_y
    variances = (weights @ x**2 - mean_x**2) * (weights @ y**2 - mean_y**2)
    # A constant has no correlation with anything.
    return np.where(variances > 1e-20, 100 * covariance / np.sqrt(variances.clip(1e-20)), 0.0)


def compare_with_best(
    metric: str, predictions: Mapping[str, Array], targets: Array, replicates: int = REPLICATES
) -> list[Comparison]:
    """Each model's mean over its runs [runs, examples], two or more, against the highest mean.

    A bootstrap draws test examples, the same for all models, and each model's seeds. Five seeds
    are too few for its percentiles, so it gives the standard error and Student's t the interval.
    The best model is only known afterwards, so Bonferroni's correction counts every pair.
    """
    from scipy.special import stdtr, stdtrit  # slow to import, and `status` has no use for it

    observed = {name: scores(metric, runs, targets)[0] for name, runs in predictions.items()}
    means = _resampled_means(metric, predictions, targets, replicates)
    best = max(observed, key=lambda name: observed[name].mean())
    pairs = math.comb(len(observed), 2)
    widest = 100.0 if metric == "accuracy" else 200.0
    comparisons = []
    for name in observed:
        if name != best:
            error, freedom = _standard_error(
                means[name] - means[best], observed[name], observed[best]
            )
            gap = float(observed[name].mean() - observed[best].mean())
            reach = float(error * stdtrit(freedom, 1 - ALPHA / (2 * pairs)))
            p = 2 * stdtr(freedom, gap / error) if error else float(gap == 0)
            low, high = max(gap - reach, -widest), min(gap + reach, widest)
            comparisons.append(
                Comparison(name, best, gap, low, high, min(1.0, float(p * pairs)), pairs)
            )
    return comparisons


def expected_best(values: Sequence[float]) -> Array:
    """The expected best of k values drawn without replacement, for k = 1 to N.

    In ascending order that is the sum of v_i C(i-1, k-1) / C(N, k).
    """
    ordered = np.sort(np.asarray(values, float))
    count = len(ordered)
    below = np.arange(count)
    weights, expected = np.full(count, 1 / count), np.empty(count)
    for k in range(1, count + 1):
        expected[k - 1] = weights @ ordered
        # From k to k + 1 by the ratio, since the binomials themselves overflow.
        weights = weights * (below - k + 1).clip(0) * (k + 1) / (k * max(count - k, 1))
    return expected


def length_bins(lengths: NDArray[np.integer], most: int = 6, least: int = 30) -> list[range]:
    """Ranges of length with about equally many examples, `least` on average or more."""
    count = max(1, min(most, len(lengths) // least))
    tops = np.unique(np.quantile(lengths, np.arange(1, count + 1) / count, method="lower"))
    starts = [lengths.min(), *(tops[:-1] + 1)]
    return [range(start, top + 1) for start, top in zip(starts, tops, strict=True)]


def _resampled_means(
    metric: str, predictions: Mapping[str, Array], targets: Array, replicates: int
) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    examples = len(targets)
    rows = max(1, _BLOCK // examples)
    blocks: dict[str, list[Array]] = {name: [] for name in predictions}
    for start in range(0, replicates, rows):
        size = min(rows, replicates - start)
        drawn = rng.integers(examples, size=(size, examples)) + examples * np.arange(size)[:, None]
        weights = np.bincount(drawn.ravel(), minlength=size * examples).reshape(size, examples)
        for name, runs in predictions.items():
            by_run = scores(metric, runs, targets, weights.astype(float))
            seeds = rng.integers(len(runs), size=by_run.shape)
            blocks[name].append(np.take_along_axis(by_run, seeds, axis=1).mean(axis=1))
    return {name: np.concatenate(parts) for name, parts in blocks.items()}


def _standard_error(resampled: Array, *observed: Array) -> tuple[float, float]:
    """With its degrees of freedom, by Welch and Satterthwaite."""
    from_seeds = [(runs.var(ddof=1) / len(runs), len(runs)) for runs in observed]
    # Drawing n seeds from n shows only (n - 1) / n of their variance.
    variance = resampled.var(ddof=1) + sum(part / n for part, n in from_seeds)
    doubt = sum(part**2 / (n - 1) for part, n in from_seeds)
    # Two or three seeds often agree by luck, which the formula would take for certainty.
    counts = [n for _, n in from_seeds]
    most = sum(counts) - 2 if min(counts) < 4 else 1e6
    return math.sqrt(variance), min(variance**2 / doubt, most) if doubt else most
