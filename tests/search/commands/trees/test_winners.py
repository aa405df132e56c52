"""`predict`, `evaluate`, `explain` and `bench`, on models trained in this process."""

import csv
import io
import json
import random
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, matthews_corrcoef

import cptree
from cptree.data.folds import fold_of
from cptree.data.prepare import prepare
from cptree.data.request import DataRequest
from cptree.inference.explanation.nodes import explain
from cptree.inference.explanation.text import as_text
from cptree.inference.running import Inference
from cptree.models.catalogue import Architecture, find_model
from cptree.models.saved import SavedModel
from cptree.models.settings import PAPER_MODELS, Settings
from cptree.training.trainer import Trainer
from search.cli import execute

EXAMPLE = Path(__file__).parents[4] / "examples" / "my_cells.py"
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
    trainer = Trainer(
        task, Architecture(model), Settings(d=12, r=4, s=8, bs=5, tune_vectors=True), 0
    )
    return saved_in(folder, trainer, epochs=3)


def saved_in(folder, trainer, epochs=1):
    for _ in range(epochs):
        trainer.run_epoch()
    for name, data in trainer.export().items():
        (folder / name).write_bytes(data)
    return SimpleNamespace(folder=folder, task=trainer.task, test=trainer.test())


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
@pytest.mark.slow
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


@pytest.mark.slow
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
        ({"format": 3}, "upgrade cptree"),
        ({"source": None}, "damaged at 'source'"),
        ({"source": described["source"] | {"vectors": {"kind": "file"}}}, "source.vectors"),
        ({"target": described["target"] | {"labels": []}}, "labels or a score range"),
        ({"settings": {"d": -1}}, "d must be"),
        ({"arguments": {"heads": 2}}, "unknown setting 'heads'"),
        ({"weights_sha256": None}, "no weights_sha256"),
        ({"words": []}, "does not belong"),
        ({"model": {"name": "child-sum"}}, "does not fit"),
        ({"model": code}, "--trust-code"),
    ]:
        (tmp_path / "model.json").write_text(json.dumps(described | change))
        assert cause in run("predict", "--out", tmp_path, "a cat", code=2)
    assert not (tmp_path / "ran").exists()
    weights = tmp_path / "weights.safetensors"
    (tmp_path / "model.json").write_text(json.dumps(described))
    weights.write_bytes(weights.read_bytes()[:-64] + bytes(64))
    assert "checksum" in run("predict", "--out", tmp_path, "a cat", code=2)
    (tmp_path / "model.json").write_text(
        json.dumps(described | {"format": 1, "weights_sha256": None})
    )
    weights.write_bytes(b"cut")
    assert "is damaged" in run("predict", "--out", tmp_path, "a cat", code=2)


def test_a_terminal_gets_no_control_characters_in_any_format(classes, run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for command in ["predict"], ["predict", "--format=csv"], ["predict", "--json"], ["explain"]:
        shown = run(*command, "--out", classes.folder, "a \x1b[2J \x9b1m \x07cat \u202eb")
        assert "cat" in shown and shown.replace("\n", "").isprintable()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("child-sum", {"trees": "random", "leaf": "lstm"}),
        ("treenet", {"trees": "flat"}),
        ("bilstm", {}),
        (f"{EXAMPLE}:AttentiveSum", {"attention": False, "trees": "right"}),
        (f"{EXAMPLE}:Convolution", {"width": 5}),
    ],
)
def test_a_saved_model_keeps_its_trees_leaves_and_arguments(classes, run, tmp_path, name, values):
    model = find_model(name)
    settings = model.settings({"d": 6, "s": 4, "bs": 50} | values)
    saved = saved_in(tmp_path, Trainer(classes.task, model, settings, 0))
    flags = "--out", tmp_path, "--trust-code", "--json"
    for source in ("--file", classes.folder / "data" / "test.csv"), ("--split", "test"):
        rows = json.loads(run("predict", *flags, *source))["predictions"]
        found = [list(row["probabilities"].values()) for row in rows]
        np.testing.assert_allclose(found, saved.test.probabilities, atol=1e-6)
    nodes = json.loads(run("explain", *flags, A))["nodes"]
    root = cptree.load(tmp_path, trust_code=True).predict([A])[0].probabilities
    assert nodes[0]["predictions"][model.name]["probabilities"] == pytest.approx(root)
    assert len(nodes) == {"random": 15, "flat": 9, "right": 15, "parsed": 14}[settings.trees]


def test_a_fold_s_model_is_scored_on_its_own_fold(classes, run, tmp_path):
    task = fold_of(classes.task, 1, 3)
    saved = saved_in(tmp_path, Trainer(task, Architecture("child-sum"), Settings(d=6), 0))
    found = json.loads(run("evaluate", "--out", tmp_path, "--split", "test", "--json"))
    assert found["examples"] == len(task.splits["test"])
    assert found["metrics"]["accuracy"] == saved.test.score


def test_encode_gives_the_vectors_that_the_head_reads(scores):
    model = cptree.load(scores.folder)
    vectors = model.encode(["a cat", "no zebra", *["hat"] * 101])
    assert vectors.shape == (103, 12) and model.encode([]).shape == (0, 12)
    saved = SavedModel.read(scores.folder)
    expected = saved.network(saved.vectors).head(torch.tensor(vectors[:2])).softmax(1)[0].tolist()
    (found,) = model.predict([("a cat", "no zebra")])
    assert list(found.probabilities.values()) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(cptree.InputError, match="one sentence"):
        model.encode([("a cat", "no hat")])


def test_evaluate_gives_every_metric_that_fits(classes, scores, run):
    file = "--file", classes.folder / "data" / "test.csv"
    found = json.loads(run("evaluate", "--out", classes.folder, *file, "--json"))
    truth, predictions = classes.task.splits["test"].targets, classes.test.predictions
    assert found["metrics"] == {
        "accuracy": classes.test.score,
        "macro-f1": 100 * f1_score(truth, predictions, average="macro"),
        "mcc": 100 * matthews_corrcoef(truth, predictions),
    }
    assert found["majority"] == pytest.approx(100 * max(truth.mean(), 1 - truth.mean()))
    assert "reads pairs" in run("evaluate", "--out", scores.folder, *file, code=2)
    file = "--file", scores.folder / "data" / "test.csv", "--text-column=1", "--second-column=2"
    shown = run("evaluate", "--out", scores.folder, *file)
    assert f"{scores.test.score:.2f}" in shown and "mean squared error" in shown


def test_evaluate_reads_labels_and_splits_as_preparation_does(classes, run, tmp_path):
    file, flags = tmp_path / "new.csv", ("evaluate", "--out", classes.folder, "--json", "--file")
    file.write_text("text,label,split\nno cat,_$X$<B> ,test\n(S (N a) (N hat)),=1+1,train\n")
    assert json.loads(run(*flags, file))["examples"] == 2
    found = json.loads(run(*flags, file, "--split", "test"))
    assert (found["examples"], found["metrics"]["accuracy"]) == (1, 100)
    assert "no row as validation" in run(*flags, file, "--split", "validation", code=2)
    file.write_text("text,label\nno cat,=1+1\na hat,maybe\n")
    assert "line 3: the model has no label 'maybe'" in run(*flags, file, code=2)


def test_bad_usage(scores, run, tmp_path):
    assert "reads pairs" in run("predict", "--out", scores.folder, "a cat", code=2)
    assert "only one" in run("predict", "--out", scores.folder, code=2)
    assert "two sentences" in run("explain", "--out", scores.folder, "a cat", code=2)
    assert "no study" in run("predict", "--out", tmp_path, "a cat", code=2)
    with pytest.raises(cptree.InputError, match="not a saved model"):
        cptree.load(tmp_path)


@pytest.mark.slow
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


def reopened(trainer, folder, row=None):
    for name, content in trainer.export().items():
        (folder / name).write_bytes(content)
    return Inference(SavedModel.read(folder), row=row)


def test_explain_follows_a_pairs_difference_to_the_root_in_every_model(scores, tmp_path):
    trainers = [
        Trainer(scores.task, Architecture(name), Settings(d=6, r=3), 0) for name in PAPER_MODELS
    ]
    models = [reopened(trainer, tmp_path) for trainer in trainers]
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


def test_explain_sets_an_encoder_beside_any_trees_but_mixes_no_trees(scores, tmp_path):
    def model(name, trees):
        t = Trainer(scores.task, Architecture(name), Settings(d=6, trees=trees), 0)
        return reopened(t, tmp_path, row=name + trees)

    bag, left = model("bag-of-words", "parsed"), model("child-sum", "left")
    explanation = explain([bag, left], [A, B])
    assert explanation.trees == left.parse([A, B]) != bag.parse([A, B])
    root = explanation.predictions[bag.name][0]
    assert root.score == pytest.approx(bag.predict([A, B])[0].score)
    with pytest.raises(cptree.InputError, match="one at a time"):
        explain([left, model("child-sum", "parsed")], [A, B])


@pytest.mark.slow
@pytest.mark.parametrize(("second", "shown"), [(A, 1), ("no", 1), (B.replace("cat", "dog"), 7)])
def test_explain_takes_any_pair(scores, run, tmp_path, second, shown):
    lines = run("explain", "--out", scores.folder, "--output", tmp_path / "a.pdf", A, second)
    assert len(lines.splitlines()) == 1 + shown
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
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
