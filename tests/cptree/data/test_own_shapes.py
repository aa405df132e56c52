"""Tables and lines in the shapes of public data sets, in each format where a shape can occur."""

import bz2
import io
import json
import lzma
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cptree.data.summary import describe
from tests.cptree.data.samples import joined, own, refusal, table, write, zipped
from tests.cptree.data.shapes import (
    FORMATS,
    GRIDS,
    ROWS,
    objects,
    read,
    rows_of,
    saved,
    warnings_of,
)

HEADER = ["text", "label"]
FLIPPED = [row[::-1] for row in ROWS]
CLEAN = sorted(ROWS)
every_format = pytest.mark.parametrize("form", FORMATS)
every_grid = pytest.mark.parametrize("form", GRIDS)


@every_format
def test_rows_without_a_label_or_a_text_are_counted_and_named(tmp_path, form):
    odd = [["a text", "-"], ["another", ""], ["a third", "?"], [" ", "good"]]
    corpus = read(saved(tmp_path, form, [HEADER, *ROWS, *odd]))
    assert rows_of(corpus) == CLEAN
    last = len(ROWS) + 4 + (form in GRIDS)
    assert "3 rows without a label" in warnings_of(corpus)
    assert f"{last - 3}, {last - 2}, {last - 1}" in warnings_of(corpus)
    assert "1 row without a sentence" in warnings_of(corpus)


@pytest.mark.parametrize(
    ("targets", "labels", "said"),
    [
        (["+", "-"] * 20, ("+", "-"), ""),
        (["1", "-1"] * 20, ("-1", "1"), ""),
        (["1", "0", "-1"] * 14, ("-1", "0", "1"), ""),
        (["1", "0"] * 20 + ["-1"], ("-1", "0", "1"), "--no-label=-1"),
        (["1", "0", "2"] * 13 + ["-1"], ("0", "1", "2"), "set aside 1 row"),
        (["1", "0", "2", "-1"] * 10, ("-1", "0", "1", "2"), "--no-label=-1"),
        (["1", "0"] * 20 + ["NA"] * 4, ("0", "1"), "set aside 4 rows"),
        (["for", "against", "None"] * 14, ("against", "for", "None"), ""),
        (["for", "against"] * 20 + ["NA"], ("against", "for", "NA"), "--no-label=na"),
        (["for", "against"] * 20 + ["N/A"], ("against", "for"), "set aside 1 row"),
        (["0.5", "1.5", "-1"] * 14 + ["n/a", "-"], (), "set aside 2 rows"),
    ],
)
def test_a_mark_is_told_from_a_class_by_the_others(tmp_path, targets, labels, said):
    rows = [[text, target] for (text, _), target in zip(ROWS, targets, strict=False)]
    corpus = read(saved(tmp_path, "csv", [HEADER, *rows]))
    assert corpus.labels == labels
    assert said in warnings_of(corpus) if said else not warnings_of(corpus)


def test_a_large_share_needs_the_users_word(tmp_path):
    path = saved(tmp_path, "csv", [HEADER, *ROWS, *([f"text {k}", "-"] for k in range(20))])
    assert "20 of 68 would be set aside" in refusal(read, path)
    assert '--no-label="-"' in refusal(read, path)
    assert rows_of(read(path, no_label="-")) == CLEAN
    assert read(path, no_label="").labels == ("-", "bad", "good")


@pytest.mark.parametrize("arrow", [False, True])
def test_a_hub_exports_class_names_are_used(tmp_path, arrow):
    features = {"label": {"names": ["good", "bad"], "_type": "ClassLabel"}}
    numbers = [int(label == "bad") for _, label in ROWS]
    data = pa.table(
        {"text": [*(text for text, _ in ROWS), "no label"], "label": [*numbers, -1]},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    if arrow:
        with pa.ipc.new_stream(str(tmp_path / "data"), data.schema) as stream:
            stream.write(data)
    else:
        pq.write_table(data, tmp_path / "data")
    assert rows_of(read(tmp_path / "data")) == CLEAN


@every_grid
@pytest.mark.parametrize(
    "header",
    [
        ["good", "mail_body"],
        ["v1", "v2"],
        ["Verdict", "What our guest said"],
        ["urteil", "Kommentar"],
        ["0", "1"],
        ["outcome", "guest feedback"],
    ],
    ids=" ".join,
)
@pytest.mark.slow
def test_a_header_with_unusual_names(tmp_path, form, header):
    assert rows_of(read(saved(tmp_path, form, [header, *FLIPPED]))) == CLEAN


@every_grid
@pytest.mark.parametrize(
    "first",
    [["mixed", "our soup was warm"], ["question", "Was the soup fine?"], ["good", "superb"]],
    ids=" ".join,
)
def test_a_first_row_that_stands_out_is_still_data(tmp_path, form, first):
    corpus = read(saved(tmp_path, form, [first, *FLIPPED]))
    assert rows_of(corpus) == sorted([first[::-1], *ROWS])


def test_a_doubtful_first_row_is_named_and_a_flag_settles_it(tmp_path):
    path = saved(tmp_path, "csv", [["mixed", "meh"], *FLIPPED])
    assert "took line 1 ('mixed', 'meh') for a header; if it is not, give --header no" in (
        warnings_of(read(path))
    )
    assert ["meh", "mixed"] in rows_of(read(path, header="no"))
    assert rows_of(read(path, header="yes")) == CLEAN
    assert "yes or no" in refusal(read, path, header="maybe")


@every_format
def test_ids_are_no_targets_and_names_that_match_are_a_pair(tmp_path, form):
    header = ["Match", "#1 ID", "#2 ID", "#1 String", "#2 String"]
    rows = [[k % 2, 90 + k, 7 * k, text, f"so {text}"] for k, (text, _) in enumerate(ROWS)]
    corpus = read(saved(tmp_path, form, [header, *rows]))
    assert rows_of(corpus) == sorted([a, b, str(label)] for label, _, _, a, b in rows)
    assert "pair" not in warnings_of(corpus)


@every_format
def test_a_title_and_a_body_can_be_joined(tmp_path, form):
    rows = [[label, f"visit {k}", text] for k, (text, label) in enumerate(ROWS)]
    path = saved(tmp_path, form, [["label", "title", "body"], *rows])
    assert "a pair of sentences; if" in warnings_of(read(path))
    assert "--text-column title+body" in warnings_of(read(path))
    expected = sorted([f"{title} {body}", label] for label, title, body in rows)
    assert rows_of(read(path, text_column="title+body")) == expected
    assert rows_of(read(path, text_column="2+3")) == expected


def test_a_time_is_no_sentence(tmp_path):
    rows = [[label, f"Mon 6 Apr 22:{k:02} 2009", text] for k, (text, label) in enumerate(ROWS)]
    assert rows_of(read(saved(tmp_path, "csv", rows))) == CLEAN


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_a_list_of_tokens_is_a_sentence_but_never_a_label(tmp_path, form):
    rows = [[text.split(), [label]] for text, label in ROWS]
    path = saved(tmp_path, form, [["tokens", "labels"], *rows])
    assert rows_of(read(path)) == CLEAN
    assert "holds a list" in refusal(read, path, text_column="labels", label_column="tokens")


def test_a_title_that_is_left_out_is_named(tmp_path):
    rows = [[*row, f"visit {k}"] for k, row in enumerate(ROWS)]
    corpus = read(saved(tmp_path, "csv", [[*HEADER, "title"], *rows]))
    assert rows_of(corpus) == CLEAN
    assert "--text-column title+text" in warnings_of(corpus)


def with_splits(names):
    return [[*row, names[(k >= 24) + (k >= 32)]] for k, row in enumerate(ROWS)]


def sizes(corpus):
    return [len(examples) for examples in corpus.splits.values()]


@every_format
def test_a_split_column_under_any_name(tmp_path, form):
    rows = with_splits(["TRAIN", "TRIAL", "test_hard"])
    assert sizes(read(saved(tmp_path, form, [[*HEADER, "usage"], *rows]))) == [24, 8, 16]
    if form in GRIDS:
        assert sizes(read(saved(tmp_path, form, rows))) == [24, 8, 16]


@every_format
def test_a_numbered_split_column_needs_its_meaning(tmp_path, form):
    path = saved(tmp_path, form, [[*HEADER, "splitset"], *with_splits([1, 3, 2])])
    assert sizes(read(path)) == [38, 5, 5]
    assert "--split-column splitset --split-values train=1" in warnings_of(read(path))
    assert sizes(read(path, split_values="train=1,test=2,dev=3")) == [24, 8, 16]
    assert sizes(read(path, split_column="3", split_values="test=2")) == [29, 3, 16]
    assert not warnings_of(read(path, split_column="none"))
    assert "has no value '4'" in refusal(read, path, split_values="test=4")
    assert "'3' is not train, dev or test" in refusal(read, path, split_values="train=1,test=2")


def test_a_column_that_names_some_splits_is_pointed_out(tmp_path):
    path = saved(tmp_path, "csv", [[*HEADER, "use"], *with_splits(["fit", "dev", "test"])])
    assert "its values 'fit' name no split" in warnings_of(read(path))
    assert sizes(read(path, split_values="train=fit")) == [24, 8, 16]


def test_a_split_column_may_mark_rows_whose_labels_are_hidden(tmp_path):
    rows = [[t, "" if s == "test" else y, s] for t, y, s in with_splits(["train", "dev", "test"])]
    corpus = read(saved(tmp_path, "csv", [[*HEADER, "split"], *rows]))
    assert sizes(corpus) == [22, 8, 2]
    assert "no labels for the test split (16 rows)" in warnings_of(corpus)


@every_grid
def test_fields_beyond_the_last_column_are_left_out_and_named(tmp_path, form):
    rows = [
        [*row, *(["more", "yet more"] if k == 3 else ["", ""])] for k, row in enumerate(FLIPPED)
    ]
    corpus = read(saved(tmp_path, form, [["v1", "v2", "", ""], *rows]))
    assert rows_of(corpus) == CLEAN
    assert f"without a name at data.{form}, {'row' if form == 'xlsx' else 'line'} 5" in (
        warnings_of(corpus)
    )


@every_grid
def test_ragged_rows_without_a_header(tmp_path, form):
    rows = [
        ["news", 2015, k % 5 + 0.5, text, f"so {text}", *["source"] * (k % 3)]
        for k, (text, _) in enumerate(ROWS)
    ]
    path = saved(tmp_path, form, rows)
    corpus = read(path, score_column="3", text_column="4", second_column="5")
    assert rows_of(corpus) == sorted([a, b, score] for _, _, score, a, b, *_ in rows)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("header", [[HEADER], []])
def test_a_comma_without_quotes_stays_in_the_text(tmp_path, order, header):
    rows = [*ROWS, ["well, it was, sadly", "bad"]]
    corpus = read(write(tmp_path / "a.csv", joined((r[::order] for r in header + rows), ",")))
    assert rows_of(corpus) == sorted(rows)
    assert "took ',' for part of the text" in warnings_of(corpus)


@pytest.mark.parametrize("line", ["well, no,it was,2", "it was,no,2,5"])
def test_a_row_whose_cells_may_have_moved_is_set_aside(tmp_path, line):
    rows = [[text, "so it was", k % 5] for k, (text, _) in enumerate(ROWS)]
    corpus = read(write(tmp_path / "a.csv", table([["s1", "s2", "score"], *rows]) + line))
    assert rows_of(corpus) == sorted(rows)
    assert "1 row with more fields" in warnings_of(corpus)


def test_row_names_without_a_header_of_their_own(tmp_path):
    rows = [[k + 1, *row] for k, row in enumerate(ROWS)]
    assert rows_of(read(saved(tmp_path, "tsv", [HEADER, *rows]))) == CLEAN


@pytest.mark.parametrize("header", [[["label", "s1", "s2"]], []])
def test_stray_quotes_in_a_ragged_tsv_swallow_no_row(tmp_path, header):
    rows = [[label, text, f"so {text}"] for text, label in ROWS]
    rows[3][1], rows[9][2] = '"An open quote', 'a screen of 12"'
    rows[12][1:] = '"Over two', 'columns here"'
    ragged = [[*row, *["note"] * (k % 7 == 1)] for k, row in enumerate(rows)]
    corpus = read(saved(tmp_path, "tsv", header + ragged))
    assert rows_of(corpus) == sorted([a, b, label] for label, a, b in rows)


@pytest.mark.parametrize(
    "line",
    [
        "__label__{1} {0}",
        "{0} __label__{1}",
        "__label__{1} , {0}",
        "__label__{1}\t{0}",
        "{1} {0}",
        "{1}\xa0{0}",
        "{1}: {0}",
        "{1} ||| {0}",
        "{0}@{1}",
    ],
)
@pytest.mark.parametrize("labels", [("good", "bad"), ("1", "0")])
@pytest.mark.parametrize("tail", ["", ", we thought"])
def test_lines_that_carry_their_label(tmp_path, line, labels, tail):
    rows = [[text + tail, labels[label == "bad"]] for text, label in ROWS]
    content = "\n".join(line.format(*row) for row in rows)
    assert rows_of(read(write(tmp_path / "a.txt", content))) == sorted(rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("".join(f"{('The', 'Our')[k % 2]} soup {k} it is\n" for k in range(30)), "no label"),
        ("__label__a __label__b two at once\n" * 9, "line 1: it has the labels 'a', 'b'"),
        ("# text = Go\n1\tGo\tgo\tVERB\t_\t_\t0\troot\t_\t_\n\n" * 9, "is CoNLL-U"),
        ("1\tGo\tgo\tVB\tVB\t_\t0\troot\t_\t_\n2\ton\ton\tRP\tRP\t_\t1\tprt\t_\t_\n\n", "CoNLL-U"),
        (b"\x1f\x8b\x08 cut short", "cannot be unpacked"),
    ],
    ids=range(5),
)
def test_refusals_name_the_cause(tmp_path, content, cause):
    assert cause in refusal(read, write(tmp_path / "a.txt", content))


TEXT = table([HEADER, *ROWS]).encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv.bz2", bz2.compress(TEXT)),
        ("a.csv.xz", lzma.compress(TEXT)),
        ("a.zip", zipped({"a.csv": TEXT, "README": ""})),
    ],
    ids=range(3),
)
def test_a_compressed_file(tmp_path, name, content):
    task = own(write(tmp_path / name, content))
    assert (task.name, task.data_hash) == ("a", own(write(tmp_path / "b.csv", TEXT)).data_hash)


def test_an_archive_of_several_files_is_refused(tmp_path):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"), io.BytesIO())
    for path in (tmp_path / "a.tar.gz", write(tmp_path / "a.zip", zipped({"a": "", "b": ""}))):
        assert "unpack it and give its folder" in refusal(read, path)


COLUMNS = dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"version": 1, "data": objects(HEADER, ROWS)},
        {"train": objects(HEADER, ROWS[:40]), "test": objects(HEADER, ROWS[40:])},
        COLUMNS,
        {name: dict(enumerate(cells)) for name, cells in COLUMNS.items()},
        dict(enumerate(objects(HEADER, ROWS))),
        {"columns": HEADER, "data": ROWS},
        ROWS,
    ],
    ids=range(7),
)
def test_other_layouts_of_json(tmp_path, document, indent):
    assert rows_of(read(write(tmp_path / "a.json", json.dumps(document, indent=indent)))) == CLEAN


LAYOUTS = {
    "lists": lambda rows: rows,
    "label first": lambda rows: [row[::-1] for row in rows],
    "ragged": lambda rows: [[*rows[0], "", ""], *rows[1:]],
    "headers": lambda rows: [HEADER, *rows],
    "unusual headers": lambda rows: [["guest_feedback", "verdict"], *rows],
    "objects": lambda rows: objects(HEADER, rows),
    "columns": lambda rows: dict(zip(HEADER, zip(*rows, strict=True), strict=True)),
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_json_whose_keys_are_splits(tmp_path, layout, indent):
    parts = {"val": ROWS[:8], "train": ROWS[8:30], "more_train": ROWS[30:40], "test": ROWS[40:]}
    document = {"version": 2, "classes": ["good", "bad"], "about": {"by": {"name": "us"}}}
    document |= {key: LAYOUTS[layout](rows) for key, rows in parts.items()}
    corpus = read(write(tmp_path / "a.json", json.dumps(document, indent=indent)))
    assert [rows_of(corpus, name) for name in corpus.splits] == [
        sorted(rows) for rows in (ROWS[8:40], ROWS[:8], ROWS[40:])
    ]


@pytest.mark.parametrize("layout", ["lists", "objects"])
def test_rows_under_a_key_that_is_no_split_are_not_dropped(tmp_path, layout):
    parts = {"train": ROWS[:32], "held": ROWS[32:]}
    document = {key: LAYOUTS[layout](rows) for key, rows in parts.items()}
    path = write(tmp_path / "a.json", json.dumps(document))
    assert "the split 'held' is not train, dev or test" in refusal(read, path)
    assert rows_of(read(path, split_values="train=train,test=held"), "test") == sorted(ROWS[32:])


ARFF = "% Visits\n@relation visits\n@attribute text string\n@attribute y {good,bad}\n\n@data\n"


@pytest.mark.parametrize("name", ["a.arff", "a.txt", "set/train.arff"])
@pytest.mark.parametrize("top", [ARFF, ARFF.upper().replace("\n", " \r\n")], ids=range(2))
def test_arff_is_refused_with_the_way_to_a_csv(tmp_path, name, top):
    write(tmp_path / name, top + "".join(f"'{text}',{label}\n" for text, label in ROWS))
    said = refusal(read, tmp_path / name.split("/")[0])
    assert "is ARFF, which is not read. To make a CSV of it, install liac-arff" in said


def test_tweets_that_open_like_arff_are_read(tmp_path):
    rows = [["@relation is fine", "good"], ["@attribute too", "good"], ["@data no", "bad"], *ROWS]
    assert rows_of(read(saved(tmp_path, "tsv", rows), header="no")) == sorted(rows)


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "суп был хорош"), ("gbk", "这个 汤 很好")]
)
def test_another_encoding_is_named_by_the_user(tmp_path, encoding, word):
    rows = [[f"{word} {word} {k}", label] for k, (_, label) in enumerate(ROWS)]
    path = write(tmp_path / "a.csv", table([HEADER, *rows]), encoding)
    assert "--encoding" in refusal(read, path)
    assert rows_of(read(path, encoding=encoding)) == sorted(rows)
    assert "line 2: this is not utf-8" in refusal(read, path, encoding="utf-8")
    assert "is unknown" in refusal(read, path, encoding="hex")


@pytest.mark.parametrize("label", ["股毫妇拎", "汤毫茶拎"])
def test_utf_8_is_never_taken_for_windows_1252(tmp_path, label):
    rows = [[text, label if k % 3 else "bad"] for k, (text, _) in enumerate(ROWS)]
    lines = (json.dumps(item, ensure_ascii=False) for item in objects(HEADER, rows))
    assert rows_of(read(write(tmp_path / "a.jsonl", "\n".join(lines)))) == sorted(rows)


@every_grid
def test_a_spreadsheets_total_is_no_example(tmp_path, form):
    rows = [[text, k % 5 + 0.5] for k, (text, _) in enumerate([["total", ""], *ROWS])]
    corpus = read(saved(tmp_path, form, [["text", "score"], *rows, ["Total:", 120.5]]))
    assert rows_of(corpus) == sorted(rows)
    assert "set aside 1 row of totals" in warnings_of(corpus)


def test_a_guess_of_windows_1252_shows_what_it_gave(tmp_path):
    content = TEXT + "a thé,bad\n".encode("cp1252") + "a café,good\n".encode()
    assert "if 'thé,bad', 'cafÃ©,good' is" in warnings_of(read(write(tmp_path / "a.csv", content)))


@pytest.mark.parametrize("header", [[HEADER], [["文本", "类别"]], []])
def test_text_without_spaces_is_warned_of(tmp_path, header):
    rows = [[f"这家饭店的{a}非常{b}，真的", b] for a in "汤饭茶面鱼肉酒菜" for b in "好差贵"]
    corpus = read(saved(tmp_path, "csv", header + rows))
    assert rows_of(corpus) == sorted(rows)
    assert "every sentence is one word" in warnings_of(corpus)


@every_format
def test_a_pair_and_its_mirror_image_share_a_split(tmp_path, form):
    pairs = [[text, f"so {text}", label] for text, label in ROWS]
    mirrored = [[b, a.upper(), label] for a, b, label in pairs]
    corpus = read(saved(tmp_path, form, [["s1", "s2", "label"], *pairs, *mirrored]))
    assert sizes(corpus) == [76, 10, 10]
    for examples in corpus.splits.values():
        assert {e.key for e in examples} == {e.mirror for e in examples}


def test_control_characters_reach_no_terminal(tmp_path, capsys):
    rows = [[text, label + "\x9b2J"] for text, label in ROWS]
    path = saved(tmp_path, "csv", [HEADER, *rows, ["", "good"]], name="a\x7f\u202eb")
    said = describe(own(path)) + capsys.readouterr().err + refusal(own, path, text_column="none")
    assert "a  b.csv" in said
    assert said.replace("\n", "").isprintable()
