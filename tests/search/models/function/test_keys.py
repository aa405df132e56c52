"""A function's keys are seen as it reads them."""

import pytest

from search.backend.simulated import Simulated
from tracking.report.assembly import assemble

pytestmark = pytest.mark.slow
SVM = """
    score = trial.config["C"] / 100 + trial.seed % 10 / 1000
    if trial.config["kernel"] == "rbf":
        score += {1: -1, 2: RBF, 3: -2}[trial.config["gamma"]]
    trial.final and trial.report_test(score)
    return score
"""
AXES = {"kernel": ["linear", "rbf"], "C": [1, 2], "gamma": [1, 2, 3], "unused": [1, 2]}


def test_a_baseline_that_reads_its_config_elsewhere_gets_its_axis(project):
    project.write("lib/fit.py", "def fit(t): return 80 * t.config.get('lr', 0)")
    project.define("return fit.fit(trial)", "sys.path.insert(0, 'lib')\nimport fit")
    assert project.scores(set={"lr": [0, 1, 0.5]}) == [80]


@pytest.mark.parametrize(
    ("rbf", "winner"),
    [(-3, {"kernel": "linear", "C": 2}), (1, {"kernel": "rbf", "C": 2, "gamma": 2})],
)
def test_configs_that_differ_in_unread_keys_are_one(project, rbf, winner):
    project.define(SVM, f"RBF = {rbf}")
    values = {"set": AXES, "seeds": 2, "final_seeds": 1, "workers": 1}
    launch = project.launch(**values)
    cell = launch.cells["f"]
    assert len(launch.trainings) == 2 * (2 + 6) + 1 and cell["config"] == winner
    assert (cell["configs_done"], cell["configs_planned"], cell["complete"]) == (8, 8, True)
    assert "no search trial read unused," in str(assemble(launch.study).notes)
    again = project.launch(**values | {"set": AXES | {"unused": [3], "new": [1, 2]}})
    assert not again.trainings and again.cells["f"]["config"] == winner
    assert not assemble(again.study).earlier


@pytest.mark.parametrize("workers", [1, 5])
@pytest.mark.parametrize("search", ["grid", "auto", "race", "tpe"])
def test_every_strategy_leaves_an_unread_axis_out(project, search, workers):
    body = "for k in trial.epochs():\n    trial.report(trial.config['x'] - 1 / k), trial.save(b'')"
    project.define(body)
    unused = "0.1:1" if search in ("auto", "tpe") else list(range(30))
    values = {"set": {"x": [1, 2, 3], "unused": unused}, "search": search, "max_epochs": 4}
    launch = project.launch(**values, seeds=2, workers=workers)
    assert launch.cells["f"]["config"] == {"x": 3} and launch.cells["f"]["complete"]
    assert len(launch.records) <= 6 + workers
    assert not project.launch(**values, seeds=2).trainings


@pytest.mark.parametrize("search", ["auto", "race", "tpe"])
def test_a_function_that_reads_no_key_is_one_config(project, search):
    project.define("return 1")
    launch = project.launch(set={"x": [1, 2, 3]}, search=search, seeds=2, workers=1)
    assert len(launch.trainings) == 2 and launch.cells["f"]["config"] == {}


def test_a_key_that_it_asked_for_in_vain_trains_again_once_it_is_set(project):
    project.define("return trial.config['a'] + trial.config.get('b', 0)")
    assert project.scores(set={"a": 1}) == [1] and project.scores(set={"a": 1, "b": 2}) == [3]


def test_a_key_that_only_failing_trials_read_is_still_searched(project):
    project.define("return trial.config['a'] and 1 / trial.config['b']")
    launch = project.search(set={"a": [0, 1], "b": [0, 1, 2]}, workers=1).run()
    assert launch.cells["f"]["config"] == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    "read",
    [
        "(lambda a, b: b)(**C)",
        "dict(C)['b']",
        "(C | {})['b']",
        "({} | C)['b']",
        "copy.deepcopy(C)['b']",
        "json.loads(json.dumps(C))['b']",
        "pickle.loads(pickle.dumps(C))['b']",
        "yaml.safe_load(yaml.safe_dump(C))['b']",
        "pydantic.create_model('M', b=(int, 0)).model_validate(C).b",
        "pydantic.TypeAdapter(dict[str, int]).validate_python(C)['b']",
        "exec('q.__dict__ = C') or q.b",
        "multiprocessing.get_context('fork').Process(target=lambda: q.put(C['b'])).start()"
        " or q.get()",
    ],
)
def test_every_way_to_read_a_key_counts(project, read):
    top = "import copy, json, multiprocessing, pickle, pydantic, yaml"
    project.define(f"C, q = trial.config, multiprocessing.Queue()\nreturn C['a'] + ({read})", top)
    launch = project.launch(set={"a": 0, "b": [1, 2]}, workers=1)
    assert len(launch.trainings) == 2 and launch.cells["f"]["scores"] == [2]


def test_a_rows_trials_keep_to_one_kind_of_device(project):
    def devices(gpus, **values):
        launch = project.search(**values)
        launch.backend = Simulated(3, gpus=gpus)
        return [launch.records[request.id].device for request in launch.run().trainings]

    project.define("return len(trial.device)")
    assert devices(1, seeds=4) == ["cuda"] * 4 and devices(0, seeds=4) == []
    assert [str(row) for row in project.search(seeds=5).schedule.stranded] == ["f on default"]
    assert devices(0, seeds=5, device="cpu") == ["cpu"] * 5
    assert devices(1, seeds=7) == ["cpu"] * 2


def test_code_that_uses_no_gpu_is_not_held_to_their_number(project):
    project.define("return len(trial.device) if trial.config['x'] == 9 else 1")

    def launched(*values):
        launch = project.search(set={"x": list(values)})
        launch.backend = Simulated(3, gpus=1)
        return [job.device for job in launch.run().backend.jobs], launch

    assert launched(1, 2, 3, 4)[0] == ["cuda", "cpu", "cpu", "cpu"]
    devices, launch = launched(1, 2, 3, 4, 9)
    assert devices == ["cpu", "cuda"] and launch.cells["f"]["scores"] == [len("cuda")]
    assert launched(1, 2, 3, 4, 9)[0] == []
