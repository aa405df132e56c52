"""What ordinary scripts do besides printing one score for each epoch."""

import sys

import pytest

from search.models.command.scores import Patterns
from search.models.command.script import Script
from search.models.command.template import Template, switched
from search.models.command.terminal import Terminal
from search.models.messages import Request
from search.models.trial import Trial
from tests.search.models.command.test_command import launch
from tests.search.planned import planned

ACC = Patterns(r"val acc: ([\d.]+)", r"(?i)test acc: ([\d.]+)")
LOOSE = Patterns(r"acc: ([\d.]+)")


@pytest.fixture
def run(tmp_path):
    def running(output, patterns=ACC, after="", command="sh a.sh", **fields):
        (tmp_path / "out").write_text(output.replace("; ", "\n") + "\n")
        (tmp_path / "a.sh").write_text(f"cat out\n{after}")
        trial = Trial(Request("id", "task", {}, **fields))
        trial._run(Script("a", Template.of(command), patterns, {}, str(tmp_path)).load(None))
        return trial._poll()

    return running


def spelt(short):
    """v1 is a validation score, b1 one that is called the best, and t1 a test score."""
    for letter, label in {"v": "V", "t": "T", "b": "B"}.items():
        short = short.replace(letter, label)
    return short.replace("V", "val acc: ").replace("T", "test acc: ").replace("B", "best val acc: ")


@pytest.mark.parametrize(
    ("output", "curve", "test"),
    [
        ("v1 t11; v3 t13; v2 t12; b3", [1, 3, 2], 13),
        ("v1; b1; t11; v3; b3; t13; v2; t12", [1, 3, 2], 13),
        ("v0; v3 t13; v2 t12", [0, 3, 2], 13),
        ("t10; v3 t13; v2 t12", [3, 2], 13),
        ("v3; t13; v2; t12; t12", [3, 2], 13),
        ("t11; v1; t13; v3; t12; v2", [1, 3, 2], 13),
        ("v3; v2; t10; t13", [3, 2], 13),
        ("v1; t11; v3; t13; v2", [1, 3, 2], 13),
        ("b1; b3; b3; t13", [1, 3, 3], 13),
        ("b-inf; v1; v1; t11", [1, 1], 11),
    ],
)
def test_the_test_score_is_that_of_the_best_epoch(run, output, curve, test):
    report = run(spelt(output), final=True)
    assert ([entry["validation"] for entry in report.entries], report.test) == (curve, test)


@pytest.mark.parametrize(
    ("output", "command", "test"),
    [
        ("t10; v1; v2; v3; t13", "sh a.sh", 13),
        ("v0 t10; v1; v2; t12", "sh a.sh", 12),
        ("v2 t12; v1 t11; v3 t13", "sh a.sh", 12),
        ("t12; v2; t11; v1; t13; v3", "sh a.sh", 12),
        ("v0 t10; v1 t11; v2 t12", "sh a.sh {max_epochs}", 12),
    ],
)
def test_max_epochs_never_leaves_a_final_run_with_an_early_test_score(run, output, command, test):
    assert run(spelt(output), command=command, final=True, held=True, max_epochs=2).test == test


@pytest.mark.parametrize(
    ("output", "patterns"),
    [
        ("9/9 - 1s 2ms/step - accuracy: 0.8765 - loss: 0.4321; Test acc: 87.65%", ACC),
        ("Test results:;   f1  0.4321; test acc: 0.8765; macro avg 0.4321", ACC),
        ("test acc: 0.8765; Done training, with 0.87650", ACC),
        ("test acc: 0.8765; test f1 at the best val epoch: 0.4321; valueTestF1 0.4321", ACC),
        ("test acc: 0.8765; f1=0.4321", ACC),
        ('Test results; {"f1": 0.4321}', ACC),
        ("heldout=0.8765", Patterns(ACC.validation, r"heldout=([\d.]+)")),
        ("val acc: 0.5; test=0.8765 f1=0.4321", Patterns(ACC.validation)),
        ('{"split": "test", "acc": 0.8765}', Patterns(ACC.validation, r'"acc": ([\d.]+)')),
        ("held out: 0.8765", Patterns(ACC.validation, r"held.*(\d+)")),
    ],
)
def test_a_search_trial_keeps_no_test_score(run, capsys, output, patterns):
    report = run(f"epoch 1 loss 0.25; val acc: 0.5; {output}; epoch 2 loss 0.125", patterns)
    log = capsys.readouterr().out
    assert report.status == "finished" and all(x in log for x in ("0.25", "0.5", "0.125"))
    kept = log + repr([{**entry, "seconds": 0} for entry in report.entries])
    assert not any(digits in kept for digits in ("876", "87.65", "4321"))


def test_a_cost_beside_the_test_score_is_kept(run):
    assert run("validation=1; test=2 latency=3", Patterns()).logged == {"latency": (3,)}


@pytest.mark.parametrize(
    ("output", "patterns", "cause"),
    [
        ("Fold 1/5; val acc: 0.5; Fold 2/5; val acc: 0.9", ACC, "several folds"),
        ("Run: 01, val acc: 0.5; Run: 02, val acc: 0.9", ACC, "several runs"),
        ("val acc: 0.5; test acc: 0.9", LOOSE, "matches the test score too"),
        ("train acc: 0.9 val acc: 0.5", LOOSE, "matches the train score too"),
        ("fold 1: 0.4; fold 2: 0.6; mean val acc: 0.5", ACC, ""),
        ("seed 1 test acc: 0.4; seed 1 test acc: 0.6", LOOSE, ""),
    ],
)
def test_scores_that_are_no_epochs_of_one_training_are_refused(run, output, patterns, cause):
    report = run(output, patterns)
    assert report.status == ("refused" if cause else "finished") and cause in report.error


@pytest.mark.parametrize(
    ("pattern", "line", "score"),
    [
        (r"val.*([\d.]+)", "val acc 0.91", 0.91),
        (r"val.*?([\d.]+)", "val reward: -3.5", -3.5),
        (r"val-([\d.]+)", "saved val-0.5.pt", 0.5),
        (r"val:(\s*\S+)", "val:  -1e-3", -0.001),
        (r"val: ([\d,.]+)", "val: 1,234.5, done", 1234.5),
        (r"val: ([\d,.]+)", "val: 0,912", 0.912),
    ],
)
def test_a_number_is_read_whole(pattern, line, score):
    assert Patterns(pattern).scores(line) == {"validation": score}


@pytest.mark.parametrize(
    ("output", "after", "status"),
    [
        ("Traceback (most recent call last):; KeyError: 3", "", "crashed"),
        ("Traceback (most recent call last):; MemoryError", "", "out_of_memory"),
        ("Exception ignored in: f; Traceback (most recent call last):; OSError", "", "finished"),
        ("Traceback (most recent call last):; OSError; val acc: 2", "", "finished"),
        ("Killed", "exit 137", "lost"),
    ],
)
def test_a_wrapper_does_not_hide_how_its_program_ended(run, output, after, status):
    assert run(f"val acc: 1; {output}", after=after).status == status


@pytest.mark.slow
def test_a_child_that_prints_for_ever_does_not_hold_up_the_trial(run):
    after = "while echo still here; do sleep 0.05; done &"
    assert run("val acc: 1", after=after).status == "finished"


def test_rich_breaks_no_line_before_a_score():
    line = "word " * 14 + "test acc: 0.5"
    terminal = Terminal([sys.executable, "-c", f"import rich; rich.print({line!r})"])
    assert next(terminal.lines()).text == line
    terminal.close()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run {k} {g} {k}", ["run", "1", "", "1"]),
        ("run {k} {g}", ["run", "1"]),
        ("run --out runs/{k}_{g} -x", ["run", "--out", "runs/1_", "-x"]),
        ("run +svm.g={g} -g{g} --sizes {k} {g} -x", ["run", "--sizes", "1", "-x"]),
        ("run ~/data", ["run", "/home/me/data"]),
    ],
)
def test_the_other_words_keep_their_meaning(command, words, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    assert Template.of(command).filled({"k": "1"}.get, dict) == words


def test_a_flag_without_a_value_can_be_searched(project):
    flags = "add('--n', type=int)\nadd('-a', '--bn', action='store_true')\nadd('--x', is_flag=True)"
    project.write("t.py", flags)
    [row] = planned(command="python t.py {args}").values()
    words = ["--n", "True", "--bn", "True", "--x", "false"]
    assert switched(words, row.model._script.switches) == ["--n", "True", "--bn"]


def test_a_count_may_have_commas():
    assert Patterns().scores("parameters=1,234,567,width=8") == {"parameters": 1234567, "width": 8}


@pytest.mark.parametrize(
    ("validation", "test", "options", "minimize", "negated"),
    [
        (r"val_loss: (\S+)", r"test: (\S+)", {}, True, False),
        (r"Val [Ll]oss\s*=\s*(\S+)", None, {}, True, False),
        (r"loss \S+ val: (\S+)", None, {}, False, False),
        (r"val: (\S+)", r"(?i)test RMSE.*?(?P<x>\S+)", {}, True, False),
        (r"val loss (\S+)", r"test loss \S+ bleu (\S+)", {}, False, True),
        (r"val acc (\S+)", r"test error (\S+)", {}, True, True),
        (r"val score (\S+)", None, {"metric": "mse"}, True, False),
        (r"val loss (\S+)", r"test loss (\S+)", {"maximize": True}, False, False),
    ],
)
def test_the_patterns_say_whether_lower_is_better(
    project, validation, test, options, minimize, negated
):
    patterns = {"validation_pattern": validation, "test_pattern": test}
    [row] = planned(command="sh a.sh {seed}", **patterns, **options).values()
    assert row.objective.minimize == minimize
    assert any("negated" in notice for notice in row.objective.notices) == negated


@pytest.mark.slow
def test_the_lowest_loss_wins_a_table_of_accuracies(project):
    project.write("a.sh", "for e in 2 1 3; do echo val loss $1$e test acc 0.$1$e; done")
    patterns = {"validation_pattern": r"val loss (\d+)", "test_pattern": r"test acc (\S+)"}
    cell = launch(project, "sh a.sh {x}", set={"x": "4,5"}, **patterns).cells["a"]
    assert (cell["config"], cell["scores"], cell["minimize"]) == ({"x": 4}, [0.41], False)
