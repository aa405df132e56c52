"""Rows, training functions, metrics, folds, and what a reader may choose."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from tests.tracking.rows import CLASSES, SCORED, add_row, cells, comparisons, document
from tracking.errors import StudyError
from tracking.report.assembly import assemble
from tracking.report.formats import render, studies_in
from tracking.report.layout import Layout
from tracking.study.folder import Study
from tracking.study.predictions import Predictions

FUNCTION = {"function": True, "task": {}, "metric": "score"}


def shown(study, form="text", **layout):
    return render(assemble(study, Layout(**layout)), form)


def notes(study, **layout):
    return " ".join(document(study, **layout)["notes"])


def share_right(own):
    return float(np.mean(own.predictions == own.targets))


def final_answers(study, row):
    finals = next(r for r in assemble(study).results if r.row == row).finals
    return [Predictions.from_bytes(study.predictions(run.id)) for run in finals]


@pytest.mark.slow
def test_rows_keep_the_order_of_their_launches_and_share_a_model(study):
    add_row(study, "treenet", place=0)
    add_row(study, "child-sum trees=left", place=2, model="child-sum", grid={"trees": ["left"]})
    add_row(study, "child-sum", place=1)
    add_row(study, "binary-sum", place=0, command="a later launch")
    found = cells(study)
    assert list(found) == ["treenet", "child-sum", "child-sum trees=left", "binary-sum"]
    assert found["child-sum trees=left"]["model"] == "child-sum"
    assert notes(study) == ""  # one row's winner is no earlier winner of the other


def test_a_row_that_one_task_lacks_keeps_its_place(study):
    for dataset, rows in {"a": "xz", "b": "xyz"}.items():
        for place, row in enumerate(rows):
            add_row(study, row, dataset=dataset, data_hash=dataset, place=place, final_seeds=())
    assert assemble(study).rows == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("task", "metric", "expected"),
    [
        (
            CLASSES,
            "accuracy",
            {
                "accuracy": lambda t, p: 100 * metrics.accuracy_score(t, p),
                "macro-f1": lambda t, p: 100 * metrics.f1_score(t, p, average="macro"),
                "mcc": lambda t, p: 100 * metrics.matthews_corrcoef(t, p),
            },
        ),
        (
            SCORED,
            "pearson",
            {
                "pearson": lambda t, p: 100 * stats.pearsonr(t, p).statistic,
                "spearman": lambda t, p: 100 * stats.spearmanr(t, p).statistic,
                "mse": metrics.mean_squared_error,
            },
        ),
    ],
)
def test_the_metrics_are_the_libraries_on_the_stored_predictions(study, task, metric, expected):
    add_row(study, "a", task=task, metric=metric)
    runs = final_answers(study, "a")
    means = {n: np.mean([f(r.targets, r.predictions) for r in runs]) for n, f in expected.items()}
    assert cells(study)["a"]["metrics"] == pytest.approx(means)
    for name, mean in means.items():
        cell = cells(study, metric=name)["a"]
        assert (cell["metric"], cell["selected_by"]) == (name, metric)
        assert cell["interval"][0] < cell["mean"] == pytest.approx(mean)


def test_a_dominant_class_is_named_with_its_score(study):
    add_row(study, "a")
    assert "dominates" not in notes(study)
    add_row(study, "a", shares=(0.1, 0.8, 0.1))
    share = 100 * np.mean(final_answers(study, "a")[0].targets == 1)
    majority = cells(study)["a"]["majority"]
    assert (majority["label"], majority["metrics"]["accuracy"]) == ("maybe", pytest.approx(share))
    assert "one class dominates" in notes(study) and f"accuracy {share:.1f}" in notes(study)


def test_a_functions_small_losses_keep_their_digits_and_the_lowest_is_best(study):
    for row, error in {"good": 0.1, "bad": 0.4}.items():
        loss = {"score": lambda own: (1 - share_right(own)) / 1000, "stored": lambda own: None}
        add_row(study, row, error, **loss, **{**FUNCTION, "metric": "loss"}, minimize=True)
    good, found = cells(study)["good"], comparisons(study)["bad"]
    assert good["best"] and good["metrics"] == {"loss": good["mean"]}
    assert (found["verdict"], found["basis"]) == ("worse", "seeds") and found["low"] > 0
    text = shown(study)
    assert f"* {good['mean']:.6f}" in text and "loss (lower is better)" in text and "↑" in text
    assert "seeds alone" in text and "composition" not in text


@pytest.mark.parametrize(
    "stored",
    [
        lambda own: own,
        lambda own: Predictions(own.predictions == own.targets),
        lambda own: Predictions(np.array(["x", "y"])[own.predictions.astype(int)]),
    ],
    ids=["with targets", "each example's score", "answers alone"],
)
@pytest.mark.slow
def test_a_functions_predictions_bring_the_examples_into_the_test(study, stored):
    def binary(own):
        return replace(
            own, predictions=1.0 * (own.predictions > 0), targets=1.0 * (own.targets > 0)
        )

    found = {}
    for dataset, keep in {"given": stored, "whole": lambda own: own}.items():
        for row, error in {"a": 0.1, "b": 0.2}.items():
            reports = {
                "score": lambda own: share_right(binary(own)),
                "stored": lambda own, keep=keep: keep(binary(own)),
            }
            add_row(study, row, error, **reports, **FUNCTION)
        found[dataset] = comparisons(study)["b"]
    assert found["given"]["basis"] == "seeds and examples"
    widths = [own["high"] - own["low"] for own in found.values()]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


@pytest.mark.parametrize(
    "stored",
    [
        lambda own: Predictions(own.probabilities, targets=own.targets),
        lambda own: Predictions(own.probabilities[:, 0], targets=own.targets),
        lambda own: Predictions(own.predictions * np.nan, targets=own.targets),
        lambda own: Predictions(own.predictions.astype(str), targets=own.targets),
        lambda own: Predictions(own.predictions[:7], targets=own.targets),
        lambda own: Predictions(np.array(3.0)),
        lambda own: Predictions(own.targets, targets=own.predictions),  # other targets each seed
    ],
)
@pytest.mark.slow
def test_odd_predictions_leave_a_function_its_place_beside_a_built_in_model(study, stored):
    add_row(study, "child-sum", 0.1)
    add_row(study, "train", 0.5, stored=stored, function=True)
    assert comparisons(study)["train"]["significant"]
    assert "train" in render(assemble(study), "text")


def test_a_functions_class_names_count_as_the_tasks_classes(study):
    def named(own):
        return replace(own, predictions=np.array(CLASSES["labels"])[own.predictions.astype(int)])

    add_row(study, "child-sum")
    add_row(study, "train", score=share_right, stored=named, function=True)
    cell = cells(study)["train"]
    assert cell["metrics"]["accuracy"] == cell["mean"] < 1 < cell["metrics"]["macro-f1"]
    assert "the scores of train look like shares" in notes(study)


@pytest.mark.slow
def test_folds_give_the_corrected_t_interval(study):
    for row, error in {"a": 0.1, "b": 0.2}.items():
        add_row(study, row, error, folds=4, seeds=(0,), final_seeds=(100, 101))
    a, b = (np.reshape(cell["scores"], (2, 4)).mean(axis=0) for cell in cells(study).values())
    reach = stats.t.ppf(0.975, 3) * np.sqrt((1 / 4 + 1 / 3) * np.var(b - a, ddof=1))
    found = comparisons(study)["b"]
    assert [found["low"], found["high"]] == pytest.approx(
        (b - a).mean() + reach * np.array([-1, 1])
    )
    assert document(study)["complete"] and "n = 8 runs: accuracy on toy in 4 folds" in shown(study)


@pytest.mark.slow
def test_the_baseline_is_the_launchs_unless_the_reader_names_one(study):
    for row, error in {"low": 0.5, "middle": 0.3, "high": 0.1}.items():
        add_row(study, row, error, baseline="middle")
    verdicts = {row: (c["against"], c["verdict"]) for row, c in comparisons(study).items()}
    assert verdicts == {"low": ("middle", "worse"), "high": ("middle", "better")}
    assert "↓ or ↑: significantly lower or higher than middle" in shown(study, "markdown")
    assert set(comparisons(study, baseline="low")) == {"middle", "high"}
    assert comparisons(study, baseline="best")["middle"]["against"] == "high"


@pytest.mark.slow
def test_no_test_result_vanishes(study):
    add_row(study, "a", 0.1)
    first = cells(study)["a"]
    other = {**CLASSES, "source": {**CLASSES["source"], "parser": "stanza"}}
    add_row(study, "a", 0.3, data_hash="other", task=other)
    for kept_its_plan in (True, False):
        [earlier] = document(study)["earlier"]
        assert earlier["scores"] == first["scores"] != cells(study)["a"]["scores"]
        assert f"{first['mean']:.1f} ({first['std']:.1f})" in shown(study)
        assert "data data" in shown(study)
        assert (earlier["metric"] == "accuracy") == kept_its_plan
        for path in study.folder.glob("plans/replaced/*"):
            path.unlink()


def test_a_plan_tells_of_its_errors_and_findings(study):
    findings = {
        "ending": "its trials were spent",
        "trainings": 20,
        "importance": {"d": 0.7, "s": 0},
    }
    add_row(study, "a", errors=("KeyError: 'lr'",), findings=findings)
    text = shown(study)
    assert not document(study)["complete"] and "KeyError: 'lr'" in text
    assert "20.0 whole trainings" in text and "Its trials were spent." in text and "70%" not in text


@pytest.mark.slow
def test_the_reader_sets_names_order_and_style(study):
    for row in "abc":
        add_row(study, row, baseline="a")
    layout = {"order": ["c", "Ours"], "rename": {"a": "Ours"}, "style": "plus-minus", "digits": 2}
    found = cells(study, **layout)
    assert list(found) == ["c", "Ours", "b"]
    assert comparisons(study, **layout)["b"]["against"] == "Ours"
    assert f"{found['b']['mean']:.2f} ± {found['b']['std']:.2f}" in shown(study, **layout)
    table = shown(study, "latex", tables=["scores"], **layout)
    assert r"$\pm$" in table and table.count(r"\begin{table}") == 1


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"baseline": "treenett"}, "did you mean 'treenet'"),
        ({"order": ["x"]}, "no row 'x'"),
        ({"rename": {"x": "y"}}, "no row 'x'"),
        ({"rename": {"treenet": "a"}}, "two rows would be named 'a'"),
        ({"metric": "macro_f1"}, "did you mean 'macro-f1'"),
        ({"metric": "mse"}, "these tasks have accuracy, macro-f1, mcc"),
        ({"style": "bold"}, "no style 'bold'"),
        ({"digits": -1}, "from 0 to 8"),
    ],
)
@pytest.mark.slow
def test_a_wrong_choice_is_named(study, layout, cause):
    add_row(study, "a")
    add_row(study, "treenet")
    with pytest.raises(StudyError, match=cause):
        document(study, **layout)


@pytest.mark.slow
def test_several_studies_share_a_table(tmp_path):
    folders = [tmp_path / name / "study" for name in ("glove", "minilm", "f1")]
    add_row(Study(folders[0]), "a", 0.3)
    add_row(Study(folders[0]), "b", 0.3)
    add_row(Study(folders[1]), "a", 0.1, data_hash="minilm")
    add_row(Study(folders[2]), "c", metric="macro-f1")
    report = assemble(studies_in(folders))
    assert report.rows == ["a (glove/study)", "b", "a (minilm/study)", "c"]
    assert [column.name for column in report.columns] == ["toy accuracy", "toy macro-f1"]
    assert comparisons(studies_in(folders))["b"]["against"] == "a (minilm/study)"
    assert len(assemble(studies_in(folders), Layout(metric="macro-f1")).columns) == 1


def test_a_task_without_a_name_is_called_by_its_metric(study):
    add_row(study, "mlp", dataset="default", **FUNCTION | {"metric": "accuracy"})
    text = shown(study)
    assert "default" not in text and text.splitlines()[2].split() == ["model", "accuracy"]
    assert cells(study)["mlp"]["dataset"] == "default"
