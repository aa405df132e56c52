"""Made-up learning curves, and the real driver searching them on a simulated clock."""

import io
import random
from dataclasses import dataclass
from functools import cache

from rich.console import Console

from cptree.models.recipes import SICK
from cptree.models.settings import Settings
from search.backend.simulated import Simulated, Unwritten, spend
from search.experiment.rows import Row
from search.models.dataset import Dataset
from search.models.model import Model, Objective
from search.scheduling.driver import Driver
from search.scheduling.ledger import Ledger
from search.scheduling.progress import Display
from search.scheduling.schedule import Schedule
from search.spec.options import Spec
from search.spec.space import Config, Profile, Space
from search.strategies import Curve
from tracking.study.records import Snapshot

EXAMPLES = 4500


@cache
def settings_of(identity):
    return Settings(**dict(identity))


def make_config(values):
    s = settings_of(identity := tuple(sorted(values.items())))
    weight = (s.d * (300 + s.d + 2 * values.get("r", 0) + s.s / 4) + 20_000) * (1 + 12 / s.bs)
    grace = max(-(-s.min_updates // s.updates_per_epoch(EXAMPLES)), s.patience)
    return Config(identity, values, values, Profile(s.max_epochs, grace, s.patience, weight, s.bs))


SPACE = Space(SICK.axes, make_config)
SMALL_SPACE = Space({key: SICK.axes[key] for key in ("bs", "d", "s")}, make_config)


@dataclass(frozen=True)
class Curves:
    """A trial idles near 30 for its plateau, in updates, and then rises to its quality."""

    quality: object = lambda settings: 80 + settings.d / 150 - settings.bs / 40
    plateau: object = lambda settings: 0
    noise: float = 0.2

    def __call__(self, config, seed):
        settings, scores = settings_of(config.identity), []
        chance = random.Random(repr((config.identity, seed)))
        if (top := self.quality(settings)) is None:
            return Curve([30.0], "failed")
        while not settings.stops_after(scores, EXAMPLES):
            updates = (len(scores) + 1) * settings.updates_per_epoch(EXAMPLES)
            risen = max(updates - self.plateau(settings), 0) / settings.updates_per_epoch(EXAMPLES)
            level = 30 + (top - 30) * (1 - 0.35**risen) - 0.1 * max(risen - 8, 0)
            scores.append(level + chance.gauss(0, self.noise))
        return Curve(scores, "finished")


def epoch_seconds(config):
    return config.profile.weight / 200_000


def cohort(config):
    return config.profile.cohort


class Played(Model):
    """Reads its scores off `curves(point, seed)`, and takes `seconds(point)` for each."""

    family = "played"

    def __init__(self, name, curves, seconds):
        self.name, self.curves, self.seconds = name, curves, seconds

    def objective(self, dataset, spec, axes):
        return Objective(Space(axes, make_config), "accuracy")

    def run(self, job):
        for request in job.requests:
            job.end(job.begin(request), self.train)

    def train(self, trial):
        config = make_config(trial.config)
        curve = self.curves(config, trial.seed)
        for epoch in trial.epochs():
            spend(self.seconds(config))
            trial.report(curve.scores[epoch - 1])
            if epoch == len(curve.scores):
                if curve.state == "failed":
                    trial.report(float("nan"))
                break
            trial.save(b"")
        if trial.final:
            trial.report_test(curve.best)


class Simulation:
    """A launch without Ray, training or files. Pass it as `after` to launch again."""

    def __init__(
        self,
        search,
        budget=None,
        workers=2,
        after=None,
        datasets="a",
        curves=None,
        spaces=(SMALL_SPACE, SPACE),
        seeds=(0, 1, 2),
        final_seeds=(1000, 1001),
        seconds=epoch_seconds,
        **options,
    ):
        spec = Spec(search=search, budget=budget, **options)
        models = [Played(f"m{k}", curves or Curves(), seconds) for k in range(len(spaces))]
        rows = [
            Row(
                model.name,
                dataset,
                model,
                Objective(space, "accuracy", percentages=True, pack_key=cohort),
                seeds,
                final_seeds,
                spec.folds,
                starts=spec.start,
            )
            for dataset in map(Dataset, datasets)
            for model, space in zip(models, spaces, strict=True)
        ]
        self.store, self.plans = after.store if after else Unwritten(), {}
        self.store.save_plan = lambda plan: self.plans.update({plan.key: plan})
        earlier = Snapshot.of(after.plans.values(), after.records.values()) if after else None
        earlier = earlier or Snapshot.of([], [])
        ledger = Ledger(self.store, self.store, earlier, spec)
        self.records, self.backend, self.log = ledger.records, Simulated(workers, 8), io.StringIO()
        self.schedule = Schedule(spec, rows, self.records, earlier.plans, 0, self.backend.clock)
        self.schedule.workers, self.searches = workers, self.schedule.searches
        self.driver = Driver(self.schedule, ledger, Display(search, Console(file=self.log)))

    def run(self, probed=True):
        for search in self.searches if probed else ():
            configs = sorted(search.row.space.sample, key=epoch_seconds)
            for config in (configs[0], configs[-1]):
                search.costs.add_seconds(config, epoch_seconds(config))
        self.schedule.start()
        self.schedule.require_time()
        self.backend.run(self.driver)
        return self

    @property
    def now(self):
        return self.backend.now

    @property
    def trained(self):
        """The id of each stretch of training."""
        return [request.id for job in self.backend.jobs for request in job.requests]
