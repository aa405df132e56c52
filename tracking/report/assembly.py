"""Everything that a report says, before any format is chosen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tracking.errors import StudyError
from tracking.report.answers import Answers
from tracking.report.column import Column
from tracking.report.layout import BEST, Layout
from tracking.report.notes import Note, column_notes, study_notes
from tracking.report.results import Result, earlier_results, results_of, task_place
from tracking.study.records import UNNAMED, Snapshot
from tracking.study.standing import Standing


class Source(Protocol):
    """A study's folder, or its copy in MLflow."""

    def read(self) -> Snapshot: ...

    def predictions(self, trial: str) -> bytes | None: ...


@dataclass(frozen=True)
class Report:
    columns: list[Column]
    rows: list[str]
    earlier: list[Result]  # test results that the columns no longer hold
    caveats: list[Note]  # what a reader must know before trusting the tables
    pending: bool  # whether a launch has yet to replace a result that is shown, or a damaged plan
    layout: Layout

    @property
    def results(self) -> list[Result]:
        return [result for column in self.columns for result in column.results]

    @property
    def notes(self) -> list[str]:
        return [note.sentence() for note in self.caveats]

    @property
    def complete(self) -> bool:
        finished = all(result.complete for result in self.results)
        return bool(self.results) and finished and not self.pending


@dataclass(frozen=True)
class _Read:
    """A result, with what only its own study can tell."""

    result: Result
    answers: Answers | None
    study: str


def assemble(
    source: Source | Mapping[str, Source],
    layout: Layout = Layout(),  # noqa: B008 (frozen)
    only: Collection[tuple[str, str]] | None = None,
) -> Report:
    """Of one study, or of several by name. `only` keeps some results, given as (dataset, row)."""
    studies = source if isinstance(source, Mapping) else {"": source}
    found, earlier, notes, pending = [], [], [], False
    for name, study in studies.items():
        snapshot = study.read()
        results = results_of(snapshot, only)
        found += [_Read(result, Answers.of(result, study.predictions), name) for result in results]
        tasks = {result.dataset for result in results}
        earlier += [
            replace(result, row=layout.name(_qualified(result.row, name)))
            for result in earlier_results(snapshot)
            if only is None or result.dataset in tasks
        ]
        notes += [note.about(name) for note in study_notes(snapshot)]
        pending |= any(only is None or plan.key in only for plan in Standing.of(snapshot).pending)
        pending |= only is None and snapshot.lacks_rows
    found = _told_apart(found)
    rows = _rows(read.result for read in found)
    if found:
        layout.check(rows, {read.result.metric for read in found})
        found = _rescored(found, layout.metric) if layout.metric else found
    rows = list(dict.fromkeys(map(layout.name, [*layout.order, *rows])))
    found = [_renamed(read, layout.name(read.result.row)) for read in found]
    found.sort(key=lambda read: (task_place(read.result.dataset), rows.index(read.result.row)))
    columns = _columns(found, layout)
    notes = [*(note for column in columns for note in column_notes(column)), *notes]
    return Report(columns, rows, earlier, notes, pending, layout)


def _qualified(row: str, study: str) -> str:
    return f"{row} ({study})" if study else row


def _renamed(read: _Read, row: str) -> _Read:
    return replace(read, result=replace(read.result, row=row))


def _told_apart(found: list[_Read]) -> list[_Read]:
    """A row that several studies have on one task gets its study's name."""
    keys = Counter(read.result.plan.key for read in found)
    shared = {row for (_, row), studies in keys.items() if studies > 1}
    return [
        _renamed(read, _qualified(read.result.row, read.study * (read.result.row in shared)))
        for read in found
    ]


def _rows(results: Iterable[Result]) -> list[str]:
    """One order for all tasks, which keeps each task's own as far as they agree."""
    rows: list[str] = []
    by_task = defaultdict(list)
    for result in results:
        by_task[result.dataset].append(result.row)
    for own in by_task.values():
        place = len(rows)
        for row in reversed(own):
            if row not in rows:
                rows.insert(place, row)
            place = rows.index(row)
    return rows


def _rescored(found: list[_Read], metric: str) -> list[_Read]:
    """On the tasks that the metric fits."""
    tasks = {
        read.result.dataset for read in found if read.answers and metric in read.answers.scores
    }
    if not tasks and all(read.result.metric != metric for read in found):
        fitting = {name for read in found if read.answers for name in read.answers.scores}
        cause = f"these tasks have {', '.join(sorted(fitting))}" if fitting else None
        raise StudyError(f"cannot show {metric}: {cause or 'no final run stored its predictions'}")

    def rescored(read: _Read) -> _Read:
        if read.result.dataset not in tasks or read.result.metric == metric:
            return read
        scores = read.answers.scores.get(metric, []) if read.answers else []
        return replace(read, result=replace(read.result, rescored=(metric, scores)))

    return list(map(rescored, found))


def _columns(found: Sequence[_Read], layout: Layout) -> list[Column]:
    """Several studies may measure one task in ways that cannot share a column."""
    groups = defaultdict(list)
    for read in found:
        result = read.result
        groups[result.dataset, result.metric, result.minimize, result.plan.folds].append(read)
    ways = Counter(dataset for dataset, *_ in groups)
    columns = []
    for (dataset, metric, _, folds), own in groups.items():
        name = f"{dataset} {metric}" + f" {folds}-fold" * bool(folds)
        answers = {read.result.row: read.answers for read in own if read.answers}
        results, baseline = [read.result for read in own], _baseline(own, layout)
        column = Column(dataset, results, answers, baseline, layout.digits)
        if ways[dataset] > 1:
            column = replace(column, name=name)
        elif dataset == UNNAMED and len(groups) == 1:
            column = replace(column, name=column.label)
        columns.append(column)
    return columns


def _baseline(own: Sequence[_Read], layout: Layout) -> str | None:
    """The reader's, or else that of the latest launch that named one."""
    if layout.baseline:
        name = layout.name(layout.baseline)
        return name if name != BEST or any(read.result.row == name for read in own) else None
    rows = {(read.study, read.result.plan.row): read.result.row for read in own}
    latest = sorted(own, key=lambda read: -read.result.plan.created_at)
    named = (rows.get((read.study, read.result.plan.baseline or "")) for read in latest)
    return next(filter(None, named), None)
