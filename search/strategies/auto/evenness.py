"""Whether the configs differ by no more than seeds do.

One seed's scores vary with both the config and the seed. So where the two matter alike, they have
twice the variance of one config's seeds, and an F test tells whether they have less.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from search.strategies.auto.history import History, Training

_FEWEST_FINISHED = 8
_FEWEST_SEEDS = 6  # degrees of freedom behind the seeds' variance
_CONFIDENCE = 0.8
_PLAINLY_MORE = 6  # a ratio of variances that chance seldom gives


class Spreads(NamedTuple):
    even: bool = False
    wants_seeds: bool = False  # whether only more seeds can tell

    @classmethod
    def of(cls, history: History, axes: int) -> Spreads:
        groups = [group for config, group in history.groups.items() if not history.barred(config)]
        firsts = [group[0] for group in groups if 0 in group and group[0].bests]
        finished = _finished(firsts)
        # A few good configs can hide among many that learn nothing, and all score alike.
        searched = len(firsts) >= min(10 + 3 * axes, history.problem.space.size)
        if history.problem.repeats == 1 or not searched or len(finished) < _FEWEST_FINISHED:
            return cls()
        among = _among_configs(firsts, finished)
        seeded = [done for group in groups if len(done := _finished(list(group.values()))) > 1]
        usual = np.median([_variance(group) for group in seeded] or [np.inf])
        # A single run that collapsed would otherwise pass for the noise of all.
        steady = [group for group in seeded if _variance(group) <= _PLAINLY_MORE * usual]
        within, freedom = _among_seeds(steady, history.problem.repeats)
        if freedom >= _FEWEST_SEEDS:
            if among * fdtri(freedom, len(finished) - 1, _CONFIDENCE) <= 2 * within:
                return cls(even=True)
            plausible = among <= 2 * within and freedom < 2 * _FEWEST_SEEDS
        else:
            plausible = among <= _PLAINLY_MORE * usual
        coming = any(trial.running and trial.repeat for trial in history.trials)
        return cls(wants_seeds=plausible and not coming)


def _finished(trials: list[Training]) -> list[Training]:
    return [trial for trial in trials if trial.curve.state == "finished"]


def _variance(trials: list[Training]) -> float:
    return float(np.var([trial.bests[-1] for trial in trials], ddof=1))


def _among_configs(firsts: list[Training], finished: list[Training]) -> float:
    """Only the best went on. The others count too, as far behind as their start lets one expect."""
    bests = np.array([trial.bests for trial in finished])
    centred = bests - bests.mean(axis=0)
    squares = np.maximum((centred**2).sum(axis=0), np.finfo(float).tiny)
    # The slope of the final score on each earlier one, and about a standard error more.
    slopes = np.abs(centred[:, -1] @ centred) / squares
    slopes = np.minimum(slopes + np.sqrt(squares[-1] / len(bests)) / np.sqrt(squares), 1)
    stages = [len(trial.bests) - 1 for trial in firsts]
    leads = np.array([trial.bests[-1] for trial in firsts]) - bests.mean(axis=0)[stages]
    return max(float(np.var(slopes[stages] * leads, ddof=1)), _variance(finished))


def _among_seeds(groups: list[list[Training]], repeats: int) -> tuple[float, int]:
    """With its degrees of freedom. A fold that is hard for every config is no luck."""
    if not groups:
        return 0.0, 0
    unit = np.eye(repeats)
    rows = [np.array([[*unit[t.repeat], t.bests[-1]] for t in group]) for group in groups]
    centred = np.concatenate([group - group.mean(axis=0) for group in rows])
    effects, _, rank, _ = np.linalg.lstsq(centred[:, :-1], centred[:, -1], rcond=1e-9)
    freedom = len(centred) - len(rows) - int(rank)
    squares = float(np.sum((centred[:, -1] - centred[:, :-1] @ effects) ** 2))
    return squares / max(freedom, 1), freedom
