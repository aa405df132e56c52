"""Configs that have not been tried, from a space of any size."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

import numpy as np

from search.spec.space import Config, Space
from search.strategies.cube import Cube

_LISTED = 2048  # Draws would miss the last untried configs of a space as small as this.
_DRAWS = 256
_SHORTLIST = 8
_ATTEMPTS = 16  # times `_DRAWS`, where the space admits few of its configs


class Candidates:
    def __init__(self, space: Space, tried: Collection[Config]) -> None:
        self.cube = Cube(space)
        self._space, self._tried = space, tried
        self._listed = space.grid if space.size <= _LISTED else []
        self._vectors: dict[Config, list[float]] = {}

    def vectors(self, configs: Sequence[Config]) -> np.ndarray:
        known = self._vectors
        rows = [known.get(c) or known.setdefault(c, self.cube.encode(c)) for c in configs]
        return np.array(rows).reshape(len(configs), len(self.cube.keys))

    def some(self, random: np.random.Generator, count: int = _SHORTLIST) -> list[Config]:
        if not self._listed:
            return list(islice(self._new(self.cube.draw(_ATTEMPTS * _DRAWS, random)), count))
        shuffled = (self._listed[k] for k in random.permutation(len(self._listed)).tolist())
        return list(islice((config for config in shuffled if config not in self._tried), count))

    def promising(
        self,
        leaders: np.ndarray,
        worth: Callable[[np.ndarray], np.ndarray],
        random: np.random.Generator,
    ) -> list[Config]:
        """From all over the space, and from around the leaders' vectors."""
        if self._listed:
            return self.some(random, _DRAWS)
        vectors = self.cube.draw(_DRAWS, random)
        if len(leaders):
            vectors = np.concatenate([vectors, self.cube.neighbours(leaders, _DRAWS, random)])
        # The best of each part rather than of all, which would be near copies of each other.
        parts = zip(
            np.split(vectors, _SHORTLIST), np.split(worth(vectors), _SHORTLIST), strict=True
        )
        bests = [islice(self._new(part[np.argsort(-values)]), 1) for part, values in parts]
        return list(dict.fromkeys(config for best in bests for config in best)) or self.some(random)

    def distances(self, configs: Sequence[Config]) -> np.ndarray:
        """From each to the nearest config that has been tried, squared."""
        gaps = self.cube.gaps(self.vectors(configs), self.vectors(list(self._tried)))
        return gaps.sum(axis=0).min(axis=1, initial=len(gaps) + 1)

    def _new(self, vectors: np.ndarray) -> Iterator[Config]:
        configs = map(self.cube.decode, vectors)
        return (c for c in configs if c not in self._tried and self._space.admits(c))
