"""How long trials will take: from a short probe at first, then from the study's own records."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cptree.settings import Settings
from cptree.task import Split, Task
from search.jobs import Job
from search.space import Point, Space, weight
from tracking.records import TrialRecord

if TYPE_CHECKING:
    from cptree.catalogue import Model

_PROBE_EXAMPLES = 150
_TYPICAL_BEST_EPOCH = 8
_OVERHEAD_SECONDS = 0.1  # for each trial: building the model, and the trip to the driver


@dataclass(frozen=True)
class Probe(Job):
    """Answers with the seconds of an epoch for each of `settings`, from a few batches."""

    task: Callable[[], Task]
    model: Model
    settings: tuple[Settings, ...]

    def run(self, device: str) -> Iterator[list[float | None]]:
        yield [self._time(self.task(), settings, device) for settings in self.settings]

    def _time(self, task: Task, settings: Settings, device: str) -> float | None:
        from cptree.training import Trainer

        batches = math.ceil(_PROBE_EXAMPLES / settings.bs)
        whole = {name: task.splits[name] for name in ("train", "validation")}
        short = {name: _head(split, batches * settings.bs) for name, split in whole.items()}
        try:
            trainer = Trainer(replace(task, splits=short), self.model, settings, 0, device)
            trainer.run_epoch()  # Loads the kernels and sizes the buffers.
            epoch = trainer.run_epoch()
        except (ArithmeticError, MemoryError):  # The trial itself will record this.
            return None
        train, validation = (len(whole[name]) / len(short[name]) for name in whole)
        return epoch.seconds * train + epoch.validation_seconds * validation


def _head(split: Split, examples: int) -> Split:
    forests = {}
    for shape, forest in split.forests.items():
        offsets = forest.node_offsets[: examples * len(forest) // len(split) + 1]
        nodes, labels = forest.nodes[: offsets[-1]], forest.labels[: offsets[-1]]
        forests[shape] = replace(forest, node_offsets=offsets, nodes=nodes, labels=labels)
    return Split(forests, split.targets[:examples], split.lengths[:examples])


class Costs:
    """Estimates for one model on one task, in seconds on one worker."""

    def __init__(self, space: Space, examples: int) -> None:
        self._space = space
        self._examples = examples
        self._probed: dict[Point, float] = {}  # seconds of an epoch
        self._measured: dict[Point, float] = {}
        self._lengths: dict[Point, list[int]] = {}
        self._line: tuple[float, float] | None = None
        self._stretch = (1.0, 1.0)  # real and guessed epochs of the finished trials
        self._sample = space.even_order[:27]

    @property
    def known(self) -> bool:
        return bool(self._probed or self._measured)

    def probe_points(self) -> list[Point]:
        by_weight = sorted(self._space.grid, key=self._weight)
        return list(dict.fromkeys([by_weight[0], by_weight[-1]]))

    def add_probe(self, seconds: list[float | None]) -> None:
        points = zip(self.probe_points(), seconds, strict=True)
        self._probed = {point: value for point, value in points if value}
        self._line = None

    def add_record(self, point: Point, record: TrialRecord, timed: bool = True) -> None:
        """`timed`: whether its seconds hold for the workers at hand."""
        if record.history and timed:
            # The median leaves out a worker's first epoch, which loads the kernels.
            seconds = statistics.median(e.seconds + e.validation_seconds for e in record.history)
            self._measured[point] = max(seconds, 1e-6)
            if len(self._measured) < 100:  # By then the line has settled.
                self._line = None
        if record.finished:
            self._lengths.setdefault(point, []).append(len(record.history))
            real, guessed = self._stretch
            self._stretch = real + len(record.history), guessed + self._guess_epochs(point)

    def epoch_seconds(self, point: Point) -> float:
        if point in self._measured:
            return self._measured[point]
        if not self.known:
            return 0.0
        self._line = self._line or self._fit()
        slope, intercept = self._line
        return math.exp(intercept + slope * math.log(self._weight(point)))

    def epochs(self, point: Point) -> float:
        if point in self._lengths:
            return statistics.fmean(self._lengths[point])
        real, guessed = self._stretch
        return min(self._guess_epochs(point) * real / guessed, point.settings.max_epochs)

    def trial_seconds(self, point: Point, done: int = 0) -> float:
        return _OVERHEAD_SECONDS + self.epoch_seconds(point) * max(self.epochs(point) - done, 1)

    def mean_trial_seconds(self) -> float:
        return statistics.fmean(map(self.trial_seconds, self._sample))

    def mean_epoch_seconds(self) -> float:
        return self.mean_trial_seconds() / statistics.fmean(map(self.epochs, self._sample))

    def _fit(self) -> tuple[float, float]:
        """Seconds against weight, as a line on log axes."""
        seen = {**self._probed, **self._measured}
        x = [math.log(self._weight(point)) for point in seen]
        y = [math.log(seconds) for seconds in seen.values()]
        spread = max(x) - min(x) > 0.3
        slope = min(max(statistics.linear_regression(x, y).slope, 0.0), 1.5) if spread else 1.0
        return slope, statistics.fmean(y) - slope * statistics.fmean(x)

    def _guess_epochs(self, point: Point) -> float:
        settings = point.settings
        floor = settings.min_updates / settings.updates_per_epoch(self._examples)
        return min(max(floor, _TYPICAL_BEST_EPOCH) + settings.patience, settings.max_epochs)

    def _weight(self, point: Point) -> float:
        return weight(point.settings, self._space)
