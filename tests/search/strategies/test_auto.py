"""`--search auto`, asked and told directly. The tests of all strategies run it under the driver."""

import importlib
import json
import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cptree.errors import InputError
from search.spec.space import Config, Profile, Range, Space
from search.strategies import Curve, Problem
from search.strategies.auto import Auto, guard, process
from search.strategies.auto.history import History
from search.strategies.cube import Cube

XY = {"x": Range(0.0, 1.0), "y": (1, 2, 4, 8)}
BENCHMARKS = Path(__file__).parents[3] / "benchmarks"


def hill(config):
    return -10 * (config["x"] - 0.3) ** 2


def space_of(axes, epochs=1):
    return Space(axes, lambda c: Config(tuple(c.items()), c, c, Profile(epochs)))


class Search:
    """A score of None fails. Scores rise to `top` over the epochs, from when `start` says."""

    def __init__(self, top=hill, axes=XY, epochs=1, noise=0.02, repeats=2, **problem):
        self.top, self.epochs, self.noise = top, epochs, noise
        self.start, self.seconds = (lambda config: 0), (lambda config: 1.0)
        self.resumable, self.curves, self.asked, self.trained, self.time = True, {}, [], 0, 0.0
        self.given = {"space": space_of(axes, epochs), "repeats": repeats, **problem}

    def curve(self, config, repeat):
        return self.curves.get((config, repeat), Curve())._replace(resumable=self.resumable)

    def train(self, suggestion):
        config, luck = (
            suggestion.config.shown,
            random.Random(repr(suggestion[:2])).gauss(0, self.noise),
        )
        if (top := self.top(config | {"repeat": suggestion.repeat})) is None:
            curve = Curve((), "failed")
        else:
            risen = np.maximum(np.arange(1, self.epochs + 1) - self.start(config), 0)
            curve = Curve((top + luck - 20 * 0.3**risen).tolist(), "finished").cut(
                suggestion.epochs
            )
        epochs = len(curve.scores) - self.resumable * len(self.curve(*suggestion[:2]).scores)
        self.trained, self.time = self.trained + epochs, self.time + epochs * self.seconds(config)
        self.curves[suggestion[:2]] = curve
        self.asked.append(suggestion)

    def launch(self, memory=None):
        known = list(dict.fromkeys(config for config, _ in self.curves))
        memory = json.loads(json.dumps(memory or {}))
        self.auto = Auto(Problem(curve=self.curve, known=known, memory=memory, **self.given))
        return self.auto

    def run(self, memory=None):
        auto = self.launch(memory)
        while suggestion := auto.ask():
            self.train(suggestion)
            auto.tell(suggestion)
        return self

    @property
    def winner(self):
        groups = {
            p: [self.curve(p, k) for k in range(self.given["repeats"])] for p, _ in self.curves
        }
        whole = [p for p, group in groups.items() if all(c.state == "finished" for c in group)]
        return max(whole, key=lambda config: sum(curve.best for curve in groups[config])).shown


def test_finds_the_top_of_ranges_lists_and_words_in_a_grid_too_large_to_list():
    axes = {"x": Range(1e-6, 1.0, log=True), "kind": ("a", "b", "c"), "n": Range(1, 9)}
    axes |= {f"idle{k}": tuple(range(1000)) for k in range(2)}

    def top(c):
        return -((math.log10(c["x"]) + 4) ** 2) + 2 * (c["kind"] == "b")

    search = Search(top, axes, trials=30).run()
    assert top(search.winner) > 1.8 and isinstance(search.winner["n"], int)


def test_the_scale_of_the_scores_changes_no_decision():
    plain = Search(noise=0, trials=12).run()
    assert Search(lambda c: 1e6 * hill(c) - 5, noise=0, trials=12).run().asked == plain.asked


@pytest.mark.parametrize("resumable", [True, False])
@pytest.mark.parametrize(("trials", "repeats"), [(1, 1), (3, 3), (4, 3), (7, 1), (10, 3)])
@pytest.mark.slow
def test_the_winner_has_all_its_seeds_within_the_cap(trials, repeats, resumable):
    search = Search(epochs=9, repeats=repeats, trials=trials)
    search.resumable = resumable
    assert search.run().winner and search.trained <= 9 * trials
    assert search.auto.findings()["trainings"] == pytest.approx(search.trained / 9, abs=0.01)


def test_refuses_a_cap_below_the_winners_own_trainings():
    with pytest.raises(InputError, match="--trials 2 is too few"):
        Search(repeats=3, trials=2).launch()


def test_leaves_poor_configs_early():
    search = Search(epochs=20, repeats=1, trials=7).run()
    assert len(search.curves) > 14 and hill(search.winner) > -0.05


def test_finds_the_best_configs_behind_a_plateau():
    axes = {"x": (0.0, 0.3, 0.6, 0.9), "init": ("quick", "late")}
    search = Search(lambda c: hill(c) + 2 * (c["init"] == "late"), axes, 12, trials=9, repeats=1)
    search.start = lambda config: 6 * (config["init"] == "late")
    assert search.run().winner == {"x": 0.3, "init": "late"}


def whole_trials(search):
    return sum(curve.state == "finished" for curve in search.curves.values())


def test_a_small_cap_goes_to_first_looks_and_to_the_winner():
    search = Search(epochs=30, repeats=3, trials=5).run()
    assert abs(search.asked[0].config.shown["x"] - 0.5) < 0.2
    assert whole_trials(search) == 4 and len(search.curves) > 12 and hill(search.winner) > -0.1


def test_only_means_or_a_late_starter_pay_for_the_guard():
    curves = {x: Curve([x, x, x], "finished") for x in (1, 2, 3)}
    space = space_of({"x": (1, 2, 3)}, epochs=3)
    problem = Problem(space, 1, lambda config, repeat: curves[config.shown["x"]], space.grid)
    history = History(problem)
    assert [guard.scouts(history, reach) for reach in (5, 12, 20)] == [1, 2, 3]
    assert [guard.checks_share(history, reach, 0) for reach in (5, 12, 20)] == [0, 1 / 8, 1 / 4]
    assert guard.checks_share(history, 60, 10) == 1 / 8
    curves[1] = Curve([1, 1, 9], "finished")
    assert guard.checks_share(History(problem), 5, 10) == 1 / 4


@pytest.mark.parametrize(("first", "rest"), [(2, 20), (20, 6)])
def test_a_first_trial_of_unusual_length_neither_starves_the_search_nor_breaks_the_cap(first, rest):
    search = Search(repeats=2, trials=7)
    auto = search.launch()
    while suggestion := auto.ask():
        search.epochs = (
            first if suggestion.config == [*search.asked, suggestion][0].config else rest
        )
        search.train(suggestion)
        auto.tell(suggestion)
    assert hill(search.winner) > -0.1 and len(search.curves) > 10
    assert auto.findings()["trainings"] <= 7 and whole_trials(search) <= 7


def test_learns_where_trials_fail():
    search = Search(lambda c: c["x"] if c["x"] < 0.4 else None, trials=30).run()
    assert search.winner["x"] > 0.3
    assert sum(asked.config.shown["x"] > 0.5 for asked in search.asked[10:]) <= 4  # By chance, 10.


def test_has_a_winner_when_the_best_configs_fail_on_their_last_seed():
    def top(c):
        return None if c["repeat"] == 2 and c["x"] > 0.7 else c["x"]

    assert Search(top, repeats=3, trials=30).run().winner["x"] <= 0.7


def test_ends_early_only_where_configs_differ_by_no_more_than_seeds():
    # How soon is a matter of luck: about one search in six takes over 60 trainings.
    flats = [Search(lambda c: 80, noise=1, repeats=3, trials=200, seed=k).run() for k in range(5)]
    assert np.median([flat.trained for flat in flats]) < 40
    for flat in flats:
        assert flat.winner and "no more than seeds" in flat.auto.findings()["ending"]
    # Folds differ far more than these configs do, but alike for all of them.
    folds = Search(lambda c: hill(c) + 30 * c["repeat"], repeats=3, trials=40).run()
    assert folds.auto.findings()["ending"] == "It reached its cap of 40 trainings."
    assert hill(folds.winner) > -0.1


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.slow
def test_a_killed_search_goes_on_as_if_undisturbed(trained):
    """Killed at every decision, before or after the trial's record was saved."""
    calm, killed, memory = Search(epochs=6, trials=8).run(), Search(epochs=6, trials=8), None
    while suggestion := (auto := killed.launch(memory)).ask():
        memory = auto.memory
        if trained:
            killed.train(suggestion)
        again = killed.launch(memory)
        assert again.ask() == suggestion
        if not trained:
            killed.train(suggestion)
        again.tell(suggestion)
        memory = again.memory
    assert killed.asked == calm.asked


def test_trials_from_another_search_are_free_and_guide_it():
    search = Search(trials=16).run()
    search.given["trials"], before = 4, len(search.asked)
    later = search.run().asked[before:]
    assert len(later) == 4 and search.auto.findings()["trainings"] == 4
    assert np.median([hill(suggestion.config.shown) for suggestion in later]) > -0.1


def test_a_larger_cap_goes_on_from_a_smaller_one():
    search = Search(trials=8).run()
    search.given["trials"] = 12
    assert search.run(search.auto.memory).trained == 12


def test_a_budget_goes_to_the_cheaper_of_equal_configs():
    search = Search()
    search.seconds = lambda config: config["y"] ** 2
    search.given["seconds_left"] = lambda: 400 - search.time
    search.given["epoch_seconds"] = lambda p: search.seconds(p.shown) * ((p, 0) in search.curves)
    assert hill(search.run().winner) > -0.1 and search.time <= 400
    assert search.trained > 38  # At the mean cost, 19.


def test_has_work_for_many_workers_before_any_has_answered():
    auto = Search(epochs=9, trials=160, workers=lambda: 40).launch()
    suggestions = [auto.ask() for _ in range(40)]
    assert len({suggestion[:2] for suggestion in suggestions}) == 40


def test_the_fit_follows_the_true_gradient(monkeypatch):
    chance, cube = np.random.default_rng(0), Cube(space_of(XY | {"kind": ("a", "b")}))
    columns = chance.integers(6, size=9), np.arange(9) % 4, *chance.normal(size=(2, 9))
    start, real = process.Shape.prior(3, 2), process.minimize

    def checked(loss, logs, **options):
        at, steps = logs + 0.3, 1e-5 * np.eye(len(logs))
        slopes = [(loss(at + step)[0] - loss(at - step)[0]) / 2e-5 for step in steps]
        np.testing.assert_allclose(loss(at)[1], slopes, rtol=1e-4, atol=1e-5)
        return real(loss, logs, **options)

    monkeypatch.setattr(process, "minimize", checked)
    fitted = process.fit(cube, cube.draw(6, chance), [process.Rows(*columns)] * 2, start)
    assert not np.allclose(fitted.logs, start.logs)


@pytest.mark.slow
def test_replays_a_table_from_the_command_line(tmp_path):
    x = np.linspace(1, 2, 40)
    curves = x[:, None] - 1 / np.arange(1, 7)
    curves[0, 2:] = np.nan
    arrays = {"configs": x[:, None], "validation": curves, "test": 10 * curves}
    np.savez(tmp_path / "sample.npz", axes='["x"]', **arrays)
    np.savez(tmp_path / "grid.npz", axes='{"x": [1, 2, 3]}', validation=np.arange(12).reshape(3, 4))
    command = [sys.executable, BENCHMARKS / "replay.py", *tmp_path.iterdir(), "--json"]
    command += ["--search", "auto", "--trials", "9", "--repeats", "2"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert result["regret"] == 0 and 8 < result["trials"] <= 9


@pytest.mark.parametrize("search", ["auto", "race", "tpe"])
@pytest.mark.slow
def test_a_direct_replay_gives_what_the_driver_gives(search, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    driven, direct = map(importlib.import_module, ("replay", "replay_all"))
    [table] = driven.read(BENCHMARKS / "listops.npz")
    assert direct.play(table, search, 7, 0) == pytest.approx(driven.replay(table, search, 7, 0)[:2])
