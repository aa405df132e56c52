import numpy as np
import pytest

from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings
from cptree.training.trainer import Trainer
from cptree.trees.controls import TREES, control
from cptree.trees.forest import UNLABELLED
from tests.cptree.data.samples import nested
from tests.cptree.tasks import has_a, tiny_task


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("balanced", "(((a b) c) (d e))"),
        ("left", "((((a b) c) d) e)"),
        ("right", "(a (b (c (d e))))"),
        ("flat", "(a b c d e)"),
        ("random", "((a (b c)) (d e))"),  # Stored models rely on this draw.
    ],
)
def test_each_kind_of_tree(kind, expected):
    assert nested(control(tuple("abcde"), kind)) == expected
    assert nested(control(tuple("ABCDE"), kind)) == expected.upper()
    assert nested(control(("a",), kind)) == "a"
    assert list(control(("a",) * 3000, kind).nodes())[-1][1] == (0, 3000)


def test_random_trees_take_every_form():
    assert len({control((str(k), "b", "c", "d"), "random").arity for k in range(100)}) == 5


@pytest.mark.parametrize("kind", TREES[1:])
def test_a_trainer_reads_the_control_trees_with_the_labels_that_still_fit(kind):
    task = tiny_task("nodes")
    trainer = Trainer(task, Architecture("child-sum"), Settings(d=4, trees=kind), 0)
    for name, split in trainer.task.splits.items():
        parsed = task.splits[name].trees(task.words)
        trees = split.trees(task.words)
        assert trees == [control(tree.words, kind) for tree in parsed] != parsed
        forest = split.forests["nary"]
        truth = np.array([has_a(t.words[slice(*span)]) for t in trees for _, span in t.nodes()])
        assert ((forest.labels == truth) | (forest.labels == UNLABELLED)).all()
        assert forest.labels[forest.node_offsets[1:] - 1].tolist() == split.targets.tolist()
    again = Trainer(task.without_test(), Architecture("child-sum"), Settings(d=6, trees=kind), 1)
    assert again.task.splits["train"] is trainer.task.splits["train"]
