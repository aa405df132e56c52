import csv
import json
from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cptree.data.limits import MAX_LINE, MAX_WORDS
from cptree.data.own.dataset import read_dataset
from cptree.data.own.delimited import read_delimited
from cptree.data.own.inputs import read_inputs
from cptree.data.own.names import Wanted
from cptree.data.own.numbers import read_scores
from cptree.data.request import DataRequest
from cptree.data.summary import summarise
from cptree.errors import InputError
from tests.cptree.data.samples import (
    EXAMPLES,
    joined,
    own,
    parquet,
    refusal,
    table,
    workbook,
    write,
)

TEXTS = [
    '"Fine" is the word',
    "Good, not great; try it",
    "The café’s tea",
    "null",
    '"An open quote',
]
TEXTS += [
    'A screen of 12"',
    '"All in quotes"',
    "NA",
    "(I agree)",
    "# one of | many",
    "so so",
    "1.0",
]
ROWS = [[text, ("good", "NA", "null")[k % 3]] for k, text in enumerate(TEXTS)]
SCORED = [[text, TEXTS[k - 1], k * 1.25 - 3.1] for k, text in enumerate(TEXTS)]
HEADER, PAIR_HEADER = ["text", "label"], ["sentence1", "sentence2", "score"]


def forms(header, rows):
    whole = [header, *rows]
    clean = table(whole)
    objects = [dict(zip(header, row, strict=True)) for row in rows]
    return {
        "clean": clean,
        "semicolons": table(whole, delimiter=";"),
        "pipes": table(whole, delimiter="|"),
        "a declared separator": "sep=:\n" + table(whole, delimiter=":"),
        "all quoted": table(whole, quoting=csv.QUOTE_ALL),
        "quoted tsv": table(whole, delimiter="\t"),
        "raw tsv": joined(whole),
        "raw tsv with a title": '"My data\n\n' + joined(whole),
        "bom and crlf": "\ufeff" + clean.replace("\n", "\r\n"),
        "cr": clean.replace("\n", "\r"),
        "utf-16": clean.encode("utf-16"),
        "utf-16 without a mark": clean.encode("utf-16-be"),
        "windows-1252": clean.encode("cp1252"),
        "decomposed accents": clean.replace("é", "e\u0301"),
        "title": "Reviews, May; draft\nSentences,,\n,,\n" + clean,
        "empty rows": clean.replace("\n", "\n\n,,\n \n"),
        "empty columns": table([["", *row, "", ""] for row in whole]),
        "stray spaces": table([[f" {cell}\xa0 " for cell in row] for row in whole]),
        "header case": table([[name.upper() for name in header], *rows]),
        "other columns": table([[k or "id", *row[::-1]] for k, row in enumerate(whole)]),
        "repeated header": table([*whole[:4], header, *whole[4:]]),
        "jsonl": "\n\n".join(json.dumps(item | {"more": [1]}) for item in objects),
        "json": json.dumps(objects, indent=1),
        "parquet": parquet(header, rows),
        "xlsx": workbook(data=[["Title"], [], *whole], notes=[["By us"]]),
    }


CLASSES, SCORES = forms(HEADER, ROWS), forms(PAIR_HEADER, SCORED)
CLASSES |= {
    "label case": table([HEADER, [ROWS[0][0], "GOOD"], [ROWS[1][0], "na "], *ROWS[2:]]),
    "label spelling": table([HEADER, [ROWS[0][0], "good."], [ROWS[1][0], "ＮＡ"], *ROWS[2:]]),
    "no header": joined(row[::-1] for row in ROWS),
}
SCORES["decimal commas"] = table(
    [PAIR_HEADER, *([a, b, str(c).replace(".", ",")] for a, b, c in SCORED)], delimiter=";"
)


def result(folder, content, **options):
    return summarise(own(write(folder / "data.txt", content), **options))


@pytest.mark.parametrize("form", CLASSES)
def test_forms_of_a_labelled_table(tmp_path, form):
    found = corpus(tmp_path, CLASSES[form])
    assert found.splits == corpus(tmp_path, CLASSES["clean"]).splits
    targets = Counter(e.target for examples in found.splits.values() for e in examples)
    assert (targets, found.labels) == ({"good": 4, "NA": 4, "null": 4}, ("good", "NA", "null"))


@pytest.mark.parametrize("form", SCORES)
@pytest.mark.slow
def test_forms_of_scored_pairs(tmp_path, form):
    summary = result(tmp_path, SCORES[form])
    assert summary == result(tmp_path, SCORES["clean"])
    assert (summary["pair"], summary["score_range"]) == (True, [-3.1, 10.65])


def corpus(folder, content, **options):
    return read_dataset(DataRequest(str(write(folder / "data.csv", content)), **options))


def numbered(header, targets):
    return table([header, *([f"row {k}", target] for k, target in enumerate(targets))])


@pytest.mark.parametrize(
    ("column", "targets", "options", "labels"),
    [
        ("label", [10, 9, "9.0"], {}, ("9", "10")),
        ("label", [0.5, 1], {}, ()),
        ("score", [1, 2], {}, ()),
        ("rating", ["good", "bad"], {}, ("bad", "good")),
        ("score", [1, 2], {"label_column": "Score"}, ("1", "2")),
        ("mine", [1, 2], {"score_column": "mine"}, ()),
        ("mine", ["a", "b"], {"label_column": "2"}, ("a", "b")),
    ],
)
def test_classes_or_scores(tmp_path, column, targets, options, labels):
    assert corpus(tmp_path, numbered(["text", column], targets * 10), **options).labels == labels


def test_flags_name_unusual_columns(tmp_path):
    content = "Export\n" + table([["then", "now", "how close"], *SCORED])
    flags = {"text_column": "then", "second_column": "NOW", "score_column": "how close"}
    assert result(tmp_path, content, **flags) == result(tmp_path, SCORES["clean"])
    assert "no column 'than'" in refusal(
        corpus, tmp_path, content, **flags | {"text_column": "than"}
    )


@pytest.mark.parametrize(
    ("texts", "scores"),
    [
        (["1,234", "2,5", "−1e1", "50 %"], [1.234, 2.5, -10, 50]),
        (["1,234", "2.5", "1,234.5", "1.234"], [1234, 2.5, 1234.5, 1.234]),
        (["1.234,5", "1 234,5", "0,125"], [1234.5, 1234.5, 0.125]),
    ],
)
def test_numbers(texts, scores):
    assert read_scores(texts, texts) == scores


BASE = numbered(HEADER, "ab" * 5)
HALVES = numbered(["text", "score"], [0.5, 1.5] * 5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("text,label\n", "no rows"),
        (BASE + "No label\nNor here,\n" * 2, "line 12: a row without a label. In all, 4 of 14"),
        (BASE + " ,a\n" * 3, "line 12: a row without a sentence. In all, 3 of 13"),
        (BASE.replace("label", "label,score", 1), "could each be meant"),
        (BASE.replace("text", "body", 1).replace("row ", ""), "line 1: found no sentence column"),
        (BASE.replace(",b", ",a"), "has the target 'a'"),
        (BASE[:35], "distinct training rows"),
        (numbered(HEADER, range(30)), "30 different labels"),
        (HALVES + "x,high\n", "line 12: the score 'high' is not a number"),
        (HALVES + "x,inf\n", "line 12: the score 'inf' is not a number"),
        (numbered(["text", "score"], ["1,234", 2] * 5), "line 2: '1,234' may be 1234 or 1.234"),
        (BASE + "\0\1", "line 12: this is binary"),
        (BASE + "a " * (MAX_WORDS + 1) + ",a", "line 12: a sentence has 10,001 words"),
        (BASE + "a" * MAX_LINE + ",a", "line 12: longer than the limit"),
        (b"a" * 9 * MAX_LINE, "line 1: longer than the limit"),
        ('{"text": "a", "label": "b"}\n{"text": ', "line 2: not JSON"),
        ('{"text": "a", "label": null}', "a row without a label"),
        ('{"text": ["a b", "c"], "label": 1}', "holds a list"),
        ('{"text": ' + "[" * 100_000, "nested too deeply"),
        (CLASSES["parquet"][:-9], "cannot be read as Parquet"),
        (CLASSES["xlsx"][:-99], "cannot be read as xlsx"),
        (workbook(a=[HEADER, *ROWS], b=[HEADER, *ROWS]), "sheets ['a', 'b']"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_refusals(tmp_path, content, cause):
    assert cause in refusal(corpus, tmp_path, content)


@pytest.mark.parametrize("targets", ["ab", [0.5, 1.5]])
@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!"])
def test_a_spreadsheets_error_is_no_target(tmp_path, targets, error):
    found = corpus(tmp_path, numbered(HEADER, [*list(targets) * 10, error]))
    assert {e.target for examples in found.splits.values() for e in examples} == set(targets)
    assert "set aside 1 row without a label: data.csv, line 22" in " ".join(found.notes)


@pytest.mark.parametrize("separator", "\t,")
def test_a_line_break_in_the_first_row_makes_no_title(tmp_path, separator):
    rows = [["a fine\nold kettle", "a"], *([f"row of {k}", "ab"[k % 2]] for k in range(12))]
    found = read_delimited(tmp_path, table(rows, delimiter=separator), Wanted())
    assert [list(row.cells) for row in found.rows] == rows
    assert "title" not in " ".join(found.notes)


def test_a_fence_or_an_end_mark_around_a_table_adds_no_row(tmp_path):
    for content in (f"```csv\n{CLASSES['clean']}```\n", CLASSES["clean"] + "\x1a"):
        assert corpus(tmp_path, content).splits == corpus(tmp_path, CLASSES["clean"]).splits


def test_what_was_set_aside_or_joined_is_said(tmp_path):
    notes = " ".join(corpus(tmp_path, "Title\n" + BASE + 'text,label\n"one,a\ntwo",b\n').notes)
    for part in (
        "took line 1 for a title",
        "1 repeat of the header",
        "one row at data.csv, line 14",
    ):
        assert part in notes


def test_one_file_is_split_by_strata_whatever_its_order(tmp_path):
    lines = numbered(HEADER, "a" * 70 + "b" * 29 + "c").splitlines()
    splits = corpus(tmp_path, "\n".join([*lines, *lines[1:]])).splits
    assert Counter(e.target for e in splits["test"]) == {"a": 14, "b": 6}
    assert "c" in {e.target for e in splits["train"]}
    keys = {name: {e.key for e in examples} for name, examples in splits.items()}
    assert [len(found) for found in keys.values()] == [80, 10, 10]
    backwards = corpus(tmp_path, "\n".join([lines[0], *lines[:0:-1]])).splits
    assert {name: {e.key for e in examples} for name, examples in backwards.items()} == keys


def test_a_split_column_is_followed(tmp_path):
    rows = [
        [*row, split]
        for row, split in zip(ROWS, ["Train"] * 8 + ["dev"] + ["test"] * 3, strict=True)
    ]
    summary = result(tmp_path, table([[*HEADER, "split"], *rows]))
    assert summary["splits"] == {"train": 8, "validation": 1, "test": 3}


def test_a_folder_keeps_its_splits_and_shows_their_overlap(tmp_path, capsys):
    write(tmp_path / "set/my_TRAIN.csv", CLASSES["clean"])
    write(tmp_path / "set/valid-0.jsonl", '{"sentence": "So so", "class": "Good"}')
    write(tmp_path / "set/test.tsv", "text\tlabel\nnew\tother\n")
    write(tmp_path / "set/train.py", "")
    summary = summarise(own(tmp_path / "set"))
    assert summary["splits"] == {"train": 12, "validation": 1, "test": 1}
    assert summary["overlap"] == [
        {"splits": ["train", "validation"], "rows": 1, "example": "so so"}
    ]
    assert "no training row has the label 'other'" in capsys.readouterr().err
    write(tmp_path / "set/dev.csv", BASE)
    assert "could each be the validation file" in refusal(own, tmp_path / "set")
    assert "no training file" in refusal(own, tmp_path)


def test_a_folder_without_a_dev_file_draws_it_from_training(tmp_path):
    write(tmp_path / "set/train.csv", BASE)
    write(tmp_path / "set/test.csv", "text,label\nnew,a\n")
    assert summarise(own(tmp_path / "set"))["splits"] == {"train": 8, "validation": 2, "test": 1}


CELLS = st.text(st.sampled_from('ab ,;\t|"\\\né'), min_size=1).filter(str.strip)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_is_read_back(rows, separator):
    # A quoted cell with both a tab and a line end is just what two stray quotes look like.
    assume(separator != "\t" or not any({"\t", "\n"} <= {*cell} for row in rows for cell in row))
    content = table([HEADER, *rows], delimiter=separator)
    found = read_delimited(EXAMPLES, content, Wanted()).rows
    assert [tuple(row.cells) for row in found] == rows


SAMPLES = [
    *CLASSES.values(),
    SCORES["decimal commas"],
    (EXAMPLES / "phrases.txt").read_text()[:900],
]
DAMAGE = [
    b"",
    b'"',
    b"\n",
    b",",
    b"\t",
    b"(",
    b")",
    b"{",
    b"[",
    b"\\",
    b"\xff",
    b"\0",
    b"1e999",
    b"\\ud800",
]


@pytest.mark.slow
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path):
    random, outcomes = Random(7), Counter()
    for _ in range(600):
        sample = random.choice(SAMPLES)
        content = bytearray(sample if isinstance(sample, bytes) else sample.encode())
        for _ in range(random.randint(1, 3)):
            start = random.randrange(len(content) + 1) // random.choice([1, 9])
            content[start : start + random.choice([0, 1, 5, 60, 999])] = random.choice(DAMAGE)
        try:
            assert all(corpus(tmp_path, bytes(content)).splits.values())
            outcomes["read"] += 1
        except InputError as error:
            assert "\n" not in str(error)
            outcomes["refused"] += 1
        with suppress(InputError):
            assert read_inputs(tmp_path / "data.csv", random.random() < 0.5)
    assert min(outcomes["read"], outcomes["refused"]) > 50
