"""Gaussian processes for the stages of a training, which share a length for each axis.

A trial's score after a stage, less its score before, is the sum of

    a constant, and a multiple of the score before       how far an early lead lasts
    a smooth function of the config (Matérn 5/2)         what its neighbours tell
    a term of the config's own
    a term of the repeat's own                           a fold can be harder than another
    noise                                                the seed's luck

A trial that has passed a stage has passed all before it, so the stages can be fitted one by one
(Kennedy and O'Hagan's model), and training only the best further biases none of them.
Optuna's process needs torch, and scikit-learn's has no priors, which a stage of three trials needs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from search.strategies.cube import Cube

# Scores are standardised, so these hold on any scale. Variances of: smooth, own, repeat, noise.
_FIRST_STAGE = (1.0, 0.03, 0.01, 0.05)
_LATER_STAGE = (0.2, 0.03, 0.003, 0.02)
_CONSTANT, _SLOPE, _JITTER = 1.0, 0.1, 1e-5
_LENGTH = 0.5  # times the root of the number of axes, as the cube's diagonal grows
_DOUBT = 1.0  # the deviation of each prior, in logarithms
_FITTED_ROWS = 120


class Rows(NamedTuple):
    """Trials at one stage."""

    config: np.ndarray  # an index into the vectors
    repeat: np.ndarray
    before: np.ndarray  # the score before this stage
    gain: np.ndarray  # of those that have passed it, which come first


class Shape(NamedTuple):
    lengths: np.ndarray  # [axis]
    variances: np.ndarray  # [stage, 4]

    @classmethod
    def prior(cls, axes: int, stages: int) -> Shape:
        variances = np.array([_FIRST_STAGE, *[_LATER_STAGE] * (stages - 1)])
        return cls(np.full(axes, _LENGTH * axes**0.5), variances)

    @classmethod
    def of(cls, logs: np.ndarray, axes: int) -> Shape:
        return cls(np.exp(logs[:axes]), np.exp(logs[axes:]).reshape(-1, 4))

    @property
    def logs(self) -> np.ndarray:
        return np.log(np.concatenate([self.lengths, self.variances.ravel()]))


def matern(distances: np.ndarray) -> np.ndarray:
    root = np.sqrt(5 * distances)
    return (1 + root + root**2 / 3) * np.exp(-root)


class Stage:
    """The posterior. Trials that are still running narrow it, and leave its mean alone."""

    def __init__(self, rows: Rows, alike: np.ndarray, variances: np.ndarray) -> None:
        """`alike`: the Matérn kernel among all configs."""
        self._rows, self._variances = rows, variances
        self._centre = _centre(rows)
        smooth = alike[rows.config][:, rows.config]
        kernel = _fixed_kernel(rows) + variances[0] * smooth
        kernel += np.tensordot(variances[1:], _sameness(rows), 1)
        self._whiten = _inverse_root(kernel)
        seen = len(rows.gain)
        self._white = self._whiten[:seen, :seen] @ rows.gain
        lead = self._whiten[:seen, :seen] @ (rows.before[:seen] - self._centre)
        self.carry = max(1 + _SLOPE * lead @ self._white, 0.0)  # the share of a lead that lasts

    def predict(
        self, alike: np.ndarray, config: np.ndarray, before: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of some configs' gains, without any seed's luck.

        `alike`: [all configs, these]. `config`: their indices, or -1 for a new one.
        """
        rows, (smooth, own, _, _) = self._rows, self._variances
        lead = before - self._centre
        cross = smooth * alike[rows.config] + own * (rows.config[:, None] == config)
        cross += _CONSTANT + np.outer(_SLOPE * (rows.before - self._centre), lead)
        white = self._whiten @ cross
        variance = smooth + own + _CONSTANT + _SLOPE * lead**2 - np.einsum("ij,ij->j", white, white)
        return self._white @ white[: len(self._white)], np.maximum(variance, _JITTER)


def fit(cube: Cube, vectors: np.ndarray, stages: Sequence[Rows], start: Shape) -> Shape:
    """The most probable lengths and variances."""
    axes = len(cube.keys)
    prior = Shape.prior(axes, len(stages)).logs
    data = []
    for stage, rows in enumerate(stages):
        if seen := len(rows.gain):
            # By config, so that the seeds of one stay together.
            order = np.argsort(rows.config[:seen] * 0.618034 % 1, kind="stable")
            rows = Rows(*(column[order[:_FITTED_ROWS]] for column in rows))
            own = vectors[rows.config]
            gaps = cube.gaps(own, own).reshape(axes, len(own) ** 2)
            same = _sameness(rows).reshape(3, -1)
            data.append((stage, rows.gain, _fixed_kernel(rows), gaps, same))

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        lengths, variances = Shape.of(logs, axes)
        slope = (logs - prior) / _DOUBT**2
        total = slope @ (logs - prior) / 2
        for stage, gain, fixed, gaps, same in data:
            root = np.sqrt(5 / lengths**2 @ gaps)
            decay = variances[stage, 0] * np.exp(-root)
            smooth = (1 + root + root**2 / 3) * decay
            kernel = fixed + (smooth + variances[stage, 1:] @ same).reshape(fixed.shape)
            half = _inverse_root(kernel)
            inverse = half.T @ half
            weights = inverse @ gain
            total += gain @ weights / 2 - np.log(half.diagonal()).sum()
            pull = (inverse - np.outer(weights, weights)).ravel() / 2
            slope[:axes] += gaps @ (pull * (1 + root) * decay) * 5 / 3 / lengths**2
            at = axes + 4 * stage
            slope[at] += pull @ smooth
            slope[at + 1 : at + 4] += variances[stage, 1:] * (same @ pull)
        return total, slope

    bounds = np.stack([prior - 5 * _DOUBT, prior + 5 * _DOUBT], axis=1)
    options = {"maxiter": 25, "ftol": 1e-4}
    return Shape.of(minimize(loss, start.logs, jac=True, bounds=bounds, options=options).x, axes)


def _centre(rows: Rows) -> float:
    return float(rows.before[: len(rows.gain)].mean()) if len(rows.gain) else 0.0


def _fixed_kernel(rows: Rows) -> np.ndarray:
    lead = rows.before - _centre(rows)
    return _CONSTANT + _SLOPE * np.outer(lead, lead) + _JITTER * np.eye(len(lead))


def _sameness(rows: Rows) -> np.ndarray:
    """[3, row, row]: whether two rows have one config, one repeat, and both."""
    config, repeat = (column[:, None] == column for column in (rows.config, rows.repeat))
    return np.array([config, repeat, config & repeat], float)


def _inverse_root(kernel: np.ndarray) -> np.ndarray:
    """Of the Cholesky factor. Its top left corner is that of the kernel's top left corner."""
    return lapack.dtrtri(np.linalg.cholesky(kernel), lower=True)[0] if len(kernel) else kernel
