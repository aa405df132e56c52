import re

import pytest

from cptree.data.summary import summarise
from tests.cptree.data.samples import EXAMPLES, own, refusal, write

CLEAN = (
    "".join(f"({k % 2} (1 (2 a) (1 w{k}) (2 -LRB-)) (0 goes))\n" for k in range(8)) + "(0 Alas)\n"
)


def each(template):
    return "".join(template.format(line) for line in CLEAN.splitlines())


FORMS = {
    "several lines": CLEAN.replace(" (", "\r\n    ("),
    "one line": CLEAN.replace("\n", " "),
    "root": each("(ROOT {})\n\n"),
    "empty top": each("( {} )\n"),
    "top on its own line": each("(\n{}\n)\n"),
    "traces": CLEAN.replace("(0 goes)", "(NP-SBJ (-NONE- *T*-1)) (0 goes)"),
    "function tags": CLEAN.replace("(1 (2", "(1-SBJ-2 (2"),
    "tags under labels": re.sub(r" (\w+)\)", r" (NN \1))", CLEAN),
    "binarised": re.sub(r"(\(1 w\d\) \(2 -LRB-\))", r"(@1 \1)", CLEAN),
    "backslashes": CLEAN.replace("-LRB-", r"\("),
    "title and comments": "Our trees (draft)\n" + each("# id = (1\n{}\n"),
    "utf-16": CLEAN.encode("utf-16"),
}


def result(folder, content):
    return summarise(own(write(folder / "data.txt", content)))


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_treebank(tmp_path, form):
    summary = result(tmp_path, FORMS[form])
    assert summary == result(tmp_path, CLEAN)
    assert summary["labels"] == {"0": 5, "1": 4, "2": 0}


def test_nodes_keep_their_own_labels():
    task = own(EXAMPLES / "phrases.txt")
    assert task.source["node_labels"]
    for split in task.splits.values():
        forest = split.forests["nary"]
        assert forest.labels.min() >= 0
        assert forest.labels[forest.node_offsets[1:] - 1].tolist() == split.targets.tolist()


PARSES = [(f"(S (NP (DT a) (NN w{k})) (VP goes))", ("no", "yes")[k % 2]) for k in range(8)]


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"({label} {tree})\n" for tree, label in PARSES),
        "".join(f"{tree}\t{label}\n" for tree, label in PARSES),
        "".join(f"{label}\t(ROOT {tree})\n" for tree, label in PARSES),
        "text,parse,label\n" + "".join(f"x,{tree},{label}\n" for tree, label in PARSES),
    ],
    ids=["label on top", "label last", "label first", "beside the text"],
)
def test_parsed_sentences_with_one_label_each(tmp_path, content):
    clean = "sentence,label\n" + "".join(f"{tree},{label}\n" for tree, label in PARSES)
    summary = result(tmp_path, content)
    assert summary == result(tmp_path, clean)
    assert summary["trees"]["from"] == "given"


def test_a_treebank_may_begin_with_one_word_trees(tmp_path):
    content = "".join(f"({label} word{k})\n" for k, (_, label) in enumerate(PARSES))
    assert result(tmp_path, content)["labels"] == {"no": 4, "yes": 4}


def test_a_tree_may_be_thousands_of_levels_deep(tmp_path):
    deep = "(1 (2 a) (2 b) " * 2000 + "(0 end)" + ")" * 2000
    heights = result(tmp_path, CLEAN + deep)["trees"]["height"]
    assert (heights["nary"]["max"], heights["binary"]["max"]) == (2000, 4000)


def test_scores_on_roots(tmp_path):
    content = "".join(f"({k}.5 {tree})\n" for k, (tree, _) in enumerate(PARSES))
    assert result(tmp_path, content)["score_range"] == [0.5, 7.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            CLEAN + "(1 (2 a)\n" + CLEAN,
            "line 10: the tree that begins here lacks a closing bracket",
        ),
        (CLEAN + "(1 a))\n", "line 10: ')' stands outside any tree"),
        (CLEAN + "plain text\n", "line 10: 'plain text' stands outside"),
        (CLEAN + "(ROOT (1 a) (2 b))\n" * 3, "line 10: a row without a label"),
        (CLEAN + "(1 " * 9999 + "a" + ")" * 9999, "line 10: a tree is nested 9,999 deep"),
        ("".join(f"{tree}\n" for tree, _ in PARSES), "parses with no targets"),
        (
            "tree,label\n(S (A a) b),x\n(S (A a) c),y\nplain text,x\n",
            "line 4: 'plain text' is not a bracketed",
        ),
    ],
    ids=range(7),
)
def test_refusals(tmp_path, content, cause):
    assert cause in refusal(result, tmp_path, content)
