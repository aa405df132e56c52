"""Folders: files for splits, files or folders for classes, and held-out files that mislead."""

import gzip

import pytest

from cptree.data.folds import fold_of
from cptree.data.request import DataRequest
from tests.cptree.data.samples import joined, own, refusal, write
from tests.cptree.data.shapes import FORMATS, GRIDS, ROWS, read, rows_of, saved, warnings_of

HEADER = ["text", "label"]
PARTS = {"train": ROWS[:28], "dev": ROWS[28:36], "test": ROWS[36:]}
every_format = pytest.mark.parametrize("form", FORMATS)


def lines(rows, label=None):
    return "".join(f"{text}\n" for text, own in rows if label in (None, own))


def layouts(split, rows):
    tsv = joined(rows)
    return {
        "endings": {f"inn.{split}": tsv},
        "inner endings": {f"inn.{split}.txt.gz": gzip.compress(tsv.encode())},
        "other endings": {f"{split}set.dat": tsv, f"{split}.py": ""},
        "beside its archive": {f"{split}.tsv": tsv, f"{split}.tsv.gz": b""},
        "shards": {f"data/{split}-0000{k}-of-00002.tsv": joined(rows[k::2]) for k in range(2)}
        | {"README.md": ""},
        "a folder each": {f"{split}/rows.tsv": tsv},
        "labels apart": {
            f"{split}_text.txt": lines(rows),
            f"{split}_labels.txt": "\n".join(label for _, label in rows),
        },
        "class endings": {f"inn.{split}.{c}": lines(rows, c) for c in ("good", "bad")},
        "class files": {f"{split}/{c}.txt": lines(rows, c) for c in ("good", "bad")},
        "class folders": {f"inn-{split}/{c}/{k}.txt": t for k, (t, c) in enumerate(rows)}
        | {f"inn-{split}/urls.txt": "x", f"inn-{split}/unsup/0.txt": "no label"},
    }


@pytest.mark.parametrize("layout", layouts("train", ROWS))
def test_layouts_with_splits(tmp_path, layout):
    for split, rows in PARTS.items():
        for name, content in layouts(split, rows)[layout].items():
            write(tmp_path / "inn" / name, content)
    corpus = read(tmp_path / "inn")
    assert [rows_of(corpus, name) for name in corpus.splits] == list(map(sorted, PARTS.values()))
    assert not warnings_of(corpus)


@pytest.mark.parametrize("name", ["inn.{}", "{}.txt", "inn_{}_2020.txt", "{}/all.txt", "{}.csv"])
def test_a_file_for_each_class(tmp_path, name):
    for label in ("good", "bad"):
        header = "text\n" * name.endswith(".csv")
        write(tmp_path / "inn" / name.format(label), header + lines(ROWS, label))
    write(tmp_path / "inn/README.txt", "About these files")
    write(tmp_path / "inn/.DS_Store", b"\0")
    assert rows_of(read(tmp_path / "inn")) == sorted(ROWS)


def test_a_text_in_a_class_folder_may_have_several_lines_or_none(tmp_path):
    for k, (text, label) in enumerate([*ROWS, ("", "bad")]):
        write(tmp_path / f"inn/{label}/{k}.md", text.replace(" was", "\nwas"))
    corpus = read(tmp_path / "inn")
    assert rows_of(corpus) == sorted(ROWS)
    assert "1 row without a sentence: bad/48.md" in warnings_of(corpus)


def test_a_text_that_moves_to_another_class_changes_the_task(tmp_path):
    for k, (text, label) in enumerate(ROWS):
        write(tmp_path / f"inn/{label}/{k:02}", text)
    before = own(tmp_path / "inn").data_hash
    (tmp_path / "inn/good").rename(tmp_path / "inn/fine")
    assert own(tmp_path / "inn").data_hash != before


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.tsv": joined(ROWS), "b.tsv": joined(ROWS)}, "a.tsv has targets of its own"),
        ({"a/train.txt": "", "b/train.txt": ""}, "if a is a data set, give that folder"),
        ({f"{k}.txt": text for k, (text, _) in enumerate(ROWS)}, "a folder for each class"),
        ({"train.txt": lines(ROWS), "train.labels": "good"}, "48 lines and train.labels 1"),
        ({"train/.keep": ""}, "holds no data"),
        ({"dev.tsv": joined(ROWS), "test.tsv": joined(ROWS)}, "has no training file"),
    ],
    ids=range(6),
)
def test_folders_that_are_no_data_set(tmp_path, files, cause):
    for name, content in files.items():
        write(tmp_path / "inn" / name, content)
    assert cause in refusal(read, tmp_path / "inn")


def test_a_file_that_is_not_read_is_named(tmp_path, capsys):
    for name in ("train", "eval"):
        saved(tmp_path / "inn", "csv", [HEADER, *ROWS], name)
    read(tmp_path / "inn")
    assert "did not read 'eval.csv'" in capsys.readouterr().err


def folder_with(tmp_path, form, test, header=HEADER, parts=PARTS):
    for name in ("train", "dev"):
        saved(tmp_path / "inn", form, [header, *parts[name]], name)
    saved(tmp_path / "inn", form, test, "test")
    return tmp_path / "inn"


TEXTS = [text for text, _ in PARTS["test"]]
HIDDEN = {
    "no column": [["index", "text"], *enumerate(TEXTS)],
    "another column": [["genre", "text"], *(["ab"[k % 2], t] for k, t in enumerate(TEXTS))],
    "blanks": [HEADER, *([text, ""] for text in TEXTS)],
    "-1": [HEADER, *([text, -1] for text in TEXTS)],
}


@every_format
@pytest.mark.parametrize("kind", HIDDEN)
@pytest.mark.slow
def test_a_test_file_without_labels_gives_way_to_a_drawn_split(tmp_path, form, kind):
    corpus = read(folder_with(tmp_path, form, HIDDEN[kind]))
    assert rows_of(corpus, "train", "test") == sorted(PARTS["train"])
    assert f"test.{form} has no labels" in warnings_of(corpus)
    assert "drew the test split from the training rows" in warnings_of(corpus)


@pytest.mark.parametrize(
    "test", [HIDDEN["no column"], HIDDEN["no column"][1:], [[t] for t in TEXTS]]
)
@pytest.mark.parametrize("flags", [{}, {"label_column": "2", "text_column": "3"}])
def test_it_may_be_laid_out_unlike_a_training_file_without_a_header(tmp_path, test, flags):
    saved(tmp_path / "inn", "tsv", [["inn", label, text] for text, label in ROWS[:36]], "train")
    saved(tmp_path / "inn", "tsv", test, "test")
    corpus = read(tmp_path / "inn", **flags)
    assert rows_of(corpus) == sorted(ROWS[:36])
    assert "test.tsv has no labels" in warnings_of(corpus)


@every_format
def test_a_test_file_with_its_columns_swapped_is_refused(tmp_path, form):
    folder = folder_with(tmp_path, form, [HEADER, *(row[::-1] for row in PARTS["test"])])
    assert f"test.{form}: none of its test labels occurs in training" in refusal(read, folder)


SCORED = {
    name: [[text, 1.0 + k % 5] for k, (text, _) in enumerate(rows)] for name, rows in PARTS.items()
}


def scored(tmp_path, form="csv", **extra):
    parts = {name: rows + extra.get(name, []) for name, rows in SCORED.items()}
    return folder_with(
        tmp_path, form, [["text", "score"], *parts["test"]], ["text", "score"], parts
    )


@every_format
def test_a_test_score_has_no_say_in_the_range(tmp_path, form, capsys):
    assert own(scored(tmp_path, form, test=[["our soup", 500.0]])).score_range == (1, 5)
    unit = "line" if form in (*GRIDS, "jsonl") else "item" if form == "json" else "row"
    place = f"test.{form}, {'row' if form == 'xlsx' else unit} {13 + (form in GRIDS)}"
    assert f"such as 500, outside the training scores of 1 to 5: {place}" in capsys.readouterr().err


@pytest.mark.parametrize(("score", "bounds"), [(5.5, (1, 5.5)), (-99, (1, 5))])
def test_a_validation_score_widens_the_range_only_a_little(tmp_path, score, bounds):
    assert own(scored(tmp_path, dev=[["our soup", score]])).score_range == bounds


@pytest.mark.slow
def test_a_fold_has_the_range_of_its_own_training_part(tmp_path):
    task = own(scored(tmp_path, test=[["our soup", 500]]))
    for fold in (fold_of(task, k, 3) for k in range(3)):
        assert fold.score_range == (1, fold.splits["train"].targets.max())


def test_swapped_scores_are_refused(tmp_path):
    test = [["text", "score"], *(row[::-1] for row in SCORED["test"])]
    folder = folder_with(tmp_path, "csv", test, ["text", "score"], SCORED)
    assert "Are its columns swapped?" in refusal(read, folder)


def test_a_tiny_file_is_read_like_the_training_file(tmp_path):
    rows = [[text, {"good": "train", "bad": "bus"}[label]] for text, label in ROWS]
    saved(tmp_path / "inn", "txt", rows[4:], "train")
    saved(tmp_path / "inn", "txt", [["Soup was off", "train"], ["Tea, too", "train"]], "dev")
    assert len(read(tmp_path / "inn").splits["validation"]) == 2


def test_scores_that_are_all_one_placeholder_are_hidden(tmp_path):
    test = [["text", "score"], *([text, -1.0] for text in TEXTS)]
    corpus = read(folder_with(tmp_path, "csv", test, ["text", "score"], SCORED))
    assert rows_of(corpus, "train", "test") == sorted(SCORED["train"])


def test_mirror_images_across_given_splits_are_named(tmp_path):
    pairs = [[text, f"so {text}", label] for text, label in ROWS]
    saved(tmp_path / "inn", "csv", [["s1", "s2", "label"], *pairs], "train")
    saved(tmp_path / "inn", "csv", [["s2", "s1", "label"], *pairs[:2]], "test")
    assert "whose mirror image is in training" in warnings_of(read(tmp_path / "inn"))


def test_a_folder_with_a_built_in_tasks_name_is_pointed_out(tmp_path, monkeypatch, capsys):
    saved(tmp_path / "sst2", "csv", [HEADER, *ROWS], "train")
    monkeypatch.chdir(tmp_path)
    DataRequest("sst2").check()
    assert "give --dataset ./sst2" in capsys.readouterr().err
    assert own("./sst2").labels == ("bad", "good")


def test_a_study_with_a_built_in_tasks_name_is_not_taken_for_data(tmp_path, monkeypatch, capsys):
    (tmp_path / "sst5").mkdir()
    (tmp_path / "sst5/study.json").write_text("{}")
    monkeypatch.chdir(tmp_path)
    DataRequest("sst5").check()
    assert not capsys.readouterr().err
