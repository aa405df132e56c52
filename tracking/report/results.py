"""One model on one task: what its trials add up to so far."""

from __future__ import annotations

import statistics
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from tracking import selection
from tracking.records import Config, Plan, Snapshot, TrialRecord
from tracking.report import published
from tracking.selection import Group


@dataclass(frozen=True)
class Result:
    plan: Plan
    groups: list[Group]  # of the search
    chosen: Group | None  # the winner or, while the search goes on, the leader
    final_records: tuple[TrialRecord, ...]  # the winner's, whatever their outcome
    earlier_winners: int  # configs of this model and data that saw the test set before

    @classmethod
    def of(cls, plan: Plan, snapshot: Snapshot) -> Result:
        records = snapshot.records
        groups = selection.groups(plan, records)
        winner = selection.winner(plan, records)
        finals = selection.group(plan, plan.winner, records, True).records if plan.winner else ()
        tested = {
            record.config_id
            for record in records.values()
            if record.test is not None
            and (record.model, record.data_hash) == (plan.model, plan.data_hash)
        }
        chosen = winner or next(iter(selection.ranking(groups)), None)
        return cls(plan, groups, chosen, finals, len(tested - {plan.winner}))

    @property
    def dataset(self) -> str:
        return self.plan.dataset

    @property
    def model(self) -> str:
        return self.plan.model

    @cached_property
    def finals(self) -> list[TrialRecord]:
        return [run for run in self.final_records if run.finished and run.test is not None]

    @cached_property
    def runs(self) -> list[TrialRecord]:
        """The runs behind the result's figure."""
        return self.finals or (self.chosen.finished if self.chosen else [])

    @property
    def split(self) -> str:
        """What the scores were measured on."""
        return "test" if self.finals else "validation"

    @property
    def scores(self) -> list[float]:
        tests = [run.test for run in self.finals if run.test is not None]
        return tests or self.validation_scores

    @property
    def validation_scores(self) -> list[float]:
        return self.chosen.scores if self.chosen else []

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def complete(self) -> bool:
        searched = self.plan.winner is not None and self.chosen is not None and self.chosen.whole
        return searched and not self.lacking and len(self.finals) == len(self.plan.final_seeds)

    @cached_property
    def lacking(self) -> int:
        """Search trials with no outcome, as after an error. A race or a budget owes none."""
        if self.plan.budget or self.plan.strategy == "race":
            return 0
        ended = sum(record.status != "stopped" for group in self.groups for record in group.records)
        return len(self.groups) * len(self.plan.seeds) - ended

    @property
    def config(self) -> Config:
        return self.chosen.config if self.chosen else {}

    @property
    def settings(self) -> Config:
        return self.runs[0].settings if self.runs else self.plan.settings

    @property
    def parameters(self) -> Config:
        return self.runs[0].parameters if self.runs else {}

    @cached_property
    def whole(self) -> list[Group]:
        """The configs that finished on every seed, best first."""
        return selection.ranking(self.groups)

    @property
    def configs_done(self) -> int:
        return len(self.whole)

    @property
    def configs_tried(self) -> int:
        return sum(bool(group.records) for group in self.groups)

    @cached_property
    def records(self) -> list[TrialRecord]:
        return [record for group in self.groups for record in group.records] + [*self.final_records]

    @property
    def failures(self) -> list[TrialRecord]:
        return [record for record in self.records if record.failed]

    @property
    def seconds(self) -> float:
        return sum(record.seconds for record in self.records)


def results_of(snapshot: Snapshot, only: Collection[tuple[str, str]] | None = None) -> list[Result]:
    """By task, then model: the paper's in its order, then others by name."""
    plans = [plan for plan in selection.current(snapshot.plans) if only is None or plan.key in only]
    plans.sort(key=lambda plan: (_place(plan.dataset, published.TASKS), model_place(plan.model)))
    return [Result.of(plan, snapshot) for plan in plans]


def model_place(model: str) -> tuple[int, str]:
    return _place(model, published.MODELS)


def _place(name: str, known: tuple[str, ...]) -> tuple[int, str]:
    return known.index(name) if name in known else len(known), name
