"""Configs that have not been tried, from a space of any size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

import numpy as np

from search.spec.space import Config, Space
from search.strategies.cube import Cube
from search.strategies.tried import Tried

_LISTED = 2048  # Draws would miss the last untried configs of a space as small as this.
_DRAWS = 256
_SHORTLIST = 8
_CENTRAL_AMONG = 32
_CENTRAL_PULL = 2.5
_ATTEMPTS = 16  # times `_DRAWS`, where the space admits few of its configs


class Candidates:
    def __init__(self, space: Space, tried: Tried) -> None:
        self.cube = Cube(space)
        self._space, self._tried = space, tried
        listed = space.size <= _LISTED and (not space.ranges or len(space.grid) == space.size)
        self._listed = space.grid if listed else []
        self._vectors: dict[Config, list[float]] = {}
        self._unread: list[tuple[int, int, np.ndarray]] = []  # a coordinate, its parent, and when

    def vectors(self, configs: Sequence[Config]) -> np.ndarray:
        """Without the axes that each has not read or, if it is new, seems not to."""
        rows = np.array([self._vector(config) for config in configs])
        rows = rows.reshape(len(configs), len(self.cube.keys))
        if not self._unread:
            return rows
        known = np.array([config in self._tried.known for config in configs], bool)
        return np.where(known[:, None], rows, self._without_unread(rows))

    def masked(self, draws: np.ndarray) -> np.ndarray:
        """As `vectors` would give their configs."""
        return self._without_unread(self.cube.masked(draws))

    def learn_unread(self) -> None:
        """For each axis that some configs did not read, find a list whose value tells which."""
        cube, self._unread = self.cube, []
        vectors = self.vectors(list(self._tried.known))
        unread, vectors = np.isnan(vectors), np.fmax(vectors, -1)
        for axis in np.flatnonzero(unread.any(axis=0)).tolist():
            if cube.keys[axis] in self._space.conditions:
                continue
            off, on = vectors[unread[:, axis]].T, vectors[~unread[:, axis]].T
            lists = np.flatnonzero(cube.levels).tolist()
            telling = [k for k in lists if k != axis and not np.isin(off[k], on[k]).any()]
            if telling:
                parent = min(telling, key=lambda k: (not cube.words[k], len(set(vectors[:, k]))))
                self._unread.append((axis, parent, np.unique(off[parent])))

    def some(self, random: np.random.Generator, count: int = _SHORTLIST) -> list[Config]:
        if self._tried.hopeless:
            return []
        if self._listed:
            return list(islice(self._new(random.permutation(len(self._listed))), count))
        return list(islice(self._new(self.cube.draw(_ATTEMPTS * _DRAWS, random)), count))

    def promising(
        self,
        leaders: np.ndarray,
        worth: Callable[[np.ndarray], np.ndarray],
        random: np.random.Generator,
    ) -> list[Config]:
        """From all over the space, and from around the leaders' vectors."""
        if self._tried.hopeless:
            return []
        if self._listed:
            chosen = random.permutation(len(self._listed))[: 2 * _DRAWS]
            worths = worth(self._without_unread(self._listed_vectors[chosen]))
        else:
            vectors = self.cube.draw(_DRAWS, random)
            if len(leaders):
                vectors = np.concatenate([vectors, self.cube.neighbours(leaders, _DRAWS, random)])
            chosen, worths = vectors, worth(self.masked(vectors))
        # The best of each part rather than of all, which would be near copies of each other.
        parts = np.array_split(np.arange(len(chosen)), _SHORTLIST)
        bests = (islice(self._new(chosen[part[np.argsort(-worths[part])]]), 1) for part in parts)
        return list(dict.fromkeys(chain(*bests))) or self.some(random)

    def central(self, random: np.random.Generator) -> list[Config]:
        """The most central of some, since users put their ranges around what they expect."""
        configs = self.some(random, _CENTRAL_AMONG)
        return [
            configs[k] for k in np.argsort(self._offsets(self.vectors(configs)), kind="stable")[:1]
        ]

    def plausibility(self, vectors: np.ndarray) -> np.ndarray:
        """A weight that favours the centre, and fades as configs are tried."""
        return np.exp(-_CENTRAL_PULL * self._offsets(vectors) / max(len(self._tried.read), 1))

    def distances(self, configs: Sequence[Config]) -> np.ndarray:
        """From each to the nearest config that has been tried, squared."""
        gaps = self.cube.gaps(self.vectors(configs), self.vectors(list(self._tried.read)))
        return gaps.sum(axis=0).min(axis=1, initial=len(gaps) + 1)

    @cached_property
    def _listed_vectors(self) -> np.ndarray:
        vectors = np.array([self.cube.encode(config.shown) for config in self._listed])
        return vectors.reshape(len(self._listed), len(self.cube.keys))

    def _new(self, chosen: np.ndarray) -> Iterator[Config]:
        """From places in the list if there is one, and otherwise from vectors."""
        for one in chosen:
            config = self._listed[one] if self._listed else self.cube.decode(one, len(self._tried))
            if config not in self._tried and self._space.admits(config):
                yield config

    def _offsets(self, vectors: np.ndarray) -> np.ndarray:
        """From the centre, squared."""
        return np.nansum((vectors - 0.5) ** 2 * ~self.cube.words, axis=1)

    def _vector(self, config: Config) -> list[float]:
        if len(values := self._tried.read.get(config, config.shown)) < len(config.shown):
            return self.cube.encode(values)
        if config not in self._vectors:
            self._vectors[config] = self.cube.encode(values)
        return self._vectors[config]

    def _without_unread(self, vectors: np.ndarray) -> np.ndarray:
        masked = vectors.copy()
        for axis, parent, values in self._unread:
            masked[np.isin(np.fmax(vectors[:, parent], -1), values), axis] = np.nan
        return masked
