"""The report's tables as plain text in rows. Each format only escapes and lays them out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from tracking import wording
from tracking.report import notes, space
from tracking.report.assembly import StudyReport
from tracking.report.column import Column
from tracking.report.results import Result
from tracking.report.setting import changes
from tracking.report.summary import Summary
from tracking.statistics.metrics import METRICS
from tracking.statistics.significance import ALPHA, Comparison
from tracking.study.records import UNNAMED
from tracking.wording import NOTHING

INTERVAL = f"{1 - ALPHA:.0%} interval"


@dataclass(frozen=True)
class Entry:
    text: str
    best: bool = False  # to be set in bold
    marks: str = ""  # which the caption explains


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    header: list[str]
    align: str  # l or r for each column
    rows: Sequence[Sequence[Entry | str]]

    @property
    def kind(self) -> str:
        """As `--tables` calls it."""
        return self.name.partition("-")[0]

    @property
    def entries(self) -> list[list[Entry]]:
        return [[Entry(e) if isinstance(e, str) else e for e in row] for row in self.rows]

    @property
    def room(self) -> list[int]:
        """The most marks that an entry has, in each column."""
        return [max(len(e.marks) for e in column) for column in zip(*self.entries, strict=True)]


def tables(report: StudyReport) -> list[Table]:
    metrics = [_metrics(report, for_classes) for for_classes in (True, False)]
    found = [_winners(report), _comparisons(report), *metrics, _earlier(report)]
    summary = [_summary(report, report.summary)] if report.summary else []
    found = [_scores(report), *summary, *(trimmed(report, table) for table in found if table.rows)]
    return [_qualified(report, table) for table in found if report.layout.shows(table.kind)]


def remarks(report: StudyReport, advise: bool = True) -> dict[str, list[str]]:
    """The lists that follow the tables, by heading. A publication has no use for advice."""
    if not report.layout.shows("notes"):
        unmet = "summary" in report.layout.tables and not report.summary
        return {"Notes": ["A summary needs two models with results on two tasks."]} if unmet else {}
    lists = {
        "Behind each winner": [line for c in report.columns for line in notes.findings(c, advise)],
        "Files in the study, of each row's best final run on validation": [
            line for column in report.columns for line in notes.kept_files(column) if advise
        ],
        "Failures": notes.shortened(report.failures) if advise else [],
        "Notes": [note.sentence(advise) for note in report.caveats],
        **{heading: lines for _, heading, lines in report.describer.remarks(report.results)},
    }
    return {heading: lines for heading, lines in lists.items() if lines}


def _qualified(report: StudyReport, table: Table) -> Table:
    """Where the list of notes is left out, the caption takes those that bear on the table."""
    if report.layout.shows("notes"):
        return table
    own = (note.sentence(advise=False) for note in report.caveats if table.kind in note.tables)
    return replace(table, caption=" ".join([table.caption, *own]))


def trimmed(report: StudyReport, table: Table) -> Table:
    """Without empty columns, and without the first if the report has only one task."""
    tasks = {column.name for column in report.columns} | {row[0] for row in table.rows}
    filled = [any(e != NOTHING for e in column) for column in zip(*table.rows, strict=True)]
    kept = [filled[0] and len(tasks) > 1, *filled[1:]]
    header, align = list(compress(table.header, kept)), "".join(compress(table.align, kept))
    rows = [list(compress(row, kept)) for row in table.rows]
    return replace(table, header=header, align=align, rows=rows)


def _scores(report: StudyReport) -> Table:
    counts = {len(result.scores) for result in report.results if result.scores}
    splits = {column.split for column in report.columns}
    parts: list[tuple[str, Sequence[Entry | str]]] = [("model", report.rows)]
    for column in report.columns:
        own = {result.row: result for result in column.results}
        results = [own.get(row) for row in report.rows]
        odd = len(splits) > 1 and column.split == "validation"
        name = f"{column.name} (validation)" if odd else column.name
        parts.append((name, [_score(report, column, r, with_n=len(counts) > 1) for r in results]))
        if column.folds and column.samples:
            parts.append((INTERVAL, [_interval(column, result) for result in results]))
        for value in report.layout.show:
            means = [result.values.get(value) if result else None for result in results]
            if any(mean is not None for mean in means):
                parts.append((value, [NOTHING if m is None else wording.amount(m) for m in means]))
        if any(map(report.describer.published, column.results)):
            parts.append(("published", [_published(report, result) for result in results]))
    header = [name for name, _ in parts]
    rows = list(zip(*(entries for _, entries in parts), strict=True))
    title = "Validation scores" if splits == {"validation"} else "Test scores"
    if not all(result.complete for result in report.results):
        title += " (unfinished)"
    caption = " ".join(_scores_caption(report, counts, "published" in header[1:]))
    return Table("scores", title, caption, header, "l" + "r" * (len(header) - 1), rows)


def _scores_caption(report: StudyReport, counts: set[int], with_published: bool) -> Iterator[str]:
    metrics = []
    for column in report.columns:
        label = f"{column.label} (lower is better)" if column.minimize else column.label
        folds = f" in {column.folds} folds" if column.folds else ""
        metrics.append((label, column.dataset + folds))
    measured = _on_tasks(metrics)
    if [column.dataset for column in report.columns] == [UNNAMED]:
        measured = label + folds
    unit = "run" if any(column.folds for column in report.columns) else "seed"
    runs = f"n = {wording.count(min(counts), unit)}" if len(counts) == 1 else f"n {unit}s"
    yield f"Mean {'± std' if report.layout.plus_minus else '(std)'} over {runs}: {measured}."
    if shown := ", ".join(report.layout.show):
        yield f"Beside each score is the winner's mean {shown}."
    found = [(column, c) for column in report.columns for c in column.comparisons.values()]
    if arrows := sorted({_arrow(comparison) for _, comparison in found} - {""}, reverse=True):
        sides = " or ".join({"↓": "lower", "↑": "higher"}[arrow] for arrow in arrows)
        against = wording.distinct((column.baseline or "the best" for column, _ in found), " or ")
        yield f"Marked {' or '.join(arrows)}: significantly {sides} than {against} (p < {ALPHA})."
    if any(result.scores and not result.complete for result in report.results):
        yield "† Unfinished."
    for column in report.columns:
        if (floor := column.floor) is not None:
            score = wording.number(floor, column.digits)
            yield f"On {column.name} the majority class scores {score}."
    if with_published:
        yield f"Published: {report.describer.citation}."


def _on_tasks(measures: Iterable[tuple[str, str]]) -> str:
    tasks: dict[str, list[str]] = {}
    for metric, task in measures:
        tasks.setdefault(metric, []).append(task)
    return "; ".join(f"{metric} on {wording.distinct(own)}" for metric, own in tasks.items())


def _score(report: StudyReport, column: Column, result: Result | None, with_n: bool) -> Entry:
    if result is None or not result.scores:
        return Entry(NOTHING)
    text = report.layout.spread(result.scores, column.digits)
    if with_n:
        text += f" n={len(result.scores)}"
    if result.split != column.split:
        text += " on validation"
    arrow = _arrow(column.comparisons.get(result.row))
    return Entry(text, column.is_best(result), arrow if result.complete else f"{arrow}†")


def _summary(report: StudyReport, summary: Summary) -> Table:
    ranks, wins, test = summary.mean_ranks, summary.wins, summary.test
    header = ["model", "mean rank", "wins", "better than"]
    rows: list[list[Entry | str]] = [
        [
            row,
            Entry(f"{rank:.2f}", best=rank == min(ranks.values())),
            str(wins[row]),
            ", ".join(summary.better_than(row)) or NOTHING,
        ]
        for row, rank in ranks.items()
    ]
    if all(row[-1] == NOTHING for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    splits = wording.distinct((c.split for c in report.columns if c.name in summary.tasks), " or ")
    caption = [
        f"Ranks of the mean {splits} scores on {len(summary.tasks)} tasks; 1 is best. Tied models "
        "share their ranks, and each has the win."
    ]
    tasks = [column.name for column in report.columns if column.name not in summary.tasks]
    if missing := ", ".join([*(row for row in report.rows if row not in ranks), *tasks]):
        caption.append(f"Left out for lack of comparable results: {missing}.")
    if test is None:
        caption.append(f"There is no rank test, as {summary.untested}.")
    else:
        verdict = "the ranks differ" if test.p < ALPHA else "no clear difference"
        p = "p < 0.001" if test.p < 0.001 else f"p = {test.p:.3f}"
        caption.append(f"Corrected Friedman test (Demšar, 2006): {verdict} ({p}).")
        if test.p < ALPHA:
            gap = f"{test.critical_difference:.2f}"
            caption.append(f"By Nemenyi's test, a model is better if it leads by more than {gap}.")
    title = "Over all tasks" if report.complete else "Over all tasks (unfinished)"
    return Table("summary", title, " ".join(caption), header, "lrrl"[: len(header)], rows)


def _arrow(comparison: Comparison | None) -> str:
    if comparison is None or not comparison.significant:
        return ""
    return "↓" if comparison.difference < 0 else "↑"


def _interval(column: Column, result: Result | None) -> str:
    found = result and column.interval(result)
    return wording.span(*found, column.digits) if found else NOTHING


def _published(report: StudyReport, result: Result | None) -> str:
    score = result and report.describer.published(result)
    return wording.figure(*score, 1, report.layout.plus_minus) if score else NOTHING


def _winners(report: StudyReport) -> Table:
    counted = {kind for result in report.results for kind in result.parameters}
    kinds = sorted(counted, key=lambda kind: (kind == "trainable", kind))
    drawn = any(
        r.plan.space and r.plan.space_size != r.plan.configs_planned for r in report.results
    )
    rows = [
        [
            column.name,
            r.row,
            _config(r),
            report.layout.spread(r.validation_scores, r.digits if r.rescored else column.digits),
            *(f"{r.parameters[kind]:,}" if kind in r.parameters else NOTHING for kind in kinds),
            _configs_behind(r),
            space.size(r.plan) if drawn else NOTHING,
        ]
        for column in report.columns
        for r in column.results
    ]
    header = ["task", "model", "config", "validation", *kinds, "configs", "space"]
    caption = "Chosen by mean validation score"
    caption += ", with their parameter counts." if kinds else "."
    caption += " Configs: finished on every seed / planned."
    if drawn:
        caption += " Space: all the configs that could be tried."
    if len({(result.plan.metric, result.plan.minimize) for result in report.results}) > 1:
        measures = ((_measure(result), result.dataset) for result in report.results)
        caption += f" Scores: {_on_tasks(measures)}."
    if any(result.plan.by_fold for result in report.results):
        caption += " Each fold chose on its own validation set; this is the commonest choice."
    return Table("winners", "Winning configs", caption, header, "lll".ljust(len(header), "r"), rows)


def _measure(result: Result) -> str:
    return f"{result.plan.metric} (lower is better)" if result.plan.minimize else result.plan.metric


def _config(result: Result) -> str:
    axes, agreeing, folds = wording.axes(result.config), len(result.agreeing), result.plan.folds
    return f"{axes} ({agreeing} of {folds} folds)" if axes and agreeing else axes or NOTHING


def _configs_behind(result: Result) -> str:
    tried = f" ({result.configs_tried} tried)" if result.configs_tried > result.configs_done else ""
    return f"{result.configs_done}/{result.plan.configs_planned}{tried}"


def _comparisons(report: StudyReport) -> Table:
    header = ["task", "model", "against", "difference", INTERVAL, "p", "verdict"]
    found = [(column, c) for column in report.columns for c in column.comparisons.values()]
    rows = [
        [
            column.name,
            comparison.row,
            comparison.against,
            wording.number(comparison.difference, column.digits + 1, "+"),
            wording.span(comparison.low, comparison.high, column.digits + 1, "+"),
            "<0.001" if comparison.p < 0.001 else f"{comparison.p:.3f}",
            column.verdict(comparison),
        ]
        for column, comparison in found
    ]
    against = ("the baseline's" if column.baseline else "the best one's" for column, _ in found)
    noise = {"seeds": "seeds", "seeds and examples": "seeds and test examples"}
    sources = (noise.get(comparison.basis, "the folds' overlap") for _, comparison in found)
    caption = (
        f"Each model's test score less {wording.distinct(against, ' or ')}. Intervals allow for "
        f"{wording.distinct(sources, ', or for ')}; they and p are corrected for the number "
        "of models."
    )
    return Table("comparisons", "Is the difference real?", caption, header, "lllrrrl", rows)


def _metrics(report: StudyReport, for_classes: bool) -> Table:
    names = [name for name, metric in METRICS.items() if metric.for_classes == for_classes]
    rows = []
    for column in report.columns:
        fitting = {r: a.scores for r, a in column.labelled.items() if a.of_classes == for_classes}
        scores = {row: fitting[row] for row in report.rows if row in fitting}
        if for_classes and (majority := column.majority):
            scores["(majority class)"] = {name: [s] for name, s in majority.metrics.items()}
        entries = [
            _measured(report, name, [own[name] for own in scores.values()]) for name in names
        ]
        rows += [[column.name, *row] for row in zip(scores, *entries, strict=True)]
    header = ["task", "model", *(METRICS[name].label for name in names)]
    caption = "The same final runs by every metric that fits the task."
    if for_classes:
        caption += " Majority class: always answering the test set's commonest class."
    name = "metrics" if for_classes else "metrics-of-scores"
    return Table(name, "All metrics", caption, header, "ll" + "r" * len(names), rows)


def _measured(report: StudyReport, metric: str, rows: list[list[float]]) -> list[str]:
    least = min(map(min, rows), default=None)
    digits = wording.digits_for(least) if METRICS[metric].minimize else 1
    return [report.layout.spread(scores, digits) for scores in rows]


def _earlier(report: StudyReport) -> Table:
    rows = [
        [
            result.dataset,
            result.row,
            _config(result),
            report.layout.spread(result.scores, result.digits),
            str(len(result.scores)),
            changes(result, report.results, report.describer) or NOTHING,
        ]
        for result in report.earlier
    ]
    header = ["task", "model", "config", "test", "n", "ran with"]
    caption = "These were replaced, or never finished, but their winners have seen the test set."
    return Table("earlier", "Earlier test results", caption, header, "lllrrl", rows)
