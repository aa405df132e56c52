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
from tracking.report.cells import Cell, cells_of, model_place
from tracking.report.wording import count, outcome
from tracking.statistics import Comparison, compare_with_best


class Source(Protocol):
    """A study's folder, or its copy in MLflow."""

    def read(self) -> Snapshot: ...

    def predictions(self, trial: str) -> bytes | None: ...


@dataclass(frozen=True)
class Column:
    """One task."""

    cells: list[Cell]
    predictions: dict[str, list[Predictions]]  # by model, if all its final runs have theirs

    @property
    def dataset(self) -> str:
        return self.cells[0].dataset

    @property
    def metric(self) -> str:
        return self.cells[0].plan.metric

    @property
    def split(self) -> str:
        return "test" if any(cell.finals for cell in self.cells) else "validation"

    def cell(self, model: str) -> Cell | None:
        return next((cell for cell in self.cells if cell.model == model), None)

    def is_best(self, cell: Cell) -> bool:
        """A validation score is never set against a test score."""
        means = [c.mean for c in self.cells if c.split == self.split and c.mean is not None]
        return len(means) > 1 and cell.split == self.split and cell.mean == max(means)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        runs = {model: found for model, found in self.predictions.items() if len(found) > 1}
        best = [cell.model for cell in self.cells if self.is_best(cell)]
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
    def cells(self) -> list[Cell]:
        return [cell for column in self.columns for cell in column.cells]

    @property
    def models(self) -> list[str]:
        return sorted({cell.model for cell in self.cells}, key=model_place)

    @property
    def complete(self) -> bool:
        return bool(self.cells) and all(cell.complete for cell in self.cells)


def assemble(
    source: Source, paper: bool = False, only: Collection[tuple[str, str]] | None = None
) -> Report:
    """`only` keeps some cells, given as (dataset, model)."""
    snapshot = source.read()
    cells = cells_of(snapshot, only)
    columns = [
        _column([cell for cell in cells if cell.dataset == dataset], source)
        for dataset in dict.fromkeys(cell.dataset for cell in cells)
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


def _column(cells: list[Cell], source: Source) -> Column:
    found = {cell.model: _predictions(cell, source) for cell in cells}
    return Column(cells, {model: runs for model, runs in found.items() if runs})


def _predictions(cell: Cell, source: Source) -> list[Predictions]:
    try:
        return [Predictions.from_bytes(source.predictions(run.id) or b"") for run in cell.finals]
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
        return []


def _notes(column: Column) -> Iterator[str]:
    for cell in column.cells:
        yield from (f"{cell.dataset}, {cell.model}: {note}." for note in _cell_notes(cell))
    tested = [cell for cell in column.cells if cell.finals]
    if missing := [cell.model for cell in tested if cell.model not in column.predictions]:
        yield (
            f"{column.dataset}: the test predictions of {', '.join(missing)} cannot be read, "
            "so they are not compared."
        )
    if len(tested) > 1 and (single := [cell.model for cell in tested if len(cell.finals) == 1]):
        yield (
            f"{column.dataset}: a test of significance needs two final runs or more, "
            f"so it leaves out {', '.join(single)}."
        )
    if len(recipes := sorted({cell.plan.recipe for cell in column.cells})) > 1:
        yield f"{column.dataset}: the models follow different recipes ({', '.join(recipes)})."
    elif recipes != ["paper"]:
        yield f"{column.dataset}: from --recipe {recipes[0]}, which sets more than a config shows."


def _cell_notes(cell: Cell) -> Iterator[str]:
    if cell.chosen is None:
        yield "no config has finished on every seed"
    elif cell.plan.winner is None:
        yield "the search is unfinished; the figure is the leader's so far"
    elif len(cell.finals) < len(cell.plan.final_seeds):
        yield f"{len(cell.finals)} of {count(len(cell.plan.final_seeds), 'final run')} finished"
    if cell.plan.winner and cell.lacking:
        yield f"no result for {count(cell.lacking, 'trial')}, so the winner may still change"
    for status, failed in sorted(Counter(run.status for run in cell.failures).items()):
        yield f"{count(failed, 'trial')} {outcome(status)}"
    if cell.earlier_winners:
        yield f"the test set was also seen by {count(cell.earlier_winners, 'earlier winner')}"
