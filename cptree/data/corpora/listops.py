"""ListOps (Nangia and Bowman 2018): nested operations on digits, generated from a fixed seed."""

from __future__ import annotations

import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

from cptree.data.corpus import Corpus, Example
from cptree.data.download import Published
from cptree.data.limits import check_size, check_words
from cptree.errors import InputError
from cptree.trees.tree import WORD, Tree

FILES: tuple[Published, ...] = ()
OPERATORS: dict[str, Callable[[list[int]], int]] = {
    "MIN": min,
    "MAX": max,
    "MED": lambda values: int(statistics.median(values)),
    "SM": lambda values: sum(values) % 10,
}
DIGITS = tuple("0123456789")
SIZES = {"train": 6000, "validation": 1000, "test": 1000}
_SEED = 2018
_DEPTH = 3
_NESTING = 0.25  # an argument's chance of being an operation, as in the original


def read(task: str, paths: Sequence[Path]) -> Corpus:
    # Of Python's generator, only `random()` is promised to repeat in every version.
    draw = Random(_SEED).random
    values: dict[Tree, int] = {}
    while len(values) < sum(SIZES.values()):
        words: list[str] = []
        arity: list[int] = []
        value = _operation(draw, _DEPTH, words, arity)
        values[Tree(tuple(words), tuple(arity))] = value
    # Short expressions run out early, so the order of discovery is not a fair one.
    trees = iter(sorted(values, key=lambda _: draw()))
    splits = {
        split: [Example((tree,), str(values[tree])) for _, tree in zip(range(size), trees)]  # noqa: B905
        for split, size in SIZES.items()
    }
    return Corpus(splits, DIGITS, tokenized=True)


def _operation(draw: Callable[[], float], depth: int, words: list[str], arity: list[int]) -> int:
    """Append a random operation in post-order, and return its value."""
    operator = list(OPERATORS)[int(draw() * len(OPERATORS))]
    words.append(operator)
    arity.append(WORD)
    arguments = []
    for _ in range(2 + int(draw() * 4)):
        if depth > 1 and draw() < _NESTING:
            arguments.append(_operation(draw, depth - 1, words, arity))
        else:
            arguments.append(int(draw() * 10))
            words.append(DIGITS[arguments[-1]])
            arity.append(WORD)
    arity.append(1 + len(arguments))
    return OPERATORS[operator](arguments)


def is_expression(text: str) -> bool:
    return bool(re.match(rf"\s*(\[|\(\s*({'|'.join(OPERATORS)})\b)", text, re.IGNORECASE))


def read_expression(text: str) -> Tree:
    """Read `[MAX 2 [MIN 4 7] 0]`, with square or round brackets."""
    check_size(text)
    words: list[str] = []
    arity: list[int] = []
    children = [0]  # of each open bracket, after those of the text itself
    for token in re.findall(r"[][()]|[^][()\s,]+", text.upper()):
        if token in "[(" and (children[-1] or len(children) == 1):
            children.append(0)
            continue
        if token in "])" and len(children) > 1 and children[-1] > 1:
            arity.append(children.pop())
        elif token in (DIGITS if children[-1] else OPERATORS):
            words.append(token)
            arity.append(WORD)
        else:
            children = []
            break
        children[-1] += 1
    if children != [1] or len(words) < 2:
        raise InputError("expected an expression such as [MAX 2 [MIN 4 7] 0]")
    check_words(len(words))
    return Tree(tuple(words), tuple(arity))
