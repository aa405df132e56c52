"""Everything that a report says, before any format is chosen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tracking.errors import StudyError
from tracking.mlflow.reader import MlflowStudy
from tracking.report.answers import Answers
from tracking.report.column import Column
from tracking.report.describer import Describer
from tracking.report.layout import BEST, Layout
from tracking.report.notes import Note, column_notes, failures, merged, study_notes
from tracking.report.results import Result, lost_plans
from tracking.report.summary import Summary
from tracking.study.folder import Study
from tracking.study.records import UNNAMED, Plan
from tracking.study.standing import Standing, task_order

Source = Study | MlflowStudy


@dataclass(frozen=True)
class StudyReport:
    columns: list[Column]
    rows: list[str]
    earlier: list[Result]  # test results that the columns no longer hold
    caveats: list[Note]  # what a reader must know before trusting the tables
    pending: bool  # whether a launch has yet to replace a result that is shown, or a damaged plan
    layout: Layout
    describer: Describer
    failures: list[str]  # a line for each trial

    @property
    def results(self) -> list[Result]:
        return [result for column in self.columns for result in column.results]

    @cached_property
    def summary(self) -> Summary | None:
        return Summary.of(self.columns, self.rows)

    @property
    def notes(self) -> list[str]:
        return [note.sentence() for note in self.caveats]

    @property
    def complete(self) -> bool:
        finished = all(result.complete for result in self.results)
        return bool(self.results) and finished and not self.pending


def assemble(
    source: Source | Mapping[str, Source],
    layout: Layout = Layout(),  # noqa: B008 (frozen)
    only: Collection[tuple[str, str]] | None = None,
    describer: Describer = Describer(),  # noqa: B008 (it has no state)
) -> StudyReport:
    """Of one study, or of several by name. `only` keeps some results, given as (dataset, row)."""
    studies = source if isinstance(source, Mapping) else {"": source}
    results, earlier, notes, failed, pending = [], [], [], [], False
    for name, study in studies.items():
        snapshot = study.read()
        standing = Standing.of(snapshot)
        shown = [p for p in _ordered(standing.shown, describer) if only is None or p.key in only]
        waiting = [
            Result.of(p, snapshot) for p in standing.pending if only is None or p.key in only
        ]
        own = [Result.of(plan, snapshot) for plan in shown]
        for result in own:
            stored = [study.predictions(run.id) for run in result.finals]
            answers = Answers.of(result.plan, stored, result.whole_seeds)
            results.append(replace(result, answers=answers, study=name))
        gone = [*standing.earlier, *lost_plans([*standing.shown, *standing.earlier], snapshot)]
        earlier += [
            replace(Result.of(plan, snapshot), row=layout.name(_qualified(plan.row, name)))
            for plan in gone
            if only is None or plan.dataset in {other.dataset for other in shown}
        ]
        notes += [note.about(name) for note in study_notes(snapshot, standing, waiting)]
        failed += [line for result in (*own, *waiting) for line in failures(result, name)]
        pending |= bool(waiting) or (only is None and snapshot.lacks_rows)
    results = _told_apart(results)
    rows = _rows(results)
    if results:
        values = sorted({name for result in results if layout.show for name in result.reported})
        layout.check(rows, {result.metric for result in results}, values)
        results = _rescored(results, layout.metric) if layout.metric else results
    rows = list(dict.fromkeys(map(layout.name, [*layout.order, *rows])))
    results = [replace(result, row=layout.name(result.row)) for result in results]
    tasks = task_order([result.plan for result in results], describer.tasks)
    results.sort(key=lambda r: (tasks.index(r.dataset), rows.index(r.row)))
    earlier.sort(key=lambda result: _place(result.dataset, tasks))
    columns = _columns(results, layout)
    of_columns = (note for column in columns for note in column_notes(column, describer))
    notes = list(merged([*of_columns, *notes]))
    return StudyReport(
        columns, rows, earlier, notes, pending, layout, describer, list(dict.fromkeys(failed))
    )


def _ordered(plans: Sequence[Plan], describer: Describer) -> list[Plan]:
    """By task, then launch by launch, each in the order that it was given."""
    tasks = task_order(plans, describer.tasks)
    began: dict[str, float] = {}
    for plan in sorted(plans, key=lambda plan: plan.created_at):
        began.setdefault(plan.command, plan.created_at)

    def key(plan: Plan) -> tuple:
        given = () if plan.place is None else (began[plan.command], plan.place)
        return tasks.index(plan.dataset), given, _place(plan.row, describer.rows)

    return sorted(plans, key=key)


def _place(name: str, known: Sequence[str]) -> tuple[int, str]:
    return known.index(name) if name in known else len(known), name


def _qualified(row: str, study: str) -> str:
    return f"{row} ({study})" if study else row


def _told_apart(results: list[Result]) -> list[Result]:
    """A row that several studies have on one task gets its study's name."""
    keys = Counter(result.plan.key for result in results)
    shared = {row for (_, row), studies in keys.items() if studies > 1}
    return [replace(r, row=_qualified(r.row, r.study)) if r.row in shared else r for r in results]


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


def _rescored(results: list[Result], metric: str) -> list[Result]:
    """On the tasks that the metric fits."""
    tasks = {r.dataset for r in results if r.answers and metric in r.answers.scores}
    if not tasks and all(result.metric != metric for result in results):
        fitting = {name for result in results if result.answers for name in result.answers.scores}
        cause = f"these tasks have {', '.join(sorted(fitting))}" if fitting else None
        raise StudyError(f"cannot show {metric}: {cause or 'no final run stored its predictions'}")

    def rescored(result: Result) -> Result:
        scores = result.answers.scores.get(metric, []) if result.answers else []
        return replace(result, rescored=(metric, scores))

    return [rescored(r) if r.dataset in tasks and r.metric != metric else r for r in results]


def _columns(results: Sequence[Result], layout: Layout) -> list[Column]:
    """Several studies may measure one task in ways that cannot share a column."""
    groups = defaultdict(list)
    for result in results:
        groups[result.dataset, result.metric, result.minimize, result.plan.folds].append(result)
    ways = Counter(dataset for dataset, *_ in groups)
    columns = []
    for (dataset, metric, minimize, folds), own in groups.items():
        baseline = _baseline(own, layout)
        column = Column(dataset, dataset, metric, minimize, folds, own, baseline, layout.digits)
        if ways[dataset] > 1:
            name = f"{dataset} {metric}"
            column = replace(column, name=f"{name} {folds}-fold" if folds else name)
        elif dataset == UNNAMED and len(groups) == 1:
            column = replace(column, name=column.label)
        columns.append(column)
    return columns


def _baseline(own: Sequence[Result], layout: Layout) -> str | None:
    """The reader's, or else that of the latest launch that named one."""
    if layout.baseline:
        name = layout.name(layout.baseline)
        return name if name != BEST or any(result.row == name for result in own) else None
    rows = {(result.study, result.plan.row): result.row for result in own}
    latest = sorted(own, key=lambda result: -result.plan.created_at)
    return next(filter(None, (rows.get((r.study, r.plan.baseline or "")) for r in latest)), None)
