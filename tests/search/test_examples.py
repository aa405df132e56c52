"""The docs' own commands: a CSV and a user's cell become a table and a usable model."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cptree
from tests.tracking.studies import winner_run
from tracking.study.folder import Study

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "own-cell.md").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newcomer")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


@pytest.fixture(scope="module")
def outputs(folder):
    script = re.search(r"```sh\n(.*?)```", PAGE, re.S)[1].replace("\\\n", " ")
    outputs = []
    for line in script.splitlines():
        command = [
            sys.executable,
            "-c",
            "from search.cli import main; main()",
            *shlex.split(line)[1:],
            *(["--seeds=1", "--final-seeds=2"] if " launch " in line else []),  # for speed
        ]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout)
    return outputs


def test_the_page_shows_the_example_file():
    parts = (ROOT / "examples" / "my_cells.py").read_text().split("\n\n\n")
    assert [part for part in parts if part not in PAGE] == []


def test_the_users_cell_stands_in_the_table_and_predicts(outputs):
    table, prediction = outputs
    for model in ("child-sum", "ChildMax"):
        assert re.search(rf"{model} .*\d+\.\d \(\d+\.\d\)", table)
    assert re.match(r"(positive|negative) \d+%", prediction)


def test_the_winner_opens_from_python_and_through_mlflow(outputs, folder):
    from mlflow import pyfunc

    study, texts = folder / "studies" / "reviews", ["The soup was cold.", "A lovely quokka."]
    expected = cptree.load(study, model="child-sum").predict(texts)
    run = winner_run(Study(study), None, "child-sum").id
    weights = (study / "finals" / run / "weights.safetensors").read_bytes()
    (logged,) = [
        path.parent
        for path in study.rglob("MLmodel")
        if next(path.parent.rglob("weights.safetensors")).read_bytes() == weights
    ]
    frame = pyfunc.load_model(str(logged)).predict(texts)
    assert frame["label"].tolist() == [prediction.label for prediction in expected]
    assert frame["p(positive)"].tolist() == [p.probabilities["positive"] for p in expected]
    with pytest.raises(cptree.InputError, match="only for"):
        cptree.load(study, model="treenet")
