"""`predict`, `explain` and `bench`, on models trained in this process."""

import csv
import io
import json
import random
import shutil
from types import SimpleNamespace

import pytest

import cptree
from cptree.catalogue import PAPER_MODELS, Model
from cptree.data.prepare import prepare
from cptree.data.request import DataRequest
from cptree.explanation.nodes import explain
from cptree.explanation.text import as_text
from cptree.inference import Inference
from cptree.saved import SavedModel
from cptree.settings import Settings
from cptree.training import Trainer
from search.cli import execute

LABELS = ("=1+1", "_$x$<b>")
A = "(S (NP (D a) (N cat)) (VP (V has) (NP (NP (J red) (N fur)) (C and) (NP (D a) (N hat)))))"
B = A.replace("(D a) (N hat)", "(D no) (N hat)")


def sentence(generator):
    return " ".join(
        generator.choices(["a", "no", "Cat", "hat", "red", "has"], k=generator.randint(1, 7))
    )


def trained(folder, pair, model):
    generator = random.Random(0)
    (folder / "data").mkdir()
    for split, size in (("train", 150), ("dev", 30), ("test", 130)):
        rows = [["text", "second", "score"] if pair else ["text", "label"]]
        for _ in range(size):
            a, b = sentence(generator), sentence(generator)
            rows.append([a, b, 10.5 + len(a) / 4 - len(b) / 8] if pair else [a, LABELS["no" in a]])
        with (folder / "data" / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    columns = {"text_column": "text", "second_column": "second"} if pair else {}
    task = prepare(
        DataRequest(str(folder / "data"), parser="balanced", vectors="learned", **columns)
    )
    trainer = Trainer(task, Model(model), Settings(d=12, r=4, s=8, bs=5, tune_vectors=True), 0)
    for _ in range(3):
        trainer.run_epoch()
    for name, data in trainer.export().items():
        (folder / name).write_bytes(data)
    return SimpleNamespace(folder=folder, task=task, test=trainer.test())


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("classes"), False, "treenet")


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("scores"), True, "invariant-cp")


@pytest.fixture
def run(capsys):
    def run(*arguments, code=0):
        capsys.readouterr()
        found, output = execute(list(map(str, arguments))), capsys.readouterr()
        assert found == code, output.err
        return output.err if code else output.out

    return run


@pytest.mark.parametrize("kind", ["classes", "scores"])
def test_the_test_split_gets_its_recorded_answers_exactly(kind, request, run):
    saved = request.getfixturevalue(kind)
    by_split = json.loads(run("predict", "--out", saved.folder, "--split", "test", "--json"))
    assert by_split["score"] == saved.test.score
    columns = ["--text-column", "text", "--second-column", "second"] if kind == "scores" else []
    file = ["--file", saved.folder / "data" / "test.csv", *columns]
    by_file = json.loads(run("predict", "--out", saved.folder, *file, "--json"))
    for result in (by_split, by_file):
        found = [list(row["probabilities"].values()) for row in result["predictions"]]
        assert found == saved.test.probabilities.tolist()


@pytest.mark.parametrize("kind", ["classes", "scores"])
def test_a_split_shows_its_sentences_and_targets(kind, request, run):
    folder = request.getfixturevalue(kind).folder
    _, *given = csv.reader((folder / "data" / "test.csv").read_text().splitlines())
    table = run("predict", "--out", folder, "--split", "test", "--format", "csv")
    header, *found = csv.reader(io.StringIO(table))
    width = header.index("target")
    assert [row[:width] for row in found] == [[t.lower() for t in row[:-1]] for row in given]
    assert [row[width].lstrip("'") for row in found] == [row[-1] for row in given]
    assert f"(target {given[0][-1]})" in run("predict", "--out", folder, "--split", "test")


def test_python_predicts_for_text_trees_and_new_words(classes, scores):
    model = cptree.load(classes.folder)
    text, tree, new, other = model.predict(["no cat", "(NP (D No) (N cat))", "a zebra", "a yak"])
    assert text == tree and text.label == LABELS[1] and text.score is None
    assert sum(new.probabilities.values()) == pytest.approx(1)
    assert new.probabilities != other.probabilities
    assert model.predict(["a zebra"])[0].probabilities == pytest.approx(new.probabilities)
    assert model.predict([]) == []
    (pair,) = cptree.load(scores.folder).predict([("a cat", "no hat")])
    assert pair.score == pytest.approx(sum(float(k) * p for k, p in pair.probabilities.items()))


@pytest.mark.parametrize(
    "inputs",
    [
        "a cat",
        ["a cat"],
        [("a", "b", "c")],
        [("a", None)],
        [("a", " ")],
        [3],
        [{"a": "x", "b": "y"}],
        {("a", "b"): 1},
    ],
)
def test_python_refuses_what_is_not_a_list_of_pairs(scores, inputs):
    with pytest.raises(cptree.InputError):
        cptree.load(scores.folder).predict(inputs)


def test_users_text_stays_text(classes, run, tmp_path):
    table = run("predict", "--out", classes.folder, "--format", "csv", "=a cat", "@no hat")
    assert not any(
        cell.startswith(("=", "@")) for row in csv.reader(io.StringIO(table)) for cell in row
    )
    assert "\x1b" not in run("predict", "--out", classes.folder, "a \x1b[2J cat")
    run("explain", "--out", classes.folder, "--output", tmp_path / "a.svg", r"$\bad{$ <script> cat")
    assert "<script>" not in (tmp_path / "a.svg").read_text()


def test_a_damaged_newer_or_untrusted_model_gets_one_line(classes, run, tmp_path):
    described = json.loads((classes.folder / "model.json").read_text())
    shutil.copy(classes.folder / "weights.safetensors", tmp_path)
    code = {"name": "Mine", "source": f"open({str(tmp_path / 'ran')!r}, 'w')", "filename": "x.py"}
    for change, cause in [
        ({"format": 2}, "upgrade cptree"),
        ({"words": []}, "does not belong"),
        ({"model": {"name": "child-sum"}}, "does not fit"),
        ({"model": code}, "--trust-code"),
    ]:
        (tmp_path / "model.json").write_text(json.dumps(described | change))
        assert cause in run("predict", "--out", tmp_path, "a cat", code=2)
    assert not (tmp_path / "ran").exists()
    (tmp_path / "weights.safetensors").write_bytes(b"cut")
    assert "cannot open" in run("predict", "--out", tmp_path, "a cat", code=2)


def test_bad_usage(scores, run, tmp_path):
    assert "reads pairs" in run("predict", "--out", scores.folder, "a cat", code=2)
    assert "only one" in run("predict", "--out", scores.folder, code=2)
    assert "two sentences" in run("explain", "--out", scores.folder, "a cat", code=2)
    assert "no study" in run("predict", "--out", tmp_path, "a cat", code=2)
    with pytest.raises(cptree.InputError, match="not a saved model"):
        cptree.load(tmp_path)


def test_explain_gives_each_phrase_what_it_would_get_alone(classes, run, tmp_path):
    arguments = "explain", "--out", classes.folder, A
    nodes = json.loads(run(*arguments, "--json", "--output", tmp_path / "a.png"))["nodes"]
    assert [node["phrases"][0] for node in nodes[:4]] == [
        "a cat has red fur and a hat",
        "a cat",
        "a",
        "cat",
    ]
    root = cptree.load(classes.folder).predict([A])[0]
    assert nodes[0]["predictions"]["treenet"]["probabilities"] == pytest.approx(root.probabilities)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert len(run(*arguments).splitlines()) == 1 + len(nodes) == 15


def test_explain_follows_a_pairs_difference_to_the_root_in_every_model(scores):
    trainers = [Trainer(scores.task, Model(name), Settings(d=6, r=3), 0) for name in PAPER_MODELS]
    models = [Inference(SavedModel.of(t.task, t.model, t.settings, 0, t.network)) for t in trainers]
    explanation = explain(models, [A, B])
    path = [explanation.nodes[k].phrases[1] for k in reversed(explanation.shown)]
    assert path[:3] == ["no", "no hat", "red fur and no hat"] and len(path) == 5
    for name, model in zip(PAPER_MODELS, models, strict=True):
        found = explanation.predictions[name]
        assert found[0].score == pytest.approx(model.predict([A, B])[0].score)
        if name != "treenet":  # It would wrap a phrase that stands alone in one more cell.
            alone = model.predict(["a hat", "no hat"])[0].score
            assert found[explanation.shown[-2]].score == pytest.approx(alone)
    assert "red fur and [a | no] hat" in as_text(explanation)


@pytest.mark.parametrize(("second", "shown"), [(A, 1), ("no", 1), (B.replace("cat", "dog"), 7)])
def test_explain_takes_any_pair(scores, run, tmp_path, second, shown):
    lines = run("explain", "--out", scores.folder, "--output", tmp_path / "a.pdf", A, second)
    assert len(lines.splitlines()) == 1 + shown
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_bench_counts_the_products_and_times_the_engines(classes, run):
    data = "--dataset", classes.folder / "data", "--parser", "balanced", "--vectors", "learned"
    config = (
        "--models",
        "binary-sum",
        "--set",
        "d=10",
        "--set",
        "tune_vectors=true",
        "--set",
        "bs=1000",
        "--epochs",
        "1",
    )
    (row,) = json.loads(run("bench", *data, *config, "--json"))["models"]
    heights = classes.task.splits["train"].forests["binary"].height
    weights = (heights == 0).sum() * classes.task.vectors.shape[1] * 30 + (heights > 0).sum() * 1000
    assert row["gflop"] == pytest.approx(6 * weights / 1e9)
    assert row["floor_ratio"] == pytest.approx(row["fast_seconds"] / row["floor_seconds"])
    assert row["operator_calls"] > 0
