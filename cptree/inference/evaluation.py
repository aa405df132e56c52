"""Examples with known answers, on which a saved model can be scored."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cptree.data.folds import fold_of
from cptree.data.messages import listed, notice, quoted
from cptree.data.own.entries import RawExample, read_content
from cptree.data.own.names import Wanted
from cptree.data.own.numbers import read_scores
from cptree.data.own.targets import class_names
from cptree.data.own.unusable import usable
from cptree.data.prepare import prepared_with
from cptree.errors import InputError
from cptree.inference.running import Inference


class ScoredExamples(NamedTuple):
    """A model's answers, beside the true ones."""

    targets: np.ndarray  # [examples] a class's index, or a score
    probabilities: np.ndarray  # [examples, outputs]
    texts: Sequence[str] = ()  # of a task's own split, with two for each example of pairs


def on_split(model: Inference, name: str) -> ScoredExamples:
    """On a split of the task that the model was trained on, or of its fold."""
    saved, fold = model.saved, model.saved.source.get("fold_of")
    task = prepared_with(fold["data_hash"] if fold else saved.data_hash)
    if task is None:
        raise InputError(
            f"the cache no longer has the {saved.dataset} that this model was trained on; "
            "run `cptree prepare` with the study's data flags first"
        )
    task = fold_of(task, fold["fold"], fold["folds"]) if fold else task
    split = saved.model.view(task, saved.settings).splits[name]
    forest = split.forests[saved.model.shape]
    texts = [" ".join(task.words[word] for word in forest.words(k)) for k in range(len(forest))]
    return ScoredExamples(split.targets, model.roots(forest, saved.vectors), texts)


def on_file(model: Inference, path: Path, wanted: Wanted, split: str | None) -> ScoredExamples:
    """On a file in any format of a task, or on the rows that it marks as `split`."""
    content, target = read_content(path, wanted), model.saved.target
    entries = [entry for entry in content.entries if split in (None, entry.split)]
    if not entries:
        raise InputError(f"{path} marks no row as {split}: leave out --split to score them all")
    entries, aside = usable(entries, wanted, not target.labels, target.labels)
    for note in (*content.notes, *aside):
        notice(note)
    if not split and len({entry.split for entry in entries}) > 1:
        notice(f"Warning: this scores the rows of every split in {path.name}; --split takes one.")
    if len(entries[0].sentences) != 1 + target.pair:
        read, found = (
            ("pairs", "single sentences") if target.pair else ("single sentences", "pairs")
        )
        raise InputError(f"{path}: the model reads {read}, and the file has {found}")
    targets = (
        _classes(entries, target.labels)
        if target.labels
        else read_scores([e.target for e in entries], [e.place for e in entries])
    )
    trees = model.parse([sentence for entry in entries for sentence in entry.sentences])
    return ScoredExamples(np.array(targets, np.float64), model.roots(*model.index(trees)))


def _classes(entries: Sequence[RawExample], labels: Sequence[str]) -> list[int]:
    """Spellings count as one class wherever preparation would have merged them."""
    names = class_names([*labels, *(entry.target for entry in entries)])
    index = {names[label]: k for k, label in enumerate(labels)}
    for entry in entries:
        if names[entry.target] not in index:
            label, known = quoted(entry.target), listed(labels)
            raise InputError(f"{entry.place}: the model has no label {label}; it knows {known}")
    return [index[names[entry.target]] for entry in entries]
