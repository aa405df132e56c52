import os
import shutil

import numpy as np
import pytest

from cptree.data.new_text import parse_texts, vectors_for
from cptree.data.own.inputs import read_inputs
from cptree.data.own.names import Wanted
from cptree.data.prepare import prepare
from cptree.data.request import DataRequest
from tests.cptree.data.samples import EXAMPLES, nested, own, refusal, trec_dir, trec_files, write

RAW = {"parser": "balanced", "tokenized": False}


def parsed(texts, *args, **options):
    return [nested(tree) for tree in parse_texts(texts, *args, **options)]


def test_text_and_trees_may_be_mixed():
    texts = [" It  isn't.", "(S a (X b c))", " It  isn't.", "(a) b"]
    assert parsed(texts, RAW) == [
        "((It is) (n't .))",
        "(a (b c))",
        "((It is) (n't .))",
        "((( a) () b))",
    ]


def test_text_that_only_opens_like_a_tree_is_text():
    assert parse_texts(["(I (really) agree) with you"], RAW)[0].words[-1] == "you"


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" ", "no words"), ("(S (NP a)", "brackets"), ("a " * 10_001, "the limit")],
    ids=range(3),
)
def test_bad_text(text, cause):
    assert cause in refusal(parse_texts, [text], RAW)


def test_listops_reads_expressions_and_trees():
    texts = ["[MAX 1 [MIN 2 3]]", "(MAX 1 (MIN 2 3))", "(X (X MAX) (X 1) (X (X MIN) (X 2) (X 3)))"]
    assert set(parsed(texts, {"parser": "listops", "tokenized": True})) == {"(MAX 1 (MIN 2 3))"}


def test_the_parses_of_training_are_found_again_without_their_folder(tmp_path):
    folder = trec_dir(tmp_path / "data")
    lines = trec_files()["train_5500.label"].replace(b"\xf0", b" ").decode().splitlines()
    questions = [line.partition(" ")[2] for line in lines]
    write(folder / "trec/parses.tsv", "".join(f"{q}\t(S {q})\n" for q in questions))
    source = prepare(DataRequest("trec", folder, vectors="learned")).source
    elsewhere = {**source, "parses": "not in this cache"}
    assert parsed(["Who is item0 ?"], elsewhere, "balanced", folder) == ["(Who is item0 ?)"]
    shutil.rmtree(folder)
    trees = parsed(["Who is item0 ?", "Who is item0?", "Who's new?"], source, "balanced")
    assert trees == ["(Who is item0 ?)", "(Who is item0 ?)", "((Who 's) (new ?))"]


@pytest.mark.parametrize("kind", ["learned", "file"])
def test_a_word_gets_the_vector_that_preparation_gave_it(tmp_path, kind):
    vectors = str(write(tmp_path / "v", "soup 1 2\nOur 3 4\n")) if kind == "file" else kind
    task = own(EXAMPLES / "reviews.csv", vectors=vectors)
    spellings = {"soup": ["Soup"], "our": ["Our"], "bread": ["bread"]}
    expected = task.vectors[[task.words.index(word) for word in spellings]]
    np.testing.assert_array_equal(vectors_for(spellings, task.source, expected.shape[1]), expected)


def test_a_changed_vector_file_is_not_used(tmp_path, capsys):
    task = own(EXAMPLES / "reviews.csv", vectors=str(write(tmp_path / "v", "soup 1 2\n")))
    write(tmp_path / "v", "zebra 9 9\n")
    assert abs(vectors_for({"zebra": []}, task.source, 2)).max() <= 0.05
    assert "has changed since training" in capsys.readouterr().err


SINGLE = [("Good soup, really",), ("Bad bread, sadly",)]
PAIRS = [("A cat, asleep", "A cat"), ("A dog", "No dog")]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "Good soup, really\r\n\r\nBad bread, sadly", SINGLE),
        ("a.csv", 'Text\nGood soup, really\n"Bad bread, sadly"\n', SINGLE),
        ("a.csv", '"Good soup, really"\n"Bad bread, sadly"\n', SINGLE),
        ("a.csv", "id;text;label\n1;Good soup, really;\n2;Bad bread, sadly;x\n", SINGLE),
        ("a.txt", "x\tGood soup, really\ny\tBad bread, sadly\n", SINGLE),
        ("a.jsonl", '{"text": "Good soup, really"}\n{"text": "Bad bread, sadly"}', SINGLE),
        ("a.txt", "One more\nquestion\n", [("One more",), ("question",)]),
        ("a.txt", "(S (A a)\n (B b))\n(S c d)", [("(S (A a)\n (B b))",), ("(S c d)",)]),
        ("a.txt", "A cat, asleep\tA cat\nA dog\tNo dog\n", PAIRS),
        ("a.csv", 'premise,hypothesis\n"A cat, asleep",A cat\nA dog,No dog\n', PAIRS),
        ("a.csv", '"A cat, asleep",A cat\nA dog,No dog\n', PAIRS),
        ("a.txt", "(S (A a) b)\t(S (C c) d)\n", [("(S (A a) b)", "(S (C c) d)")]),
    ],
)
def test_files_to_predict_for(tmp_path, name, content, expected):
    assert read_inputs(write(tmp_path / name, content), len(expected[0]) == 2) == expected


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_pipe_loses_no_line():
    out, into = os.pipe()
    os.write(into, b"Good soup, really\nBad bread, sadly\n")
    os.close(into)
    assert read_inputs(f"/dev/fd/{out}", False) == SINGLE
    os.close(out)


def test_a_flag_names_the_column_to_predict_for(tmp_path):
    path = write(tmp_path / "a.csv", "id,body,who,where\n1,Good soup,Our cook,At home\n")
    assert "--text-column" in refusal(read_inputs, path, False)
    assert read_inputs(path, False, Wanted(text_column="body")) == [("Good soup",)]
    assert read_inputs(path, False, Wanted(text_column="2")) == [("Good soup",)]


def test_an_unknown_header_above_numbers_is_no_sentence(tmp_path, capsys):
    rows = "1;Good soup, really\n2;Bad bread, sadly\n"
    assert (
        read_inputs(
            write(tmp_path / "a.csv", "Nr.;Free text\n" + rows), False, Wanted(text_column="2")
        )
        == SINGLE
    )
    assert "'Free text' in 2 rows" in capsys.readouterr().err
    assert read_inputs(write(tmp_path / "b.csv", rows), False) == SINGLE
    assert "column 2 in 2 rows" in capsys.readouterr().err


def test_inputs_that_do_not_fit_the_model(tmp_path):
    assert "reads pairs" in refusal(read_inputs, EXAMPLES / "reviews.csv", True)
    assert "reads single sentences" in refusal(read_inputs, EXAMPLES / "similarity.tsv", False)
    assert "line 2" in refusal(read_inputs, write(tmp_path / "a.txt", "a b\tc\nd e\nf g\n"), True)
    assert "no sentences" in refusal(read_inputs, write(tmp_path / "a.txt", "\n"), False)
    assert "cannot read" in refusal(read_inputs, tmp_path / "absent", False)
