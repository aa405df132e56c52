"""How much of a search goes to whole trainings that heed no early score.

Only those find a config that starts late or sits on a plateau. But each costs as much as a first
look at dozens of configs, so a small search pays for them only once it has seen a late starter.
"""

from __future__ import annotations

import statistics

from search.strategies.auto.history import History

_MOST_SCOUTS = 3
_CHECKS_SHARE = 1 / 4  # of the cost, at most
# Trainings beyond the winner's own: with the first it cannot afford a guard, with the second fully.
_POOR, _RICH = 6, 16
_ENOUGH_CHECKS = 8  # If so many found no late starter, the share is halved.


def scouts(history: History, reach: float) -> int:
    """Configs that train to their end first. One at least shows how long a training is."""
    return 1 + round((_MOST_SCOUTS - 1) * _means(history, reach))


def checks_share(history: History, reach: float, checks: int) -> float:
    """Of the cost, for trials that are chosen by final scores alone."""
    if _has_late_starter(history):
        return _CHECKS_SHARE
    return _CHECKS_SHARE * _means(history, reach) / (2 if checks >= _ENOUGH_CHECKS else 1)


def _means(history: History, reach: float) -> float:
    """From 0 to 1. `reach`: the trainings that the search will have cost at its end."""
    spare = reach - history.problem.repeats * (1 + len(history.problem.starts))
    return min(max((spare - _POOR) / (_RICH - _POOR), 0), 1)


def _has_late_starter(history: History) -> bool:
    """Whether a trial began in the worse half of all, and ended in the best third."""
    finished = [trial.bests for trial in history.trials if trial.curve.state == "finished"]
    finished.sort(key=lambda bests: -bests[-1])
    firsts = [trial.bests[0] for trial in history.trials if trial.bests]
    return any(bests[0] < statistics.median(firsts) for bests in finished[: len(finished) // 3])
