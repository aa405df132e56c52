import itertools
import json
import shutil
import statistics
from dataclasses import replace
from pathlib import Path

import pytest

from tests.tracking.studies import (
    assert_mirrored,
    copy_to_mlflow,
    give_database,
    make_plan,
    make_record,
    runs_of,
    search,
    search_models,
)
from tracking.errors import StudyError
from tracking.mirror import layout
from tracking.mirror.connection import connect
from tracking.mirror.copier import Copier, Target
from tracking.mirror.reader import MlflowStudy
from tracking.report.assembly import assemble
from tracking.report.export import as_json
from tracking.study import Study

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
    copy_to_mlflow(study, model_loader=__name__)
    return study, give_database(study)


def test_a_trial_run_has_its_params_curves_scores_and_origin(mirrored):
    study, uri = mirrored
    run = runs_of(uri, "final")[0]
    record = study.read().records[run.data.tags["trial_id"]]
    assert (
        run.info.run_name
        == f"toy {record.model} d=20 s={record.config['s']} final seed {record.seed}"
    )
    assert run.data.params.items() >= {"bs": "25", "d": "20", "seed": str(record.seed)}.items()
    assert run.data.tags.items() >= {"data_hash": "data", "code_version": "1.0+abc"}.items()
    expected = {"best_validation": record.validation, "best_epoch": 6, "test": record.test}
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
    assert found["cells"] == json.loads(as_json(assemble(study)))["cells"]


def test_a_winner_opens_as_a_model_after_its_study_has_moved(study, tmp_path):
    import mlflow

    search(study, make_plan(grid={"d": [10]}))
    copy_to_mlflow(study, model_loader=__name__)
    moved = Study(shutil.move(study.folder, tmp_path / "else where"))
    copy_to_mlflow(moved)
    [winner] = runs_of(give_database(moved), "winner")
    assert winner.info.artifact_uri.startswith(moved.folder.as_uri())
    model = mlflow.pyfunc.load_model(f"{winner.info.artifact_uri}/model")
    assert model.predict(["a sentence"]) == {"seed": moved.winner_run().seed}


def test_a_writer_that_dies_after_any_call_doubles_nothing(study, monkeypatch):
    from mlflow import MlflowClient

    search(study, make_plan(**SMALL))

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
            copy_to_mlflow(study)
    copy_to_mlflow(study)
    uri = give_database(study)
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


def test_a_run_that_another_writer_completes_meanwhile_is_kept(study):
    copy_to_mlflow(study)
    client = connect(give_database(study))
    theirs = client.create_run("1", tags={layout.KEY_TAG: "trial/theirs"}).info.run_id
    copier = Copier(study, Target())
    copier.probe()
    copier.open()
    client.set_terminated(theirs)
    list(copier.last_steps())
    assert [run.info.status for run in runs_of(give_database(study))] == ["FINISHED"]


def test_a_stopped_trial_goes_on_in_the_same_run(study):
    plan = make_plan(**SMALL)
    [config], uri = plan.configs, give_database(study)
    study.save_plan(plan)
    study.save_record(make_record(plan, config, 0, epochs=2, status="stopped"))
    study.save_record(make_record(plan, config, 1, epochs=0, status="diverged"))
    copy_to_mlflow(study)
    before = {run.info.status: run.info.run_id for run in runs_of(uri, "trial")}
    assert {*before} == {"KILLED", "FAILED"} and not runs_of(uri, "summary")
    study.save_record(longer := make_record(plan, config, 0, epochs=600))
    copy_to_mlflow(study)
    assert_mirrored(study, uri)
    run = connect(uri).get_run(before["KILLED"])
    assert (run.info.status, run.data.metrics["best_validation"]) == ("FINISHED", longer.validation)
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


def test_more_than_a_thousand_runs_are_read_whole(study):
    plan = search(study, make_plan(**SMALL))
    study.save_plan(
        replace(plan, configs={**plan.configs, **make_plan(grid={"d": range(3000)}).configs})
    )
    copy_to_mlflow(study)
    uri = give_database(study)
    client = connect(uri)
    for _ in range(1000):  # later than ours, which they push to the second page
        client.create_run("1")
    copy_to_mlflow(study)
    assert len(runs_of(uri)) == 1006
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
