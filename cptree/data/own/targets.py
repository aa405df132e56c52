"""Classes or scores, from the text of a task's targets."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal
from unicodedata import normalize

from cptree.data.evidence import most
from cptree.data.own.numbers import readings
from cptree.data.tokens import tidy

Kind = Literal["class", "score"]

MANY_CLASSES = 20

MARKS = {"", "-", "--", "–", "—", "?", "_", "#n/a", "\\n", "<na>", "unlabeled", "unlabelled"}
"""What people and programs write in place of a label."""
# A spreadsheet's formula that failed.
MARKS |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}

_ID = re.compile(r"0|[1-9]\d{0,8}")


def guess_kind(texts: Sequence[str], named_as_score: bool) -> Kind:
    """Numbers are scores if some have fractions, or if their column says so.

    Most is enough, so that one "n/a" among scores is reported and does not make them classes.
    """
    numbers = [list(found.values()) for found in map(readings, texts) if found]
    if 2 * len(numbers) <= len(texts):
        return "class"
    fractions = any(not value.is_integer() for values in numbers for value in values)
    return "score" if fractions or named_as_score else "class"


def label_lists(texts: Sequence[str], scored: bool) -> set[str]:
    """Those that join labels, as `3,4`, `joy|fear` and `['joy', 'fear']` do.

    A class may have a comma in its name, so the parts must be labels of other rows.
    """
    parts = {text: _parts(text) for text in set(texts)}
    alone = {own[0] for own in parts.values() if len(own) == 1}
    numbers = {text: own for text, own in parts.items() if len(own) > 1 and readings(text)}
    found = {text for text, own in parts.items() if len(alone.intersection(own)) > 1}
    common = most(texts, numbers.__contains__)
    if scored or _are_fractions(numbers.values(), alone, common):
        return found - numbers.keys()
    return found | numbers.keys()


def _parts(text: str) -> list[str]:
    """A space parts only numbers: "science fiction" is neither science nor fiction."""
    marks = "[,;| ]" if re.fullmatch(r"[\d\[\],;| ]+", text) else "[,;|]"
    return [own for part in re.split(marks, text.casefold()) if (own := part.strip(" []'\""))]


def _are_fractions(numbers: Collection[list[str]], alone: set[str], common: bool) -> bool:
    """Whether anything shows that numbers such as `3,4` are no pairs of class ids."""
    ids = [int(label) for label in alone if _ID.fullmatch(label)]
    if not ids or not all(_ID.fullmatch(part) for own in numbers for part in own):
        return True
    pairs = {(int(own[0]), int(own[1])) for own in numbers}
    halves = len(pairs) > 1 and all(second == 5 for _, second in pairs)
    # Ids differ and are often sorted. The last one may never stand alone.
    return halves or any(a == b or b > max(ids) + 1 or (common and a > b) for a, b in pairs)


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
