import errno
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.tracking.studies import (
    make_plan,
    make_record,
    search,
    search_models,
    winner_folder,
    winner_run,
)
from tracking.errors import StudyError
from tracking.mlflow.writer import Bookmark
from tracking.study.folder import Study
from tracking.study.live import Live


def first_record(**changes):
    plan = make_plan()
    return make_record(plan, next(iter(plan.configs)), 0, **changes)


def test_reading_a_missing_study_creates_nothing(tmp_path):
    assert Study(tmp_path / "new").read().records == {}
    assert not (tmp_path / "new").exists()
    with pytest.raises(StudyError, match="no study in"):
        Study.existing(tmp_path)


def test_a_later_launch_adds_cells_and_replaces_its_own(study):
    search_models(study, {"a/b": 70, "a_b": 70})
    wider = search(study, make_plan(model="a/b", grid={"d": [10, 20, 30], "s": [0, 50]}))
    assert [plan.model for plan in study.read().plans] == ["a/b", "a_b"]
    assert study.read().plans[0] == wider


def test_only_a_stopped_trial_keeps_its_checkpoint(study):
    record = first_record(status="stopped")
    study.save_checkpoint(record.id, b"state")
    study.save_record(record)
    assert study.checkpoint(record.id) == b"state"
    study.save_record(replace(record, status="finished"))
    assert study.checkpoint(record.id) is None
    assert study.read().records[record.id].finished


@pytest.mark.parametrize("left", [b"", b'{"format": 1, "id', b"[]", b'{"format": 1}', b"\xff\0"])
def test_a_damaged_record_is_named_and_the_others_are_intact(study, left):
    search(study, make_plan())
    before = study.read().records
    path = next((study.folder / "trials").iterdir())
    path.write_bytes(left)
    after = study.read()
    assert after.records == {id_: record for id_, record in before.items() if id_ != path.stem}
    assert len(after.damaged) == 1 and str(path) in after.damaged[0]
    study.save_record(before[path.stem])
    assert study.read().damaged == ()


def test_a_full_disk_keeps_what_was_there(study, monkeypatch):
    record = first_record(status="stopped")
    study.save_record(record)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StudyError, match="the disk is full") as failure:
        study.save_record(replace(record, status="finished"))
    assert failure.value.exit_code == 1
    assert study.read().records == {record.id: record}
    assert len(list((study.folder / "trials").iterdir())) == 1


@pytest.mark.slow
def test_a_busy_study_names_its_launch_and_is_freed_by_a_kill(study):
    script = (
        "import sys; from tracking.study.folder import Study\n"
        "with Study(sys.argv[1]).writing(): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, study.folder], **pipes) as launch:
        launch.stdout.readline()
        assert str(launch.pid) in study.running_launch()
        with pytest.raises(StudyError, match=f"busy .*process {launch.pid}"), study.writing():
            pass
        launch.kill()
    assert study.running_launch() is None
    with study.writing():
        assert str(os.getpid()) in study.running_launch()


@pytest.mark.parametrize("name", ["file", "file/study"])
def test_an_unwritable_folder_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(StudyError, match="cannot write"), Study(tmp_path / name).writing():
        pass


def test_a_newer_study_is_neither_read_nor_written(study):
    (study.folder / "study.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StudyError, match="upgrade"):
        study.read()
    with pytest.raises(StudyError, match="upgrade"), study.writing():
        pass


def test_the_winner_is_the_best_model_unless_one_is_named(study):
    search_models(study, {"weak": 60, "strong": 80})
    assert winner_run(study).model == "strong"
    run = winner_run(study, "toy", "weak")
    assert json.loads((winner_folder(study, model="weak") / "model.json").read_text()) == {
        "seed": run.seed
    }
    study.update_winners(study.read().records)
    index = json.loads((study.folder / "winners.json").read_text())["tasks"]["toy"]
    assert (index["best"], index["models"]["weak"]) == ("strong", f"finals/{run.id}")
    with pytest.raises(StudyError, match="it has strong, weak"):
        winner_run(study, model="other")
    search(study, make_plan("second", data_hash="second", final_seeds=()))
    with pytest.raises(StudyError, match="several tasks"):
        winner_run(study)
    with pytest.raises(StudyError, match="--final-seeds"):
        winner_run(study, "second")


def test_a_users_own_config_file_is_never_replaced(tmp_path):
    (tmp_path / "study.toml").write_text("# mine")
    with pytest.raises(StudyError, match=r"replace its study\.toml"), Study(tmp_path).writing():
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["study.toml"]


def test_a_study_that_lost_its_description_is_still_written(study):
    search(study, make_plan())
    study.save_config("")
    (study.folder / "study.json").unlink()
    with study.writing():
        assert study.read().records


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("plans", "configs", None),
        ("plans", "seeds", "01"),
        ("plans", "task", {"source": None}),
        ("plans", "findings", {"trainings": [1]}),
        ("plans", "winner", "unknown"),
        ("plans", "format", None),
        ("trials", "history", [[1.0]]),
        ("trials", "history", [[1.0, None]]),
        ("trials", "status", "done"),
        ("trials", "test", "high"),
        ("trials", "settings", []),
    ],
)
def test_json_of_the_wrong_shape_is_named_and_left_out(study, kind, key, value):
    search(study, make_plan())
    path = next((study.folder / kind).glob("*.json"))
    path.write_text(json.dumps({**json.loads(path.read_text()), key: value}))
    [line] = study.read().damaged
    assert str(path) in line


@pytest.mark.parametrize("name", ["launch.json", "live.json", "mlflow.json"])
@pytest.mark.parametrize("text", ["null", "[]", '{"format": 1, "pid": [], "uri": 3, "live": 3}'])
def test_a_damaged_note_of_a_launch_counts_as_none(study, name, text):
    with study.writing():
        (study.folder / name).write_text(text)
        assert (study.live(), Bookmark.of(study)) == (None, Bookmark())


def test_a_launch_follows_its_folder_when_that_is_moved(study, tmp_path):
    old, new, record = study.folder, tmp_path / "moved", first_record()
    with study.writing():
        old.rename(new)
        study.save_record(record)
        study.append_log(record.id, b"printed")
        assert Study(new).running_launch()
    assert not old.exists() and Study(new).running_launch() is None
    assert Study(new).record(record.id) == record
    assert study.log_path(record.id).read_bytes() == b"printed"


def test_a_launch_ends_when_its_folder_is_gone_and_makes_no_second_one(study):
    with study.writing(), pytest.raises(StudyError, match="deleted, or moved to another disk"):
        shutil.rmtree(study.folder)
        study.save_record(first_record())
    assert not study.folder.exists()


def test_a_launch_that_is_refused_leaves_no_new_study_and_spares_an_old_one(study, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "data.csv").touch()
    before = {*tmp_path.rglob("*")}
    for folder in tmp_path / "new" / "study", tmp_path / "mine", study.folder:
        with pytest.raises(KeyError), Study(folder).writing() as refused:
            refused.save_live(Live("loading the models", 0.0))
            raise KeyError
    assert {*tmp_path.rglob("*")} == before
    with pytest.raises(KeyError), Study(tmp_path / "begun").writing() as begun:
        begun.save_plan(make_plan())
        raise KeyError
    assert begun.exists
