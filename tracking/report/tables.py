"""The report's tables as plain text in rows. Each format only escapes and lays them out."""

from __future__ import annotations

from dataclasses import dataclass

from tracking.report import published, wording
from tracking.report.assembly import Column, Report
from tracking.report.cells import Cell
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
    differences = published.differences(report.cells) if report.paper else []
    lists = {"Notes": report.notes, "Differences from the paper": differences}
    return {heading: lines for heading, lines in lists.items() if lines}


def _scores(report: Report) -> Table:
    counts = {len(cell.scores) for cell in report.cells if cell.scores}
    splits = {column.split for column in report.columns}
    header, rows = ["model"], [[model] for model in report.models]
    for column in report.columns:
        cells = [column.cell(model) for model in report.models]
        mixed = len(splits) > 1 and column.split == "validation"
        header.append(column.dataset + " (validation)" * mixed)
        for row, cell in zip(rows, cells, strict=True):
            row.append(_score(column, cell, with_n=len(counts) > 1))
        if report.paper and any(map(published.score, column.cells)):
            header.append("published")
            for row, cell in zip(rows, cells, strict=True):
                row.append(_published(cell))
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
    if any(cell.scores and not cell.complete for cell in report.cells):
        parts.append("† Unfinished.")
    if with_published:
        parts.append(f"Published: {published.SOURCE}.")
    return " ".join(parts)


def _score(column: Column, cell: Cell | None, with_n: bool) -> str:
    if cell is None or not cell.scores:
        return wording.NOTHING
    text = wording.spread(cell.scores) + f" n={len(cell.scores)}" * with_n
    text += " on validation" * (cell.split != column.split) + " †" * (not cell.complete)
    return Best(text) if column.is_best(cell) else text


def _published(cell: Cell | None) -> str:
    score = cell and published.score(cell)
    return f"{score[0]:.1f} ({score[1]:.1f})" if score else wording.NOTHING


def _winners(report: Report) -> Table:
    header = ["model", "config", "validation", "composition", "trainable", "configs"]
    rows = [
        [
            cell.dataset,
            cell.model,
            wording.axes(cell.config) or wording.NOTHING,
            wording.spread(cell.validation_scores),
            *(
                f"{cell.parameters[kind]:,}" if kind in cell.parameters else wording.NOTHING
                for kind in ("composition", "trainable")
            ),
            configs_behind(cell),
        ]
        for cell in report.cells
    ]
    caption = (
        "Chosen by mean validation score, with their parameter counts. "
        "Configs: finished on every seed / planned."
    )
    return _by_task(report, Table("winners", "Winning configs", caption, header, "llrrrr", rows))


def configs_behind(cell: Cell) -> str:
    tried = f" ({cell.configs_tried} tried)" if cell.configs_tried > cell.configs_done else ""
    return f"{cell.configs_done}/{cell.plan.configs_planned}{tried}"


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
