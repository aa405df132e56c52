"""What a column holds, against what its name or its look suggests."""

import pytest

from cptree.data.own.inputs import read_inputs
from tests.cptree.data.samples import joined, refusal, write
from tests.cptree.data.shapes import FORMATS, ROWS, read, rows_of, saved, warnings_of

CLEAN = sorted(ROWS)
PASSAGES = [[f"was {text[:8]} good", f"we found that {text}", label] for text, label in ROWS]
every_format = pytest.mark.parametrize("form", FORMATS)


def with_targets(*targets):
    return [[text, targets[k % len(targets)]] for k, (text, _) in enumerate(ROWS)]


@every_format
@pytest.mark.parametrize("options", [{}, {"label_column": "2"}])
def test_class_ids_joined_by_commas_are_refused(tmp_path, form, options):
    rows = [["text", "label"], *with_targets("3", "4", "7", "3,4")]
    said = refusal(read, saved(tmp_path, form, rows), **options)
    assert "a row has several labels, '3,4' (12 rows in all)" in said
    assert "--score-column" in said


@pytest.mark.parametrize(
    "targets",
    [
        ["0", "1", "2", "2,1"],
        ["0", "1", "0,1", "0,2", "1,2"],
        ["2", "27", "9", "8,20"],
        ["0", "1", "2", "0,1,2"],
        ["0", "1", "2", "0, 2"],
        ["0", "1", "2", "0 2"],
        ["[0]", "[1]", "[12]", "[ 1 12]"],
        ["joy", "fear", "Joy, fear"],
        ["joy", "fear", "joy;fear;awe"],
        ["pure joy", "fear", "fear|pure joy"],
        ["['joy']", "['fear']", "['joy', 'fear']"],
    ],
    ids=lambda targets: targets[-1],
)
def test_other_lists_of_labels(tmp_path, targets):
    path = saved(tmp_path, "tsv", [["text", "label"], *with_targets(*targets)])
    assert "a row has several labels" in refusal(read, path)


def test_several_labels_at_the_start_of_a_line(tmp_path):
    lines = joined((row[::-1] for row in with_targets("0", "1", "2", "1,2")), " ")
    assert "line 4: a row has several labels" in refusal(read, write(tmp_path / "a.txt", lines))


@pytest.mark.parametrize(
    ("name", "options", "targets"),
    [
        ("score", {}, ["3", "4", "3,4"]),
        ("label", {"score_column": "label"}, ["3", "4", "3,4"]),
        ("label", {}, ["1", "2", "3", "5", "1,5", "3,5"]),
        ("label", {}, ["0", "1", "0,5"]),
        ("label", {}, ["1", "2", "5", "3,8"]),
        ("label", {}, ["1", "2", "5", "1,2", "2,2"]),
        ("label", {}, ["1", "2", "5", "1,05"]),
        ("label", {}, ["1", "2", "5", "-1,2"]),
        ("label", {}, ["90", "73,4", "12,1"]),
        ("label", {}, ["1,0", "1,2", "2,0"]),
    ],
    ids=str,
)
def test_decimal_commas_stay_scores(tmp_path, name, options, targets):
    rows = with_targets(*targets)
    corpus = read(saved(tmp_path, "tsv", [["text", name], *rows]), **options)
    assert rows_of(corpus) == sorted([text, float(y.replace(",", "."))] for text, y in rows)


def test_a_class_may_have_a_comma_or_a_space_in_its_name(tmp_path):
    rows = with_targets("food, drink", "food", "science", "fiction", "science fiction")
    assert rows_of(read(saved(tmp_path, "csv", [["text", "label"], *rows]))) == sorted(rows)


@every_format
@pytest.mark.parametrize("name", ["passage", "Context"])
def test_a_question_and_its_passage_are_a_pair(tmp_path, form, name):
    path = saved(tmp_path, form, [["question", name, "label"], *PASSAGES])
    assert rows_of(read(path)) == sorted(PASSAGES)
    assert read_inputs(path, True) == [(a, b) for a, b, _ in PASSAGES]
    alone = read(path, text_column="question")
    assert rows_of(alone) == sorted([a, label] for a, _, label in PASSAGES)
    assert "left out" not in warnings_of(alone)


def test_a_context_of_flags_is_no_passage(tmp_path):
    rows = [[*row, ("by mail", "by phone")[k % 2]] for k, row in enumerate(ROWS)]
    corpus = read(saved(tmp_path, "csv", [["question", "label", "context"], *rows]))
    assert (rows_of(corpus), warnings_of(corpus)) == (CLEAN, "")


@every_format
@pytest.mark.parametrize("cell", ["post", "long post", "doc{}", "{}"])
@pytest.mark.parametrize("name", ["body", "review"])
def test_a_usual_name_without_text_gives_way(tmp_path, form, cell, name):
    rows = [[cell.format(k) if k % 3 else "reply", *row] for k, row in enumerate(ROWS)]
    corpus = read(saved(tmp_path, form, [["content", name, "label"], *rows]))
    assert rows_of(corpus) == CLEAN
    assert f"from column '{name}', as column 'content' holds 'reply'" in warnings_of(corpus)


def test_a_pairs_names_need_text_in_one_half(tmp_path):
    rows = [[k % 3, k % 5, *row] for k, row in enumerate(ROWS)]
    assert rows_of(read(saved(tmp_path, "csv", [["q1", "q2", "remark", "label"], *rows]))) == CLEAN
    rows = [[text, "about " + text.split()[1], label] for text, label in ROWS]
    corpus = read(saved(tmp_path, "csv", [["premise", "hypothesis", "label"], *rows]))
    assert (rows_of(corpus), warnings_of(corpus)) == (sorted(rows), "")


def test_one_word_to_predict_for_is_still_the_text(tmp_path):
    path = write(tmp_path / "a.csv", "text,note\nSuperb,sent in by our cook\n")
    assert read_inputs(path, False) == [("Superb",)]


@every_format
@pytest.mark.parametrize("step", [1, 3])
def test_a_column_of_sentences_that_is_left_out_is_named(tmp_path, form, step):
    rows = [[*row, f"we said so {k} times" * (k % step == 0)] for k, row in enumerate(ROWS)]
    corpus = read(saved(tmp_path, form, [["text", "label", "reply"], *rows]))
    assert rows_of(corpus) == CLEAN
    assert "left out column 'reply'" in warnings_of(corpus)
    assert "--second-column reply" in warnings_of(corpus)


def test_a_third_sentence_beside_a_pair_is_named(tmp_path):
    rows = [[*row, f"we said so {k} times"] for k, row in enumerate(PASSAGES)]
    corpus = read(saved(tmp_path, "csv", [["s1", "s2", "label", "why"], *rows]))
    assert rows_of(corpus) == sorted(PASSAGES)
    assert "left out column 'why'; --text-column why+s1 --second-column s2" in warnings_of(corpus)


def test_times_and_the_text_of_trees_are_not_missed(tmp_path):
    rows = [[*row, f"(S (X {row[0]}))", f"6 Apr 22:{k:02}"] for k, row in enumerate(ROWS)]
    assert not warnings_of(read(saved(tmp_path, "csv", [["text", "label", "tree", "at"], *rows])))
