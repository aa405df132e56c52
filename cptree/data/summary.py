"""What a prepared task holds, as JSON and as text."""

from __future__ import annotations

from typing import Any

import numpy as np

from cptree.data.messages import quoted
from cptree.data.task import Task
from cptree.errors import printable
from cptree.trees.forest import UNLABELLED, Forest
from cptree.trees.tree import SHAPES


def summarise(task: Task) -> dict[str, Any]:
    """Labels, words and trees are counted over all splits."""
    vectors, percent = task.source["vectors"], round(100 * task.source["coverage"], 2)
    return {
        "kind": "classification" if task.labels else "regression",
        "pair": task.pair,
        "splits": {name: len(split) for name, split in task.splits.items()},
        **_targets(task),
        "words": len(task.words),
        "vectors": {key: vectors[key] for key in ("kind", "name", "dimension")},
        "coverage": percent,  # In a report this key holds a share; the next is the same in both.
        "coverage_percent": percent,
        "trees": _trees(task),
        "overlap": task.source["overlap"],
        "data_hash": task.data_hash,
    }


def _targets(task: Task) -> dict[str, Any]:
    if task.score_range:
        return {"score_range": list(task.score_range)}
    targets = np.concatenate([split.targets for split in task.splits.values()]).astype(int)
    counts = np.bincount(targets, minlength=len(task.labels)).tolist()
    return {"labels": dict(zip(task.labels, counts, strict=True))}


def _trees(task: Task) -> dict[str, Any]:
    forests = {shape: [split.forests[shape] for split in task.splits.values()] for shape in SHAPES}
    trees: dict[str, Any] = {
        "from": task.source["trees"],
        "words": _spread([_words(forest) for forest in forests["nary"]]),
        "children": _spread(
            [np.diff(f.child_offsets)[f.nodes[_inner(f)]] for f in forests["nary"]]
        ),
        "height": {s: _spread([f.height[f.roots] for f in forests[s]]) for s in SHAPES},
    }
    if task.source["node_labels"]:
        training = task.splits["train"].forests
        trees["inner_training_nodes"] = {shape: _labelled(training[shape]) for shape in SHAPES}
    return trees


def _inner(forest: Forest) -> Any:
    return forest.word[forest.nodes] < 0


def _words(forest: Forest) -> Any:
    return np.add.reduceat((~_inner(forest)).astype(int), forest.node_offsets[:-1])


def _labelled(forest: Forest) -> dict[str, int]:
    labels = forest.labels[_inner(forest)]
    return {"labelled": int((labels != UNLABELLED).sum()), "all": len(labels)}


def _spread(parts: list[Any]) -> dict[str, float]:
    values = np.concatenate(parts)
    if not len(values):
        return {"mean": 0.0, "max": 0}
    return {"mean": round(float(values.mean()), 1), "max": int(values.max())}


def describe(task: Task) -> str:
    summary = summarise(task)
    rows = [
        ("splits", _counts(summary["splits"])),
        ("labels", _counts(summary["labels"]))
        if task.labels
        else ("scores", "from {:g} to {:g}".format(*summary["score_range"])),
        *_tree_rows(summary["trees"]),
        ("words", f"{summary['words']:,} distinct"),
        ("vectors", _vector_row(summary)),
        *_overlap_rows(summary["overlap"]),
        *(("read", note) for note in task.source["notes"] if not note.startswith("Warning")),
        ("data hash", task.data_hash),
    ]
    unit = "sentence pairs" if task.pair else "sentences"
    title = f"{task.name}: {summary['kind']} of {unit}, measured by {task.metric}"
    return "\n".join(map(printable, [title, *(f"  {key:<10} {value}" for key, value in rows)]))


def _counts(counts: dict[str, int], most: int = 20) -> str:
    shown = [f"{name}: {count:,}" for name, count in list(counts.items())[:most]]
    return ", ".join(shown) + (f" and {len(counts) - most:,} more" if len(counts) > most else "")


def _tree_rows(trees: dict[str, Any]) -> list[tuple[str, str]]:
    spread = "{mean} (at most {max:,})".format_map
    origin = "as given" if trees["from"] == "given" else f"from {trees['from']}"
    sizes = f"{spread(trees['words'])} words, {spread(trees['children'])} children a phrase"
    rows = [
        ("trees", f"{origin}; on average {sizes}"),
        ("height", ", ".join(f"{shape} {spread(h)}" for shape, h in trees["height"].items())),
    ]
    if nodes := trees.get("inner_training_nodes"):
        shares = ", ".join(f"{s} {n['labelled']:,} of {n['all']:,}" for s, n in nodes.items())
        rows.append(("nodes", f"labelled inner nodes in training: {shares}"))
    return rows


def _vector_row(summary: dict[str, Any]) -> str:
    vectors = "{name}, {dimension} dimensions".format_map(summary["vectors"])
    if summary["vectors"]["kind"] == "learned":
        return vectors
    return f"{vectors}, covering {summary['coverage_percent']:.1f}% of the words"


def _overlap_rows(overlap: list[dict[str, Any]]) -> list[tuple[str, str]]:
    return [
        (
            "overlap",
            f"{o['splits'][1]} rows also in {o['splits'][0]}: {o['rows']:,}, "
            f"such as {quoted(o['example'])}",
        )
        for o in overlap
    ] or [("overlap", "no row stands in more than one split")]
