"""Conditions, starts, skips and requirements, from the options to the table."""

import pytest

from cptree.errors import InputError
from search.experiment import toml
from search.experiment.reading import read_spec
from search.strategies import STRATEGIES
from tests.search.planned import planned

STUDY = """
start = "optim.lr=0.5 depth=None layers=[8,8]"
require = "latency<=5"

[set]
optim.lr = "0,1e-5:1:log"

[row.net]
model = "f.py:f"
depth = ["None", 4]
layers = [[8, 8], [16]]
when = "layers:depth=None"
require = "size<9"
cpus-per-trial = 2
"""


def test_a_file_has_them_all_and_is_saved_with_them(project):
    project.define("return 1")
    spec = read_spec({}, project.write("s.toml", STUDY))
    again = read_spec({}, project.write("again.toml", toml.write(spec)))
    assert (again.axes, again.start, again.search) == (spec.axes, spec.start, "auto")
    row = planned("again.toml")["net"]
    assert (row.cpus, row.requirements) == (2, ("latency<=5", "size<9"))
    assert row.space.start(row.starts[0]).settings == {
        "optim.lr": 0.5,
        "depth": None,
        "layers": [8, 8],
    }
    assert row.space.nearest({"depth": 4}).settings.keys() == {"optim.lr", "depth"}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.slow
def test_the_winner_complies_and_makes_sense(project, strategy):
    project.define("""
        config = dict(trial.config)
        assert ("g" in config) == (config["k"] == "rbf")
        if config["x"] == 3:
            trial.skip("no three")
        trial.report(latency=config["x"])
        return config["x"] + len(config.get("g", ()))
    """)
    values = {"set": {"k": "linear,rbf", "g": "[1],[1,1]", "x": "2:4:1"}, "when": "g:k=rbf"}
    values |= {"require": "latency<=3", "start": "k=linear x=1", "search": strategy, "seeds": 2}
    launch = project.launch(**values)
    assert launch.cells["f"]["config"] == {"k": "rbf", "g": [1, 1], "x": 2}
    assert [request.config for request in launch.trainings[:2]] == [{"k": "linear", "x": 1}] * 2
    assert {r.status for r in launch.records.values() if r.settings["x"] == 3} == {"skipped"}
    assert not project.launch(**values).trainings


@pytest.mark.slow
def test_max_parameters_holds_for_a_function(project):
    project.define("trial.report_parameters(trial.config['n'])\nreturn trial.config['n']")
    assert project.scores(set={"n": [100, 5000, 100_000]}, max_parameters=5000) == [5000]
    assert not project.launch(set={"n": [100]}, max_parameters=5).schedule.searches[0].winner
    with pytest.raises(InputError, match="bound on latency, but it reports only validation, param"):
        project.launch(set={"n": [7]}, require="latency<1")


def test_each_task_has_its_own_metric_and_direction(project):
    project.define("return trial.config['x']")
    launch = project.launch(dataset="a,b", metric="a=accuracy,b=mse", set={"x": [1, 2]})
    assert [search.winner.shown["x"] for search in launch.schedule.searches] == [2, 1]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"when": "x:k=c"}, "never c"),
        ({"when": "y:k=a"}, "y is no axis"),
        ({"start": "x=1"}, "needs k too"),
        ({"start": "x=1 k=a z=2"}, "z is no axis"),
        ({"require": "latency"}, "a name and a bound"),
        ({"dataset": "a,b", "metric": "a=mse,c=mse"}, "'c', which is no task"),
        ({"dataset": "a,b", "metric": "c=mse"}, "'c', which is no task"),
        ({"gpus_per_trial": 1.5}, "a whole number, or a share"),
        ({"models": "child-sum", "dataset": "trec", "set": {"d": "[1,2]"}}, "single values"),
    ],
)
def test_a_mistake_is_named(project, values, cause):
    project.define("return 1")
    with pytest.raises(InputError, match=cause):
        planned(**{"models": "f.py:f", "set": {"x": "1,2", "k": "a,b"}} | values)
