"""A trial's own MLflow calls land on its run, and a search trial's test scores on none."""

import math
import shlex
import subprocess
import sys
import sysconfig

import pytest

from search.models.isolated import own_mlflow
from search.models.isolated.own_mlflow import PrivateStore
from tests.tracking.studies import assert_mirrored, copy_to_mlflow, give_database, runs_of
from tracking.mlflow import own_values
from tracking.mlflow.connection import connect
from tracking.study.own_log import OwnLog

TOP_LEVEL = """
import mlflow
from sklearn.linear_model import Ridge
mlflow.set_experiment("mine")
mlflow.sklearn.autolog(log_models=False)
mlflow.start_run()
mlflow.log_params({"source": "top", "process": os.getpid()})
"""
BODY = """
mlflow.log_params({"x": trial.config["x"], "model": "ridge", "own_seed": trial.seed})
mlflow.set_tags({"kind": "mine", "result_on_test": 0.777})
for step in trial.epochs():
    mlflow.log_metric("loss", 1 / step, step, synchronous=False)
    trial.report(validation=trial.config["x"] * step, loss=5)
mlflow.log_metrics({"epochs": 99, "test": 0.777, "odd": float("nan")})
X, y, X_test = [[0], [1], [2]], [0, 1, 3], [[0], [2], [2]]
Ridge(alpha=0.5).fit(X, y).score(X_test, y)
with mlflow.start_run(run_name="fold 1", nested=True):
    mlflow.log_metric("loss", 7)
    mlflow.log_text("0.777", "notes/scores.txt")
with mlflow.start_run(run_name="Testing", nested=True):
    mlflow.log_metric("accuracy", 0.777)
if trial.final:
    trial.report_test(0.777)
"""


def mirrored(study):
    """The client, and the runs of the search trials and of the final ones."""
    uri = give_database(study)
    copy_to_mlflow(study)
    assert_mirrored(study, uri)
    return connect(uri), runs_of(uri, "trial"), runs_of(uri, "final")


def curve(client, run, name):
    return sorted((p.step, p.value) for p in client.get_metric_history(run.info.run_id, name))


@pytest.mark.slow
def test_each_fork_logs_to_its_own_run(project, watched, monkeypatch):
    monkeypatch.setenv("MLFLOW_RUN_ID", "0" * 32)
    project.define(BODY, TOP_LEVEL)
    values = {"set": {"x": [1, 2]}, "max_epochs": 2, "final_seeds": 1, "workers": 1}
    study = project.launch(**values).study
    client, trials, [final] = mirrored(study)
    assert len(trials) == 2 and len({run.data.params["process"] for run in trials}) == 1
    for run in (*trials, final):
        params, metrics = run.data.params, run.data.metrics
        assert (params["source"], params["alpha"], params["own.model"]) == ("top", "0.5", "ridge")
        assert params["own_seed"] == params["seed"] and "own.x" not in params
        assert curve(client, run, "own.loss") == [(1, 1), (2, 0.5)]
        assert (metrics["loss"], metrics["fold_1/loss"], metrics["own.epochs"]) == (5, 7, 99)
        assert math.isnan(metrics["odd"]) and run.data.tags["own.kind"] == "mine"
    for run in trials:
        held = [*run.data.metrics, *run.data.params, *run.data.tags]
        assert not [name for name in held if "test" in name.lower()]
        assert "0.777" not in str(study.own_log(run.data.tags["trial_id"]))
        assert not client.list_artifacts(run.info.run_id, "files")
    assert {"own.test", "Testing/accuracy", "Ridge_score_X_test"} <= final.data.metrics.keys()
    assert client.list_artifacts(final.info.run_id, "files/mlflow-artifacts/fold_1/notes")
    assert list(project.outside.rglob("mlflow.db")) == [study.folder / "mlflow.db"]
    assert not list(project.outside.rglob("mlruns"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", give_database(study))
    assert project.trains(**values) == 0

    # Its trial started again, and got further.
    run, record = trials[0], study.record(trials[0].data.tags["trial_id"])
    longer = OwnLog({"source": "other"}, {}, {"loss": [(1, 5, 1), (0.5, 6, 2), (0.25, 7, 3)]})
    for _ in range(2):
        own_values.add(client, run.info.run_id, longer, record)
    assert curve(client, run, "own.loss") == [(1, 1), (2, 0.5), (3, 0.25)]


SCRIPT = """
import mlflow
print("base", mlflow.artifacts.load_text("runs:/{base}/base.txt"))
mlflow.set_tracking_uri({uri!r})
mlflow.set_experiment("mine")
with mlflow.start_run():
    mlflow.log_metrics({{"accuracy": 0.77712, "size": 12}})
mlflow.set_tracking_uri("sqlite:///mlflow.db")
with mlflow.start_run():
    mlflow.log_param("second", "run")
print("validation=50 test=77.7")
"""


@pytest.mark.slow
def test_a_command_of_another_environment_that_names_the_studys_mlflow(project, monkeypatch):
    with (study := project.search(models=None, command="true").study).writing():
        client = connect(uri := give_database(study))
    experiment = client.create_experiment("earlier", str(project.outside / "earlier"))
    client.log_text(base := client.create_run(experiment).info.run_id, "weights", "base.txt")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    other = project.outside / "other"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", other], check=True)
    site = sysconfig.get_path("purelib", "venv", {"base": other})
    project.write(f"{site}/libraries.pth", "\n".join(p for p in sys.path if "-packages" in p))
    project.write("train.py", SCRIPT.format(base=base, uri=uri))
    command = f"{shlex.quote(str(other / 'bin' / 'python'))} train.py"
    project.launch(models=None, command=command, final_seeds=1)
    _, [trial], [final] = mirrored(study)
    assert trial.data.metrics["size"] == 12 and trial.data.params["second"] == "run"
    assert "accuracy" not in trial.data.metrics and final.data.metrics["accuracy"] == 0.77712
    assert client.get_experiment_by_name("mine") is None
    assert list(project.outside.rglob("mlflow.db")) == [study.folder / "mlflow.db"]


@pytest.mark.slow
def test_a_trial_that_goes_on_keeps_what_it_had_logged(project, monkeypatch):
    monkeypatch.setenv("CPTREE_CHECKPOINT_SECONDS", "0")
    body = """
    mlflow.log_metric("size", 12)
    for epoch in trial.epochs():
        mlflow.log_metric("square", epoch**2, epoch)
        mlflow.log_text("", f"{epoch}.txt")
        if epoch == 2 and not trial.restored:
            raise RuntimeError
        trial.report(validation=epoch)
        trial.save(b"state")
    """
    project.define(body, "import mlflow")
    values = {"max_epochs": 3, "keep": "all"}
    assert project.search(**values).run().errors
    launch = project.launch(**values)
    [record] = launch.records.values()
    metrics = launch.study.own_log(record.id).metrics
    assert [value for value, _, _ in metrics["square"]] == [1, 4, 9] and len(metrics["size"]) == 1
    assert record.files == tuple(f"mlflow-artifacts/{epoch}.txt" for epoch in (1, 2, 3))


def test_a_trial_without_mlflow_neither_imports_it_nor_leaves_a_log(project):
    project.define("return int('mlflow' in sys.modules)")
    launch = project.launch()
    assert launch.cells["f"]["scores"] == [0] and not list(launch.study.folder.rglob("*mlflow*"))


def test_a_long_curve_is_thinned_and_a_line_that_was_cut_off_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(own_mlflow, "MOST_POINTS", 4)
    (metrics := tmp_path / "mlflow" / "0" / ("a" * 32) / "metrics").mkdir(parents=True)
    (metrics.parent / "meta.yaml").touch()
    (metrics / "m").write_text("".join(f"7 0.5 {step}\n" for step in range(10)) + "7 0.5 1")
    log = PrivateStore(tmp_path).log(final=False, test_scores=[])
    assert log.metrics == {"m": [(0.5, 7, step) for step in (0, 3, 6, 9)]}
