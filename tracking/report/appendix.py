"""How the experiment was done, for a paper's appendix. It says only what the study stores."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tracking import wording
from tracking.report import space
from tracking.report.assembly import StudyReport
from tracking.report.results import Result
from tracking.report.setting import facts_of
from tracking.report.tables import Table, trimmed
from tracking.wording import NOTHING, count

HEADING = "Appendix: how the experiment was done"
_NOT_FOR_A_PAPER = ("Labels", "Scores", "Code", "Data hash")


def lines(report: StudyReport) -> list[str]:
    """One for each fact. Where rows or tasks differ in it, it says which has what."""
    found = [facts_of(result, report.describer) | _protocol(result) for result in report.results]
    stated = []
    for name in (name for name in found[0] if name not in _NOT_FOR_A_PAPER):
        owners = defaultdict(list)
        for result, own in zip(report.results, found, strict=True):
            owners[own[name]].append(result)
        for fact, results in owners.items():
            whose = f" ({_whose(results, report.results)})" if len(owners) > 1 else ""
            stated += [f"{name}{whose}: {fact}."] if fact else []
    return stated


def tables(report: StudyReport) -> list[Table]:
    return [table for table in (_spaces(report), _compute(report)) if table.rows]


def _protocol(result: Result) -> dict[str, str]:
    plan, axes = result.plan, space.axes(result.plan)
    best = f"the {'lowest' if plan.minimize else 'highest'} mean validation {plan.metric}"
    selection = (
        f"the config with {best} at its trials' best epochs, of those that finished every seed"
    )
    if plan.requirements:
        selection += f" and had {' and '.join(plan.requirements)} on average"
    if plan.folds:
        selection += ", in each fold alone" if plan.by_fold else ", over all folds together"
    seeds = f"{_listed(plan.seeds)} in the search"
    if plan.final_seeds:
        seeds += f"; the winner is trained anew and tested on {_listed(plan.final_seeds)}"
    releases = sorted({f"cptree-search {record.code_version}" for record in result.records})
    fixed = {key: value for key, value in plan.settings.items() if key not in axes}
    return {
        "Tried first": "; ".join(plan.starts),
        "Selection": selection,
        "Seeds": seeds,
        "Other settings": wording.axes(fixed) if plan.standard_protocol else "",
        "Libraries": ", ".join([*releases, *plan.libraries]),
    }


def _listed(seeds: Sequence[int]) -> str:
    if len(seeds) > 3 and tuple(seeds) == tuple(range(seeds[0], seeds[-1] + 1)):
        return f"{seeds[0]} to {seeds[-1]}"
    return ", ".join(map(str, seeds))


def _whose(some: Sequence[Result], every: Sequence[Result]) -> str:
    """In as few words as tell them from the others."""
    tasks, rows = (dict.fromkeys(getattr(r, name) for r in some) for name in ("dataset", "row"))
    if sum(result.dataset in tasks for result in every) == len(some):
        return ", ".join(tasks)
    if sum(result.row in rows for result in every) == len(some):
        return ", ".join(rows)
    if sum(result.row in rows and result.dataset in tasks for result in every) == len(some):
        return f"{', '.join(rows)} on {', '.join(tasks)}"
    return ", ".join(f"{result.row} on {result.dataset}" for result in some)


def _spaces(report: StudyReport) -> Table:
    rows = []
    for row in report.rows:
        own = [result for result in report.results if result.row == row]
        tasks = defaultdict(list)
        for result in own:
            for stated in _axes(result):
                tasks[stated].append(result.dataset)
        names = [axis for axis, _ in tasks]
        for axis, values in sorted(tasks, key=lambda pair: names.index(pair[0])):
            where = (
                "all" if len(tasks[axis, values]) == len(own) else ", ".join(tasks[axis, values])
            )
            rows.append([row, axis, values, where])
    header = ["model", "axis", "values", "tasks"]
    if all(row[-1] == "all" for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    caption = "The values from which each model's configs were drawn."
    return Table("appendix-spaces", "Search spaces", caption, header, "l" * len(header), rows)


def _axes(result: Result) -> Iterable[tuple[str, str]]:
    plan = result.plan
    for axis, values in space.axes(plan).items():
        words = [space.in_words(values)]
        for condition in plan.when:
            child, _, needs = condition.partition(":")
            parent, _, allowed = needs.partition("=")
            words += [f"only where {parent} is {space.in_words(allowed)}"] if child == axis else []
        if not (plan.space or plan.lists_grid):
            words.append("these were tried, of a space that was not stored")
        if axis in plan.unread:
            words.append("no trial read it")
        yield axis, "; ".join(words)


def _compute(report: StudyReport) -> Table:
    rows = []
    for column in report.columns:
        for result in column.results:
            records = [*result.records, *result.plan.crashes]
            ended = Counter("failed" if record.failed else record.status for record in records)
            numbers = [
                result.configs_tried,
                *(ended[name] for name in ("finished", "stopped", "skipped", "failed")),
                max((len(record.history) for record in records), default=0),
            ]
            counts = [f"{number:,}" if number else NOTHING for number in numbers]
            seconds = sum(record.seconds for record in records)
            time = "<1 s" if 0 < seconds < 1 else wording.duration(seconds)
            plan = result.plan
            rows.append([column.name, result.row, plan.strategy, space.size(plan), *counts, time])
    header = ["task", "model", "search", "space", "tried"]
    header += ["finished", "stopped", "skipped", "failed", "epochs", "time"]
    every = {r.id: r.seconds for own in report.results for r in (*own.records, *own.plan.crashes)}
    caption = (
        "The configs in each space and those tried; the trials by how they ended, with the final "
        "runs; the epochs of the longest; and their time on workers. In all, "
        f"{count(len(every), 'trial')} took {wording.duration(sum(every.values()))}."
    )
    table = Table("appendix-compute", "Search and compute", caption, header, "lll" + "r" * 8, rows)
    return trimmed(report, table)
