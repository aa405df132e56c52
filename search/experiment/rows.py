"""A row of the table on one task, and how its trials are named, asked for and recorded."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from search.models.dataset import Dataset
from search.models.messages import Report, Request
from search.models.model import Model, Objective
from search.source import code_version
from search.spec.space import Config, Space, Values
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
    starts: tuple[Values, ...] = ()
    requirements: tuple[str, ...] = ()
    holds_epochs: bool = False  # whether the user has set --max-epochs
    device: str = "auto"
    cpus: int = 1  # of each trial
    gpus: float | None = None  # likewise, if the user has said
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
            # Several cores or GPUs can change a latency, or the size of a batch.
            sizes = {"--folds": self.folds, "--cpus": self.cpus, "--gpus": self.gpus}
            identity = dict(config.identity) | {k: n for k, n in sizes.items() if n and n > 1}
            model = self.model.name, self.model.fingerprint
            self._ids[config] = config_id(
                self.objective.protocol, self.dataset.hash, *model, identity
            )
        return self._ids[config]

    def request(
        self, id_: str, config: Config, seed: int, fold: int | None, final: bool
    ) -> Request:
        return Request(
            *(id_, self.dataset.name, config.settings, seed, fold, final),
            max_epochs=config.profile.max_epochs,
            metric=self.objective.metric,
            minimize=self.objective.minimize,
            held=self.holds_epochs,
            will_be_tested=bool(self.final_seeds),
            cpus=self.cpus,
            gpus=max(int(self.gpus or 0), 1),
            unread_data=self.dataset.readable,
        )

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
