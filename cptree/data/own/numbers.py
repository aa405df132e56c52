"""Numbers as people in different countries write them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from unicodedata import normalize

from cptree.data.messages import quoted
from cptree.errors import InputError

LARGEST = 1e15

_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


def readings(text: str) -> dict[str, float]:
    """The value that the text has under each decimal mark that fits it."""
    if len(text) > 60:
        return {}
    text = re.sub(
        r"(?<=\d)[\s'’](?=\d{3}\b)|\s*%$|^'", "", normalize("NFKC", text).replace("−", "-")
    )
    values = {}
    for mark, other in (".,", ",."):
        digits = text.replace(other, "") if _GROUPED[mark].fullmatch(text) else text
        if other not in digits and _PLAIN.fullmatch(digits):
            values[mark] = float(digits.replace(",", "."))
    return values


def read_scores(texts: Sequence[str], places: Sequence[object]) -> list[float]:
    """A column's numbers. Those that show their decimal mark settle it for the others."""
    options = [readings(text) for text in texts]
    shown = {mark for values in options if len(values) == 1 for mark in values}
    scores = []
    for text, place, values in zip(texts, places, options, strict=True):
        if not values or max(map(abs, values.values())) > LARGEST:
            raise InputError(
                f"{place}: the score {quoted(text)} is not a number within ±{LARGEST:g}"
            )
        if len(set(values.values())) == 1:
            scores.append(next(iter(values.values())))
        elif "." in text and "," not in shown:
            scores.append(values["."])
        elif "," in text and len(shown) == 1:
            scores.append(values[next(iter(shown))])
        else:
            raise InputError(
                f"{place}: {quoted(text)} may be {values['.']:g} or {values[',']:g}; "
                "write the scores with a decimal point and no thousands separator"
            )
    return scores
