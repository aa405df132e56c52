"""Ordinary functions on which a careless search would print a wrong table."""

import pytest

from cptree.errors import InputError
from search.experiment.reading import read_spec
from tracking import wording
from tracking.report import export
from tracking.report.assembly import assemble
from tracking.statistics.direction import means_loss


@pytest.mark.parametrize("axis", ["0.999:0.9999", "0.999:0.9999:log", "1000.0:1001.0"])
@pytest.mark.parametrize(
    "search", [{"search": "tpe", "samples": 8}, {"search": "auto", "trials": 8}]
)
@pytest.mark.slow
def test_a_narrow_range_keeps_its_inner_values(project, axis, search):
    project.define("return trial.config['beta']")
    records = project.launch(set={"beta": axis}, **search).records.values()
    low, high = map(float, axis.split(":")[:2])
    shown = {wording.axes(record.config) for record in records}
    assert len(shown) == len(records) == 8
    assert all(low <= record.config["beta"] <= high for record in records)


def test_a_name_says_whether_lower_is_better():
    losses = "val_mse MSE brier mape valLoss RMSE eval/wer logloss cross-entropy top1_error f1_loss"
    losses += " brier_score negative_log_likelihood ValMAE perplexity sMAPE"
    gains = "score accuracy macro-f1 mcc pearson spearman r2 bleu neg_mean_squared_error 1-error"
    gains += " -loss brier_skill_score d2_log_loss_score error_recall lossless power log_likelihood"
    assert [name for name in losses.split() if not means_loss(name)] == []
    assert [name for name in gains.split() if means_loss(name)] == []


@pytest.mark.parametrize(("flags", "best"), [({}, 2), ({"maximize": True}, 7)])
def test_the_lowest_loss_wins_unless_the_user_says_otherwise(project, flags, best):
    project.define("return trial.config['x']")
    assert project.scores(set={"x": "7,2,4"}, metric="dev_RMSE", **flags) == [best]


def test_a_direction_on_the_command_line_overrules_the_files(project):
    file = project.write("study.toml", "minimize = true")
    spec = read_spec({"maximize": True}, file)
    assert (spec.minimize, spec.maximize) == (False, True)
    with pytest.raises(InputError, match="contradict"):
        read_spec({"maximize": True, "minimize": True})


def table(project, tests, **values):
    """The report on a function for each row, whose test score is that expression of `t`."""
    code = "def {}(t):\n    if t.final:\n        t.report_test({})\n    return 1\n"
    project.write("rows.py", "".join(code.format(*row) for row in tests.items()))
    models = [f"rows.py:{row}" for row in tests]
    launch = project.search(models=models, **{"final_seeds": 3} | values).run()
    return export.document(assemble(launch.study))


def test_rows_that_ignore_their_seed_get_no_verdict(project):
    found = table(
        project, {"a": "0.81", "b": "0.8101 + 1e-12 * t.seed", "c": "0.5 + t.seed % 3 / 99"}
    )
    assert [(c["row"], c["verdict"]) for c in found["comparisons"]] == [("c", "worse")]
    assert [cell["interval"] is None for cell in found["cells"]] == [True, True, False]
    assert "the seeds changed nothing for a, b:" in str(found["notes"])
    assert "no verdict on a against b" in str(found["notes"])


@pytest.mark.parametrize(
    ("score", "note"),
    [("t.seed % 3", "the folds changed nothing for a, b:"), ("t.fold", "the gap never varies")],
)
def test_folds_that_show_no_noise_give_no_verdict(project, score, note):
    found = table(project, {"a": f"60 + {score}", "b": f"60.1 + {score}"}, folds=3, final_seeds=2)
    assert found["comparisons"] == [] and note in str(found["notes"])


@pytest.mark.parametrize("failure", ["float('nan')", "1 / 0"])
def test_a_row_is_not_judged_by_the_runs_that_survived(project, failure):
    tests = {"low": "10 + t.seed % 4", "high": "40 + t.seed % 4"}
    tests["lucky"] = f"90 + t.seed % 4 if t.seed % 2 else {failure}"
    found = table(project, tests, final_seeds=4)
    assert [cell["best"] for cell in found["cells"]] == [False, True, False]
    assert [(c["row"], c["against"]) for c in found["comparisons"]] == [("low", "high")]
    assert (found["cells"][2]["n"], found["cells"][2]["interval"]) == (2, None)
    assert "2 of 4 final runs finished, so their mean is neither ranked" in str(found["notes"])
