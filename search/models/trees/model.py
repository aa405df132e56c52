"""The tree models and the other encoders, as one kind of model."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cptree import devices
from cptree.data.messages import quoted
from cptree.data.task import Task
from cptree.engines import require_engine
from cptree.errors import DeviceFailed, Diverged, InputError
from cptree.models import catalogue
from cptree.models.recipes import ENCODER, RECIPES, Grid, idle_keys
from cptree.models.settings import KEYS, PROTOCOL, Settings
from cptree.training.check import check_engines
from cptree.training.packs.sharing import pack_key
from cptree.training.packs.sizing import divide
from cptree.training.packs.speed import Speeds
from cptree.training.timing import epoch_seconds
from cptree.training.trainer import Trainer, use_one_thread
from search.models.dataset import Dataset
from search.models.job import Job
from search.models.model import Model, Objective, Speedup
from search.models.trees import migration
from search.models.trees.data import TreeTask
from search.models.trees.packs import memory_for_packs, train_packed
from search.models.trial import Trial
from search.spec.options import Spec
from search.spec.space import Axes, Axis, Config, Profile, Range, Space, Values
from search.spec.values import Value, write_value
from tracking.statistics.metrics import METRICS

_COPIES = 5  # of each weight: itself, its gradient, the optimiser's two, and the best epoch's
_LSTM_COST = 5  # An epoch with a BiLSTM takes about so many of a tree model's.
_FACTS = {
    "standard_metric": True,
    "standard_protocol": True,
    "saves_model": True,
    "size": "composition",
}
_HINTS = {
    "swap_label": "It needs pairs with classes, and pairs=ordered.",
    "lr": "For built-in models it needs optimizer=adam; AdaDelta's rate is adadelta_lr.",
}


class TreeModel(Model):
    needs_data = needs_torch = small = True
    family, family_keys, hints = "trees", KEYS, _HINTS
    libraries = ("torch", "numba")

    def __init__(self, given: str) -> None:
        self.model = catalogue.find_model(given)
        self.name = self.model.name
        self.fingerprint = migration.fingerprint(self.model.fingerprint)
        self.keys = self.model.keys
        self._checked: set[str] = set()  # devices

    def spelling(self, key: str) -> str:
        return key.replace("-", "_")

    def objective(self, dataset: Dataset, spec: Spec, axes: Axes) -> Objective:
        assert isinstance(dataset, TreeTask)
        task, metric = dataset.task, _metric(dataset.task, spec)
        recipe, grid = self._grids(dataset, spec, axes)
        chosen = {"--metric": metric} if task and metric != task.metric else {}  # in trials' names
        examples = len(task.splits["train"]) if task else 1000

        def config(values: Values) -> Config:
            settings = self._settings(dict[str, Any](grid.base) | dict(values))
            every = settings.as_dict()
            shown = {k: every[k] for k in every if k in values and self.model.reads(k, settings)}
            identity = tuple((self.model.identity(settings) | chosen).items())
            return Config(identity, shown, every, self._profile(settings, examples))

        def parameters(config: Config) -> int:
            dimension = task.vectors.shape[1] if task else 300
            return self.model.composition_parameters(self._settings(config.settings), dimension)

        sample = Space(grid.axes, config).sample
        read = {key for some in sample for key in some.shown}
        grid = grid.without(grid.axes.keys() - read)
        _check(sample, task)
        catalogue.require_variants(self.model, (self._settings(some.settings) for some in sample))
        fixed = {k: v for k, v in grid.base.items() if any(k in dict(p.identity) for p in sample)}
        before, after = self._values(recipe), self._values(grid)
        changed = (key for key in (*read, "max_epochs") if after[key] != before[key])
        overridden = tuple(sorted(set(changed) - {"engine"}))
        return Objective(
            Space(grid.axes, config),
            metric,
            METRICS[metric].minimize,
            grid.seeds,
            grid.final_seeds,
            PROTOCOL,
            percentages=not METRICS[metric].minimize,
            fixed=fixed,
            defaults=Settings().as_dict(),
            facts=_FACTS,
            details={"recipe": spec.built_in.get("recipe", "paper"), "overridden": overridden},
            parameters=parameters,
            least_bytes=lambda config: 4.0 * _COPIES * parameters(config),
            pack_key=lambda config: pack_key(self.model, self._settings(config.settings)),
        )

    def device(self, wanted: str | None) -> str:
        if wanted == "cuda" and (problem := devices.problem("cuda")):
            raise InputError(f"--device cuda needs a GPU that torch can use: {problem}")
        return wanted or devices.best_device()

    def probe(self, dataset: Dataset, config: Config) -> float | None:
        assert isinstance(dataset, TreeTask)
        settings = self._settings(config.settings)
        return epoch_seconds(dataset.task, self.model, settings, "cpu") if dataset.task else None

    def speedup(self, data: Any, configs: Sequence[Config], gpu: str) -> Speedup | None:
        use_one_thread()
        members = [self._settings(config.settings) for config in configs]
        packs = divide(data.task, self.model, members, memory_for_packs(gpu, 1))
        own = [members[k] for pack in packs if 0 in pack for k in sorted(pack)]
        try:
            speeds = Speeds.measure(data.task, self.model, own, gpu)
        except DeviceFailed:
            raise
        except Exception:  # It fails on a core too, and its trials will say why.
            return None
        return Speedup(speeds.fewest, str(speeds))

    def run(self, job: Job) -> None:
        data: Any = job.data()
        requests = [replace(r, checkpoint=migration.checkpoint(r.checkpoint)) for r in job.requests]
        members = [self._settings(request.config) for request in requests]
        use_one_thread()
        # A worker holds the fast engine to autograd's values before it trusts it.
        if job.device not in self._checked:
            with contextlib.suppress(MemoryError, Diverged):  # The trial will record that.
                check_engines(data.task, self.model, members[0], job.device)
                self._checked.add(job.device)
        if len(requests) == 1:
            return job.end(job.begin(requests[0]), self._train)
        memory = memory_for_packs(job.device, job.sharers)
        for pack in divide(data.task, self.model, members, memory):
            train_packed(job, [job.begin(requests[k]) for k in pack], self._epochs)

    def _train(self, trial: Trial) -> None:
        for trainer in self._epochs(trial):
            trainer.run_epoch()

    def _epochs(self, trial: Trial) -> Generator[Trainer, None, None]:
        """The caller trains each epoch, alone or in a pack."""
        task, settings = trial.data.task, self._settings(trial.config)
        score, sign = _score(trial.metric, task)
        trainer = Trainer(task, self.model, settings, trial.seed, trial.device, score=score)
        trial.device, counts = trainer.device.type, trainer.parameters
        trial.report_parameters(counts["trainable"], composition=counts["composition"])
        try:
            if trial.restored:
                trainer.restore(trial.restored)
        except InputError:  # It costs only time: the seed gives it again.
            trial.start_over()
        for _ in trial.epochs():
            yield trainer
            epoch = trainer.history[-1]
            seconds = epoch.validation_seconds
            trial.report(sign * epoch.validation, loss=epoch.loss, validation_seconds=seconds)
            if trainer.finished:
                break
            trial.save(trainer.checkpoint)
        if trial.final:
            test = trainer.test()
            trial.report_test(sign * test.score, test.predictions, probabilities=test.probabilities)
            for name, content in trainer.export().items():
                (trial.folder / name).write_bytes(content)

    def _grids(self, dataset: TreeTask, spec: Spec, axes: Axes) -> tuple[Grid, Grid]:
        """The recipe's, and that with the user's changes."""
        name = dataset.request.dataset
        kind = ENCODER if self.model.is_encoder else self.name
        recipe = RECIPES[spec.built_in.get("recipe", "paper")](name, kind, dataset.task)
        if dataset.request.vectors == "learned":
            recipe = recipe.changed(tune_vectors=True)
        given = {"max_epochs": spec.max_epochs, "engine": spec.built_in.get("engine")}
        flags: dict[str, Any] = {key: value for key, value in given.items() if value}
        grid = recipe.changed({key: self._typed(key, axis) for key, axis in axes.items()})
        return recipe, grid.changed(None, **flags).without(idle_keys(name, dataset.task))

    def _settings(self, values: Mapping[str, Any]) -> Settings:
        return self.model.settings(values)

    def _value(self, key: str, given: Value) -> Any:
        if isinstance(given, list | tuple):
            raise InputError(f"{key} takes single values, not the list {write_value(given)}")
        return self.model.value(key, "None" if given is None else given)

    def _typed(self, key: str, axis: Axis) -> Axis:
        if not isinstance(axis, Range):
            return tuple(dict.fromkeys(self._value(key, value) for value in axis))
        low, high = self._value(key, axis.low), self._value(key, axis.high)
        if isinstance(low, bool | str) or isinstance(high, bool | str):
            raise InputError(f"{key}={axis} is not a range of numbers: list its values")
        beside = tuple(self._value(key, value) for value in axis.beside)
        return replace(axis, low=low, high=high, beside=beside)

    def _values(self, grid: Grid) -> dict[str, Any]:
        fixed = self._settings(grid.base).as_dict()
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


def _score(name: str, task: Task) -> tuple[Callable[..., float] | None, int]:
    """A score of which higher is better, and the sign that gives the metric back."""
    if name == task.metric:
        return None, 1
    metric = METRICS[name]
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
