"""The real search under --folds, on labels that no config can predict. The true score is 50."""

from __future__ import annotations

import io
import math
import statistics

import numpy as np
from rich.console import Console

from search.backend.simulated import Simulated, Unwritten
from search.experiment.rows import Row
from search.models.dataset import Dataset
from search.models.job import Job
from search.models.model import Model, Objective
from search.models.trial import Trial
from search.scheduling.driver import Driver
from search.scheduling.ledger import Ledger
from search.scheduling.progress import Display
from search.scheduling.schedule import Schedule
from search.spec.options import FIRST_FINAL_SEED, Spec
from search.spec.space import Axes, Config, Profile, Space, Values
from tracking.study.records import Snapshot

EXAMPLES, FOLDS = 300, 5


class Guesser(Model):
    """Each config has a fixed guess for each example. A fold validates on a tenth of the rest."""

    name = "guesser"

    def __init__(self, configs: int, seed: int) -> None:
        rng, part = np.random.default_rng(seed), np.arange(EXAMPLES) % FOLDS
        right = 100 * rng.integers(2, size=(configs, EXAMPLES))
        rests = (np.flatnonzero(part != fold) for fold in range(FOLDS))
        held = [rng.choice(rest, len(rest) // 10, replace=False) for rest in rests]
        self.validation = np.array([right[:, own].mean(axis=1) for own in held])
        self.test = np.array([right[:, part == fold].mean(axis=1) for fold in range(FOLDS)])

    def objective(self, dataset: Dataset, spec: Spec, axes: Axes) -> Objective:
        def config(values: Values) -> Config:
            return Config(tuple(values.items()), values, values, Profile(1))

        return Objective(Space(axes, config), "accuracy")

    def run(self, job: Job) -> None:
        for request in job.requests:
            job.end(job.begin(request), self.train)

    def train(self, trial: Trial) -> float:
        if trial.final:
            trial.report_test(self.test[trial.fold, trial.config["k"]])
        return float(self.validation[trial.fold, trial.config["k"]])


def scores(configs: int, seed: int, search: str = "grid") -> tuple[float, float]:
    """One study's test score, and that of the one config that is best over all the folds."""
    model, dataset, spec = Guesser(configs, seed), Dataset("coins"), Spec(search=search)
    objective = model.objective(dataset, spec, {"k": tuple(range(configs))})
    row = Row(model.name, dataset, model, objective, (0,), (FIRST_FINAL_SEED,), FOLDS)
    backend, store = Simulated(1, math.inf), Unwritten()
    ledger = Ledger(store, store, Snapshot.of([], []), spec)
    schedule = Schedule(spec, [row], ledger.records, clock=backend.clock)
    schedule.start()
    backend.run(Driver(schedule, ledger, Display(search, Console(file=io.StringIO()))))
    tests = [record.test for record in ledger.records.values() if record.test is not None]
    return statistics.fmean(tests), model.test[:, model.validation.mean(axis=0).argmax()].mean()
