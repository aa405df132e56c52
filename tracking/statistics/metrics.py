"""The metrics that can select a winner and fill a table, as scikit-learn and scipy compute them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    label: str  # in captions and on axes
    score: Callable[[Array, Array], float]  # of predictions and targets
    for_classes: bool
    bounds: tuple[float, float]
    minimize: bool = False


# Both libraries take a second to import, so each function does that when it is first called.


def _accuracy(predictions: Array, targets: Array) -> float:
    from sklearn.metrics import accuracy_score

    return 100 * int(accuracy_score(targets, predictions, normalize=False)) / len(targets)


def _macro_f1(predictions: Array, targets: Array) -> float:
    from sklearn.metrics import f1_score

    return 100 * float(f1_score(targets, predictions, average="macro", zero_division=0))


def _mcc(predictions: Array, targets: Array) -> float:
    """scikit-learn's makes a matrix of all classes, too large where answers are free text."""
    classes, codes = np.unique([predictions, targets], return_inverse=True)
    answers, truths = codes.reshape(2, -1)
    answered, true = (
        np.bincount(c, minlength=len(classes)).astype(float) for c in (answers, truths)
    )
    count = float(len(targets))
    spread = np.sqrt((count**2 - true @ true) * (count**2 - answered @ answered))
    covariance = count * (answers == truths).sum() - answered @ true
    return 100 * float(covariance / spread) if spread else 0.0


def _correlation(measure: str, predictions: Array, targets: Array) -> float:
    """A constant has no correlation with anything, and scores 0."""
    from scipy import stats

    if np.ptp(predictions) == 0 or np.ptp(targets) == 0:
        return 0.0
    with warnings.catch_warnings(action="ignore"):  # of nearly constant input
        return 100 * float(getattr(stats, measure)(predictions, targets).statistic)


_pearson, _spearman = partial(_correlation, "pearsonr"), partial(_correlation, "spearmanr")


def _mse(predictions: Array, targets: Array) -> float:
    from sklearn.metrics import mean_squared_error

    return float(mean_squared_error(targets, predictions))


METRICS: Mapping[str, Metric] = {
    "accuracy": Metric("accuracy", _accuracy, True, (0, 100)),
    "macro-f1": Metric("macro-F1", _macro_f1, True, (0, 100)),
    "mcc": Metric("MCC × 100", _mcc, True, (-100, 100)),
    "pearson": Metric("Pearson's r × 100", _pearson, False, (-100, 100)),
    "spearman": Metric("Spearman's ρ × 100", _spearman, False, (-100, 100)),
    "mse": Metric("mean squared error", _mse, False, (0, np.inf), minimize=True),
}
"""Every score is a percentage, but for the mean squared error."""
