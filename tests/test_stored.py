"""What a release stored still opens, and still means the same.

Each archive in `stored/` was written by the release that its name's format belongs to. Never make
one again: add another when a format changes. It holds two small CSV tasks and their cache, a study
on both, its JSON report, a checkpoint from before the last epoch of one trial, and what each winner
answered to one input. Format 1's study has every built-in model of its release. Format 2's has a
named row on other trees, an encoder and a training function. Format 3's has a function that keeps a
file and was trained again on another input, and a second study with a winner for each fold.
"""

import json
import shutil
from pathlib import Path

import pytest

import cptree
from cptree.data.prepare import prepared_with
from cptree.models.catalogue import find_model
from cptree.models.settings import Settings
from cptree.training.trainer import Trainer
from search.cli import execute
from search.models.messages import Checkpoint
from search.models.trees import migration
from tracking.study.folder import Study

RESULTS = {"format-1": 14, "format-2": 8, "format-3": 4}
UNTRACED = {"format-1": 0, "format-2": 2, "format-3": 0}  # of those, functions without inputs
ARCHIVES = sorted((Path(__file__).parent / "stored").glob("*.zip"))


@pytest.fixture(autouse=True, params=ARCHIVES, ids=lambda path: path.stem)
def unpacked(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CPTREE_CACHE", str(tmp_path / "cache"))
    return request.param.stem


def stored(name):
    return json.loads(Path(name).read_text())


def answer(capsys, *command):
    assert execute(list(command)) == 0
    return json.loads(capsys.readouterr().out)


def test_the_study_gives_the_same_report(capsys, unpacked):
    before = stored("report.json")["cells"]
    now = answer(capsys, "report", "--out=study", "--format=json")["cells"]
    assert len(before) == RESULTS[unpacked]
    for old, new in zip(before, now, strict=True):
        assert_alike(old, new)


def assert_alike(old, new):
    assert {key: new[key] for key in old} == old | {k: new[k] for k in old.keys() & {"folders"}}
    for then, now in zip(old.get("folders", ()), new["folders"], strict=False):
        assert Path(now).is_relative_to(Path.cwd()) and Path(now).name == Path(then).name


@pytest.mark.parametrize("unpacked", ARCHIVES[2:], indirect=True, ids=lambda path: path.stem)
def test_folds_kept_files_and_earlier_attempts_are_there(capsys):
    [old], [new] = (
        stored("folded.json")["cells"],
        answer(capsys, "report", "--out=folded", "--format=json")["cells"],
    )
    assert_alike(old, new)
    assert new["fold_configs"] == [{"x": 0}, {"x": 1}]
    report = answer(capsys, "report", "--out=study", "--format=json")
    assert [cell["row"] for cell in report["earlier"]] == ["kept", "kept"]
    folders = [cell["folders"][0] for cell in report["cells"] if cell["function"]]
    assert [Path(folder, "weights.txt").read_text() for folder in folders] == ["1000"] * 2


@pytest.mark.slow
def test_its_launch_would_train_no_trial_again_whose_inputs_it_knows(capsys, unpacked):
    flags = ["--config=study/study.toml", "--out=study", "--dry-run"]
    plan = answer(capsys, "launch", *flags, "--json", "--reuse")
    assert plan["cached"] == plan["trials"] == RESULTS[unpacked] and plan["hours"] == 0
    assert execute(["launch", *flags]) == 0
    words = capsys.readouterr().out
    assert words.count("did not record what they read") == UNTRACED[unpacked]
    # A trace names the version of NumPy, which will not stay as it was.
    outdated = UNTRACED[unpacked] + words.count("since the library numpy changed")
    assert f"({RESULTS[unpacked] - outdated} already" in words


def test_saved_models_answer_as_they_did():
    for case in stored("predictions.json"):
        model = cptree.load("study", dataset=case["dataset"], model=case["model"])
        [prediction] = model.predict([case["input"]])
        assert prediction.probabilities == pytest.approx(case["probabilities"], abs=1e-5)


def test_a_checkpoint_goes_on_with_its_prepared_task():
    [path] = Path("checkpoints").iterdir()
    record = Study("study").read().records[path.stem]
    task, settings = prepared_with(record.data_hash), Settings(**record.settings)
    trainer = Trainer(task, find_model(record.model), settings, record.seed)
    checkpoint = Checkpoint.from_bytes(migration.checkpoint(path.read_bytes()))
    assert [entry["validation"] for entry in checkpoint.entries] == record.curve[:-1]
    trainer.restore(checkpoint.state)
    trainer.run_epoch()
    assert trainer.finished and trainer.scores == pytest.approx(record.curve, abs=0.01)


def test_a_reported_winner_trains_again(capsys):
    flags = ["--report=report.json", "--dataset=pairs.csv", "--models=child-sum", "--test"]
    result = answer(capsys, "train", *flags, "--json")
    assert result["test"] == pytest.approx(result["reported"]["test"], abs=0.01)
