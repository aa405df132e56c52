"""Scripts as rows, on the real driver without Ray."""

import json
import shlex
import sys
import venv
from pathlib import Path

import pytest

from cptree.errors import InputError
from search.cli import execute
from search.experiment import toml
from search.experiment.reading import read_spec
from tests.search.planned import planned

PYTHON = shlex.quote(sys.executable)
PATTERNS = {"validation_pattern": r"val acc: ([\d.]+)", "test_pattern": r"test acc: ([\d.]+)"}
SCRIPT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--x", type=int)
parser.add_argument("--seed", type=int)
args = parser.parse_args()
for epoch, score in enumerate([1, 3, 2]):
    print(f"val acc: {args.x}{score} test acc: 0.{args.x}{epoch}77")
open("best.txt", "w").write(f"{args.x} {args.seed}")
"""


def launch(project, command, **values):
    return project.search(**{"models": None, "command": command, "final_seeds": 1} | values).run()


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode()


@pytest.mark.slow
def test_a_script_in_another_environment_gives_a_table_and_no_losers_test_score(project, capfd):
    venv.create(project.outside / "env", symlinks=True)
    project.write("train.py", SCRIPT)
    command = f"{project.outside}/env/bin/python train.py --x {{x}} --seed {{seed}}"
    done = launch(project, command, set={"x": "4,5"}, **PATTERNS)
    cell = done.cells["train"]
    assert (cell["config"], cell["scores"], cell["validation"]["mean"]) == ({"x": 5}, [0.5177], 53)
    assert Path(cell["folders"][0], "best.txt").read_text() == "5 1000"
    stored = everything_in(done.study.folder) + capfd.readouterr().err  # which a worker logs
    assert "test acc: ***" in stored and "0.4177" not in stored and "0.4277" not in stored
    assert not (project.folder / "best.txt").exists()
    assert not launch(project, command, set={"x": "4,5"}, **PATTERNS).trainings
    project.write("train.py", SCRIPT.replace("[1, 3, 2]", "[3, 1, 2]"))
    assert launch(project, command, set={"x": "4,5"}, **PATTERNS).cells["train"]["scores"] == [
        0.5077
    ]


@pytest.mark.slow
def test_shell_scripts_share_a_table_with_a_function(project, monkeypatch):
    project.write("a.sh", 'echo "validation=$1 latency=2"; echo test=9; echo "test=$BONUS"')
    project.write("b.sh", 'test "$2" = "1.10; x" && test "$4" = 1e-3 && echo validation=1 test=2')
    project.define("trial.final and trial.report_test(3)\nreturn 1")
    rows = {
        "a": {"command": "sh a.sh {x}", "x": [1, 2]},
        "b": {"command": "sh b.sh {args}", "v": "1.10; x", "w": "1e-3"},
        "c": {"model": "f.py:f"},
    }
    for bonus in (7, 8):
        monkeypatch.setenv("BONUS", str(bonus))
        cells = launch(project, None, row=rows).cells
        assert [cell["scores"] for cell in cells.values()] == [[bonus], [2], [3]]


@pytest.mark.parametrize(
    ("command", "values", "cause"),
    [
        ("sh a.sh", PATTERNS, r"matches --validation-pattern.*last lines: one \| validation=1"),
        ("sh a.sh", {}, "matches `test=SCORE`.*--final-seeds 0"),
        ("no-such-program", {}, "cannot run no-such-program: no such file"),
        ("sh b.sh", {}, "cannot run b.sh"),
    ],
)
@pytest.mark.slow
def test_a_mistake_stops_the_launch_at_the_first_trial(project, command, values, cause):
    project.write("a.sh", "echo one; echo validation=1")
    search = project.search(
        models=None, command=command, final_seeds=1, seeds=3, workers=1, **values
    )
    with pytest.raises(InputError, match=cause):
        search.run()
    assert len(search.trainings) == 1


@pytest.mark.slow
def test_each_kind_of_failure_is_told_apart(project):
    cases = [
        "1) echo validation=1;;",
        "2) echo validation=nan;;",
        "3) echo 'XlaRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate 3GiB'; exit 1;;",
        "4) echo validation=9; echo 'no such layer'; exit 3;;",
        "5) echo silence;;",
    ]
    project.write("a.sh", f"case $1 in {' '.join(cases)} esac")
    done = launch(project, "sh a.sh {x}", start="x=1", set={"x": "1:5:1"}, final_seeds=0, workers=1)
    outcomes = {record.config["x"]: record.status for record in done.records.values()}
    assert outcomes == {1: "finished", 2: "diverged", 3: "out_of_memory"}
    assert len(done.errors) == 2 and "exit code 3. Its last lines: validation=9 | no" in str(
        done.errors
    )


@pytest.mark.slow
def test_max_epochs_ends_a_script_that_would_go_on(project):
    project.write("a.sh", "i=0; while :; do i=$((i+1)); echo validation=$i; echo test=-$i; done")
    cell = launch(project, "sh a.sh", max_epochs=4).cells["a"]
    assert (cell["validation"]["mean"], cell["scores"]) == (4, [-4])


@pytest.mark.parametrize(
    ("command", "values", "cause"),
    [
        ("python t.py --lr {rl}", {}, "unknown placeholder {rl}"),
        ("python t.py", {"set": {"lr": "1,2"}}, "leaves out the axis lr"),
        ("python t.py | tee log", {}, r"put its `\|` in a script"),
        ("A=1 python t.py", {}, "env A=1"),
        ("python 't.py", {}, "no closing quotation"),
        ("python t.py", {"folds": 3}, "{fold}"),
        ("python t.py", {"dataset": "a,b"}, "need {dataset}"),
        ("python t.py {dataset}", {}, "needs --dataset"),
        ("python t.py {args}", {"set": {"seed": "1,2"}}, "seed is no axis"),
        ("python t.py", {"test_pattern": "acc"}, "needs one group"),
        ("python t.py", {"validation_pattern": "("}, "no regular expression"),
        ("python t.py --bias {b}", {"set": {"b": "true,false"}}, "type=bool"),
        (None, {"models": "child-sum", **PATTERNS}, "need --command"),
    ],
)
def test_a_wrong_command_is_refused_before_any_work(project, command, values, cause):
    project.write("t.py", "parser.add_argument('--bias', default=True, type=bool)")
    with pytest.raises(InputError, match=cause):
        planned(command=command, **values)


def test_a_command_without_a_seed_is_told_so(project, capsys):
    assert execute(["launch", "--command=python t.py", "--dry-run"]) == 0
    assert "t has no {seed}" in capsys.readouterr().out


def test_a_saved_file_runs_the_same_command_in_the_same_folder(project, monkeypatch):
    values = {"command": "sh a.sh {v} {on}", "set": {"v": "1.10,2", "on": [True]}, **PATTERNS}
    [row] = planned(**values).values()
    (project.outside / "s.toml").write_text(toml.write(read_spec(values)))
    monkeypatch.chdir("/")
    [again] = planned(project.outside / "s.toml").values()
    assert again.model.project.folder == str(project.folder)
    assert again.space.grid == row.space.grid and dict(row.space.grid[0].identity)["v"] == "1.10"


def test_train_runs_a_command_by_hand(project, capsys):
    project.write("train.py", SCRIPT)
    flags = [f"--{key.replace('_', '-')}={text}" for key, text in PATTERNS.items()]
    flags += [f"--command={PYTHON} train.py {{args}} --seed {{seed}}", "--set=x=4", "--seed=7"]
    assert execute(["train", *flags, "--test", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["curve"], result["test"]) == ([41, 43, 42], 0.4177)
    assert (project.folder / "best.txt").read_text() == "4 7"


def test_rows_share_a_command_and_keep_their_own_values(project):
    rows = planned(command="sh a.sh {v}", row={"a": {"v": "3.10"}, "b": {"v": "3.1"}})
    assert [dict(row.space.grid[0].identity)["v"] for row in rows.values()] == ["3.10", "3.1"]
    [row] = planned(row={"a": {"command": "sh a.sh {model}", "model": "resnet,vgg"}}).values()
    assert row.space.axes == {"model": ("resnet", "vgg")}
    with pytest.raises(InputError, match="are one number"):
        planned(command="sh a.sh {v}", set={"v": "3.1,3.10"})
