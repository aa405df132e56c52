import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cptree.testing import VOCABULARY, random_tree
from cptree.trees.forest import Forest
from cptree.trees.tree import ABSENT, SHAPES, Tree

EXAMPLE = Tree(tuple("abcd"), (0, 0, 0, 3, 0, 2))
trees = st.builds(random_tree, st.builds(random.Random, st.integers()), st.integers(1, 25))


def brackets(tree):
    texts = []
    for arity, (children, (start, _)) in zip(tree.arity, tree.nodes(), strict=True):
        inside = " ".join(texts[k] for k in children)
        texts.append(f"({inside})" if children else "⊥" if arity == ABSENT else tree.words[start])
    return texts[-1]


def test_shapes_of_the_papers_example():
    assert brackets(EXAMPLE) == "((a b c) d)"
    assert brackets(EXAMPLE.shaped("binary")) == "((a (b c)) d)"
    assert brackets(EXAMPLE.shaped("chain")) == "(⊥ ((⊥ (((⊥ a) b) c)) d))"
    assert brackets(Tree(("a",), (0,)).shaped("chain")) == "(⊥ a)"


@given(trees)
def test_every_shape_keeps_the_words_and_the_phrases(tree):
    phrases = {span for _, span in tree.nodes()}
    for shape in ("binary", "chain"):
        shaped = tree.shaped(shape)
        assert shaped.words == tree.words
        assert set(shaped.arity) <= {ABSENT, 0, 2}
        assert phrases <= {span for _, span in shaped.nodes()}


@given(st.lists(trees, min_size=1, max_size=6), st.sampled_from(SHAPES))
def test_a_forest_holds_each_subtree_once_and_children_first(parsed, shape):
    shaped = [tree.shaped(shape) for tree in parsed]
    forest, texts = Forest.build(shaped, VOCABULARY), []
    for subtree, word in enumerate(forest.word):
        below = forest.children[forest.child_offsets[subtree] : forest.child_offsets[subtree + 1]]
        inside = " ".join("⊥" if child == ABSENT else texts[child] for child in below)
        texts.append(list(VOCABULARY)[word] if word >= 0 else f"({inside})")
    assert len(set(texts)) == len(texts)
    assert [texts[root] for root in forest.roots] == [brackets(tree) for tree in shaped]
    assert (np.diff(forest.height) >= 0).all()
