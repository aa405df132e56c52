"""`cptree train --report`: a winner again, from its JSON alone."""

import json

import pytest

from search.cli import execute
from search.commands import train as command
from search.errors import SearchError
from search.models.trees.reporting import TreeDescriber
from tests.search.scheduling.test_driver import Launch
from tracking.report.assembly import assemble
from tracking.report.export import document


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reported")
    models = f"child-sum,{folder}/cells.py:Mean"
    study = Launch(folder, models=models, set={"optimizer": "adam", "lr": 0.02}).run().study
    report = assemble(study, describer=TreeDescriber())
    (folder / "report.json").write_text(json.dumps(document(report)))
    return folder


@pytest.fixture
def train(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def run(*flags, report="report.json"):
        code = execute(["train", f"--report={report}", *flags])
        return code, *capsys.readouterr()

    return run


def cell_of(folder, model):
    cells = json.loads((folder / "report.json").read_text())["cells"]
    return next(cell for cell in cells if cell["model"] == model)


@pytest.mark.parametrize("model", ["child-sum", "cells.py:Mean"])
@pytest.mark.slow
def test_each_final_run_comes_again(folder, train, model):
    cell = cell_of(folder, model.rpartition(":")[2])
    for run, seed in enumerate([[], ["--seed=1001"]]):
        code, out, err = train("--dataset=tiny.csv", f"--models={model}", "--test", "--json", *seed)
        result = json.loads(out)
        assert code == 0 and "Warning" not in err and "ignored" not in err
        assert result["test"] == result["reported"]["test"] == cell["scores"][run]
        assert result["best_epoch"] == cell["best_epochs"][run]
        assert result["parameters"] == cell["parameters"]


def test_flags_override_the_report_and_other_data_is_pointed_out(folder, train, tmp_path):
    other = tmp_path / "tiny.csv"
    other.write_text((folder / "tiny.csv").read_text() + "\none more row,good")
    code, out, err = train(f"--dataset={other}", "--models=child-sum", "--set=d=3")
    assert code == 0 and "d=3" in err and "the data, its trees or its vectors changed" in err
    assert f"The report has test {cell_of(folder, 'child-sum')['scores'][0]:.1f}" in out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "several winners: choose with --dataset and --models among tiny and child-sum, Mean"),
        (["--models=treenet"], "no such winner"),
        (["--recipe=paper"], "drop --recipe"),
        (["--dataset=trec", "--models=child-sum"], "no such winner"),
        (["--models=child-sum"], "give its path with --dataset"),
        (["--dataset=tiny.csv", "--models=Mean"], "give --models FILE.py:CLASS"),
    ],
)
def test_what_the_report_cannot_say_is_asked_for(train, flags, cause):
    code, _, err = train(*flags)
    assert code == 2 and cause in err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "cells.py:Mean"}, "give --models FILE.py:CLASS"),
        ({"task": {"source": {"vectors": {"kind": "file"}}}}, "name it with --vectors"),
        ({"settings": {"d": "wide"}}, "d must be a whole number"),
        ({"split": "Test"}, "split must be test or validation"),
        ({"scores": []}, "no winner yet"),
        ({"seeds": 3}, "is not what `cptree report --format json` writes"),
        ({"task": {}}, "it has no 'source'"),
    ],
)
def test_a_foreign_cell_is_refused(folder, train, tmp_path, change, cause):
    cells = [cell_of(folder, "child-sum") | change]
    (tmp_path / "r.json").write_text(json.dumps({"format": 1, "cells": cells}))
    code, _, err = train("--dataset=tiny.csv", report=tmp_path / "r.json")
    assert code == 2 and cause in err


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "cannot read"), ("a,b", "is not what"), ("[]", "is not"), ('{"format": 2}', "upgrade")],
)
def test_another_file_is_refused(train, tmp_path, text, cause):
    if text:
        (tmp_path / "r.json").write_text(text)
    code, _, err = train(report=tmp_path / "r.json")
    assert code == 2 and cause in err


@pytest.mark.slow
def test_a_gpu_is_said_not_to_repeat_a_score(train, monkeypatch):
    def stop(*_):
        raise SearchError("far enough")

    monkeypatch.setattr("cptree.devices.best_device", lambda: "cuda")
    monkeypatch.setattr(command, "_train", stop)
    assert (
        "same seed can give another score" in train("--dataset=tiny.csv", "--models=child-sum")[2]
    )
