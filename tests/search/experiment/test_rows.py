"""From options to the rows of a table, without data."""

import json
import re

import pytest

from cptree.errors import InputError
from search.cli import execute
from search.experiment import toml
from search.experiment.inputs import Inputs
from search.experiment.notices import notices
from search.experiment.reading import read_spec
from tests.search.planned import planned
from tests.search.tiny import tiny_files


def test_each_value_is_a_row_for_the_models_that_have_the_axis():
    models = "bag-of-words,invariant-cp,child-sum"
    rows = planned(
        dataset="trec", models=models, set={"trees": "parsed,left", "r": 5}, rows="trees"
    )
    assert list(rows) == ["bag-of-words"] + [
        f"{model} trees={trees}" for model in models.split(",")[1:] for trees in ("parsed", "left")
    ]
    assert rows["child-sum trees=left"].space.axes["trees"] == ("left",)


def test_a_row_at_the_default_has_the_trials_of_the_plain_model():
    def ids(row):
        return {row.config_id(config) for config in row.space.grid}

    split = planned(dataset="trec", models="child-sum", set={"trees": "parsed,left"}, rows="trees")
    assert ids(split["child-sum trees=parsed"]) == ids(planned(dataset="trec")["child-sum"])


def test_named_rows_keep_their_own_axes_and_survive_a_file(tmp_path):
    named = {'small & "odd"': {"model": "invariant-cp", "d": [8, 16], "max-parameters": 2000}}
    spec = read_spec({"dataset": "trec", "row": named, "set": {"d": 99, "r": "4,50", "s": 0}})
    (tmp_path / "s.toml").write_text(toml.write(spec))
    [(name, row)] = planned(tmp_path / "s.toml").items()
    assert name in named and {config.shown["r"] for config in row.space.grid} == {4}
    assert max(map(row.objective.parameters, row.space.grid)) <= 2000


def test_an_axis_that_some_models_do_not_search_is_pointed_out():
    spec = read_spec({"dataset": "trec", "search": "tpe", "set": {"lr": "1e-4:1e-2:log"}})
    [line] = notices(spec, Inputs.find(spec).rows(spec))
    assert "lr is not searched for binary-sum," in line and "treenet" not in line


def test_what_leaves_the_recipe_is_known():
    assert planned(dataset="trec")["treenet"].objective.details["overridden"] == ()
    values = {"set": {"d": 8, "dropout": 0.5, "r": 3}, "max_epochs": 2, "engine": "fast"}
    assert planned(dataset="trec", **values)["treenet"].objective.details["overridden"] == (
        "d",
        "max_epochs",
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"rows": "depth"}, "--rows depth needs values"),
        ({"rows": "d", "set": {"d": "4:9"}, "search": "tpe"}, "gives no rows"),
        ({"baseline": "child_sum"}, "did you mean child-sum"),
        ({"max_parameters": 10}, "its smallest has"),
        ({"metric": "f1"}, "macro-f1"),
        ({"search": "atuo"}, "unknown --search"),
        ({"row": {"a": {"d": 3}}}, "needs a model or a command"),
        ({"row": {"a": {"model": "treenet", "dropuot": 0}}}, "did you mean dropout"),
        ({"models": "treenet", "row": {"treenet": {"model": "treenet"}}}, "both called"),
    ],
)
def test_a_mistake_is_named(values, cause):
    with pytest.raises(InputError, match=cause):
        planned(dataset="trec", **values)


@pytest.mark.slow
def test_the_same_data_under_two_names_is_refused(tmp_path, capsys):
    values = tiny_files(tmp_path)
    (tmp_path / "twin.csv").write_text((tmp_path / "tiny.csv").read_text())
    values["dataset"] += f",{tmp_path}/twin.csv"
    assert (
        execute(["launch", f"--out={tmp_path}/s", *(f"--{k}={v}" for k, v in values.items())]) == 2
    )
    assert "tiny and twin hold the same data" in capsys.readouterr().err


@pytest.mark.slow
def test_a_dry_run_times_each_model_and_knows_what_cannot_fit(tmp_path, capsys):
    flags = [f"--{key}={value}" for key, value in tiny_files(tmp_path).items()]
    assert execute(["prepare", *flags]) == 0
    flags += [
        "--dry-run",
        "--models=child-sum,treenet",
        "--set=s=0",
        "--set=bs=25",
        "--set=lr=0.01",
    ]
    assert execute(["launch", *flags, "--set=d=8"]) == 0
    assert len(re.findall(r"1 config +\d+ s ", capsys.readouterr().out)) == 2
    assert execute(["launch", *flags, "--set=d=1000000"]) == 0
    said = capsys.readouterr().out
    assert "child-sum on tiny cannot fit" in said and "About" not in said
    assert execute(["launch", *flags, "--set=d=1000000", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["hours"] is None


def test_a_row_may_have_a_recipe_of_its_own():
    rows = planned(
        dataset="trec", models="child-sum", row={"t": {"model": "child-sum", "recipe": "tuned"}}
    )
    assert [len(row.space.grid) for row in rows.values()] == [27, 1]
