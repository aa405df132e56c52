"""Each config's final score, and how much of it each stage of one more trial would reveal."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from search.spec.space import Config
from search.strategies.auto.candidates import Candidates
from search.strategies.auto.history import History
from search.strategies.auto.process import Rows, Shape, Stage, fit, matern

_MOST_TRIALS = 500  # in the model, whose time grows with their cube
_FAILURE = 0.25  # below the worst score of its stage


class Outlook(NamedTuple):
    mean: np.ndarray  # [config] of the final score, standardised
    news: np.ndarray  # [config, stage] the variance of the change that it would make to that mean


class Forecast:
    def __init__(self, history: History, candidates: Candidates, whole: bool = False) -> None:
        """`whole`: see a training as one stage, and so ignore all scores but the final ones."""
        self._cube, self._repeats = candidates.cube, history.problem.repeats
        self.ends = history.ends[-1:] if whole else history.ends
        self.configs = _modelled(history)
        self.vectors = candidates.vectors(self.configs)
        self.failed = failed = [history.failed(config) for config in self.configs]
        trials = [(k, t) for k, c in enumerate(self.configs) for t in history.groups[c].values()]
        self._config = np.array([k for k, _ in trials])
        self._repeat = np.array([trial.repeat for _, trial in trials])
        stages, unseen = len(history.ends), [math.nan] * len(history.ends)
        bests = np.array([(trial.bests + unseen)[:stages] for _, trial in trials])
        for row, (k, trial) in enumerate(trials):
            if trial.bests and failed[k]:  # One failed seed is enough for a config to lose.
                bests[row, len(trial.bests) - 1] = -np.inf
        if whole:
            bests = np.where(np.isneginf(bests).any(axis=1), -np.inf, bests[:, -1])[:, None]
        self._scores = _standardised(bests)
        goals = np.array([(t.epochs or math.inf) if t.running else 0 for _, t in trials])
        reached = goals[:, None] >= [end or math.inf for end in self.ends]
        self._coming = reached & np.isnan(self._scores)

    def fit(self, start: Shape) -> Shape:
        stages = [self._rows(stage, np.zeros(len(self.configs))) for stage in range(len(self.ends))]
        return fit(self._cube, self.vectors, stages, start)

    def condition(self, shape: Shape) -> None:
        """Take in the trials. Then `tried` is the outlook of `configs`."""
        self._shape = shape
        alike = self._alike(self.vectors)
        self._stages: list[Stage] = []
        self.tried = self._outlook(alike, np.arange(len(self.configs)))

    def of_new(self, vectors: np.ndarray) -> Outlook:
        return self._outlook(self._alike(vectors), np.full(len(vectors), -1))

    def risks(self) -> np.ndarray:
        """How many of each config's neighbours have failed after a seed that did not."""
        fickle = np.bincount(self._config, minlength=len(self.configs)) > 1
        return self._alike(self.vectors[fickle & self.failed]).sum(axis=1)

    def _alike(self, vectors: np.ndarray) -> np.ndarray:
        return matern(self._cube.distances(self.vectors, vectors, self._shape.lengths))

    def _outlook(self, alike: np.ndarray, config: np.ndarray) -> Outlook:
        mean, news = np.zeros(len(config)), np.zeros((len(config), len(self._shape.variances)))
        for k, variances in enumerate(self._shape.variances):
            if self._repeats == 1:  # Then the one seed's luck is part of what wins.
                variances = np.array([variances[0], variances[1] + variances[3], 0, 0])
            if k == len(self._stages):  # The first call builds each stage on the one before.
                self._stages.append(Stage(self._rows(k, mean), alike, variances))
            gain, variance = self._stages[k].predict(alike, config, mean)
            mean = mean + (np.maximum(gain, 0) if k else gain)  # A best score never falls.
            news *= self._stages[k].carry ** 2
            news[:, k] = variance**2 / (variance + variances[3])
        return Outlook(mean, news)

    def _rows(self, stage: int, expected: np.ndarray) -> Rows:
        """`expected`: each config's score before this stage, for trials that have none yet."""
        seen = np.flatnonzero(~np.isnan(self._scores[:, stage]))
        rows = np.concatenate([seen, np.flatnonzero(self._coming[:, stage])])
        config = self._config[rows]
        before = self._scores[rows, stage - 1] if stage else np.zeros(len(rows))
        before = np.where(np.isnan(before), expected[config], before)
        gain = self._scores[seen, stage] - before[: len(seen)]
        return Rows(config, self._repeat[rows], before, gain)


def _modelled(history: History) -> list[Config]:
    """All configs or, of too many, the running ones, the best, and an even sample of the rest."""
    groups = {c: group for c, group in history.groups.items() if c not in history.tried.skipped}
    if len(history.trials) <= _MOST_TRIALS:
        return list(groups)

    def standing(config: Config) -> tuple[bool, float]:
        trials = groups[config].values()
        return any(t.running for t in trials), max(t.curve.best for t in trials)

    ranked = sorted(groups, key=standing, reverse=True)
    sizes = np.cumsum([len(groups[config]) for config in ranked])
    running = sum(trial.running for trial in history.trials)
    best = int(np.searchsorted(sizes, running + _MOST_TRIALS / 2)) + 1
    return ranked[:best] + ranked[best :: math.ceil(2 * sizes[-1] / _MOST_TRIALS)]


def _standardised(bests: np.ndarray) -> np.ndarray:
    """Scores as normal quantiles of their ranks, so that no scale or very poor score matters.

    Above the median their distances count as well: by rank alone, a crowd of near-equal configs
    around one hilltop would seem worth telling apart. A failure is the worst of its stage.
    """
    scores = np.full(bests.shape, np.nan)
    real = np.isfinite(bests)
    _, places, counts = np.unique(bests[real], return_inverse=True, return_counts=True)
    scores[real] = ndtri((np.cumsum(counts) - counts / 2) / real.sum())[places]
    leads = bests - np.median(bests[real]) if real.any() else bests
    if (ahead := leads > 0).any():
        scores[ahead] = (scores[ahead] + leads[ahead] / np.sqrt(np.mean(leads[ahead] ** 2))) / 2
    worst = np.where(real, scores, np.inf).min(axis=0)
    worst[np.isinf(worst)] = scores[real].min(initial=0.0)
    return np.where(np.isneginf(bests), worst - _FAILURE, scores)
