"""What the guesses about a user's file rest on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar
from unicodedata import normalize

from cptree.data.brackets import unescape

T = TypeVar("T")

_SAMPLE = 2000
_GOLDEN = 0.6180339887


def most(items: Iterable[T], test: Callable[[T], object]) -> bool:
    return sum(1 if test(item) else -1 for item in items) > 0


def sample(items: Sequence[T]) -> Sequence[T]:
    """Enough for a guess, from all over a file. Even steps could fall in with its rhythm."""
    if len(items) <= _SAMPLE:
        return items
    places = {int(k * _GOLDEN % 1 * len(items)) for k in range(_SAMPLE)}
    return [items[place] for place in sorted(places)]


def spells(words: Iterable[str], text: str) -> bool:
    """Whether these words are the text, however it was cut and whatever its punctuation."""
    return _letters("".join(words)) == _letters(unescape(text))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", normalize("NFKC", text).casefold())
