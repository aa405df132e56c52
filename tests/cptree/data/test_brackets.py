from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cptree.data.brackets import looks_like_tree, read_labelled, read_tree
from cptree.data.limits import MAX_DEPTH, MAX_LINE, MAX_WORDS
from cptree.errors import InputError
from cptree.trees.tree import WORD
from tests.cptree.data.samples import nested, refusal


@pytest.mark.parametrize(
    "text",
    [
        "(S (NP (DT a) (JJ big) (NN dog)) (VP (VBZ barks)))",
        "(ROOT (S (NP (DT a) (JJ big) (NN dog)) (VP (VBZ barks))))",
        "( (S (NP-SBJ-1 (DT a) (JJ big) (NN dog)) (VP (VBZ barks))) )",
        "(TOP\n\t(S\r\n  (NP (DT a) (JJ big)\n (NN dog))\n  (VP (VBZ barks))))",
        "(S (NP (DT a) (@NP (JJ big) (NN dog))) (VP (VBZ barks)))",
        "(S (NP (DT a) (NP|<JJ-NN> (JJ big) (NN dog))) (VP (VBZ barks)))",
        "(S (NP (DT a) (JJ big) (NN dog) (SBAR (-NONE- 0) (S (-NONE- *T*-1))))"
        "(VP barks (NP (-NONE- *))))",
        "(S\xa0 (NP\xa0 a big\xa0 dog)\xa0barks)",
        "(S(NP a big dog)barks)",
        "( ( a big dog ) barks )",
    ],
)
def test_forms_of_one_tree(text):
    assert looks_like_tree(text)
    assert nested(read_tree(text)) == "((a big dog) barks)"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(ROOT (INTJ (UH Hi)))", ("Hi",)),
        ("(X (-LRB- -LRB-) (N a) (-RRB- -rrb-) (S -LCB-))", ("(", "a", ")", "{")),
        (r"(X (P \() (N a\/b) (P \)))", ("(", "a/b", ")")),
        (r"(X (P :\)) (N a))", (":)", "a")),
        (r"(X (N a) (SYM \))", ("a", "\\")),
        ("(X (CD 8\xa01) (N 100%25) (@ @you) (N *))", ("8\xa01", "100%25", "@you", "*")),
    ],
)
def test_words(text, words):
    assert read_tree(text).words == words


def test_labels_go_by_span_and_the_outermost_wins():
    _, labels = read_labelled("(ROOT (4 (S (3 (JJ good)) (2 film))))")
    assert labels == {(0, 1): "3", (1, 2): "2", (0, 2): "4"}


@pytest.mark.parametrize(
    "text", ["(see above) it works", "(A) is right", "Fine (really)", "(sigh)"]
)
def test_an_aside_is_no_tree(text):
    assert not looks_like_tree(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(S (N a)", "opens 1 too many"),
        ("(S a))", "closes 1 too many"),
        ("(S a) (S b)", "not one bracketed tree"),
        ("(S (-NONE- *))", "no words"),
        ("(X " * (MAX_DEPTH + 1) + "a" + ")" * (MAX_DEPTH + 1), f"the limit is {MAX_DEPTH:,}"),
        ("(X" + " a" * (MAX_WORDS + 1) + ")", f"the limit is {MAX_WORDS:,}"),
        ("(S (N a) (b))", "needs both"),
        ("(" * (MAX_LINE + 1), f"limit of {MAX_LINE:,}"),
    ],
    ids=range(8),
)
def test_refusals(text, cause):
    assert cause in refusal(read_tree, text)


def test_trees_at_the_limits_take_every_shape():
    deep = read_tree("(X a " * MAX_DEPTH + "b" + ")" * MAX_DEPTH)
    wide = read_tree("(X" + " a" * MAX_WORDS + ")")
    for tree in (deep, wide):
        assert tree.shaped("binary").words == tree.shaped("chain").words == tree.words


PIECES = ["(", ")", "(X ", "(@X ", "(-NONE- ", " ", "a", "\\", "\xa0", "%", "-LRB-", "\n", "(X a)"]


@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=25, max_size=25)
)
@pytest.mark.slow
def test_any_text_is_a_sound_tree_or_is_refused(texts):
    for text in texts:
        with suppress(InputError):
            tree = read_tree(f"(S {text})")
            assert tree.arity.count(WORD) == len(tree.words)
            assert 1 not in tree.arity
            assert sum(tree.arity) == len(tree.arity) - 1
