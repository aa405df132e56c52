"""From a specification to the rows of the table: which model tries which configs on which task."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cptree.errors import InputError
from search.experiment.finding import Models
from search.experiment.reading import did_you_mean
from search.models.dataset import Dataset
from search.models.messages import Report, Request
from search.models.model import Model, Objective
from search.source import code_version
from search.spec.options import FIRST_FINAL_SEED, NamedRow, Spec
from search.spec.space import Axes, Config, Space, Values
from search.strategies import STRATEGIES
from tracking import wording
from tracking.study.records import TrialRecord, config_id, repeats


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

    def request(
        self, id_: str, config: Config, seed: int, fold: int | None, final: bool
    ) -> Request:
        which = id_, self.dataset.name, config.settings, seed, fold, final
        limit, metric = config.profile.max_epochs, self.objective.metric
        return Request(*which, limit, metric, unread_data=self.dataset.readable)

    def record(self, config: Config, request: Request, report: Report) -> TrialRecord:
        """A trial that still runs counts as stopped."""
        kept = ("history", "logged", "test", "parameters", "seconds", "host", "device", "error")
        status: Any = "stopped" if report.status == "running" else report.status
        return TrialRecord(
            id=request.id,
            config_id=self.config_id(config),
            dataset=self.dataset.name,
            model=self.model.name,
            data_hash=self.dataset.hash,
            protocol=self.objective.protocol,
            code_version=code_version(),
            config=config.shown,
            settings=config.settings,
            seed=request.seed,
            fold=request.fold,
            final=request.final,
            minimize=self.objective.minimize,
            status=status,
            trace=report.trace.id if report.trace else "",
            keys=report.keys,
            **{name: getattr(report, name) for name in kept},
        )

    def among(self, records: Iterable[TrialRecord]) -> list[TrialRecord]:
        """A function's records that differ from this row's trials in their configs alone."""
        key = self.model.name, self.dataset.hash
        own = (record for record in records if (record.model, record.data_hash) == key)
        return [r for r in own if self.config_id(self.space.config(r.settings)) == r.config_id]


def plan_rows(spec: Spec, found: Models, datasets: Sequence[Dataset]) -> list[Row]:
    if spec.search not in STRATEGIES:
        raise InputError(
            f"unknown --search {spec.search!r}; {did_you_mean(spec.search, STRATEGIES)}"
        )
    models = [model for *_, model in found]
    rows = [
        row
        for dataset in datasets
        for name, named, model in found
        for row in _rows(spec, dataset, name, named, model, _axes(spec, name, model, models))
    ]
    for name, count in Counter(dataset.name for dataset in datasets).items():
        if count > 1:
            raise InputError(f"two tasks would both be {name!r} in tables: rename one")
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
    for dataset in datasets:  # Trials are named by their data.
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
            elif unclaimed and model.spelling(key) not in model.family_keys:
                known = {
                    k: 0 for rival in rivals for k in (*(rival.keys or ()), *rival.family_keys)
                }
                raise InputError(
                    f"{place}: unknown setting {key!r}; {did_you_mean(key.lower(), known)}"
                )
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
            f"{row} has no config with at most {most:,} parameters: its smallest has {least:,}"
        )
    return replace(
        objective, space=replace(objective.space, admits=lambda config: count(config) <= most)
    )
