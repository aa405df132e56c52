"""Where the winners go wrong, and where two of them part ways. For the page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tracking import wording
from tracking.report.answers import Answers, commonest
from tracking.report.column import Column
from tracking.report.tables import Entry, Table
from tracking.statistics.metrics import Array

EXAMPLES = 10  # in each list
MOST_CLASSES = 25
_LONGEST = 400  # characters of a sentence


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    shares: Array  # [true, answered] percentages of the true class
    caption: str

    @classmethod
    def of(cls, answers: Answers) -> Confusion:
        from sklearn.metrics import confusion_matrix

        classes, shown = _classes(answers)
        runs, kept = _all_runs(answers), classes[shown]
        counts = confusion_matrix(*runs, labels=kept) if shown[1:] else [[len(runs[0])]]
        shares = 100 * np.divide(counts, (kept[:, None] == runs[0]).sum(1, keepdims=True).clip(1))
        caption = "The percentage of each true class that got each answer, over all final runs."
        labels = [answers.label(classes[index]) for index in shown]
        return cls(labels, shares, caption + _only(classes))


@dataclass(frozen=True)
class Mistakes:
    """Of one row."""

    row: str
    confusion: Confusion | None
    tables: list[Table]


def mistakes(column: Column) -> list[Mistakes]:
    """Best row first. Each is set against the baseline, or else the best."""
    rows = column.labelled
    against = column.baseline if column.baseline in rows else next(iter(rows), "")
    found = []
    for row, answers in rows.items():
        classes = [_by_class(answers)] if answers.of_classes else []
        tables = [*classes, _worst(answers), *_disagreements(rows, row, str(against))]
        confusion = Confusion.of(answers) if answers.of_classes else None
        found.append(Mistakes(row, confusion, [table for table in tables if table.rows]))
    return found


def _all_runs(answers: Answers) -> tuple[NDArray, NDArray]:
    return np.tile(answers.targets, len(answers.predictions)), answers.predictions.ravel()


def _classes(answers: Answers) -> tuple[NDArray, list[int]]:
    """All that occur, and the places of those to show."""
    classes = np.union1d(answers.targets, answers.predictions)
    sizes = np.bincount(classes.searchsorted(answers.targets), minlength=len(classes))
    return classes, sorted(np.argsort(-sizes, kind="stable")[:MOST_CLASSES].tolist())


def _only(classes: NDArray) -> str:
    many = len(classes) > MOST_CLASSES
    return f" The {MOST_CLASSES} largest of {len(classes)} classes." if many else ""


def _by_class(answers: Answers) -> Table:
    from sklearn.metrics import precision_recall_fscore_support

    classes, shown = _classes(answers)
    *scores, sizes = precision_recall_fscore_support(
        *_all_runs(answers), labels=classes, average=None, zero_division=0
    )
    rows = [
        [
            answers.label(classes[index]),
            f"{sizes[index] / len(answers.predictions):,.0f}",
            *(wording.number(100 * score[index], 1) for score in scores),
        ]
        for index in shown
    ]
    header = ["class", "examples", "precision", "recall", "F1"]
    caption = "Over all final runs." + _only(classes)
    return Table("classes", "By class", caption, header, "lrrrr", rows)


def _loss(answers: Answers) -> Array:
    """[examples]: the share of seeds that are wrong, or their mean distance from the target."""
    if answers.of_classes:
        return (answers.predictions != answers.targets).mean(axis=0)
    return np.abs(answers.predictions - answers.targets).mean(axis=0)


def _usual(answers: Answers) -> NDArray:
    return commonest(answers.predictions) if answers.of_classes else answers.predictions.mean(0)


def _worst(answers: Answers) -> Table:
    loss, usual = _loss(answers), _usual(answers)
    columns = {
        "example": lambda n: _text([answers], n),
        "true": lambda n: answers.label(answers.targets[n]),
        "answer": lambda n: answers.label(usual[n]),
    }
    caption = "The largest errors. The answer is the mean over the final seeds."
    doubt, seeds = np.zeros(len(loss)), len(answers.predictions)
    if answers.of_classes:
        caption = "Those that most seeds get wrong."
        columns["seeds wrong"] = lambda n: f"{loss[n] * seeds:.0f}/{seeds}"
    if answers.of_classes and answers.plan.task.get("labels") and answers.has("probabilities"):
        caption = "Those that most seeds get wrong, and most surely."
        doubt = answers.probabilities[np.arange(len(loss)), answers.targets.astype(int)]
        columns["probability of true"] = lambda n: f"{doubt[n]:.1%}"
    wrong = [n for n in np.lexsort([doubt, -loss]) if usual[n] != answers.targets[n]][:EXAMPLES]
    rows = [[entry(n) for entry in columns.values()] for n in wrong]
    return Table("worst", "Worst errors", caption, list(columns), "lllrr"[: len(columns)], rows)


def _disagreements(rows: dict[str, Answers], row: str, against: str) -> list[Table]:
    pair = rows[row], rows[against]
    if row == against or not np.array_equal(pair[0].targets, pair[1].targets):
        return []
    targets, usual = pair[0].targets, [_usual(answers) for answers in pair]
    lead = _loss(pair[1]) - _loss(pair[0])
    if pair[0].of_classes:
        ahead = [(usual[a] == targets) & (usual[b] != targets) for a, b in ((0, 1), (1, 0))]
        caption = "By its seeds' commonest answer, only {} is right on {}, and only {} on {}."
    else:
        ahead = [lead > 0, lead < 0]
        caption = "{} is closer on {} and {} on {}."
    clearest = np.argsort(-np.abs(lead), kind="stable")
    shown: list[list[Entry | str]] = [
        [
            _text(pair, n),
            pair[0].label(targets[n]),
            *(Entry(pair[0].label(usual[own][n]), best=own == side) for own in (0, 1)),
        ]
        for side in (0, 1)
        for n in clearest[ahead[side][clearest]][: EXAMPLES // 2]
    ]
    counts = wording.count(int(ahead[0].sum()), "example"), f"{ahead[1].sum():,}"
    caption = caption.format(row, counts[0], against, counts[1]) + " These are the clearest."
    header, title = ["example", "true", row, against], f"Where it disagrees with {against}"
    return [Table("disagreements", title, caption, header, "llll", shown)]


def _text(sources: Sequence[Answers], example: int) -> str:
    for answers in sources:
        if answers.has("texts"):
            sentences = str(answers.texts[example]).split("\n")
            return " ‖ ".join(s if len(s) <= _LONGEST else s[:_LONGEST] + "…" for s in sentences)
    return f"number {example + 1:,}"
