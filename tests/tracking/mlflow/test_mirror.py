import itertools
import json
import shutil
import statistics
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from tests.tracking.rows import add_scores
from tests.tracking.studies import (
    assert_mirrored,
    copy_to_mlflow,
    give_database,
    make_plan,
    make_record,
    open_copier,
    runs_of,
    search,
    search_models,
    winner_run,
)
from tracking.errors import StudyError
from tracking.mlflow import connection, internals, layout, target
from tracking.mlflow.connection import connect
from tracking.mlflow.reader import MlflowStudy
from tracking.mlflow.view import views
from tracking.report.assembly import assemble
from tracking.report.export import as_json
from tracking.study.folder import Study

pytestmark = pytest.mark.slow

SMALL = {"grid": {"d": [10]}, "final_seeds": (100,)}


class _Saved:
    def __init__(self, folder):
        self.folder = Path(folder)

    def predict(self, model_input):
        return json.loads((self.folder / "model.json").read_text())


def _load_pyfunc(data_path):
    """This module stands in for the winners' loader."""
    return _Saved(data_path)


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("mirrored"))
    search_models(study, {"child-sum": 70, "treenet": 90})
    with mock.patch("tracking.mlflow.artifacts.MODEL_LOADER", __name__):
        copy_to_mlflow(study)
    return study, give_database(study)


def test_a_trial_run_has_its_params_curves_scores_and_origin(mirrored):
    study, uri = mirrored
    run = runs_of(uri, "final")[0]
    record = study.read().records[run.data.tags["trial_id"]]
    assert (
        run.info.run_name
        == f"d=20 s={record.config['s']} final seed {record.seed} · {record.model} · toy"
    )
    assert run.data.params.items() >= {"bs": "25", "d": "20", "seed": str(record.seed)}.items()
    assert run.data.tags.items() >= {"data_hash": "data", "code_version": "1.0+abc"}.items()
    expected = {"best_validation": record.validation, "best_epoch": 5, "test": record.test}
    expected |= {"seconds": record.seconds, "composition_parameters": 1600}
    assert run.data.metrics.items() >= {**expected, "trainable_parameters": 2000}.items()
    history = connect(uri).get_metric_history(run.info.run_id, "validation")
    assert sorted((point.step, point.value) for point in history) == [*enumerate(record.curve, 1)]


def test_each_config_has_one_summary(mirrored):
    study, uri = mirrored
    summaries = runs_of(uri, "summary")
    assert len(summaries) == 8
    for run in summaries:
        config, records = run.data.tags["config_id"], study.read().records.values()
        scores = [r.validation for r in records if r.config_id == config and not r.final]
        found = [run.data.metrics[name] for name in ("validation_mean", "validation_std", "n")]
        assert found == pytest.approx([statistics.mean(scores), statistics.stdev(scores), 2])


def test_mlflow_alone_gives_the_studys_report_even_when_moved(mirrored, tmp_path):
    study, uri = mirrored
    assert_mirrored(study, uri)
    expected = as_json(assemble(study))
    shutil.copy(study.folder / "mlflow.db", tmp_path)
    shutil.copytree(study.folder / "mlflow-artifacts", tmp_path / "mlflow-artifacts")
    assert as_json(assemble(MlflowStudy(f"sqlite:///{tmp_path}/mlflow.db"))) == expected
    assert json.loads(expected)["comparisons"]


def test_the_tables_need_no_artifacts(study):
    search(study, make_plan(**SMALL))
    copy_to_mlflow(study)
    shutil.rmtree(study.folder / "mlflow-artifacts")
    found = json.loads(as_json(assemble(MlflowStudy(give_database(study)))))
    [cell], [whole] = found["cells"], json.loads(as_json(assemble(study)))["cells"]
    assert all(cell[key] == whole[key] for key in ("mean", "scores", "config", "validation"))


def test_a_winner_opens_as_a_model_after_its_study_has_moved(study, tmp_path):
    import mlflow

    search(study, make_plan(grid={"d": [10]}))
    with mock.patch("tracking.mlflow.artifacts.MODEL_LOADER", __name__):
        copy_to_mlflow(study)
    moved = Study(shutil.move(study.folder, tmp_path / "else where"))
    copy_to_mlflow(moved)
    [winner] = runs_of(give_database(moved), "winner")
    assert winner.info.artifact_uri.startswith(moved.folder.as_uri())
    model = mlflow.pyfunc.load_model(f"{winner.info.artifact_uri}/model")
    assert model.predict(["a sentence"]) == {"seed": winner_run(moved).seed}


def test_a_writer_that_dies_after_any_call_doubles_nothing(study, monkeypatch):
    from mlflow import MlflowClient

    search(study, make_plan(**SMALL))
    # With its driver's name, the file counts as any other database and is written by calls.
    uri = give_database(study).replace("sqlite:", "sqlite+pysqlite:")

    def dying(call):
        def wrapper(*arguments, **options):
            call(*arguments, **options)
            raise KeyboardInterrupt

        return wrapper

    # Each attempt dies just after the next kind of write, so every gap between two is hit.
    kinds = itertools.cycle(["create_run", "log_batch", "set_terminated"])
    for kind in itertools.islice(kinds, 18):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(MlflowClient, kind, dying(getattr(MlflowClient, kind)))
            copy_to_mlflow(study, uri=uri)
    copy_to_mlflow(study, uri=uri)
    assert_mirrored(study, uri)
    assert len(connect(uri).search_runs(["1"], run_view_type=3)) == 6  # deleted ones too
    for run in runs_of(uri, "trial"):
        assert len(connect(uri).get_metric_history(run.info.run_id, "loss")) == 6


def test_a_broken_artifact_store_holds_up_no_run_and_is_filled_later(study):
    search(study, make_plan(**SMALL))
    (study.folder / "mlflow-artifacts").touch()
    with pytest.raises(OSError, match="mlflow-artifacts"):
        copy_to_mlflow(study)
    assert_mirrored(study, give_database(study))
    (study.folder / "mlflow-artifacts").unlink()
    copy_to_mlflow(study)
    assert {"predictions.npz", "MLmodel"} <= {
        path.name for path in (study.folder / "mlflow-artifacts").rglob("*")
    }


def test_a_run_created_twice_by_a_late_request_is_removed(study):
    search(study, make_plan(**SMALL))
    copy_to_mlflow(study)
    uri = give_database(study)
    for key in runs_of(uri, "trial")[0].data.tags[layout.KEY_TAG], "trial/forgotten":
        connect(uri).create_run("1", tags={layout.KEY_TAG: key})
    copy_to_mlflow(study)
    assert_mirrored(study, uri)


def show(copier, *running):
    copier.note_running([record.id for record in running], running)
    list(copier.progress())


def curve(uri, run, name="validation"):
    points = connect(uri).get_metric_history(run.info.run_id, name)
    return [value for _, value in sorted((point.step, point.value) for point in points)]


def test_a_running_trial_grows_and_ends_in_one_run_that_no_report_counts_early(study):
    plan = make_plan(**SMALL)
    [config], uri = plan.configs, give_database(study)
    study.save_plan(plan)
    copier = open_copier(study)
    for epochs in (0, 2, 1, 3):  # the third went back to a checkpoint
        show(copier, record := make_record(plan, config, 0, epochs=epochs, status="stopped"))
    [run] = runs_of(uri, "trial")
    assert (run.info.status, curve(uri, run)) == ("RUNNING", record.curve)
    assert MlflowStudy(uri).read().records == {}
    study.save_record(record)
    copy_to_mlflow(study)
    show(copier := open_copier(study), make_record(plan, config, 0, epochs=4, status="stopped"))
    assert [run.info.status for run in runs_of(uri, "trial")] == ["RUNNING"]
    study.save_record(record := make_record(plan, config, 0))
    copier.note_records([record.id])
    list(copier.last_steps())
    assert_mirrored(study, uri)
    assert runs_of(uri, "trial")[0].info.run_id == run.info.run_id
    assert curve(uri, run) == record.curve


def test_a_trial_that_is_cut_off_goes_back_to_what_the_study_has(study):
    plan = make_plan(**SMALL)
    [config], uri = plan.configs, give_database(study)
    study.save_record(paused := make_record(plan, config, 0, epochs=2, status="stopped"))
    copier = open_copier(study)
    show(copier, *(make_record(plan, config, seed, status="stopped") for seed in (0, 1)))
    list(copier.abandon())
    assert_mirrored(study, uri)
    assert curve(uri, runs_of(uri, "trial")[0]) == paused.curve


def test_a_trial_that_starts_again_with_other_scores_keeps_none_of_the_old(study):
    plan = make_plan(**SMALL)
    [config], uri = plan.configs, give_database(study)
    show(open_copier(study), make_record(plan, config, 0, level=10, epochs=2))
    study.save_record(record := make_record(plan, config, 0))
    copy_to_mlflow(study)
    assert_mirrored(study, uri)
    assert curve(uri, runs_of(uri, "trial")[0]) == record.curve


def test_a_running_trial_of_another_study_in_the_experiment_is_left_alone(study, tmp_path):
    plan, uri = make_plan(**SMALL), give_database(study)
    show(open_copier(study, experiment="both"), make_record(plan, *plan.configs, 0))
    search(other := Study(tmp_path / "other"), make_plan(model="treenet", **SMALL))
    copy_to_mlflow(other, uri=uri, experiment="both")
    assert [run.info.status for run in runs_of(uri)].count("RUNNING") == 1


def test_a_function_may_have_any_keys_values_and_metrics(study):
    odd = {"model": ["svm"], "seed": [7], "λ=1, (a)": ["x\0" * 9000], "../k": [None], "": [1]}
    plan = make_plan(model="train", grid=odd, function=True, seeds=(0,), final_seeds=(9,))
    plan = replace(plan, winner=next(iter(plan.configs)), minimize=True, settings={}, task={})
    logged = {"train/f1": (None, 0.5), "test": (3.0, 4.0), "acc@1": (1.0,)}
    shared = {"history": [(None, 2.0), (None, 3.0)], "minimize": True, "logged": logged}
    study.save_plan(plan)
    study.save_record(make_record(plan, plan.winner, 0, parameters={}, **shared))
    study.save_record(final := make_record(plan, plan.winner, 9, True, test=2.5, **shared))
    study.append_log(final.id, b"printed")
    copy_to_mlflow(study)
    assert_mirrored(study, uri := give_database(study))
    [run], [winner] = runs_of(uri, "final"), runs_of(uri, "winner")
    params = {"model": "train", "config.model": "svm", "seed": "9", "config.seed": "7"}
    assert run.data.params.items() >= params.items() and len(run.data.params) == 8
    metrics = {"best_validation": 2.0, "test": 2.5, "logged.test": 4.0, "train/f1": 0.5}
    assert run.data.metrics.items() >= metrics.items() and "loss" not in run.data.metrics
    assert [f.path for f in connect(uri).list_artifacts(run.info.run_id)] == [f"{final.id}.log"]
    assert winner.data.metrics["test_mean"] == 2.5
    assert not connect(uri).list_artifacts(winner.info.run_id)


def test_rows_that_share_trials_have_their_own_summaries_and_winners(study):
    search(study, make_plan(row="small", **SMALL))
    search(study, make_plan(row="any", grid={"d": [10, 40]}, final_seeds=(100,)))
    copy_to_mlflow(study)
    assert_mirrored(study, uri := give_database(study))
    for kind, rows in ("summary", ["any", "any", "small"]), ("winner", ["any", "small"]):
        assert sorted(run.data.params["row"] for run in runs_of(uri, kind)) == rows


def test_mlflow_keeps_the_winner_and_the_table_of_a_study_that_is_being_widened(study):
    search(study, make_plan(**SMALL))
    study.save_plan(make_plan(grid={"d": [10, 40]}))
    copy_to_mlflow(study)
    assert_mirrored(study, uri := give_database(study))
    assert [run.data.params["d"] for run in runs_of(uri, "winner")] == ["10"]


def test_a_databricks_experiment_is_named_by_a_path(study, monkeypatch):
    search(study, make_plan(**SMALL))
    client = connect(give_database(study))
    monkeypatch.setattr(target, "connect", lambda uri: client)
    for name in None, "mine", "/Users/me/mine":
        target.Target("databricks", name).open(study)
    found = target.studies(client)
    assert {e.name for e in found} == {"/Shared/my study 100%", "/Shared/mine", "/Users/me/mine"}
    assert target.named(found, "databricks://work", "mine").name == "/Shared/mine"


def test_a_stopped_trial_goes_on_in_the_same_run(study):
    plan = make_plan(**SMALL)
    [config], uri = plan.configs, give_database(study)
    study.save_plan(plan)
    study.save_record(make_record(plan, config, 0, epochs=2, status="stopped"))
    study.save_record(make_record(plan, config, 1, epochs=0, status="diverged"))
    copy_to_mlflow(study)
    before = {run.info.status: run.info.run_id for run in runs_of(uri, "trial")}
    assert {*before} == {"FINISHED", "FAILED"} and not runs_of(uri, "summary")
    study.save_record(longer := make_record(plan, config, 0, epochs=600))
    copy_to_mlflow(study)
    assert_mirrored(study, uri)
    run = connect(uri).get_run(before["FINISHED"])
    assert (run.info.status, run.data.metrics["best_validation"]) == ("FINISHED", longer.validation)
    assert run.data.tags["outcome"] == "finished"
    assert len(connect(uri).get_metric_history(run.info.run_id, "loss")) == 600
    assert [(r.info.status, r.data.metrics["n"]) for r in runs_of(uri, "summary")] == [
        ("KILLED", 1)
    ]


def test_more_seeds_and_a_new_winner_replace_their_summaries(study):
    search(study, make_plan(**SMALL))
    copy_to_mlflow(study)
    search(study, make_plan(grid={"d": [10, 40]}, seeds=(0, 1, 2), final_seeds=(100,)))
    copy_to_mlflow(study)
    uri = give_database(study)
    assert_mirrored(study, uri)
    assert [run.data.metrics["n"] for run in runs_of(uri, "summary")] == [3, 3]
    assert [run.data.params["d"] for run in runs_of(uri, "winner")] == ["40"]


def test_runs_beyond_the_first_page_and_a_plan_beyond_one_tag_are_read_whole(study, monkeypatch):
    monkeypatch.setattr(connection, "_PAGE", 10)
    plan = search(study, make_plan(**SMALL))
    study.save_plan(
        replace(plan, configs={**plan.configs, **make_plan(grid={"d": range(3000)}).configs})
    )
    copy_to_mlflow(study)
    uri = give_database(study)
    client = connect(uri)
    for _ in range(10):  # later than ours, which they push to the second page
        client.create_run("1")
    copy_to_mlflow(study)
    assert len(runs_of(uri)) == 16
    assert MlflowStudy(uri).read() == study.read()


def test_studies_on_one_server_stay_apart_and_are_listed(tmp_path):
    first, second = Study(tmp_path / "a" / "study"), Study(tmp_path / "b" / "study")
    search(first, make_plan(**SMALL))
    search(second, make_plan(model="treenet", **SMALL))
    uri = give_database(first)
    copy_to_mlflow(first)
    copy_to_mlflow(second, uri=uri)
    name = f"study-{second.id[:6]}"
    with pytest.raises(StudyError, match=f"--study: study, {name}"):
        MlflowStudy(uri).read()
    with pytest.raises(StudyError, match="no study named 'x'"):
        MlflowStudy(uri, "x").read()
    assert MlflowStudy(uri, name).read() == second.read()
    connect(uri).delete_experiment("1")
    with pytest.raises(StudyError, match="was deleted"):
        copy_to_mlflow(first, experiment="study")
    copy_to_mlflow(first)
    assert MlflowStudy(uri, f"study-{first.id[:6]}").read() == first.read()


def test_a_database_that_cannot_be_reached_fails_without_mlflows_retries(tmp_path):
    with pytest.raises(Exception, match="unable to open database"):
        internals.reach_database(f"sqlite:///{tmp_path}/missing/mlflow.db")


def test_each_metric_has_a_view_of_its_own_configs_that_comply(study):
    sizes = {"grid": {"x": [1, 2, 3]}, "latency": lambda config: config["x"]}
    plans = [
        add_scores(study, "m", lambda c: 10 * c["x"], "a", requirements=("latency<3",), **sizes),
        add_scores(study, "m", lambda c: c["x"], "b", metric="it's mse", minimize=True, **sizes),
    ]
    copy_to_mlflow(study)
    client, found = connect(give_database(study)), []
    for view in views(plans)[:-1]:
        order = f"{view.order} {'ASC' if view.ascending else 'DESC'}"
        runs = client.search_runs(["1"], view.where, order_by=[order])
        found.append([run.data.metrics["validation_mean"] for run in runs])
    assert found == [[20, 10], [1, 2, 3]] and runs[0].data.metrics["latency_mean"] == 1
