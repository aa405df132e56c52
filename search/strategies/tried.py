"""The configs that a search has tried, and those that would only train alike."""

from __future__ import annotations

from search.spec.space import Config
from search.spec.values import Values, canonical
from search.strategies.base import Problem

# Skipped configs are free, so only this ends a search in which nearly all are skipped.
_FREE_SKIPS = 100
_SKIPS_PER_CONFIG = 20


class Tried:
    """A config that agrees with a tried one on every key that it read counts as tried too."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.read: dict[Config, Values] = {}  # each tried config's values, without unread ones
        self.known: dict[Config, None] = {}  # those that have shown what they read
        self.skipped: set[Config] = set()
        self._keys: dict[Config, frozenset[str]] = {}  # of those that left something unread
        self._alike: dict[frozenset[str], dict[str, list[Config]]] = {}

    def __contains__(self, config: Config) -> bool:
        return config in self.read or any(
            alike.get(_only(keys, config)) for keys, alike in self._alike.items()
        )

    def __len__(self) -> int:
        """Without the skipped ones."""
        return len(self.read) - len(self.skipped)

    @property
    def hopeless(self) -> bool:
        return len(self.skipped) >= _FREE_SKIPS + _SKIPS_PER_CONFIG * len(self)

    def add(self, config: Config) -> None:
        self.read.setdefault(config, config.shown)

    def update(self, config: Config) -> None:
        """After a stretch of its training."""
        curves = [self._problem.curve(config, k) for k in range(self._problem.repeats)]
        if any(curve.state == "skipped" for curve in curves):
            self.skipped.add(config)
        elif not any(curve.scores for curve in curves):
            return  # It failed before it could read all that it would have.
        self.known[config] = None
        read = self._problem.read(config)
        values = {k: v for k, v in config.shown.items() if read is None or k in read}
        if values.keys() == self.read[config].keys():
            return
        self.read[config] = values
        if (before := self._keys.pop(config, None)) is not None:
            self._alike[before][_only(before, config)].remove(config)
        if read is not None and len(values) < len(config.shown):
            keys = self._keys[config] = frozenset(read)
            self._alike.setdefault(keys, {}).setdefault(_only(keys, config), []).append(config)

    def repeats_another(self, config: Config) -> bool:
        """Two such can begin side by side, before either has shown what it reads."""
        keys = self._keys.get(config)
        return keys is not None and self._alike[keys][_only(keys, config)][0] != config


def _only(keys: frozenset[str], config: Config) -> str:
    return canonical({key: value for key, value in config.shown.items() if key in keys})
