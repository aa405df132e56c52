"""What a study remembers: a record for each trial, and a plan for each row on each task."""

from __future__ import annotations

import hashlib
import json
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tracking.study.migration import migrated
from tracking.study.stored import checked, validated

FORMAT = 3
"""Of records and plans. It rises when an earlier release would misread them."""

UNNAMED = "default"
"""The task of a search of functions that names none."""

Values = Mapping[str, Any]
Status = Literal[
    "finished", "diverged", "out_of_memory", "timed_out", "stopped", "skipped", "crashed"
]
"""A stopped trial was paused by a strategy or a budget, and one that timed out hung under a
budget. A later launch may continue either, and replace its record. A skipped one's config makes
no sense, as its own code has said. A crash is no outcome, so only a plan holds such a record."""


def digest(value: Any) -> str:
    """A hash of `value` as canonical JSON."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def config_id(
    protocol: int, data_hash: str, model: str, model_fingerprint: str, settings_identity: Values
) -> str:
    return digest([protocol, data_hash, model, model_fingerprint, dict(settings_identity)])


def trial_id_of(config: str, seed: int, final: bool, fold: int | None = None) -> str:
    """The trial of the config with this id."""
    return digest([config, int(seed), bool(final), *([] if fold is None else [fold])])


def attempt_id(trial: str, attempt: int) -> str:
    """A trial whose inputs have changed trains again under another id, so its old record stays."""
    return digest([trial, attempt]) if attempt else trial


def repeats(
    seeds: Iterable[int], folds: int | None, only: int | None = None
) -> list[tuple[int, int | None]]:
    """The seed and fold of each trial that a config needs, on all folds or `only` one."""
    own: Iterable[int | None] = range(folds) if folds and only is None else [only]
    return [(seed, fold) for seed in seeds for fold in own]


class Epoch(NamedTuple):
    loss: float | None  # None where a training function reports none
    validation: float
    seconds: float = 0.0
    validation_seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    """One config on one seed and fold. Scores stand as the training function gave them."""

    id: str
    config_id: str
    dataset: str
    model: str
    data_hash: str
    protocol: int
    code_version: str
    config: Values  # the grid's axes, for display
    settings: Values  # every setting, resolved: enough to train it again
    seed: int
    final: bool  # a winner's fresh run, the only kind that has a test score
    status: Status
    history: tuple[Epoch, ...] = ()
    test: float | None = None
    parameters: Mapping[str, int] = field(default_factory=dict)  # by kind, such as "trainable"
    seconds: float = 0.0  # on a worker, over all its stretches
    host: str = ""
    device: str = "cpu"
    any_device: bool = False  # whether it could have had a GPU, and never looked for one
    error: str = ""
    fold: int | None = None
    minimize: bool = False  # whether a lower score is better
    logged: Mapping[str, tuple[float | None, ...]] = field(default_factory=dict)  # by epoch
    ended_at: float = field(default_factory=time.time)
    trace: str = ""  # the id of what a function's trial read and wrote
    keys: tuple[str, ...] | None = None  # of its settings, those that it read. None: all
    attempt: int = 0  # how often it had trained before, on other inputs
    files: tuple[str, ...] = ()  # the first few of those that the study keeps of it

    def __post_init__(self) -> None:
        object.__setattr__(self, "history", tuple(_epoch(epoch) for epoch in self.history))

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    @property
    def failed(self) -> bool:
        return self.status in ("diverged", "out_of_memory", "timed_out", "crashed")

    @property
    def curve(self) -> list[float]:
        return [epoch.validation for epoch in self.history]

    @property
    def validation(self) -> float | None:
        """The best epoch's score."""
        return (min if self.minimize else max)(self.curve, default=None)

    @property
    def merit(self) -> float:
        """The validation score, such that higher is better."""
        score = self.validation
        return -math.inf if score is None else -score if self.minimize else score

    @property
    def best_epoch(self) -> int | None:
        """The first epoch with the best score, counted from 1."""
        best = self.validation
        return None if best is None else self.curve.index(best) + 1

    @cached_property
    def values(self) -> dict[str, float]:
        """The other numbers that it reported: at its best epoch, or else as last given."""
        curves = {"loss": [epoch.loss for epoch in self.history], **self.logged}
        found: dict[str, float | None] = {"parameters": self.parameters.get("trainable")}
        for name, curve in curves.items():
            best = curve[(self.best_epoch or 0) - 1 : self.best_epoch]
            if given := [value for value in (*best, *reversed(curve)) if value is not None]:
                found[name] = given[0]
        return {name: value for name, value in found.items() if value is not None}

    def to_json(self) -> dict[str, Any]:
        return {**_to_json(self), "validation": self.validation, "best_epoch": self.best_epoch}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> TrialRecord:
        record = validated(cls, checked(data, "a trial record", FORMAT))
        if not all(map(math.isfinite, [*record.curve, record.test or 0, record.seconds])):
            raise ValueError("it has a score or a time that is not finite")
        return record


@dataclass(frozen=True)
class _TaskShape:
    source: Mapping[str, Any] = field(default_factory=dict)  # where it came from, for a `Describer`
    pair: bool = False
    labels: tuple[Any, ...] | None = None
    score_range: tuple[float, float] | None = None
    splits: Mapping[str, int] = field(default_factory=dict)  # their sizes
    own: bool = False  # whether the data is the user's


@dataclass(frozen=True)
class _FindingsShape:
    """What a strategy says about its search."""

    ending: str | None = None  # why it stopped, as a sentence
    trainings: float | None = None  # its cost


@dataclass(frozen=True)
class FoldSearch:
    """Those fields of a `Plan` that each fold has for itself."""

    configs: tuple[str, ...]  # ids
    winner: str | None = None
    samples: int | None = None
    memory: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the latest launch asked of one row on one task.

    Reports show only the trials that a plan names, so trials on other data never mix in.
    """

    dataset: str
    model: str
    data_hash: str
    protocol: int
    metric: str  # any label, for a training function
    configs: Mapping[str, Values]  # config id -> grid axes, in the grid's order; it may grow
    seeds: tuple[int, ...]
    final_seeds: tuple[int, ...]  # empty: validation scores only
    fingerprint: str = ""  # of a user's code
    task: Mapping[str, Any] = field(default_factory=dict)  # JSON, with the keys of _TaskShape
    settings: Values = field(default_factory=dict)  # resolved values that a config's axes override
    space: Mapping[str, str] = field(default_factory=dict)  # each axis, as `--set` takes it
    space_size: int | None = None  # its configs; None where a range makes them endless
    when: tuple[str, ...] = ()  # as `--when` takes them
    starts: tuple[str, ...] = ()  # as `--start` takes them
    requirements: tuple[str, ...] = ()  # as `--require` takes them
    strategy: str = ""
    lists_grid: bool = False  # whether `configs` is the whole grid, and not a draw from it
    stops_early: bool = False  # whether the strategy may leave trials of its configs unfinished
    samples: int | None = None  # how many configs will be tried, while `configs` is still growing
    budget: float | None = None  # seconds, of the whole launch
    command: str = ""  # the launch as a user would type it, without secrets
    code_version: str = ""
    hardware: str = ""  # in words, such as "2 CPU cores (AMD EPYC 7B13)"
    libraries: tuple[str, ...] = ()  # each with its version
    tasks: tuple[str, ...] = ()  # all of its launch, in their order
    winner: str | None = None  # a config id, once the search of this row is over
    created_at: float = field(default_factory=time.time)
    row: str = ""  # its name in tables; by default the model's
    place: int | None = None  # among the rows of its launch
    held: Values = field(default_factory=dict)  # the settings that make this row what it is
    function: bool = False  # whether the model is a user's training function
    standard_metric: bool = False  # whether its scores are those of `METRICS`, on their scale
    # Whether it is given its data and its fold, and all its final runs store their predictions.
    # Its config's id then names all that decides a result, and `protocol` holds for other rows too.
    standard_protocol: bool = False
    saves_model: bool = False  # whether a final run leaves a model that can be loaded
    size: str = ""  # the kind of parameters that measures it, if it has one besides "trainable"
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON, for a `Describer`
    minimize: bool = False
    folds: int | None = None
    baseline: str | None = None  # the row that its launch compared the others with
    errors: tuple[str, ...] = ()  # a line for each trial that raised, and so has no record
    crashes: tuple[TrialRecord, ...] = ()  # those trials, which the next launch trains again
    findings: Mapping[str, Any] = field(default_factory=dict)  # JSON, as in _FindingsShape
    memory: Mapping[str, Any] = field(default_factory=dict)  # JSON: the strategy's decisions
    trials: Mapping[str, str] = field(default_factory=dict)  # those whose record has another id
    unread: tuple[str, ...] = ()  # the axes that none of its search trials read
    reused: tuple[str, ...] = ()  # what has changed since some of its trials ran
    data_files: Mapping[str, str] = field(default_factory=dict)  # hashes: of a path -> its content
    # One for each fold, and `winner` is then their commonest so far. Where a plan with folds has
    # none, as before format 3, one config was chosen on all the folds together.
    by_fold: tuple[FoldSearch, ...] = ()
    fold: int | None = None  # only in `parts`
    folder: str = field(default="", compare=False)  # where its study lay when it was read

    def __post_init__(self) -> None:
        object.__setattr__(self, "row", self.row or self.model)
        for name in ("seeds", "final_seeds", "errors"):
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @property
    def key(self) -> tuple[str, str]:
        return self.dataset, self.row

    @cached_property
    def parts(self) -> tuple[Plan, ...]:
        """Its searches, each with one winner: a plan for each fold, or else itself."""
        return tuple(
            replace(
                self,
                configs={config: self.configs[config] for config in own.configs},
                winner=own.winner,
                samples=own.samples,
                memory=own.memory,
                by_fold=(),
                fold=fold,
            )
            for fold, own in enumerate(self.by_fold)
        ) or (self,)

    @property
    def decided(self) -> bool:
        """Whether each of its searches has a winner."""
        return all(part.winner for part in self.parts)

    def repeats(self, final: bool = False) -> list[tuple[int, int | None]]:
        return repeats(self.final_seeds if final else self.seeds, self.folds, self.fold)

    @property
    def result(self) -> str:
        """Names the final runs that it stands for."""
        if self.by_fold:
            return digest([part.result for part in self.parts])
        final, fold = bool(self.final_seeds), [] if self.fold is None else [self.fold]
        names = (trial_id_of(str(self.winner), s, final, f) for s, f in self.repeats(final))
        renamed = [self.trials[name] for name in names if name in self.trials]
        return digest([self.key, self.winner, self.final_seeds, self.folds, *fold, *renamed])

    def keeps(self, earlier: Plan) -> bool:
        """Whether it has every result that the earlier one had."""
        own = {part.result for part in self.parts}
        return all(part.result in own for part in earlier.parts if part.winner)

    @property
    def configs_planned(self) -> int:
        """In one search."""
        return max(max(len(part.configs), part.samples or 0) for part in self.parts)

    def to_json(self) -> dict[str, Any]:
        return {
            **_to_json(self),
            "by_fold": [dict(vars(own)) for own in self.by_fold],
            "crashes": [record.to_json() for record in self.crashes],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Plan:
        plan = validated(cls, migrated(checked(data, "a plan", FORMAT)))
        validated(_TaskShape, plan.task)
        validated(_FindingsShape, plan.findings)
        named = {config for own in plan.by_fold for config in own.configs}
        if plan.by_fold and (len(plan.by_fold) != plan.folds or named - plan.configs.keys()):
            raise ValueError("its folds' searches do not fit it")
        if any(p.winner is not None and p.winner not in p.configs for p in (plan, *plan.parts)):
            raise ValueError("its winner is not among its configs")
        return plan


@dataclass(frozen=True)
class Snapshot:
    """A study at one moment, read from its folder or from MLflow."""

    plans: tuple[Plan, ...]
    records: Mapping[str, TrialRecord]  # by id, also those that no plan names any longer
    damaged: tuple[str, ...] = ()  # one line for each thing that could not be read
    replaced: tuple[Plan, ...] = ()  # earlier launches' plans that had a winner, the oldest first
    lacks_rows: bool = False  # whether the latest plan of some row is among the damaged

    @classmethod
    def of(
        cls,
        plans: Iterable[Plan],
        records: Iterable[TrialRecord],
        damaged: Iterable[str] = (),
        replaced: Iterable[Plan] = (),
    ) -> Snapshot:
        return cls(
            tuple(sorted(plans, key=lambda plan: plan.key)),
            {record.id: record for record in records},
            tuple(damaged),
            tuple(sorted(replaced, key=lambda plan: (plan.created_at, plan.key))),
        )


def common_size(plans: Iterable[Plan]) -> str:
    """The kind of parameters by which all these rows can be compared."""
    kinds = {plan.size for plan in plans}
    return (len(kinds) == 1 and kinds.pop()) or "trainable"


def _epoch(epoch: Any) -> Epoch:
    if type(epoch) is Epoch:
        return epoch
    return Epoch(None if epoch[0] is None else float(epoch[0]), *map(float, epoch[1:]))


def _to_json(stored: Any) -> dict[str, Any]:
    return {"format": FORMAT, **{item.name: getattr(stored, item.name) for item in fields(stored)}}
