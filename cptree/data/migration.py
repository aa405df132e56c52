"""Tasks that earlier releases prepared. One keeps its hash if its files still read the same."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cptree.data.brackets import unescape
from cptree.data.corpus import Corpus, Sentence, score_range
from cptree.data.parsers.known import read_parses
from cptree.data.store import intact_task, task_folder
from cptree.data.task import Task
from cptree.trees.tree import Tree

READINGS = (7, 6, 5)
_COLUMN_FLAGS = ("text_column", "second_column", "label_column", "score_column")


def earlier_task(inputs: Mapping[str, Any]) -> Task | None:
    """Their keys have no "flags": those of a user's task stand in a list around its files."""
    key = dict(inputs)
    if (flags := key.pop("flags", None)) is not None:
        others = [item for item in flags.items() if item[0] not in _COLUMN_FLAGS]
        key["corpus"] = [*map(flags.get, _COLUMN_FLAGS), key["corpus"], *others]
    tasks = (intact_task(task_folder(reading, key)) for reading in READINGS)
    return next(filter(None, tasks), None)


def carried_over(task: Task, corpus: Corpus, parses: Path | None) -> Task | None:
    """The earlier task, if it has this corpus's sentences and targets. Needs no parser."""
    scores = (task.splits[name].targets.tolist() for name in ("train", "validation"))
    if task.labels != corpus.labels or task.score_range not in (None, score_range(*scores)):
        return None
    index: dict[Any, int] = {label: k for k, label in enumerate(corpus.labels)}
    for name, examples in corpus.splits.items():
        sentences = [sentence for example in examples for sentence in example.sentences]
        texts = {sentence for sentence in sentences if isinstance(sentence, str)}
        given = read_parses(parses, texts, corpus.tokenized) if parses else {}
        read = [given.get(s, s) if isinstance(s, str) else s for s in sentences]
        stored = task.splits[name].trees(task.words)
        if (
            task.splits[name].targets.tolist() != [index.get(e.target, e.target) for e in examples]
            or len(stored) != len(read)
            or not all(map(_is_tree_of, stored, read))
        ):
            return None
    return replace(task, source={**task.source, "notes": list(corpus.notes)})


def _is_tree_of(tree: Tree, sentence: Sentence) -> bool:
    if isinstance(sentence, str):
        text = unescape(sentence).lower().replace("’", "'")
        return "".join(text.split()) == "".join("".join(tree.words).replace("’", "'").split())
    return tree == Tree(tuple(word.lower() for word in sentence.words), sentence.arity)
