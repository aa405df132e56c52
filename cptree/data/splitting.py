"""Stratified draws that depend on the examples alone: not on their order, nor on a library."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter

from cptree.data.corpus import Example

SEED = "cptree-1"


def hold_out(
    examples: Sequence[Example],
    count: int,
    never: Collection[str] = (),
    key_of: Callable[[Example], str] = attrgetter("key"),
) -> tuple[list[Example], list[Example]]:
    """Return the rest and `count` distinct examples with their repeats, each in the given order.

    Evenly spaced picks from a list sorted by target are stratified, for classes and scores alike.
    """
    targets: dict[str, str | float] = {}
    for example in examples:
        key = key_of(example)
        targets[key] = min(example.target, targets.get(key, example.target))
    sizes = Counter(targets.values())
    keys = sorted(targets, key=lambda key: (_stratum(targets[key]), _lot(key)))
    allowed = {key for key in keys if key not in never}
    # A class's only example is of more use in training.
    spare = {key for key in allowed if isinstance(targets[key], float) or sizes[targets[key]] > 1}
    held = _evenly(keys, spare if len(spare) >= count else allowed, count)
    rest = [example for example in examples if key_of(example) not in held]
    return rest, [example for example in examples if key_of(example) in held]


def _evenly(keys: Sequence[str], allowed: set[str], count: int) -> set[str]:
    """Evenly spaced picks, each moved on to the next key that may be taken."""
    count = min(count, len(allowed))
    picked: set[str] = set()
    for k in range(count):
        position = (2 * k + 1) * len(keys) // (2 * count)
        while keys[position] not in allowed or keys[position] in picked:
            position = (position + 1) % len(keys)
        picked.add(keys[position])
    return picked


def _stratum(target: str | float) -> str | float:
    return target.casefold() if isinstance(target, str) else target


def _lot(key: str) -> bytes:
    return hashlib.sha256(f"{SEED} {key}".encode()).digest()
