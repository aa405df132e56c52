"""What each test example contributes to a score.

Every metric is a function of sums over the examples, so its value without each one of them takes
one pass. Calling scikit-learn once for each example would take minutes.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tracking.statistics.metrics import Array


def contributions(metric: str, predictions: NDArray, targets: NDArray) -> Array:
    """[examples], centred. Their variance over their number is the score's sampling variance."""
    without = left_out(metric, predictions, targets)
    return (len(targets) - 1) * (without.mean() - without)


def left_out(metric: str, predictions: NDArray, targets: NDArray) -> Array:
    """The score without each example in turn. Spearman's ρ keeps the ranks of the whole set."""
    if metric == "accuracy":
        return 100 * _others(predictions == targets)
    if metric == "mse":
        return _others((predictions - targets) ** 2)
    if metric == "pearson":
        return _correlation(predictions, targets)
    if metric == "spearman":
        from scipy.stats import rankdata

        return _correlation(rankdata(predictions), rankdata(targets))
    return _from_counts(metric, predictions, targets)


def _others(values: NDArray) -> Array:
    return (values.sum() - values) / (len(values) - 1)


def _correlation(x: NDArray, y: NDArray) -> Array:
    x, y = x - x.mean(dtype=float), y - y.mean(dtype=float)
    covariance = _others(x * y) - _others(x) * _others(y)
    variances = (_others(x**2) - _others(x) ** 2) * (_others(y**2) - _others(y) ** 2)
    return 100 * _ratio(covariance, np.sqrt(variances.clip(0)))


def _from_counts(metric: str, predictions: NDArray, targets: NDArray) -> Array:
    """Examples with the same answer and target count alike, so one of each kind is left out."""
    classes, codes = np.unique([predictions, targets], return_inverse=True)
    codes = codes.reshape(2, -1)
    size, count = len(classes), len(targets) - 1
    kinds, kind_of, members = np.unique(
        size * codes[0] + codes[1], return_inverse=True, return_counts=True
    )
    answer, target = (code[:, None] == np.arange(size) for code in divmod(kinds, size))
    answered, true, right = (members @ own - own for own in (answer, target, answer & target))
    if metric == "macro-f1":
        scores = _ratio(2 * right, answered + true).sum(1) / (answered + true > 0).sum(1)
    else:
        covariance = count * right.sum(1) - (answered * true).sum(1)
        spreads = [np.sqrt(count**2 - (totals**2).sum(1)) for totals in (answered, true)]
        scores = _ratio(covariance, spreads[0] * spreads[1])
    return 100 * scores[kind_of]


def _ratio(above: NDArray, below: NDArray) -> Array:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 1e-12)
