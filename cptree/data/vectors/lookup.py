"""A word's vector from a table of tokens, or from the word alone."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Spellings = Mapping[str, Sequence[str]]
"""Each lower-cased word, with the ways in which the text spells it, commonest first."""

UNKNOWN_RANGE = 0.05


def own_vector(word: str, dimension: int, bound: float) -> Vector:
    """Uniform in ±bound. A hash, unlike a generator, gives the same in every release of numpy."""
    noise = hashlib.shake_256(word.encode(errors="replace")).digest(4 * dimension)
    return ((np.frombuffer(noise, "<u4") / 2**31 - 1) * bound).astype(np.float32)


def stacked(
    words: Spellings, found: Mapping[str, Vector], dimension: int, bound: float = UNKNOWN_RANGE
) -> Vector:
    rows = [found[word] if word in found else own_vector(word, dimension, bound) for word in words]
    return np.array(rows, np.float32).reshape(len(words), dimension)


def tokens_needed(spellings: Spellings) -> set[str]:
    forms = {form for word, cased in spellings.items() for form in (word, *cased)}
    return forms | {piece for form in forms for piece in _pieces(form)}


def look_up(spellings: Spellings, table: Mapping[str, Vector]) -> dict[str, Vector]:
    """Try the lower-cased word, then its spellings in the text, then the mean of its pieces."""
    found = {}
    for word, cased in spellings.items():
        forms = (word, *cased)
        by_piece = zip(*map(_pieces, forms), strict=False)
        rows = _first(forms, table) or [row for same in by_piece for row in _first(same, table)]
        if rows:
            found[word] = np.asarray(np.mean(rows, axis=0), np.float32)
    return found


def _first(forms: Sequence[str], table: Mapping[str, Vector]) -> list[Vector]:
    return [table[form] for form in forms if form in table][:1]


def _pieces(word: str) -> list[str]:
    return [piece for piece in re.split(r"[-/\s]", word) if piece]
