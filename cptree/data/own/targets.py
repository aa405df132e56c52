"""Classes or scores, from the text of a task's targets."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal
from unicodedata import normalize

from cptree.data.own.numbers import readings
from cptree.data.parsers.tokens import tidy

Kind = Literal["class", "score"]

MANY_CLASSES = 20

MARKS = {"", "-", "--", "–", "—", "?", "_", "#n/a", "\\n", "<na>", "unlabeled", "unlabelled"}
"""What people and programs write in place of a label."""


def guess_kind(texts: Sequence[str], named_as_score: bool) -> Kind:
    """Numbers are scores if some have fractions, or if their column says so.

    Most is enough, so that one "n/a" among scores is reported and does not make them classes.
    """
    numbers = [list(found.values()) for found in map(readings, texts) if found]
    if 2 * len(numbers) <= len(texts):
        return "class"
    fractions = any(not value.is_integer() for values in numbers for value in values)
    return "score" if fractions or named_as_score else "class"


def class_names(texts: Iterable[str]) -> Mapping[str, str]:
    """Each spelling's class: the commonest of those that differ in case, spaces or a full stop."""
    counts = Counter(texts)
    spellings: Counter[str] = Counter()
    for text, count in counts.items():
        spellings[spelling(text)] += count
    names: dict[str, str] = {}
    # Between equals, the lower-cased one.
    for form in sorted(spellings, key=lambda s: (-spellings[s], len(s), s.swapcase())):
        names.setdefault(_folded(form), form)
    return {text: names[_folded(spelling(text))] for text in counts}


def _folded(form: str) -> str:
    return re.sub(r"(?<=\w\w)\.$", "", normalize("NFKC", form).casefold())


def spelling(text: str) -> str:
    """A spreadsheet may turn the class 1 into 1.0."""
    whole = re.fullmatch(r"\+?(-?\d+)(?:[.,]0+)?", tidy(text).replace("−", "-"))
    return whole[1] if whole else tidy(text) or text


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, then names by alphabet."""

    def rank(label: str) -> tuple[float, str]:
        return readings(label).get(".", float("inf")), label.casefold()

    return tuple(sorted(set(labels), key=rank))
