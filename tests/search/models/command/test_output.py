"""Scores in what programs print."""

import math
import sys

import pytest

from cptree.errors import InputError
from search.models.command.redraws import settled
from search.models.command.scores import Patterns
from search.models.command.template import Template
from search.models.command.terminal import Line, Terminal

ACC = Patterns(r"val[ _]acc[:=] ?([\d.]+)", r"test acc: ([\d.]+)")


@pytest.mark.parametrize(
    ("patterns", "line", "scores"),
    [
        (ACC, "epoch 3 val acc: 0.91, test acc: 0.9.", {"validation": 0.91, "test": 0.9}),
        (ACC, "val acc: 1e-05", {"validation": 1e-5}),
        (ACC, "val acc: 0.5 (best val acc: 0.9)", {"validation": 0.5}),
        (ACC, "latency=3.5", {"latency": 3.5}),
        (ACC, "validation=0.1", {}),
        (Patterns(), "validation=0.91 loss=0.3 name=x", {"validation": 0.91, "loss": 0.3}),
        (Patterns(), "INFO root: validation=91%, test=-2", {"validation": 91, "test": -2}),
        (Patterns(), '{"validation": 1, "ok": true, "name": "a"}', {"validation": 1}),
        (Patterns(), "Namespace(lr=0.1, validation=0.2, test=0.1, seed=0)", {}),
        (Patterns(), "we use --validation=0.2 and lr=0.1 here", {}),
    ],
)
def test_a_lines_scores(patterns, line, scores):
    assert patterns.scores(line) == scores


def test_nan_is_a_score_although_the_pattern_takes_only_digits():
    assert math.isnan(ACC.scores("val acc: nan")["validation"])
    assert math.isnan(Patterns().scores('{"validation": NaN}')["validation"])


def test_a_validation_pattern_that_takes_the_test_score_is_refused():
    with pytest.raises(InputError, match="matches the test score too"):
        Patterns(r"acc: ([\d.]+)", r"test acc: ([\d.]+)").scores("test acc: 0.9")


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("test acc: 0.83 test loss: 0.4 val acc: 0.9", "test acc: *** test loss: *** val acc: 0.9"),
        ("Test set: Accuracy: 9871/10000 (99%)", "Test set: Accuracy:***/10000 (***%)"),
        ('{"validation": 0.5, "test": 71}', '{"validation": 0.5, "test":***}'),
        ('File "test_it.py", line 3, latest 0.5', 'File "test_it.py", line 3, latest ***'),
        ("the latest loss is 0.5", "the latest loss is 0.5"),
    ],
)
def test_test_scores_are_masked(line, masked):
    assert ACC.masked(line) == masked


def printed_by(code):
    terminal = Terminal(
        [sys.executable, "-c", f"import sys\nfrom tqdm import tqdm, trange\n{code}"]
    )
    found = [s["validation"] for s in settled(terminal.lines(), ACC.scores) if "validation" in s]
    terminal.close()
    return found


@pytest.mark.parametrize(
    ("code", "scores"),
    [
        (r"print('\x1b[1;32mval acc: \x1b[0m0.5\r\nval acc: 0.5', end='')", [0.5, 0.5]),
        (
            "for e in trange(3, mininterval=0): print(f'val acc: 0.{e}', file=sys.stderr)",
            [0, 0.1, 0.2],
        ),
        ("for e in trange(3, mininterval=0): tqdm.write(f'val acc: 0.{e}')", [0, 0.1, 0.2]),
        (
            "for e in (1, 2):\n bar = trange(3, mininterval=0, leave=False)\n"
            " for k in bar: bar.set_postfix(val_acc=e / 10 + (2 - k) / 4)",
            [0.1, 0.2],
        ),
        (
            "bar = tqdm(total=2, mininterval=0, miniters=1)\nfor e in (3, 1, 2):\n bar.reset()\n"
            " bar.update(); bar.update(); list(trange(5, leave=False))\n"
            " bar.set_postfix(val_acc=e / 10)\nbar.close()",
            [0.3, 0.1, 0.2],
        ),
        (
            "for e in (1, 2):\n for x in (0.9, e / 10): "
            "print(f'\\rval acc: {x}', end='')\n print()",
            [0.1, 0.2],
        ),
    ],
    ids=["colours", "beside-a-bar", "above-a-bar", "running-mean", "one-bar-for-all", "redrawn"],
)
def test_each_epoch_counts_once(code, scores):
    assert printed_by(code) == scores


@pytest.mark.parametrize(
    ("printed", "scores"),
    [
        ([(0.5, 1), (0.6, 2), (None, 2), (0.9, 2.0)], [0.5, 0.6]),
        ([(None, 2), (0.9, 2.0)], [0.9]),
        ([(0.5, 2), (None, 2), (0.6, 1), (0.7, 2)], [0.5, 0.6, 0.7]),
    ],
    ids=["after-epochs", "its-only-score", "a-second-training"],
)
def test_what_a_trainer_evaluates_after_its_training_is_no_epoch(printed, scores):
    logs = [
        {"eval_acc" if score else "train_runtime": str(score), "epoch": epoch}
        for score, epoch in printed
    ]
    read = Patterns(r"'eval_acc': '([\d.]+)").scores
    found = settled((Line(str(log), True) for log in logs), read)
    assert [s["validation"] for s in found if s] == scores


def test_rich_does_not_wrap_a_score_away_from_its_name():
    assert printed_by("import rich; rich.print('x' * 70, 'val acc: 0.5')") == [0.5]


def test_a_program_that_would_buffer_its_output_is_heard_at_once():
    terminal = Terminal(["sed", "s/^/val acc: /", "/proc/sys/kernel/pid_max", "/dev/ptmx"])
    assert "validation" in ACC.scores(next(terminal.lines()).text)
    assert terminal.process.poll() is None
    terminal.close()


def test_values_stay_one_word_and_an_inactive_axis_takes_its_flag_along():
    template = Template.of("run 'a b' --k {k} --g {g} --h={g} {args} {{k}} ${HOME} #1")
    values = {"k": "x; rm -rf $(y) {g}", "n": "-1e-05", "m": "2"}
    assert template.filled(values.get, lambda: values) == [
        *("run", "a b", "--k", values["k"], "--n=-1e-05", "--m", "2", "{k}", "${HOME}", "#1")
    ]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python -u src/train.py --lr {lr}", "train"),
        ("uv run python -m lab.fit --init a.json", "fit"),
        ("./run.sh", "run"),
        ("torchrun --nproc-per-node {gpus} main.py", "main"),
    ],
)
def test_a_row_is_named_after_its_script(command, name):
    assert Template.of(command).name == name
