from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from cptree.data.folds import fold_of
from cptree.errors import InputError
from tests.cptree.tasks import tiny_task


def examples(task, name):
    split, width = task.splits[name], 1 + task.pair
    trees = split.trees(task.words)
    return [(tuple(trees[k * width : (k + 1) * width]), t) for k, t in enumerate(split.targets)]


def texts(task, name):
    return {frozenset(tree.words for tree in trees) for trees, _ in examples(task, name)}


@pytest.mark.parametrize("kind", ["sentence", "pair-class", "pair-score"])
def test_each_example_is_tested_once_and_no_text_stands_on_two_sides(kind):
    task = tiny_task(kind)
    pooled = Counter(e for name in task.splits for e in examples(task, name))
    folds = [fold_of(task, k, 3) for k in range(3)]
    assert Counter(e for fold in folds for e in examples(fold, "test")) == pooled
    assert len({task.data_hash, *(fold.data_hash for fold in folds)}) == 4
    for fold in folds:
        assert Counter(e for name in fold.splits for e in examples(fold, name)) == pooled
        sides = [texts(fold, name) for name in fold.splits]
        assert sum(map(len, sides)) == len(set().union(*sides))
        assert len(set(fold.splits["validation"].targets)) == 2


@pytest.mark.parametrize("kind", ["pair-class", "pair-score"])
def test_parts_are_stratified_whatever_the_order_of_the_examples(kind):
    task = tiny_task(kind)
    means = [fold_of(task, k, 4).splits["test"].targets.mean() for k in range(4)]
    assert np.ptp(means) < 0.08 * np.ptp(task.splits["train"].targets)
    swapped = {**task.splits, "train": task.splits["test"], "test": task.splits["train"]}
    again = fold_of(replace(task, splits=swapped), 1, 4)
    assert texts(again, "test") == texts(fold_of(task, 1, 4), "test")


def test_too_many_folds_are_refused():
    with pytest.raises(InputError, match=r"50 folds of 120 distinct examples: choose from 2 to 30"):
        fold_of(tiny_task("pair-class"), 0, 50)


def test_no_phrase_of_a_held_out_sentence_keeps_its_label():
    fold = fold_of(tiny_task("nodes"), 0, 3)
    held = [
        "".join(trees[0].words) for n in ("validation", "test") for trees, _ in examples(fold, n)
    ]
    train = fold.splits["train"]
    trees = train.trees(fold.words)
    kept = 0
    for tree, spans, target in zip(trees, train.span_labels(trees), train.targets, strict=True):
        assert spans.pop((0, len(tree.words))) == target
        for (start, end), label in spans.items():
            phrase = "".join(tree.words[start:end])
            assert label == ("a" in phrase) and phrase not in held
            assert len(phrase) == 1 or not any(phrase in sentence for sentence in held)
            kept += len(phrase) > 1
    assert kept
