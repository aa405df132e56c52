"""What a reader must know before trusting the tables, one sentence each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tracking.report import space
from tracking.report.column import Column
from tracking.report.describer import Describer
from tracking.report.results import Result
from tracking.statistics.direction import means_loss
from tracking.statistics.importance import Share
from tracking.statistics.metrics import METRICS
from tracking.study.folder import LOG
from tracking.study.records import Plan, Snapshot
from tracking.study.requirements import Requirement
from tracking.study.standing import Standing
from tracking.wording import amount, axes, count, distinct, number, outcome

_FAILURES_SHOWN = 10
_OF_SCORES = ("scores", "summary", "comparisons", "metrics")


@dataclass(frozen=True)
class Note:
    fact: str  # without its full stop
    advice: str = ""  # for whoever runs the study, with the punctuation that joins it to the fact
    tables: tuple[str, ...] = ("winners", *_OF_SCORES)  # that it qualifies
    subject: str = ""

    def about(self, subject: str) -> Note:
        return replace(self, subject=": ".join(filter(None, [subject, self.subject])))

    def sentence(self, advise: bool = True) -> str:
        fact = f"{self.subject}: {self.fact}" if self.subject else self.fact
        return f"{fact}{self.advice}." if advise else f"{fact}."


def merged(notes: Iterable[Note]) -> Iterator[Note]:
    """Each fact once, with all its subjects."""
    subjects: dict[Note, list[str]] = {}
    for note in notes:
        subjects.setdefault(replace(note, subject=""), []).append(note.subject)
    return (replace(note, subject=distinct(own, "; ")) for note, own in subjects.items())


def study_notes(
    snapshot: Snapshot, standing: Standing, pending: Sequence[Result]
) -> Iterator[Note]:
    yield from (Note(line.removesuffix(".")) for line in standing.notes)
    for result in pending:
        for fact in (*_errors(result.plan), *required([result]), *unmet(result)):
            yield Note(fact).about(f"{result.dataset}, {result.row}")
    for line in snapshot.damaged:
        fact, joint, remedy = line.rpartition("; ")
        yield Note(fact, joint + remedy) if fact else Note(line)


def column_notes(column: Column, describer: Describer) -> Iterator[Note]:
    for result in column.results:
        for fact in (*_of_result(result), *describer.row_notes(result.plan)):
            yield Note(fact).about(f"{column.name}, {result.row}")
    plans = [result.plan for result in column.results]
    for found, tables in (
        (required(column.results), Note.tables),
        (_of_axes(plans), Note.tables),
        (_of_scores(column, describer), _OF_SCORES),
        (_of_comparisons(column), ("scores", "comparisons")),
        (describer.task_notes(plans), Note.tables),
        (_of_search(column), ("winners",)),
    ):
        notes = (Note(note) if isinstance(note, str) else note for note in found)
        yield from (replace(note, tables=tables).about(column.name) for note in notes)


def failures(result: Result, folder: str = "") -> Iterator[str]:
    """Each with its id, and its log in the study's `folder`."""
    plan = result.plan
    if not plan.crashes:  # Before format 3 a plan had only their lines.
        yield from plan.errors
    for record in (*plan.crashes, *result.failures):
        trial = f"{plan.dataset} {plan.row} {axes(record.config)}".rstrip()
        seed = f"{'final seed' if record.final else 'seed'} {record.seed}"
        fold = "" if record.fold is None else f", fold {record.fold}"
        error = f" ({record.error[:200]})" if record.error else ""
        where = f"trial {record.id}, log {Path(folder, LOG.format(record.id))}"
        yield f"{trial}, {seed}{fold}: {outcome(record.status)}{error}; {where}"


def shortened(failed: Sequence[str]) -> list[str]:
    more = len(failed) - _FAILURES_SHOWN
    rest = [f"and {more:,} more, which --json lists"] if more > 0 else []
    return [*failed[:_FAILURES_SHOWN], *rest]


def required(results: Sequence[Result]) -> Iterator[str]:
    for own in dict.fromkeys(result.plan.requirements for result in results):
        bound = [result for result in results if result.plan.requirements == own]
        rows = "" if len(bound) == len(results) else f" for {_rows(bound)}"
        if own:
            yield f"only a config with {' and '.join(own)} can win{rows}"


def unmet(result: Result) -> Iterator[str]:
    """Of its requirements."""
    if not (texts := result.plan.requirements):
        return
    words, bounds = " and ".join(texts), list(map(Requirement.of, texts))
    whole = [group for search in result.searches for group in search if group.whole]
    if whole and not any(group.complies(texts) for group in whole):
        yield f"no config that finished complies with {words}"
        for bound in bounds:
            means = [mean for g in whole if (mean := bound.mean(g.records)) is not None]
            if not means:
                yield f"no trial reported {bound.name}"
            elif bound.excess(nearest := min(means, key=bound.excess)) > 0:
                yield f"the nearest {bound.name} was {amount(nearest)}"
    if result.violates:
        yield f"the winner does not comply with {words}, so it is neither ranked nor compared"
    for bound in bounds:
        if (mean := bound.mean(result.finals)) is not None and bound.excess(mean) > 0:
            yield f"the final runs break {bound}, with a mean of {amount(mean)}"


def share_in_words(share: Share) -> str:
    median, low, high = (_percentage(part) for part in share)
    if share.clear:
        return f"{median} [{low}, {high}]"
    return f"no clear effect [0%, {math.ceil(100 * share.high) or 1}%]"


def _percentage(part: float) -> str:
    return "<1%" if part < 0.01 else ">99%" if part > 0.99 else f"{part:.0%}"


def importance_basis(result: Result) -> str:
    epochs, fold = result.common_epochs, " in the first fold" if result.plan.folds else ""
    within = f" after {count(epochs, 'epoch')}" if epochs else ""
    return f"the scores' variation{within}{fold}"


def kept_files(column: Column) -> Iterator[str]:
    """Of the final run that was best on validation."""
    for result in column.results:
        runs = [run for run in result.finals if run.fold in result.agreeing] or result.finals
        best = max(runs, key=lambda run: run.merit, default=None)
        if best and best.files:
            names = _first_few(best.files)
            yield f"{column.name}, {result.row}: {names} in finals/{best.id} (seed {best.seed})"


def findings(column: Column, advise: bool) -> Iterator[str]:
    """What the strategy says about each winner, and what its trials say about the axes."""
    for result in column.results:
        if parts := [*_of_strategy(result, advise), *_of_importance(result)]:
            yield f"{column.name}, {result.row}: {'. '.join(parts)}."


def _of_strategy(result: Result, advise: bool) -> Iterator[str]:
    if not (found := result.plan.findings):
        return
    effort = f"{result.plan.strategy} tried {count(result.configs_tried, 'config')}"
    if result.plan.by_fold:
        effort += " or fewer in each fold"
    if result.plan.space_size:
        effort += f", of {result.plan.space_size:,} in its space,"
    if cost := found.get("trainings"):
        effort += f" for the cost of {cost:,.1f} whole trainings"
    trials = count(len(result.validation_scores), "finished trial")
    won = f"the winner has {trials}" if result.validation_scores else "none has won"
    yield f"{effort.rstrip(',')}, and {won}"
    if ending := (found.get("ending") or "").rstrip("."):
        ending = ending if advise else ending.partition(", so raise --")[0]
        yield ending[0].upper() + ending[1:]


def _of_importance(result: Result) -> Iterator[str]:
    ordered = sorted(result.importance.items(), key=lambda item: item[1], reverse=True)
    if shares := "; ".join(f"{axis} {share_in_words(share)}" for axis, share in ordered):
        yield f"Each axis's share of {importance_basis(result)}, with its 95% interval: {shares}"


def _of_result(result: Result) -> Iterator[str]:
    if result.chosen is None:
        if not (result.plan.requirements and result.configs_done):
            yield "no config has finished on every seed"
    elif result.plan.winner and not result.plan.decided:
        decided = sum(bool(part.winner) for part in result.plan.parts)
        yield f"the search has found a winner in only {decided} of {result.plan.folds} folds"
    elif result.plan.winner is None:
        yield "the search is unfinished; the figure is the leader's so far"
    elif len(result.finals) < result.finals_planned:
        done = f"{len(result.finals)} of {count(result.finals_planned, 'final run')} finished"
        yield f"{done}, so their mean is neither ranked nor compared" if result.partial else done
    if result.plan.winner and result.lacking:
        yield f"no result for {count(result.lacking, 'trial')}, so the winner may still change"
    yield from unmet(result)
    yield from _errors(result.plan)
    for status, failed in sorted(Counter(run.status for run in result.failures).items()):
        yield f"{count(failed, 'trial')} {outcome(status)}"
    if result.plan.folds and not result.plan.by_fold and len(result.plan.configs) > 1:
        yield (
            "one config was chosen on all the folds' validation sets, which hold other folds' "
            "test examples, so the score is optimistic"
        )
    if result.earlier_winners:
        yield f"the test set was also seen by {count(result.earlier_winners, 'earlier winner')}"
    if result.plan.reused:
        causes = _first_few(result.plan.reused)
        yield f"--reuse kept trials that may no longer hold, because of {causes}"
    if means_loss(result.plan.metric) and not result.plan.minimize:
        yield f"the highest {result.plan.metric} won, although that name means a loss"


def _of_search(column: Column) -> Iterator[Note]:
    """They bear on the choice of a config, and not on the truth of its score."""
    for result in column.results:
        if skipped := [trial for trial in result.trials if trial.status == "skipped"]:
            configs = count(len({trial.config_id for trial in skipped}), "config")
            reason = skipped[0].error.rstrip(".")[:200]
            yield Note(f"{result.row} skipped {configs}, with reasons such as: {reason}")
    won = [result for result in column.results if result.plan.winner]
    if edges := [f"{r.row} with {own}" for r in won if (own := ", ".join(_edges(r)))]:
        fact = f"a winner lies at the edge of what was searched: {'; '.join(edges)}"
        yield Note(fact, ". A wider range may do better")
    rising = []
    for result in won:
        last = sum(1 < len(run.history) == run.best_epoch for run in result.runs)
        if 2 * last >= len(result.runs) > 0:
            rising.append(f"{result.row} in {last} of {count(len(result.runs), 'run')}")
    if rising:
        fact = f"a winner's best epoch was its last: {'; '.join(rising)}"
        yield Note(fact, ". More epochs may do better")


def _edges(result: Result) -> Iterator[str]:
    for axis, values in space.axes(result.plan).items():
        if axis not in result.plan.unread and (end := space.edge(values, result.config.get(axis))):
            idle = axis in result.importance and not result.importance[axis].clear
            remark = ", but of no clear effect" if idle else ""
            yield f"{axes({axis: result.config[axis]})} ({end} end{remark})"


def _errors(plan: Plan) -> Iterator[str]:
    if plan.errors:
        first = plan.errors[0].rstrip(".")[:200]
        yield f"{count(len(plan.errors), 'trial')} ended in an error, such as {first}"


def _of_axes(plans: list[Plan]) -> Iterator[str]:
    read = {key for p in plans for config in p.configs.values() for key in config.keys() - p.unread}
    if unread := distinct(key for plan in plans for key in plan.unread if key not in read):
        yield f"no search trial read {unread}, so no value of it was chosen"


def _of_scores(column: Column, describer: Describer) -> Iterator[str | Note]:
    if (majority := column.majority) and majority.dominates:
        scores = ", ".join(
            f"{METRICS[name].label} {number(score, 1)}"
            for name, score in majority.metrics.items()
            if name != "mcc"
        )
        advice = "; --metric macro-f1 counts every class alike"
        yield Note(
            f"one class dominates: {majority.share:.0f}% of the test examples have the label "
            f"{majority.label}, and always answering that majority class scores {scores}",
            advice if column.metric == "accuracy" else "",
        )
    if chosen_by := distinct(result.plan.metric for result in column.results if result.rescored):
        yield f"the table shows {column.metric}, but winners and epochs were chosen by {chosen_by}"
    if lacking := _rows(r for r in column.results if r.rescored and not r.scores):
        yield f"{column.metric} needs test predictions and targets, which {lacking} did not store"
    shares = _rows(r for r in column.ranking if not r.standard and max(map(abs, r.scores)) <= 1)
    if shares and column.standard and not column.minimize:
        yield f"the scores of {shares} look like shares, and the other rows' are percentages"
    prepared = [result for result in column.results if result.plan.task]
    if len({result.plan.data_hash for result in prepared}) > 1:
        yield f"the rows ran on different {describer.inputs}"


def _of_comparisons(column: Column) -> Iterator[str | Note]:
    tested = [result for result in column.results if result.finals]
    stored = (result for result in tested if result.whole_seeds and result.plan.standard_protocol)
    if missing := _rows(result for result in stored if not result.answers):
        fact = f"the test predictions of {missing} cannot be read"
        yield fact if column.folds else f"{fact}, so they are not compared"
    single = _rows(result for result in tested if len(result.finals) == 1)
    if len(tested) > 1 and single:
        yield f"a test of significance needs two final runs or more, so it leaves out {single}"
    if column.baseline and len(tested) > 1 and column.reference is None:
        yield f"nothing is compared, as the baseline {column.baseline} lacks the final runs for it"
    if unseeded := _rows(filter(column.ignores_seed, tested)):
        yield f"the seeds changed nothing for {unseeded}: every final seed gave the same score"
    if unfolded := _rows(filter(column.ignores_fold, tested)):
        yield (
            f"the folds changed nothing for {unfolded}: every fold gave the same score, so there "
            "is no interval and no verdict"
        )
    if column.unvarying:
        yield (
            f"there is no verdict on {', '.join(column.unvarying)} against {column.reference}: "
            "the gap never varies, so nothing shows how much of it is luck"
        )
    if plain := distinct(row for row, c in column.comparisons.items() if c.basis == "seeds"):
        every = all(comparison.basis == "seeds" for comparison in column.comparisons.values())
        which = "each comparison" if every else f"the comparison of {plain} with {column.reference}"
        yield Note(
            f"{which} allows for the seeds alone, and not for the choice of test examples",
            ". For that, your code must give report_test the predictions and targets behind its "
            "score",
        )


def _first_few(names: tuple[str, ...]) -> str:
    return ", ".join(names if len(names) <= 5 else [*names[:5], "…"])


def _rows(results: Iterable[Result]) -> str:
    return ", ".join(result.row for result in results)
