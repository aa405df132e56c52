"""From a specification to the rows of the table: which model tries which configs on which task."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cptree.data.request import DataRequest
from cptree.data.task import Task
from cptree.errors import InputError
from cptree.models.settings import KEYS, PAPER_MODELS, unknown_setting
from search.experiment import toml
from search.experiment.finding import find_datasets, find_model
from search.experiment.reading import did_you_mean
from search.models.data import Dataset
from search.models.model import Model, Objective
from search.spec.options import FIRST_FINAL_SEED, ModelSource, NamedRow, Spec
from search.spec.space import Axes, Config, Space, Values
from search.strategies import STRATEGIES
from tracking import wording
from tracking.study.records import Plan, TrialRecord, config_id, repeats

Models = Sequence[tuple[str | None, NamedRow, Model]]
"""Each with the name of its row, if the user gave one."""


@dataclass(frozen=True, eq=False)
class Row:
    """A model with some settings held, on one task."""

    name: str
    dataset: Dataset
    model: Model
    objective: Objective
    seeds: tuple[int, ...]
    final_seeds: tuple[int, ...]
    folds: int | None = None
    held: Values = field(default_factory=dict)
    max_parameters: int | None = None
    fold: int | None = None  # only in `parts`
    _ids: dict[Config, str] = field(default_factory=dict, init=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name} on {self.dataset.name}"

    @property
    def key(self) -> tuple[str, str]:
        return self.dataset.name, self.name

    @property
    def space(self) -> Space:
        return self.objective.space

    def repeats(self, final: bool = False) -> list[tuple[int, int | None]]:
        return repeats(self.final_seeds if final else self.seeds, self.folds, self.fold)

    def parts(self) -> list[Row]:
        """Each fold is searched alone: its validation examples are other folds' test examples."""
        return [replace(self, fold=fold) for fold in range(self.folds or 0)] or [self]

    def config_id(self, config: Config) -> str:
        if config not in self._ids:
            identity = dict(config.identity) | ({"--folds": self.folds} if self.folds else {})
            model = self.model.name, self.model.fingerprint
            self._ids[config] = config_id(
                self.objective.protocol, self.dataset.hash, *model, identity
            )
        return self._ids[config]

    def among(self, records: Iterable[TrialRecord]) -> list[TrialRecord]:
        """A function's records that differ from this row's trials in their configs alone."""
        key = self.model.name, self.dataset.hash
        own = (record for record in records if (record.model, record.data_hash) == key)
        return [r for r in own if self.config_id(self.space.config(r.settings)) == r.config_id]


@dataclass(frozen=True)
class Inputs:
    """What a specification names, once found. `cptree submit` brings it from another machine."""

    models: Models
    datasets: Sequence[Dataset]
    toml: str = ""  # the specification, with the paths of the machine that found these

    @classmethod
    def find(
        cls, spec: Spec, models: Models = (), check: Spec | None = None, wanted: bool = False
    ) -> Inputs:
        """With every check that can be made before the data is read.

        `wanted`: whether a function has asked for `trial.data`.
        """
        models = models or find_models(spec)
        datasets = find_datasets(spec, [model for *_, model in models], wanted)
        plan_rows(check or spec, cls(models, datasets))
        return cls(models, datasets, toml.write(spec, [d.name for d in datasets if not d.request]))

    def continuing(self, spec: Spec, plans: Sequence[Plan]) -> Inputs:
        """With what a study knows of its functions: whether they want data, and their names."""
        functions = {model.name: model for *_, model in self.models if model.project}
        own = [plan for plan in plans if plan.function and plan.model in functions]
        own.sort(key=lambda plan: plan.created_at)
        prepared = {plan.dataset for plan in own if "splits" in plan.task}
        files = (d.name for d in self.datasets if d.readable and Path(d.name).expanduser().exists())
        wanted = any(DataRequest(file).name in prepared for file in files)
        inputs = Inputs.find(spec, self.models, wanted=True) if wanted else self
        # Format 2 put hashes of the code and of the data's file into a trial's name.
        for plan in own:
            functions[plan.model].fingerprint = plan.fingerprint
        hashes = {plan.dataset: plan.data_hash for plan in own if "splits" not in plan.task}
        datasets = [replace(d, stored_hash=hashes.get(d.name, "")) for d in inputs.datasets]
        return replace(inputs, datasets=datasets)

    def prepared(self, prepare: Callable[[DataRequest], Task | None]) -> Inputs:
        ready = [
            replace(d, task=prepare(d.request)) if d.request and not d.task else d
            for d in self.datasets
        ]
        return replace(self, datasets=ready)


def find_models(spec: Spec) -> Models:
    plain: Sequence[ModelSource] = spec.models or (() if spec.named_rows else PAPER_MODELS)
    wanted = [*((None, NamedRow(source)) for source in plain), *spec.named_rows.items()]
    found = {source: find_model(source) for source in dict.fromkeys(r.model for _, r in wanted)}
    names = Counter(model.name for model in found.values())
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"two models are both called {twice[0]!r}: rename one")
    # A file may hold grids for built-in models that --models leaves out, but not for misspelt ones.
    for name in spec.grids.keys() - names.keys():
        try:
            find_model(name)
        except InputError as error:
            raise InputError(f"the grid for {name!r} names no model: {error}") from None
    return [(name, row, found[row.model]) for name, row in wanted]


def plan_rows(spec: Spec, inputs: Inputs) -> list[Row]:
    if spec.search not in STRATEGIES:
        raise InputError(
            f"unknown --search {spec.search!r}; {did_you_mean(spec.search, STRATEGIES)}"
        )
    models = [model for *_, model in inputs.models]
    rows = [
        row
        for dataset in inputs.datasets
        for name, named, model in inputs.models
        for row in _rows(spec, dataset, name, named, model, _axes(spec, name, model, models))
    ]
    for (_, name), count in Counter(row.key for row in rows).items():
        if count > 1:
            raise InputError(f"two rows are both called {name!r}: rename one")
    for key in spec.rows:
        if not any(row.model.spelling(key) in row.held for row in rows):
            raise InputError(f"--rows {key} needs values that a model reads: --set {key}=A,B")
    if spec.baseline and spec.baseline not in (names := dict.fromkeys(row.name for row in rows)):
        raise InputError(
            f"--baseline {spec.baseline!r} is no row; {did_you_mean(spec.baseline, names)}"
        )
    hashes: dict[str, str] = {}
    for dataset in inputs.datasets:  # Trials are named by their data.
        if (first := hashes.setdefault(dataset.hash, dataset.name)) != dataset.name:
            raise InputError(f"{first} and {dataset.name} hold the same data: give one of them")
    return rows


def _axes(spec: Spec, name: str | None, model: Model, models: Sequence[Model]) -> Axes:
    """What the user set for this model. An axis for all goes to those that have it."""

    def has(model: Model, key: str) -> bool:
        return model.keys is None or model.spelling(key) in model.keys

    axes = {}
    tables = [("set", spec.axes), (f"grid.{model.name}", spec.grids.get(model.name, {}))]
    tables += [(f"row.{name}", spec.named_rows[name].axes)] if name else []
    for place, table in tables:
        rivals = models if place == "set" else [model]
        for key, axis in table.items():
            unclaimed = not any(has(rival, key) for rival in rivals)
            if has(model, key):
                axes[model.spelling(key)] = axis
            elif unclaimed and model.spelling(key) not in KEYS:
                known = [known for rival in rivals for known in rival.keys or ()]
                raise InputError(f"{place}: {unknown_setting(key, [*known, *KEYS])}")
    return axes


def _rows(
    spec: Spec, dataset: Dataset, name: str | None, named: NamedRow, model: Model, axes: Axes
) -> Iterator[Row]:
    whole = model.objective(dataset, spec, axes)
    own = {model.spelling(key) for key in named.axes}
    split = [key for key in map(model.spelling, spec.rows) if key in whole.space.axes.keys() - own]
    for key in whole.space.ranges:
        if key in split or not STRATEGIES[spec.search].takes_ranges:
            cure = "needs --search tpe or --search auto" if key not in split else "gives no rows"
            raise InputError(f"the range {key}={whole.space.axes[key]} {cure}; or list values")
    for values in itertools.product(*(whole.space.levels[key] for key in split)):
        held = dict(zip(split, values, strict=True))
        title = " ".join([name or model.name, *(wording.axes({k: v}) for k, v in held.items())])
        objective = model.objective(dataset, spec, {**axes, **{k: (v,) for k, v in held.items()}})
        held |= {k: v[0] for k, v in objective.space.levels.items() if k in own and len(v) == 1}
        most = (named.max_parameters or spec.max_parameters) if objective.parameters else None
        finals = objective.final_seeds if spec.final_seeds is None else spec.final_seeds
        seeds = tuple(range(spec.seeds or objective.seeds))
        fresh = tuple(range(FIRST_FINAL_SEED, FIRST_FINAL_SEED + finals))
        objective = _at_most(objective, most, title) if most else objective
        yield Row(title, dataset, model, objective, seeds, fresh, spec.folds, held, most)


def _at_most(objective: Objective, most: int, row: str) -> Objective:
    count = objective.parameters
    assert count
    if (least := min(map(count, objective.space.sample))) > most:
        raise InputError(
            f"{row} has no config with at most {most:,} composition parameters: "
            f"its smallest has {least:,}"
        )
    return replace(
        objective, space=replace(objective.space, admits=lambda config: count(config) <= most)
    )
