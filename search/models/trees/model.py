"""The tree models and the other encoders as one training function. No other module of the search
knows what they are."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cptree.data.messages import quoted
from cptree.data.task import Task
from cptree.engines import require_engine
from cptree.errors import DeviceFailed, Diverged, InputError
from cptree.models import catalogue
from cptree.models.recipes import ENCODER, RECIPES, Grid, idle_keys
from cptree.models.settings import PROTOCOL, Settings
from cptree.training.packs.sharing import pack_key
from cptree.training.timing import epoch_seconds
from search.models.data import Dataset
from search.models.job import Job
from search.models.messages import Checkpoint, Request
from search.models.model import Model, Objective
from search.models.trial import Trial
from search.spec.options import Spec
from search.spec.space import Axes, Axis, Config, Profile, Range, Space, Values
from tracking.statistics.metrics import METRICS

if TYPE_CHECKING:
    from cptree.training.packs.speed import Speeds
    from cptree.training.trainer import Trainer

_METRIC = "--metric"  # In a config only where it is not the task's own, as released names need.
_COPIES = 5  # of each weight: itself, its gradient, the optimiser's two, and the best epoch's
_LSTM_COST = 5  # An epoch with a BiLSTM takes about so many of a tree model's.


class TreeModel(Model):
    function = False
    libraries = ("torch", "numba")

    def __init__(self, given: str) -> None:
        self.model = catalogue.find_model(given)
        self.name, self.fingerprint = self.model.name, self.model.fingerprint
        self.keys = self.model.keys
        self._checked: set[str] = set()  # devices

    def spelling(self, key: str) -> str:
        return key.replace("-", "_")

    def objective(self, dataset: Dataset, spec: Spec, axes: Axes) -> Objective:
        task, metric = dataset.task, _metric(dataset.task, spec)
        recipe, grid = self._grids(dataset, spec, axes)
        chosen = {_METRIC: metric} if task and metric != task.metric else {}
        examples = len(task.splits["train"]) if task else 1000

        def config(values: Values) -> Config:
            settings = self.model.settings({**grid.base, **values})
            every = settings.as_dict()
            shown = {k: every[k] for k in every if k in values and self.model.reads(k, settings)}
            identity = tuple((self.model.identity(settings) | chosen).items())
            return Config(identity, shown, every | chosen, self._profile(settings, examples))

        def parameters(config: Config) -> int:
            dimension = task.vectors.shape[1] if task else 300
            return self.model.composition_parameters(self.settings(config.settings), dimension)

        sample = Space(grid.axes, config).sample
        read = {key for some in sample for key in some.shown}
        grid = grid.without(grid.axes.keys() - read)
        _check(sample, task)
        catalogue.require_variants(self.model, (self.settings(some.settings) for some in sample))
        fixed = {k: v for k, v in grid.base.items() if any(k in dict(p.identity) for p in sample)}
        before, after = self._values(recipe), self._values(grid)
        changed = (key for key in (*read, "max_epochs") if after[key] != before[key])
        return Objective(
            Space(grid.axes, config),
            metric,
            METRICS[metric].minimize,
            grid.seeds,
            grid.final_seeds,
            PROTOCOL,
            fixed,
            tuple(sorted(set(changed) - {"engine"})),
            parameters,
            lambda config: 4.0 * _COPIES * parameters(config),
            lambda config: pack_key(self.model, self.settings(config.settings)),
        )

    def settings(self, config: Values) -> Settings:
        return self.model.settings({key: v for key, v in config.items() if key != _METRIC})

    def probe(self, task: Task, config: Config, device: str) -> float | None:
        return epoch_seconds(task, self.model, self.settings(config.settings), device)

    def speeds(self, task: Task, configs: Sequence[Config], gpu: str) -> Speeds | None:
        from cptree.training.packs.sizing import divide
        from cptree.training.packs.speed import Speeds
        from cptree.training.trainer import use_one_thread
        from search.models.trees.packs import memory_for_packs

        use_one_thread()
        members = [self.settings(config.settings) for config in configs]
        packs = divide(task, self.model, members, memory_for_packs(gpu, 1))
        own = [members[k] for pack in packs if 0 in pack for k in sorted(pack)]
        try:
            return Speeds.measure(task, self.model, own, gpu)
        except DeviceFailed:
            raise
        except Exception:  # It fails on a core too, and its trials will say why.
            return None

    def load(self, task: Task | None, request: Request, device: str) -> None:
        """A worker holds the fast engine to autograd's values before it trusts it."""
        from cptree.training.check import check_engines
        from cptree.training.trainer import use_one_thread

        assert task
        use_one_thread()
        if device not in self._checked:
            with contextlib.suppress(MemoryError, Diverged):  # The trial will record that.
                check_engines(task, self.model, self.settings(request.config), device)
                self._checked.add(device)

    def run(self, job: Job, device: str) -> None:
        from cptree.training.packs.sizing import divide
        from search.models.trees.packs import memory_for_packs, train_packed

        if len(job.requests) == 1 or not (task := job.task()):
            return super().run(job, device)
        members = [self.settings(request.config) for request in job.requests]
        for pack in divide(task, self.model, members, memory_for_packs(device, job.sharers)):
            train_packed([job.begin(job.requests[k]) for k in pack], self._epochs)

    def train(self, trial: Trial) -> None:
        for trainer in self._epochs(trial):
            trainer.run_epoch()

    def _epochs(self, trial: Trial) -> Generator[Trainer, None, None]:
        """The caller trains each epoch, alone or in a pack."""
        from cptree.training.trainer import Trainer

        assert trial.data
        score, sign = _score(trial.config)
        settings = self.settings(trial.config)
        task = trial.data._task
        trainer = Trainer(task, self.model, settings, trial.seed, trial.device, score=score)
        trial._add(parameters=trainer.parameters, device=trainer.device.type)
        try:
            if trial.restored:
                trainer.restore(trial.restored)
        except InputError:  # It costs only time: the seed gives it again.
            trial._start_from(Checkpoint.from_bytes(None))
        for _ in trial.epochs():
            yield trainer
            epoch = trainer.history[-1]
            seconds = epoch.validation_seconds
            trial.report(sign * epoch.validation, loss=epoch.loss, validation_seconds=seconds)
            if trainer.finished:
                break
            trial.save(trainer.checkpoint)
        if trial.final:
            result = trainer.test()
            trial._add(files=trainer.export())
            trial.report_test(sign * result.score)
            trial._add_predictions(result.predictions, None, result.probabilities)

    def _grids(self, dataset: Dataset, spec: Spec, axes: Axes) -> tuple[Grid, Grid]:
        """The recipe's, and that with the user's changes."""
        assert dataset.request
        name = dataset.request.dataset
        kind = ENCODER if self.model.is_encoder else self.name
        recipe = RECIPES[spec.recipe](name, kind, dataset.task)
        if dataset.request.vectors == "learned":
            recipe = recipe.changed(tune_vectors=True)
        flags = {key: value for key in ("max_epochs", "engine") if (value := getattr(spec, key))}
        grid = recipe.changed({key: self._typed(key, axis) for key, axis in axes.items()})
        return recipe, grid.changed(None, **flags).without(idle_keys(name, dataset.task))

    def _typed(self, key: str, axis: Axis) -> Axis:
        if not isinstance(axis, Range):
            return tuple(dict.fromkeys(self.model.value(key, value) for value in axis))
        low, high = self.model.value(key, axis.low), self.model.value(key, axis.high)
        if isinstance(low, bool | str) or isinstance(high, bool | str):
            raise InputError(f"{key}={axis} is not a range of numbers: list its values")
        return replace(axis, low=low, high=high)

    def _values(self, grid: Grid) -> dict[str, Any]:
        fixed = self.model.settings(grid.base).as_dict()
        return {key: (value,) for key, value in fixed.items()} | dict(grid.axes)

    def _profile(self, settings: Settings, examples: int) -> Profile:
        rank = settings.r if self.model.reads("r", settings) else 0
        size = settings.d * (300 + settings.d + 2 * rank + settings.s / 4) + 20_000
        size *= _LSTM_COST if settings.leaf == "lstm" or self.name == "bilstm" else 1
        plateau = math.ceil(settings.min_updates / settings.updates_per_epoch(examples))
        grace = min(max(plateau, settings.patience), settings.max_epochs)
        weight = size * (1 + 12 / settings.bs) * examples
        return Profile(settings.max_epochs, grace, settings.patience, weight, cohort=settings.bs)


def _metric(task: Task | None, spec: Spec) -> str:
    fitting = [n for n, m in METRICS.items() if not task or m.for_classes == bool(task.labels)]
    metric = spec.metric or fitting[0]
    if metric not in fitting:
        where = f" on {task.name}" if task else ""
        raise InputError(f"--metric{where} must be {' or '.join(fitting)}, not {metric!r}")
    if spec.minimize and task and not METRICS[metric].minimize:
        raise InputError(f"--minimize is for functions: a higher {metric} is better")
    if spec.maximize and METRICS[metric].minimize:
        raise InputError(f"--maximize is for functions: a lower {metric} is better")
    return metric


def _score(config: Mapping[str, Any]) -> tuple[Callable[..., float] | None, int]:
    """A score of which higher is better, and the sign that gives the metric back."""
    if _METRIC not in config:
        return None, 1
    metric = METRICS[config[_METRIC]]
    sign = -1 if metric.minimize else 1
    return lambda predictions, targets: sign * metric.score(predictions, targets), sign


def _check(sample: list[Config], task: Task | None) -> None:
    for engine in {str(config.settings["engine"]) for config in sample}:
        require_engine(engine)
    for label in sorted({str(config.shown.get("swap_label", "")) for config in sample}):
        if task and label and not task.labelled(label):
            raise InputError(
                f"swap_label={quoted(label)} is no label of {task.name}, "
                f"which has {', '.join(map(quoted, task.labels[:10]))}"
            )
