"""Budgets and reuse, on a simulated clock."""

import re
from collections import Counter
from dataclasses import replace

import pytest

from cptree.errors import InputError
from search.backend.simulated import spend
from search.scheduling.schedule import CLOSING_SECONDS
from search.spec.options import parse_duration
from search.strategies import STRATEGIES
from tests.search.simulation import SMALL_SPACE, SPACE, Curves, Played, Simulation, epoch_seconds

every_strategy = pytest.mark.parametrize("search", STRATEGIES)
FIVE = tuple(range(1000, 1005))


def whole_groups(row):
    return [config for config in row.configs if not row.missing(config)]


def assert_full_table(launch):
    for row in launch.searches:
        for final in (False, True):
            repeats = range(len(row.row.repeats(final)))
            assert all(row.curve(row.winner, k, final).state == "finished" for k in repeats)


@pytest.mark.parametrize("search", ["grid", "race"])
@pytest.mark.slow
def test_the_number_of_workers_changes_no_result(search):
    one, many = (Simulation(search, workers=workers).run() for workers in (1, 7))
    assert_full_table(one)
    assert one.records.keys() == many.records.keys()
    assert [row.winner for row in one.searches] == [row.winner for row in many.searches]


@every_strategy
@pytest.mark.slow
def test_a_second_launch_trains_nothing(search):
    assert not Simulation(search, after=Simulation(search).run()).run().trained


@pytest.mark.slow
def test_another_strategy_reuses_trials_and_continues_stopped_ones():
    first = Simulation("race").run()
    records = first.records
    finished = {id_ for id_, record in records.items() if record.finished}
    stopped = {id_ for id_, record in records.items() if record.status == "stopped"}
    trained = set(Simulation("grid", after=first).run().trained)
    assert stopped and stopped <= trained
    assert not finished & trained
    assert Simulation("tpe", after=first).run().searches[0].finished > 0


@pytest.mark.parametrize("search", ["grid", "tpe"])
@pytest.mark.slow
def test_no_worker_waits_for_a_round_to_end(search):
    launch = Simulation(search, workers=8, spaces=[SMALL_SPACE], final_seeds=()).run()
    assert sum(record.seconds for record in launch.records.values()) > 0.8 * 8 * launch.now


def test_other_data_reuses_nothing():
    other = Simulation("grid", after=Simulation("grid").run(), datasets="b")
    assert not any(row.epochs for row in other.searches)


@every_strategy
@pytest.mark.parametrize(("budget", "workers"), [(300, 2), (700, 1), (250, 8)])
@pytest.mark.slow
def test_a_budget_ends_on_time_with_a_full_table(search, budget, workers):
    launch = Simulation(search, budget, workers, datasets="ab").run()
    assert_full_table(launch)
    assert 0.9 * budget < launch.now + CLOSING_SECONDS < 1.1 * budget


@every_strategy
@pytest.mark.slow
def test_a_budget_is_shared_fairly(search):
    spent = [row.spent for row in Simulation(search, 1200, datasets="ab").run().searches]
    assert max(spent) < 1.35 * min(spent)


def test_a_budget_samples_each_grid_evenly():
    for row in Simulation("grid", 900).run().searches:
        for key in row.row.space.axes:
            counts = Counter(config.shown[key] for config in whole_groups(row)).values()
            assert len(counts) == 3 and max(counts) - min(counts) <= 2


@every_strategy
@pytest.mark.slow
def test_running_a_budget_again_continues(search):
    first = Simulation(search, 250).run()
    before = sum(row.epochs for row in first.searches)
    finished = {id_ for id_, record in first.records.items() if record.finished}
    second = Simulation(search, 250, after=first).run()
    assert_full_table(second)
    assert sum(row.epochs for row in second.searches) > 1.6 * before
    assert not finished & set(second.trained)


@every_strategy
def test_a_budget_too_small_is_refused_with_one_that_would_do(search):
    launch = Simulation(search, 20)
    with pytest.raises(InputError, match="too small") as refusal:
        launch.run()
    assert not launch.trained
    least = parse_duration(re.search(r"at least (\S+)", str(refusal.value))[1])
    enough = Simulation(search, least).run()
    assert_full_table(enough)
    assert enough.now < 1.1 * least


def test_a_budget_finds_a_winner_past_configs_that_diverge():
    curves = Curves(quality=lambda settings: 80 if settings.d == 300 else None)
    assert_full_table(Simulation("grid", 110, curves=curves).run())


@every_strategy
@pytest.mark.parametrize("probed", [True, False])
@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.slow
def test_a_hung_trial_is_ended_and_recorded_and_the_budget_holds(search, probed, place):
    hung = SMALL_SPACE.even_order[place]

    def seconds(config):
        return 1e9 if config == hung else epoch_seconds(config)

    launch = Simulation(search, 400, spaces=[SMALL_SPACE], seconds=seconds).run(probed)
    assert_full_table(launch)
    assert launch.now < 1.05 * 400
    records = [record for record in launch.records.values() if record.config == hung.shown]
    assert {record.status for record in records} <= {"timed_out"}
    assert records or search != "grid"


def test_a_budget_ends_even_if_every_trial_hangs():
    launch = Simulation("grid", 100, seconds=lambda config: 1e9).run(probed=False)
    assert launch.now < 130 and not any(row.winner for row in launch.searches)


def test_a_trial_that_timed_out_gets_another_chance():
    slow = Simulation("grid", 100, seconds=lambda config: 1e9).run(probed=False)
    again = Simulation("grid", after=slow).run()
    assert slow.records and all(record.finished for record in again.records.values())


@every_strategy
@pytest.mark.slow
def test_a_budget_holds_where_no_cost_is_known_beforehand(search):
    launch = Simulation(search, 500).run(probed=False)
    assert_full_table(launch)
    assert launch.now + CLOSING_SECONDS < 1.1 * 500


def test_without_a_budget_a_long_silence_is_pointed_out(monkeypatch):
    monkeypatch.setattr("search.scheduling.progress._LIVE_SECONDS", 0)
    slow = SMALL_SPACE.even_order[1]
    launch = Simulation("grid", spaces=[SMALL_SPACE], seeds=(0,))
    launch.searches[0].row.model.seconds = lambda p: 9e3 if p == slow else epoch_seconds(p)
    assert launch.run().log.getvalue().count("has been silent for") == 1


@every_strategy
def test_a_search_that_closed_on_a_gloomy_estimate_goes_on(search):
    launch = Simulation(search, 400, spaces=[SMALL_SPACE])
    [row] = launch.searches
    launch.schedule.start()
    row.close(lambda: True)
    launch.backend.run(launch.driver)
    assert_full_table(launch)
    assert sum(bool(row.records(config)) for config in row.configs) > 3


def pause_before_training(monkeypatch, seconds):
    train = Played.train
    monkeypatch.setattr(Played, "train", lambda m, t: (spend(seconds(t)), train(m, t))[1])


@every_strategy
def test_a_budget_counts_the_time_before_a_trials_epochs(search, monkeypatch):
    pause_before_training(monkeypatch, lambda trial: 30)
    launch = Simulation(search, 600, spaces=[SMALL_SPACE], final_seeds=FIVE, seconds=lambda p: 0.3)
    assert_full_table(launch.run(probed=False))
    assert launch.now < 1.05 * 600 and "silent" not in launch.log.getvalue()


def test_the_last_final_run_may_hang_past_the_budget(monkeypatch):
    pause_before_training(monkeypatch, lambda trial: 1e9 * (trial.seed == FIVE[-1]))
    launch = Simulation("grid", 300, spaces=[SMALL_SPACE], final_seeds=FIVE, seconds=lambda p: 2)
    finals = {r.seed: r.status for r in launch.run(probed=False).records.values() if r.final}
    assert finals == dict.fromkeys(FIVE[:-1], "finished") | {FIVE[-1]: "timed_out"}


@every_strategy
def test_a_config_that_a_later_launch_rules_out_cannot_win(search):
    first = Simulation(search, spaces=[SMALL_SPACE]).run()
    smaller = replace(SMALL_SPACE, admits=lambda config: config.shown["d"] < 300)
    [row] = Simulation(search, spaces=[smaller], after=first).run().searches
    assert (first.searches[0].winner.shown["d"], row.winner.shown["d"]) == (300, 200)


def test_a_winner_stands_when_another_row_completes_a_better_config_for_both():
    launch = Simulation("race", spaces=[SMALL_SPACE], seeds=(0,)).run()
    [row] = launch.searches
    winner, record = row.winner, next(r for r in launch.records.values() if not r.finished)
    launch.records[record.id] = better = replace(record, status="finished", history=[(0, 99, 1, 0)])
    row.note(better, record)
    assert row.winner == winner


@pytest.mark.parametrize("search", STRATEGIES)
@pytest.mark.slow
def test_a_budget_ends_in_time_with_a_winner_in_every_fold(search):
    launch = Simulation(search, 1200, spaces=[SPACE], seeds=(0,), folds=3).run()
    [plan] = launch.plans.values()
    assert launch.now <= 1200 * 1.03 and plan.decided and len(plan.parts) == 3
    assert sum(record.test is not None for record in launch.records.values()) == 3 * 2
