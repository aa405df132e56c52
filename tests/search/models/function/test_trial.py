"""Users' training functions on the real driver, without Ray."""

import functools
import io
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from cptree.errors import InputError
from search.cli import execute
from search.experiment.finding import find_model
from search.models.messages import Checkpoint
from search.models.trees import migration
from search.source import CODE_ROOT
from tests.search.planned import planned
from tests.search.scheduling.test_driver import Launch, Search
from tests.search.tiny import tiny_files
from tracking.study.predictions import Predictions

CLIMB = """
from helper import top

def climb(trial):
    steps = int(trial.restored or 0)
    for epoch in trial.epochs():
        steps += 1
        assert steps == epoch
        score = top(trial.config["x"]) * (1 - 0.5**epoch) + trial.seed % 10 / 1000
        trial.report(validation=score, loss=1 / epoch, norm=2 * epoch)
        trial.save(b"%d" % steps)
    trial.report_parameters(7)
    if trial.final:
        trial.report_test(score)

def other(trial):
    return 0.1
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """`cptree train` runs a function in the tests' own process, which must stay as it was."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [*sys.argv])
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    (tmp_path / "mine.py").write_text(CLIMB)
    (tmp_path / "helper.py").write_text("def top(x):\n    return 1 - abs(x - 3) / 10")
    return tmp_path


def climb(folder, **values):
    base = {"models": "mine.py:climb", "set": {"x": "1,3,4"}, "max_epochs": 6, "seeds": 2}
    return Search(folder, **base | {"final_seeds": 2} | values)


def written(folder, body, **values):
    (folder / "one.py").write_text("def one(trial):\n" + textwrap.indent(body, "    "))
    return Search(folder, **{"models": "one.py:one", "seeds": 1, "final_seeds": 0} | values)


@pytest.mark.parametrize(("minimize", "best"), [(False, 3), (True, 1)])
def test_a_function_is_searched_and_its_winner_tested(folder, minimize, best):
    launch = climb(folder, minimize=minimize, metric="my score").run()
    [plan] = launch.study.read().plans
    assert (plan.row, plan.dataset, plan.metric) == ("climb", "default", "my score")
    assert plan.configs[plan.winner] == {"x": best}
    finals = [record for record in launch.records.values() if record.test is not None]
    assert sorted(record.seed for record in finals) == [1000, 1001]
    assert finals[0].logged == {"norm": (2, 4, 6, 8, 10, 12)}
    assert (finals[0].history[1].loss, finals[0].parameters) == (0.5, {"trainable": 7})


@pytest.mark.parametrize("search", ["race", "tpe"])
@pytest.mark.slow
def test_every_strategy_takes_it(folder, search):
    launch = climb(folder, search=search, set={"x": list(range(9))}, max_epochs=20).run()
    [plan] = launch.study.read().plans
    assert plan.configs[plan.winner] == {"x": 3}


@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.slow
def test_a_lost_worker_changes_nothing(folder, saves):
    if not saves:
        (folder / "mine.py").write_text(CLIMB.replace("trial.save", "str"))
    calm, lost = climb(folder / "calm").run(), set()

    def once(request, report):
        return (
            len(report.entries) == 4 and request.id not in lost and not lost.add(request.id) and "x"
        )

    rough = climb(folder / "rough").run(once)
    assert rough.results == calm.results
    assert sum(bool(request.checkpoint) for request in rough.trainings) == saves * len(lost)


def test_it_runs_as_it_was_when_the_launch_began(folder):
    launch = climb(folder)
    for name in ("mine.py", "helper.py"):
        (folder / name).unlink()
    assert len(launch.run().records) == 8


def test_two_functions_may_each_have_a_module_of_the_same_name(folder):
    for name, score in (("a", 1), ("b", 2)):
        (folder / name).mkdir()
        (folder / name / "train.py").write_text(f"def {name}(t):\n    import net\n    return net.x")
        (folder / name / "net.py").write_text(f"x = {score}")
    launch = Search(folder, models="a/train.py:a,b/train.py:b", final_seeds=0).run()
    assert {(r.model, r.validation) for r in launch.records.values()} == {("a", 1), ("b", 2)}


def test_a_closure_is_named_by_its_code_and_by_the_data_that_it_holds(folder):
    def make(data, scale=1):
        def closure(trial):
            return scale * data.sum() + trial.config["x"]

        return closure

    same, *others = [make(np.ones(3)), make(np.ones(4)), make(np.ones(3), 2)]
    others.append(functools.partial(make, np.ones(3)))
    names = [find_model(train).project.entry for train in (make(np.ones(3)), same, *others)]
    assert names[0] == names[1] and len(set(names)) == 4
    launch = Search(folder, models=[same], set={"x": [1, 2]}, seeds=1, final_seeds=0).run()
    assert sorted(record.validation for record in launch.records.values()) == [4, 5]


@pytest.mark.parametrize(
    ("body", "curve"),
    [
        ("import numpy\nreturn numpy.float32(0.5)", [0.5]),
        ("for k in range(3):\n    trial.report(validation=k)", [0, 1, 2]),
        ("for k in trial.epochs():\n    trial.report(k)\n    if k == 2:\n        break", [1, 2]),
        (
            "for k in trial.epochs():\n    trial.report(loss=1)\n    k % 2 or trial.report(k)",
            [2, 4],
        ),
    ],
)
def test_the_shapes_of_a_training_loop(folder, body, curve):
    [record] = written(folder, body, max_epochs=4).run().records.values()
    assert (record.status, record.curve) == ("finished", curve)


@pytest.mark.parametrize(
    ("body", "status"),
    [("return float('nan')", "diverged"), ("raise MemoryError", "out_of_memory")],
)
def test_divergence_and_lack_of_memory_are_outcomes(folder, body, status):
    assert [record.status for record in written(folder, body).run().records.values()] == [status]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("pass", "gave no score"),
        ("list(trial.epochs()), list(trial.epochs())", "one loop"),
        ("import asyncio\nraise asyncio.CancelledError", "CancelledError"),
        ("return {'a': 1}", "must be one number"),
        ("trial.report_test(1)", "for a winner's fresh runs"),
        ("trial.save('text')", "takes bytes"),
        ("import sys\nsys.exit(3)", "SystemExit: 3 (one.py, line 3)"),
        ("import json\njson.loads('')", "(one.py, line 3)"),
        ("return 1", "--final-seeds 0"),
        ("if trial.final:\n    trial.report_test(1, [1, 2], targets=[1])\nreturn 1", "shape"),
    ],
)
def test_a_mistake_in_a_function_is_named_and_not_recorded(folder, body, cause):
    launch = written(folder, body, final_seeds=1).run()
    [plan] = launch.study.read().plans
    assert cause in plan.errors[0] and "memory" not in plan.errors[0]
    assert all(record.finished and not record.final for record in launch.records.values())
    assert "Traceback" in launch.study.log_path(launch.trainings[-1].id).read_text()


def test_a_bug_in_every_config_ends_that_row_early_and_no_other(folder):
    values = {"models": "one.py:one,mine.py:other", "grid": {"one": {"x": list(range(30))}}}
    launch = written(folder, "return trial.config['y']", **values).run()
    assert "KeyError: 'y'" in launch.errors[0] and len(launch.trainings) <= 7
    assert [plan.row for plan in launch.study.read().plans if plan.winner] == ["other"]


@pytest.mark.parametrize("workers", [1, 16])
@pytest.mark.slow
def test_invalid_configs_leave_the_others_a_winner_in_every_launch(folder, workers):
    body = "assert trial.config['a'] or trial.config['b']\nreturn trial.config['c']"
    values = {"set": {"a": [0, 1], "b": [0, 1], "c": list(range(5))}, "seeds": 3}
    for _ in range(2):
        launch = written(folder, body, workers=workers, **values).run()
        [plan] = launch.study.read().plans
        assert plan.configs[plan.winner]["c"] == 4 and len(plan.errors) == 15


def test_a_final_run_keeps_its_test_score_when_its_worker_is_lost(folder):
    body = """
        for epoch in trial.epochs():
            trial.report(-epoch)
            if trial.final and epoch == 1:
                trial.report_test(5, numpy.array(["a", "b"], object), targets=["a", "a"])
            trial.save(b"state")
    """
    launch = written(folder, "import numpy" + textwrap.dedent(body), final_seeds=1, max_epochs=4)
    launch.run(lambda request, report: len(report.entries) == 3 and not request.checkpoint and "x")
    [final] = [record for record in launch.records.values() if record.final]
    assert (final.test, final.curve) == (5, [-1, -2, -3, -4]) and launch.trainings[-1].checkpoint
    assert list(Predictions.from_bytes(launch.study.predictions(final.id)).predictions) == [
        "a",
        "b",
    ]


def test_a_checkpoint_that_its_function_cannot_read_is_not_offered_again(folder):
    body = (
        "assert not trial.restored\nfor k in trial.epochs():\n    trial.report(k), trial.save(b'x')"
    )
    first = written(folder, body, max_epochs=3)
    first.run(lambda request, report: len(report.entries) == 2 and not request.checkpoint and "x")
    assert first.errors and len(written(folder, body, max_epochs=3).run().records) == 1


def test_a_function_in_a_package_trains_again_after_an_edit_to_that_package(folder):
    (folder / "pk").mkdir()
    (folder / "pk/__init__.py").touch()
    (folder / "pk/go.py").write_text(
        "from . import a\nfrom pk.b import y\ndef go(t): return a.x + y"
    )
    scores = {}
    for x, y in ((1, 10), (2, 10), (2, 20)):
        (folder / "pk/a.py").write_text(f"x = {x}")
        (folder / "pk/b.py").write_text(f"y = {y}")
        scores = Search(folder, models="pk/go.py:go", seeds=1, final_seeds=0).run().records
    assert sorted(record.validation for record in scores.values()) == [11, 12, 22]


def test_an_object_is_named_by_its_state_and_by_its_tensors_values():
    import torch

    def name(value, table=1):
        class Experiment:
            sizes = {"a": table}  # noqa: RUF012

            def __init__(self):
                self.data = torch.utils.data.TensorDataset(torch.full((3,), value))

            def train(self, trial):
                return self.data[0][0]

        return find_model(Experiment().train).project.entry

    assert name(1) == name(1) and len({name(1), name(2), name(1, 2)}) == 3


def test_values_of_different_types_are_different_configs():
    assert len(planned(models="mine.py:climb", set={"x": "1,1.0,true"})["climb"].space.grid) == 3


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def two(trial): pass", "no such class or function; it has two"),
        ("def one(): pass", "must take one argument"),
        ("def one(trial:", "cannot read .*line 1"),
        ("import absent\ndef one(trial): pass", "No module named 'absent' .one.py, line 1"),
    ],
)
def test_a_file_that_cannot_be_used_is_bad_input(folder, source, cause):
    (folder / "one.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        Search(folder, models="one.py:one").run()


def test_a_function_is_offered_every_axis_and_a_tree_model_its_own(folder):
    rows = planned(
        dataset="listops", models="child-sum,mine.py:climb", set={"x": "1,2", "d": "4,5"}
    )
    assert "x" not in rows["child-sum"].space.axes
    assert list(rows["climb"].space.axes) == ["x", "d"]


def test_a_name_may_look_like_a_path(folder):
    launch = written(folder, "return len(trial.dataset)", dataset="glue/sst2,v1.0").run()
    assert sorted(record.validation for record in launch.records.values()) == [4, 9]


def test_a_task_may_be_any_name(folder):
    launch = written(folder, "return len(trial.dataset) + bool(trial.data)", dataset="a,bb").run()
    assert {r.dataset: r.validation for r in launch.records.values()} == {"a": 1, "bb": 2}


@pytest.mark.slow
def test_a_function_shares_a_task_with_a_tree_model(folder):
    models = f"child-sum,{CODE_ROOT}/examples/ngrams.py:ngrams"
    launch = Launch(folder, models=models, set={"n": [1, 2]}, final_seeds=1).run()
    finals = [record for record in launch.records.values() if record.final]
    first, second = (Predictions.from_bytes(launch.study.predictions(r.id)) for r in finals)
    assert first.texts == second.texts and (first.targets == second.targets).all()
    assert {record.model for record in finals} == {"child-sum", "ngrams"}


def test_the_data_has_words_trees_and_vectors_and_no_test_split(folder):
    body = """
        data, flat = trial.data, lambda t: [t] if isinstance(t, str) else sum(map(flat, t), [])
        assert flat(data.train.trees[0]) == data.train.texts[0].split()
        assert [data.words[k] for k in data.train.ids[0]] == data.train.texts[0].split()
        assert len(data.vectors) == len(data.words) and data.labels == ("bad", "good")
        assert list(data.splits) == ["train", "validation"] and not hasattr(data, "test")
        return len(data.train)
    """
    launch = written(folder, textwrap.dedent(body), **tiny_files(folder)).run()
    assert not launch.errors and len(launch.records) == 1


def test_a_released_checkpoint_opens_and_a_damaged_one_is_none():
    np.savez(buffer := io.BytesIO(), history=np.array([[0.5, 70.0, 1.0, 0.1]]))
    old = Checkpoint.from_bytes(migration.checkpoint(buffer.getvalue()))
    assert (old.epoch, old.entries[0]["validation"], old.state) == (1, 70.0, buffer.getvalue())
    assert Checkpoint.from_bytes(stored := old.to_bytes()) == old
    assert Checkpoint.from_bytes(b"x" + Checkpoint(1, [], b"s").to_bytes()).state is None
    assert Checkpoint.from_bytes(stored[:-40]).state is None


def test_train_runs_one_trial_of_a_function(capsys):
    assert execute(["train", "--models=mine.py:climb", "--set=x=3", "--max-epochs=2"]) == 0
    assert capsys.readouterr().out == "validation 0.75 at epoch 2 (7 trainable parameters)\n"


@pytest.mark.slow
def test_planning_a_search_of_functions_imports_no_torch(folder):
    script = (
        "import sys; from search.cli import execute; import search.session, search.backend.tune; "
        "execute(['launch', '--models=mine.py:climb', '--dry-run']); print('torch' in sys.modules)"
    )
    environment = {"PYTHONPATH": str(CODE_ROOT)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert done.stdout.endswith(b"False\n"), done.stderr


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--metric=val_loss", 0, "the lowest val_loss wins"),
        ("--metric=bleu", 0, "the highest bleu wins"),
        ("--folds=3", 0, "split it by trial.fold"),
        ("--set=x=[1,2", 2, "bracket is not closed"),
        ("--models=mine.py", 2, "it has climb, other"),
    ],
)
def test_a_likely_slip_is_pointed_out(flags, code, words, capsys):
    assert execute(["launch", "--dry-run", "--models=mine.py:climb", flags]) == code
    assert words in "".join(capsys.readouterr())


def test_a_packages_own_file_does_not_hide_a_library(folder):
    (package := folder / "my-packages/pk").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "yaml.py").write_text("import yaml\nx = yaml.safe_load('3')")
    (package / "go.py").write_text("from . import yaml\ndef go(run): return yaml.x or run.data")
    launch = Search(folder, models=f"{package}/go.py:go", seeds=1, final_seeds=0).run()
    assert [record.validation for record in launch.records.values()] == [3]


def test_torchs_modes_pass_from_no_trial_to_the_next(folder):
    import torch

    (folder / "f.py").write_text(
        "import torch\ntorch.set_default_dtype(torch.float64)\ndef f(t):\n"
        "    x = torch.ones(1, requires_grad=True) * 2\n    torch.set_grad_enabled(False)\n"
        "    return x.requires_grad * x.element_size()"
    )
    launch = Search(folder, models="f.py:f", seeds=2, final_seeds=0).run()
    assert [record.validation for record in launch.records.values()] == [8, 8]
    assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32


def notebook(cell):
    exec(cell, variables := {"__name__": "__main__"})
    return find_model(variables["f"]).project.entry


@pytest.mark.parametrize(
    "cell",
    ["step = Step(lambda x: x * {})", "def own(x): return x * {}\nstep = [Step(Step(own))]"],
)
def test_a_notebooks_code_inside_a_librarys_object_is_part_of_a_name(cell):
    cell = f"from sklearn.preprocessing import FunctionTransformer as Step\n{cell}\n"
    first, again, other = (notebook(cell.format(k) + "def f(t): return step") for k in (1, 1, 2))
    assert first == again != other


@pytest.mark.slow
def test_a_restarted_notebook_with_other_variables_keeps_its_names():
    def name(seed):
        script = (
            f"seed = {seed}\ndef f(t): return t.seed in {{'relu', 'gelu', 'tanh', 'silu'}}\n"
            "from search.experiment.finding import find_model; print(find_model(f).project.entry)"
        )
        environment = {"PYTHONPATH": str(CODE_ROOT), "PYTHONHASHSEED": str(seed)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment)

    assert name(1) == name(2)
