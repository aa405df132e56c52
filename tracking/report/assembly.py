"""Everything that a report says, before any format is chosen."""

from __future__ import annotations

import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from tracking import selection
from tracking.predictions import Predictions
from tracking.records import Snapshot
from tracking.report.results import Result, model_place, results_of
from tracking.report.wording import count, outcome
from tracking.statistics import Comparison, compare_with_best


class Source(Protocol):
    """A study's folder, or its copy in MLflow."""

    def read(self) -> Snapshot: ...

    def predictions(self, trial: str) -> bytes | None: ...


@dataclass(frozen=True)
class Column:
    """One task."""

    results: list[Result]
    predictions: dict[str, list[Predictions]]  # by model, if all its final runs have theirs

    @property
    def dataset(self) -> str:
        return self.results[0].dataset

    @property
    def metric(self) -> str:
        return self.results[0].plan.metric

    @property
    def split(self) -> str:
        return "test" if any(result.finals for result in self.results) else "validation"

    def result(self, model: str) -> Result | None:
        return next((result for result in self.results if result.model == model), None)

    def is_best(self, result: Result) -> bool:
        """A validation score is never set against a test score."""
        means = [c.mean for c in self.results if c.split == self.split and c.mean is not None]
        return len(means) > 1 and result.split == self.split and result.mean == max(means)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        runs = {model: found for model, found in self.predictions.items() if len(found) > 1}
        best = [result.model for result in self.results if self.is_best(result)]
        if len(runs) < 2 or not any(model in runs for model in best):
            return []
        answers = {m: np.stack([run.predictions for run in found]) for m, found in runs.items()}
        return compare_with_best(self.metric, answers, next(iter(runs.values()))[0].targets)


@dataclass(frozen=True)
class Report:
    columns: list[Column]
    notes: list[str]  # what a reader must know before trusting the tables
    paper: bool = False  # whether to show the published figures

    @property
    def results(self) -> list[Result]:
        return [result for column in self.columns for result in column.results]

    @property
    def models(self) -> list[str]:
        return sorted({result.model for result in self.results}, key=model_place)

    @property
    def complete(self) -> bool:
        return bool(self.results) and all(result.complete for result in self.results)


def assemble(
    source: Source, paper: bool = False, only: Collection[tuple[str, str]] | None = None
) -> Report:
    """`only` keeps some results, given as (dataset, model)."""
    snapshot = source.read()
    results = results_of(snapshot, only)
    columns = [
        _column([result for result in results if result.dataset == dataset], source)
        for dataset in dict.fromkeys(result.dataset for result in results)
    ]
    notes = [note for column in columns for note in _notes(column)]
    return Report(columns, [*notes, *left_out(snapshot)], paper)


def left_out(snapshot: Snapshot) -> list[str]:
    shown = {plan.key for plan in selection.current(snapshot.plans)}
    return [
        f"{plan.dataset}, {plan.model}: left out, as it ran on other data, vectors or protocol "
        "than the task's latest launch."
        for plan in snapshot.plans
        if plan.key not in shown
    ] + [f"{line}." for line in snapshot.damaged]


def _column(results: list[Result], source: Source) -> Column:
    found = {result.model: _predictions(result, source) for result in results}
    return Column(results, {model: runs for model, runs in found.items() if runs})


def _predictions(result: Result, source: Source) -> list[Predictions]:
    try:
        return [Predictions.from_bytes(source.predictions(run.id) or b"") for run in result.finals]
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
        return []


def _notes(column: Column) -> Iterator[str]:
    for result in column.results:
        yield from (f"{result.dataset}, {result.model}: {note}." for note in _result_notes(result))
    tested = [result for result in column.results if result.finals]
    if missing := [result.model for result in tested if result.model not in column.predictions]:
        yield (
            f"{column.dataset}: the test predictions of {', '.join(missing)} cannot be read, "
            "so they are not compared."
        )
    if len(tested) > 1 and (
        single := [result.model for result in tested if len(result.finals) == 1]
    ):
        yield (
            f"{column.dataset}: a test of significance needs two final runs or more, "
            f"so it leaves out {', '.join(single)}."
        )
    if len(recipes := sorted({result.plan.recipe for result in column.results})) > 1:
        yield f"{column.dataset}: the models follow different recipes ({', '.join(recipes)})."
    elif recipes != ["paper"]:
        yield f"{column.dataset}: from --recipe {recipes[0]}, which sets more than a config shows."


def _result_notes(result: Result) -> Iterator[str]:
    if result.chosen is None:
        yield "no config has finished on every seed"
    elif result.plan.winner is None:
        yield "the search is unfinished; the figure is the leader's so far"
    elif len(result.finals) < len(result.plan.final_seeds):
        yield f"{len(result.finals)} of {count(len(result.plan.final_seeds), 'final run')} finished"
    if result.plan.winner and result.lacking:
        yield f"no result for {count(result.lacking, 'trial')}, so the winner may still change"
    for status, failed in sorted(Counter(run.status for run in result.failures).items()):
        yield f"{count(failed, 'trial')} {outcome(status)}"
    if result.earlier_winners:
        yield f"the test set was also seen by {count(result.earlier_winners, 'earlier winner')}"
