"""Made-up learning curves, and a search on them with a made-up clock."""

import heapq
import itertools
import random
from dataclasses import dataclass
from types import SimpleNamespace

from cptree.catalogue import Model
from search.cell_search import CellSearch
from search.design import Design
from search.grids import SICK
from search.jobs import Outcome
from search.ledger import _record
from search.schedule import Schedule
from search.space import Space, weight
from search.strategies import STRATEGIES, Curve
from tracking.records import Epoch

EXAMPLES = 4500
SPACE = Space(SICK.axes, {}, ("r",))
SMALL_SPACE = Space({key: SICK.axes[key] for key in ("bs", "d", "s")})


@dataclass(frozen=True)
class Curves:
    """A trial idles near 30 for its plateau, in updates, and then rises to its quality."""

    quality: object = lambda settings: 80 + settings.d / 150 - settings.bs / 40
    plateau: object = lambda settings: 0
    noise: float = 0.2

    def __call__(self, point, seed):
        settings, scores = point.settings, []
        chance = random.Random(repr((point.identity, seed)))
        if (top := self.quality(settings)) is None:
            return Curve([30.0], "failed")
        while not settings.stops_after(scores, EXAMPLES):
            updates = (len(scores) + 1) * settings.updates_per_epoch(EXAMPLES)
            risen = max(updates - self.plateau(settings), 0) / settings.updates_per_epoch(EXAMPLES)
            level = 30 + (top - 30) * (1 - 0.35**risen) - 0.1 * max(risen - 8, 0)
            scores.append(level + chance.gauss(0, self.noise))
        return Curve(scores, "finished")


def epoch_seconds(point):
    return weight(point.settings, SPACE) / 200_000


class Simulation:
    """A launch without Ray, training or files. Pass `records` on to launch again."""

    def __init__(self, search, budget=None, workers=2, records=None, datasets=("a",), curves=None):
        self.now, self.records, self.trained = 0.0, {} if records is None else records, []
        self.curves = curves or Curves()
        self.cells = [
            self._cell(dataset, model, space, search)
            for dataset in datasets
            for model, space in [("child-sum", SMALL_SPACE), ("invariant-cp", SPACE)]
        ]
        self.schedule = Schedule(self.cells, budget, clock=lambda: self.now)
        self.schedule.workers = workers

    def _cell(self, dataset, model, space, search):
        design = Design(dataset, Model(model), space, STRATEGIES[search](), (0, 1, 2), (1000, 1001))
        task = SimpleNamespace(data_hash=dataset, splits={"train": range(EXAMPLES)})
        return CellSearch(design, task, self.records)

    def run(self):
        for cell in self.cells:
            cell.costs.add_probe([epoch_seconds(point) for point in cell.costs.probe_points()])
        self.schedule.start()
        running, order = [], itertools.count()
        while True:
            while len(running) < self.schedule.workers and (work := self.schedule.take()):
                outcome, seconds = self._train(work)
                heapq.heappush(running, (self.now + seconds, next(order), work, outcome))
            if not running:
                assert self.schedule.done
                return self
            self.now, _, work, outcome = heapq.heappop(running)
            before, self.records[work.id] = self.records.get(work.id), _record(work, outcome)
            work.cell.note(work.need.point, self.records[work.id], before)
            self.schedule.settle(work)

    def _train(self, work):
        point, seed, epochs = work.need
        done = len(work.cell.curve(point, seed, work.final).scores)
        if work.optional and self.schedule.budget:
            room = done + 1 + int(max(self.schedule.slack(), 0) / epoch_seconds(point))
            epochs = min(epochs or room, room)
        curve = self.curves(point, seed).cut(epochs)
        self.trained.append(work)
        status = {"open": "stopped", "finished": "finished", "failed": "diverged"}[curve.state]
        history = tuple(Epoch(1.0, score, epoch_seconds(point)) for score in curve.scores)
        return Outcome(status, history, {}, 0.0, "", "cpu"), (len(history) - done) * history[
            0
        ].seconds
