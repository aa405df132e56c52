"""Stratified draws that depend on the examples alone: not on their order, nor on a library."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence

from cptree.data.corpus import Example

SEED = "cptree-1"


def hold_out(
    examples: Sequence[Example], count: int, never: Collection[str] = ()
) -> tuple[list[Example], list[Example]]:
    """Return the rest and `count` distinct examples with their repeats, each in the given order.

    Evenly spaced picks from a list sorted by target are stratified, for classes and scores alike.
    """
    targets: dict[str, str | float] = {}
    for example in examples:
        targets[example.key] = min(example.target, targets.get(example.key, example.target))
    sizes = Counter(targets.values())
    keys = [key for key in targets if key not in never]
    # A class's only example is of more use in training.
    plentiful = [key for key in keys if isinstance(targets[key], float) or sizes[targets[key]] > 1]
    keys = plentiful if len(plentiful) >= count else keys
    keys.sort(key=lambda key: (_stratum(targets[key]), _lot(key)))
    count = min(count, len(keys))
    held = {keys[(2 * k + 1) * len(keys) // (2 * count)] for k in range(count)}
    return [e for e in examples if e.key not in held], [e for e in examples if e.key in held]


def _stratum(target: str | float) -> str | float:
    return target.casefold() if isinstance(target, str) else target


def _lot(key: str) -> bytes:
    return hashlib.sha256(f"{SEED} {key}".encode()).digest()
