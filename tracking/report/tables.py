"""The report's tables as plain text in rows. Each format only escapes and lays them out."""

from __future__ import annotations

from dataclasses import dataclass

from tracking.report import differences, published, wording
from tracking.report.assembly import Column, Report
from tracking.report.results import Result
from tracking.statistics import ALPHA


class Best(str):
    """An entry to set in bold."""


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    header: list[str]
    align: str  # l or r for each column
    rows: list[list[str]]


def tables(report: Report) -> list[Table]:
    found = [_scores(report), _winners(report), _comparisons(report)]
    return [table for table in found if table.rows]


def remarks(report: Report) -> dict[str, list[str]]:
    """The lists that follow the tables, by heading."""
    departures = differences.from_paper(report.results) if report.paper else []
    lists = {"Notes": report.notes, "Differences from the paper": departures}
    return {heading: lines for heading, lines in lists.items() if lines}


def _scores(report: Report) -> Table:
    counts = {len(result.scores) for result in report.results if result.scores}
    splits = {column.split for column in report.columns}
    header, rows = ["model"], [[model] for model in report.models]
    for column in report.columns:
        results = [column.result(model) for model in report.models]
        mixed = len(splits) > 1 and column.split == "validation"
        header.append(column.dataset + " (validation)" * mixed)
        for row, result in zip(rows, results, strict=True):
            row.append(_score(column, result, with_n=len(counts) > 1))
        if report.paper and any(published.score(r.plan) for r in column.results):
            header.append("published")
            for row, result in zip(rows, results, strict=True):
                row.append(_published(result))
    title = "Validation scores" if splits == {"validation"} else "Test scores"
    title += "" if report.complete else " (unfinished)"
    caption = _scores_caption(report, counts, "published" in header[1:])
    return Table("scores", title, caption, header, "l" + "r" * (len(header) - 1), rows)


def _scores_caption(report: Report, counts: set[int], with_published: bool) -> str:
    metrics: dict[str, list[str]] = {}
    for column in report.columns:
        metrics.setdefault(wording.metric(column.metric), []).append(column.dataset)
    measured = "; ".join(f"{name} on {', '.join(tasks)}" for name, tasks in metrics.items())
    seeds = f"n = {wording.count(min(counts), 'seed')}" if len(counts) == 1 else "n seeds"
    parts = [f"Mean (std) over {seeds}: {measured}."]
    if any(result.scores and not result.complete for result in report.results):
        parts.append("† Unfinished.")
    if with_published:
        parts.append(f"Published: {published.SOURCE}.")
    return " ".join(parts)


def _score(column: Column, result: Result | None, with_n: bool) -> str:
    if result is None or not result.scores:
        return wording.NOTHING
    text = wording.spread(result.scores) + f" n={len(result.scores)}" * with_n
    text += " on validation" * (result.split != column.split) + " †" * (not result.complete)
    return Best(text) if column.is_best(result) else text


def _published(result: Result | None) -> str:
    score = result and published.score(result.plan)
    return f"{score[0]:.1f} ({score[1]:.1f})" if score else wording.NOTHING


def _winners(report: Report) -> Table:
    header = ["model", "config", "validation", "composition", "trainable", "configs"]
    rows = [
        [
            result.dataset,
            result.model,
            wording.axes(result.config) or wording.NOTHING,
            wording.spread(result.validation_scores),
            *(
                f"{result.parameters[kind]:,}" if kind in result.parameters else wording.NOTHING
                for kind in ("composition", "trainable")
            ),
            configs_behind(result),
        ]
        for result in report.results
    ]
    caption = (
        "Chosen by mean validation score, with their parameter counts. "
        "Configs: finished on every seed / planned."
    )
    return _by_task(report, Table("winners", "Winning configs", caption, header, "llrrrr", rows))


def configs_behind(result: Result) -> str:
    tried = f" ({result.configs_tried} tried)" if result.configs_tried > result.configs_done else ""
    return f"{result.configs_done}/{result.plan.configs_planned}{tried}"


def _comparisons(report: Report) -> Table:
    level = f"{1 - ALPHA:.0%}"
    header = ["model", "against", "difference", f"{level} interval", "p", "verdict"]
    rows = [
        [
            column.dataset,
            found.model,
            found.best,
            f"{found.difference:+z.2f}",
            f"[{found.low:+z.2f}, {found.high:+z.2f}]",
            "<0.001" if found.p < 0.001 else f"{found.p:.3f}",
            "worse" if found.significant else "no clear difference",
        ]
        for column in report.columns
        for found in column.comparisons
    ]
    caption = (
        "Each model's test score less the best one's. Intervals resample seeds and test examples; "
        "they and p are corrected for every pair of a task's models."
    )
    table = Table("comparisons", "Is the difference real?", caption, header, "llrrrl", rows)
    return _by_task(report, table)


def _by_task(report: Report, table: Table) -> Table:
    """The rows begin with their task, which is worth a column only if there are several."""
    if len(report.columns) > 1:
        header, align, rows = ["task", *table.header], "l" + table.align, table.rows
    else:
        header, align, rows = table.header, table.align, [row[1:] for row in table.rows]
    return Table(table.name, table.title, table.caption, header, align, rows)
