"""Any tree, in any style that is accepted, keeps its words and its shape."""

from random import Random

import pytest

from cptree.data.new_text import parse_texts
from cptree.data.own.inputs import read_inputs
from cptree.data.parsers.run import parse_corpus
from cptree.trees.tree import WORD, Tree
from tests.cptree.data.samples import joined, nested, own, refusal, write
from tests.cptree.data.shapes import FORMATS, ROWS, read, rows_of, saved, warnings_of

WORDS = ["the", "cat", "sat", "on", "mats", "good", "very", "old", "café", "1\xa0000", "it's"]
WORDS += ["I", "S", "NP", "ROOT", "3", "(", ")", ",", '"', "@you", "100%", "a|<b"]


def grown(random, size, shape):
    """A word, or a list of two or more subtrees."""
    if size == 1:
        return random.choice(WORDS[:11] * 3 + WORDS)
    cuts = {"right": [1], "left": [size - 1], "flat": list(range(1, size))}.get(shape) or sorted(
        random.sample(range(1, size), random.randint(1, min(size - 1, 3)))
    )
    return [grown(random, b - a, shape) for a, b in zip([0, *cuts], [*cuts, size], strict=True)]


def flattened(tree):
    if isinstance(tree, str):
        return Tree((tree,), (WORD,))
    parts = list(map(flattened, tree))
    return Tree(sum((p.words for p in parts), ()), (*sum((p.arity for p in parts), ()), len(tree)))


def written(tree, phrase, leaf):
    if isinstance(tree, str):
        return leaf.format(tree.replace("(", "-LRB-").replace(")", "-RRB-"))
    return phrase.format(" ".join(written(child, phrase, leaf) for child in tree))


STYLES = {
    "bare": ("{}", "({})", "{}"),
    "bare with spaces": ("{}", "( {} )", "{}"),
    "bare words in brackets": ("{}", "({})", "( {} )"),
    "penn": ("{}", "(NP {})", "(NN {})"),
    "penn with a root": ("(ROOT {})", "(VP {})", "(DT {})"),
    "penn with an empty top": ("( {} )", "( S\n {} )", "( NN {} )"),
    "phrases alone": ("(S {})", "(NP {})", "{}"),
    "lower case": ("{}", "(np {})", "(nn {})"),
    "another tag set": ("{}", "(SN {})", "(NC {})"),
    "sentiment": ("{}", "(3 {})", "(2 {})"),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("shape", ["any", "right", "left", "flat"])
@pytest.mark.slow
def test_any_tree_reads_back_whole(tmp_path, style, shape):
    top, phrase, leaf = STYLES[style]
    for seed in range(3):
        random = Random(f"{style} {shape} {seed}")
        trees = [grown(random, random.randint(1, 8), shape) for _ in range(24)]
        rows = [[top.format(written(t, phrase, leaf)), "xy"[k % 2]] for k, t in enumerate(trees)]
        expected = [[nested(flattened(tree)), "xy"[k % 2]] for k, tree in enumerate(trees)]
        table = saved(tmp_path, "csv", [["tree", "label"], *rows])
        assert rows_of(read(table)) == sorted(expected)
        if style.startswith(("bare", "penn")):
            bank = write(tmp_path / "bank", "".join(f"({label} {tree})\n" for tree, label in rows))
            assert rows_of(read(bank)) == sorted(expected)
        inputs = [text for (text,) in read_inputs(table, False)]
        source = {"parser": "balanced", "tokenized": False, "trees": "given"}
        assert parse_texts(inputs, source) == list(map(flattened, trees))


def right(text):
    first, _, rest = text.partition(" ")
    return f"({first} {right(rest)})" if rest else first


def tagged(text):
    return "(S {} (VP {} {} {}))".format(*(f"(NN {word})" for word in text.split()))


@pytest.mark.parametrize("form", FORMATS)
def test_a_column_of_parses_beside_the_text_is_used(tmp_path, form):
    rows = [[text.capitalize() + ".", right(text), tagged(text), label] for text, label in ROWS]
    corpus = read(saved(tmp_path, form, [["sentence", "binary", "syntax", "label"], *rows]))
    assert rows_of(corpus) == sorted(["({} ({} {} {}))".format(*t.split()), y] for t, y in ROWS)


@pytest.mark.parametrize("header", [[["label", "p", "h", "premise", "hypothesis"]], []])
def test_each_sentence_of_a_pair_finds_its_own_parse(tmp_path, header):
    rows = [[label, right(f"so {text}"), right(text), text, f"so {text}"] for text, label in ROWS]
    corpus = read(saved(tmp_path, "tsv", header + rows))
    assert rows_of(corpus) == sorted([first, second, y] for y, second, first, _, _ in rows)


def test_trees_that_are_not_used_are_named(tmp_path):
    rows = [[text, right("some other words"), label] for text, label in ROWS]
    corpus = read(saved(tmp_path, "csv", [["text", "other", "label"], *rows]))
    assert rows_of(corpus) == sorted(ROWS)
    assert "the trees in column 'other' were not used" in warnings_of(corpus)


def test_doubtful_tags_are_named_and_a_flag_settles_them(tmp_path):
    rows = [[f"(we (saw {a}) (was {b}))", y] for t, y in ROWS for _, a, _, b in [t.split()]]
    path = saved(tmp_path, "csv", [["tree", "label"], *rows])
    assert "such as 'we', 'saw', 'was', for a tag" in warnings_of(read(path))
    assert rows_of(read(path, tags="no")) == sorted(rows)
    source = own(path, tags="no").source
    assert nested(parse_texts(["(S (NP a) (VP b))"], source)[0]) == "(S (NP a) (VP b))"


@pytest.mark.parametrize(
    "trees",
    [
        [f"(ROOT {tagged(t).replace('(S', ('(S', '(SBARQ')[y == 'bad'])})" for t, y in ROWS],
        [f"( {tagged(t).replace('(S', ('(IP', '(FRAG')[y == 'bad'])} )" for t, y in ROWS],
        [right(text.replace("our", ("our", "the")[label == "bad"])) for text, label in ROWS],
        [f"(({text}) indeed)" for text, _ in ROWS],
    ],
    ids=range(4),
)
def test_trees_without_targets_are_no_task(tmp_path, trees):
    path = write(tmp_path / "a.txt", "\n".join(trees))
    assert "no targets" in refusal(read, path)
    assert len(read_inputs(path, False)) == len(trees)


def test_a_parses_file_may_have_no_tags_and_its_words_are_checked(tmp_path, capsys):
    lines = [[text, right(text)] for text, _ in ROWS] + [["our own words", "(other words)"]]
    texts = [text for text, _ in lines]
    trees, _ = parse_corpus(texts, "stanza", False, write(tmp_path / "p.tsv", joined(lines)))
    assert [nested(trees[text]) for text in texts] == [tree for _, tree in lines]
    assert "not its sentence's at p.tsv, line 49" in capsys.readouterr().err


def test_plain_text_for_a_model_of_given_trees_is_warned_of(tmp_path, capsys):
    rows = [[right(text), label] for text, label in ROWS]
    source = own(saved(tmp_path, "csv", [["tree", "label"], *rows])).source
    capsys.readouterr()
    assert nested(parse_texts([rows[0][0]], source)[0]) == rows[0][0]
    parse_texts(["our soup was fine"], source, parser="balanced")
    parse_texts(["our soup was fine"], source, needs_syntax=False)
    assert not capsys.readouterr().err
    parse_texts(["our soup was fine"], source)
    assert "trained on given trees, and plain text gets balanced" in capsys.readouterr().err


def test_a_models_labels_are_tags_in_the_trees_that_it_is_given():
    source, labels = {"parser": "balanced", "tokenized": False}, ("bad", "good", "plain")
    text = "(bad (plain not) (good fine))"
    assert parse_texts([text], source, labels=labels)[0].words == ("not", "fine")
    assert len(parse_texts([text], source)[0].words) == 5
    trees = parse_texts([f"({y} {right(t)})" for t, y in ROWS], source, labels=labels)
    assert [" ".join(tree.words) for tree in trees] == [text for text, _ in ROWS]
