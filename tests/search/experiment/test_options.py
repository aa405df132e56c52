"""Flags, study.toml and keywords, up to the plan."""

import json

import pytest

from cptree.errors import InputError
from cptree.models.settings import KEYS
from search.backend import runtime
from search.cli import execute
from search.commands import launch
from search.errors import SearchError
from search.experiment import toml
from search.experiment.reading import read_spec
from search.source import CODE_ROOT
from search.spec.options import parse_duration, show_duration
from tests.search.planned import planned

STUDY = """
dataset = "sick-e"
models = ["child-sum", "invariant-cp"]
seeds = 2
final-seeds = 0

[set]
bs = 25
d = [100, 200]

[grid.invariant-cp]
d = [50]
r = [10, 20, 30]
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dry_run(capsys, flags):
    assert execute(["launch", "--dry-run", "--json", *flags.split()]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.slow
def test_table_1_is_planned_without_data(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("CPTREE_CACHE", str(tmp_path / "cache"))
    plan = dry_run(capsys, "--dataset all")
    assert (plan["configs"], plan["trials"], plan["cached"]) == (1215, 3645, 0)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_each_task_has_the_papers_settings():
    def first(dataset, model):
        return planned(dataset=dataset, models=model)[model].space.grid[0].settings

    sst, sick, trec = (first(name, "child-sum") for name in ("sst2", "sick-r", "trec"))
    assert [(s["dropout"], s["tune_vectors"]) for s in (sst, sick, trec)] == [
        (0.5, True),
        (0.0, False),
        (0.5, False),
    ]
    assert [first(name, "treenet")["optimizer"] for name in ("sst5", "sick-e", "trec")] == [
        "adadelta",
        "adam",
        "adam",
    ]


def test_set_replaces_an_axis_only_where_it_is_read():
    rows = planned(dataset="trec", set={"r": 50, "lr": [0.1, 0.2], "dropout": "0,0.5"})
    assert [len(row.space.grid) for row in rows.values()] == [54, 54, 54, 54, 36]
    assert list(rows["child-sum"].space.axes) == ["bs", "d", "s", "dropout"]


def test_an_axis_that_is_set_twice_is_pointed_out(capsys):
    assert (
        execute(["launch", "--dataset", "trec", "--set", "d=8", "--set", "d=16", "--dry-run"]) == 0
    )
    output = capsys.readouterr()
    assert "--set d stands twice" in output.err and "d=16 " in output.out + output.err


def test_the_plan_shows_what_a_grid_fixes(capsys):
    assert execute(["launch", "--dataset", "trec", "--models", "treenet", "--dry-run"]) == 0
    output = capsys.readouterr()
    assert "0.008 dropout=0.5 optimizer=adam" in output.out + output.err


def test_a_ray_that_does_not_start_gets_one_line(monkeypatch):
    def time_out(**_):
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr(runtime, "_init", time_out)
    with pytest.raises(SearchError, match=r"did not start.*timed out"):
        runtime.connected("local", 1, 0).__enter__()


def test_final_seeds_are_never_search_seeds():
    row = planned(dataset="trec", seeds=1000)["treenet"]
    assert len(row.final_seeds) == 5 and not set(row.final_seeds) & set(row.seeds)


def test_a_file_has_a_grid_for_each_model_and_flags_override_it(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(STUDY)
    assert dry_run(capsys, "--config study.toml")["trials"] == 2 * (2 * 3 + 3 * 3)
    assert dry_run(capsys, "--seeds 1 --set d=1,2,3,4 --config study.toml")["trials"] == 12 + 36
    assert dry_run(capsys, "--config study.toml --models treenet")["configs"] == 3 * 2 * 3
    rows = planned("study.toml", seeds=4, set={"r": 7})
    assert len(rows["child-sum"].seeds) == 4 and not rows["child-sum"].final_seeds
    assert rows["invariant-cp"].space.axes == {
        "bs": (25,),
        "d": (50,),
        "r": (7,),
        "s": (50, 100, 200),
    }


def test_a_saved_file_gives_the_same_options_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / 'my "odd", dätä.csv').touch()
    values = {
        "dataset": 'my "odd", dätä.csv',
        "models": "treenet,cells.py:Mine",
        "set": {"lr": "1e-4:1e-2:log", "tune_vectors": [True, False], "weight_decay": 1e-9},
        "grid": {"Mine": {"d": [3, 4]}},
        "search": "tpe",
        "budget": "1h30m",
        "final_seeds": 0,
        "tracking_uri": "postgresql://user:secret@localhost/db",
    }
    options = read_spec(values)
    (tmp_path / "saved.toml").write_text(text := toml.write(options), "utf-8")
    monkeypatch.chdir("/")
    again = read_spec({}, tmp_path / "saved.toml")
    assert "secret" not in text and toml.write(again) == text
    assert again.dataset == str(tmp_path / values["dataset"])
    assert again.models == ("treenet", f"{tmp_path}/cells.py:Mine")
    for name in ("axes", "grids", "search", "budget", "final_seeds"):
        assert getattr(again, name) == getattr(options, name)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("launch --dataset trek", "unknown task 'trek'"),
        ("launch --dataset trec --models child_sum", "unknown model 'child_sum'"),
        ("launch --dataset trec --set depth=3", "unknown setting 'depth'"),
        ("launch --dataset trec --set d", "KEY=VALUE"),
        ("launch --dataset trec --set d=0", "d must be"),
        ("launch --dataset trec --set d=10:20 --search grid", "needs --search tpe"),
        ("launch --dataset trec --samples 5", "--samples needs"),
        ("launch --dataset trec --budget 20", "such as 90s"),
        ("launch --dataset trec --seeds 0", "--seeds"),
        ("launch --dataset trec --sedes 2", "--seeds"),
        ("launch --dataset listops --out taken/study", "taken"),
        ("launch --config missing.toml", "missing.toml"),
        ("launch", "--dataset is needed"),
        ("train --dataset trec --set d=1,2", "one value for d"),
        ("train --dataset all", "one task"),
        ("lunch", "'lunch'. Did you mean launch?"),
        ("launch --dataset trec --models child-sum treenet", "with commas"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(line, cause, capsys, tmp_path):
    (tmp_path / "taken").touch()
    assert execute(line.split()) == 2
    output = capsys.readouterr()
    assert not output.out and output.err.count("\n") == 1 and cause in output.err
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seeds = ", "not valid TOML"),
        ("seed = 3", "did you mean seeds"),
        ("seeds = 2.5", "seeds"),
        ("d = 8", "belongs under `set`"),
        ("format = 2", "upgrade"),
        ("set = 3", "must be a table"),
        ("[grid.treenet]\nwidth = 3", "grid.treenet: unknown setting 'width'"),
        ("[grid.tree-net]\nd = 3", "'tree-net' names no model"),
    ],
)
def test_a_bad_file_is_refused(text, cause, tmp_path):
    (tmp_path / "study.toml").write_text(f'dataset = "trec"\n{text}')
    with pytest.raises(InputError, match=cause):
        planned("study.toml")


@pytest.mark.parametrize(("text", "seconds"), [("45s", 45), ("1m30s", 90), ("2h5m", 7500)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds and show_duration(seconds) == text


def test_the_manuals_file_works_and_the_manual_names_every_option(tmp_path):
    manual = (CODE_ROOT / "docs" / "configuration.md").read_text("utf-8")
    (tmp_path / "study.toml").write_text(manual.split("```toml")[1].split("```")[0])
    (tmp_path / "examples").symlink_to(CODE_ROOT / "examples")
    assert {name: len(d.space.grid) for name, d in planned("study.toml").items()} == {
        "mlp": 4,
        "linear": 2,
        "small mlp": 6,
    }
    manual += (CODE_ROOT / "docs" / "trees.md").read_text("utf-8")
    flags = [param.opts[0] for param in launch.command.params if "column" not in param.name]
    assert [name for name in (*flags, *KEYS) if f"`{name}" not in manual] == []


def test_the_grid_flag_overrides_a_file_that_counts_samples(tmp_path, capsys):
    (tmp_path / "s.toml").write_text('dataset = "trec"\nsearch = "tpe"\nsamples = 3\n')
    assert execute(["launch", "--config", "s.toml", "--search", "grid", "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["configs"] == 243


@pytest.mark.parametrize(
    ("flags", "work"),
    [("--budget=1h", "as many trainings as fit"), ("--budget=1h --trials=9", "at most 9 whole")],
)
def test_autos_plan_names_a_cap_only_if_there_is_one(capsys, flags, work):
    search = f"--dataset=trec --models=treenet --search=auto {flags}"
    assert execute(["launch", "--dry-run", *search.split()]) == 0
    assert f"Plan (auto): {work}" in "".join(capsys.readouterr())
