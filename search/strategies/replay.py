"""Running a strategy on recorded curves, with no training."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from search.space import Point, Space
from search.strategies.base import Arena, Curve, Strategy


@dataclass(frozen=True)
class Replay:
    pick: Point | None
    trained: dict[tuple[Point, int], Curve]

    @property
    def epochs(self) -> int:
        return sum(len(curve.scores) for curve in self.trained.values())


def replay(
    strategy: Strategy,
    space: Space,
    seeds: Sequence[int],
    examples: int,
    recorded: Callable[[Point, int], Curve],
) -> Replay:
    """The strategy sees each recorded curve only as far as it has paid for."""
    trained: dict[tuple[Point, int], Curve] = {}
    arena = Arena(space, seeds, examples, lambda point, seed: trained.get((point, seed), Curve()))
    for needs in strategy.rounds(arena):
        for point, seed, epochs in needs:
            if not arena.curve(point, seed).reaches(epochs):
                trained[point, seed] = recorded(point, seed).cut(epochs)
    means = {
        point: statistics.fmean(trained[point, seed].best for seed in seeds)
        for point, _ in trained
        if all(arena.curve(point, seed).state == "finished" for seed in seeds)
    }
    return Replay(max(means, key=means.__getitem__, default=None), trained)
