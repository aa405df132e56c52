"""An explanation for a terminal, or as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cptree.errors import printable
from cptree.inference.explanation.nodes import Explanation, Node
from cptree.inference.running import Prediction

_PHRASE_WIDTH = 44


def verdict(prediction: Prediction) -> str:
    if prediction.label is None:
        return f"{prediction.score:.2f}"
    return f"{printable(prediction.label)} {prediction.probabilities[prediction.label]:.0%}"


def as_json(explanation: Explanation) -> dict[str, Any]:
    nodes = [
        {
            "node": k,
            "parent": explanation.nodes[k].parent,
            "phrases": explanation.nodes[k].phrases,
            "predictions": {name: asdict(p[k]) for name, p in explanation.predictions.items()},
        }
        for k in explanation.shown
    ]
    return {"words": [tree.words for tree in explanation.trees], "nodes": nodes}


def as_text(explanation: Explanation) -> str:
    """A sentence's tree from the root down; a pair's path from its difference up."""
    nodes, models = explanation.nodes, explanation.predictions
    if len(explanation.differences) == 1:
        order = list(reversed(explanation.shown))
        names = {k: f"{k:>4}  {contrast(nodes[k], _PHRASE_WIDTH)}" for k in order}
        title = "node  from the difference up to the root"
    else:
        order, branches = list(explanation.shown), _branches(nodes, explanation.shown)
        names = {k: branches[k] + contrast(nodes[k], _PHRASE_WIDTH) for k in order}
        title = "where the sentences differ" if explanation.pair else ""
    rows = [
        [title, *map(printable, models)],
        *([names[k], *(verdict(p[k]) for p in models.values())] for k in order),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def contrast(node: Node, width: int) -> str:
    """The node's words, with a pair's difference as [first | second], shortened around it."""
    first, second = node.phrases[0].split(" "), node.phrases[-1].split(" ")
    if first == second:
        return printable(_shortened(first, width))
    start = _shared(first, second)
    end = _shared(first[start:][::-1], second[start:][::-1])
    before, after = first[:start], first[len(first) - end :]
    sides = (_shortened(words[start : len(words) - end], width // 2) for words in (first, second))
    parts = [before, ["[{} | {}]".format(*sides)], after]
    while len(" ".join(word for part in parts for word in part)) > width and max(start, end) > 1:
        if start > end:
            parts[0], start = ["…", *before[len(before) - start + 1 :]], start - 1
        else:
            parts[2], end = [*after[: end - 1], "…"], end - 1
    return printable(" ".join(word for part in parts for word in part))


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    differing = (k for k, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _shortened(words: Sequence[str], width: int) -> str:
    text = " ".join(words)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-width // 2 + 1 :]}"


def _branches(nodes: Sequence[Node], shown: Sequence[int]) -> dict[int, str]:
    last = {nodes[k].parent: k for k in shown}
    branches, stems = {0: ""}, {0: ""}
    for k in shown:
        if (parent := nodes[k].parent) is not None:
            branches[k] = stems[parent] + ("└ " if last[parent] == k else "├ ")
            stems[k] = stems[parent] + ("  " if last[parent] == k else "│ ")
    return branches
