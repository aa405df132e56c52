"""How long trials will take: from a probe or the study's records at first, then as measured."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Callable, Iterable

from search.spec.space import Config, Space
from tracking.study.records import TrialRecord

_TRIP_SECONDS = 0.1  # of each trial, to its worker and back


class Costs:
    """Estimates for one row, in seconds on one worker. They are 0 while nothing is known.

    They are for a trial alone, as a final run always is. What packs change stands apart, in `gain`.
    """

    def __init__(self, space: Space, peers: Callable[[], Iterable[Costs]] = tuple) -> None:
        """`peers` are rows whose weights are on the same scale."""
        self._peers = peers
        self._sample = space.sample[:: math.ceil(len(space.sample) / 31)]
        self._earlier: dict[Config, float] = {}  # seconds of an epoch, perhaps on other workers
        self._measured: dict[Config, float] = {}
        self._lengths: dict[Config, list[int]] = {}
        self._overheads: dict[Config, float] = {}
        self._latest: deque[float] = deque(maxlen=15)  # overheads, of any config
        self._line: tuple[float, float] | None = None
        self._real = self._guessed = 0.0  # epochs of the finished trials
        self.longest = 0  # of any trial so far
        self._alone = self._paid = 0.0  # epochs' seconds: as estimated, and as they were

    @property
    def known(self) -> bool:
        return bool(self._measured or self._earlier)

    @property
    def gain(self) -> float:
        """How many times more a worker has trained in its time, thanks to packs."""
        return self._alone / self._paid if self._paid else 1.0

    def slowdown(self, members: int) -> float:
        """How many times longer than alone a trial takes, for waiting on its pack."""
        return max(members / self.gain, 1.0) if members > 1 else 1.0

    def add_seconds(self, config: Config, seconds: float) -> None:
        self._measured[config] = max(seconds, 1e-6)
        if len(self._measured) < 100:  # By then the line has settled.
            self._line = None

    def add_record(
        self, config: Config, record: TrialRecord, members: int = 1, earlier: bool = False
    ) -> None:
        """Of a running trial too. `members` are those of its job."""
        if not record.history:
            return
        # The median leaves out a worker's first epoch, which loads the kernels.
        seconds = statistics.median_low(e.seconds + e.validation_seconds for e in record.history)
        if earlier:
            self._earlier[config] = max(seconds, 1e-6)
        else:
            if members == 1 or not self._measured:
                self.add_seconds(config, seconds)
            self._alone += self.epoch_seconds(config)
            self._paid += max(seconds, 1e-6)
        if record.seconds and not record.failed:  # A running trial has no seconds yet.
            inside = sum(e.seconds + e.validation_seconds for e in record.history)
            self._overheads[config] = max(record.seconds - inside, 0.0)
            self._latest.append(self._overheads[config])
        self.longest = max(self.longest, len(record.history))
        if record.finished:
            self._lengths.setdefault(config, []).append(len(record.history))
            self._real += len(record.history)
            self._guessed += config.profile.epochs

    def epoch_seconds(self, config: Config) -> float:
        if config in self._measured:
            return self._measured[config]
        if not (
            source := self if self.known else next((p for p in self._peers() if p.known), None)
        ):
            return 0.0
        slope, intercept = source._fitted()
        return math.exp(intercept + slope * math.log(config.profile.weight))

    def epochs(self, config: Config) -> float:
        if config in self._lengths:
            return statistics.fmean(self._lengths[config])
        if self._guessed:
            return min(
                config.profile.epochs * self._real / self._guessed, config.profile.max_epochs
            )
        # A trial that has not ended is taken to be half way.
        stretched = self.longest * (1 if config.profile.patience else 2)
        return min(max(config.profile.epochs, stretched), config.profile.max_epochs)

    def overhead(self, config: Config) -> float:
        """A trial's seconds outside its epochs, as for loading a pretrained model."""
        if config in self._overheads:
            return self._overheads[config]
        return statistics.median(self._latest or [0.0])

    def gross_epoch_seconds(self, config: Config) -> float:
        """With its share of the overhead."""
        return self.epoch_seconds(config) + self.overhead(config) / self.epochs(config)

    def trial_seconds(self, config: Config, done: int = 0) -> float:
        epochs = max(self.epochs(config) - done, 1)
        return _TRIP_SECONDS + self.overhead(config) + self.epoch_seconds(config) * epochs

    def mean_trial_seconds(self) -> float:
        return statistics.fmean(map(self.trial_seconds, self._sample))

    def mean_epoch_seconds(self) -> float:
        return self.mean_trial_seconds() / statistics.fmean(map(self.epochs, self._sample))

    def _fitted(self) -> tuple[float, float]:
        self._line = self._line or self._fit()
        return self._line

    def _fit(self) -> tuple[float, float]:
        """Seconds against weight, as a line on log axes."""
        seen = self._measured or self._earlier
        x = [math.log(config.profile.weight) for config in seen]
        y = [math.log(seconds) for seconds in seen.values()]
        spread = max(x) - min(x) > 0.3
        slope = min(max(statistics.linear_regression(x, y).slope, 0.0), 1.5) if spread else 1.0
        return slope, statistics.fmean(y) - slope * statistics.fmean(x)
