"""Budgets and reuse, on a simulated clock."""

import re
from collections import Counter

import pytest

from cptree.errors import InputError
from search.options import parse_duration
from search.schedule import CLOSING_SECONDS, Schedule
from search.strategies import STRATEGIES
from tests.search.simulation import Curves, Simulation

every_strategy = pytest.mark.parametrize("search", STRATEGIES)


def whole_groups(cell):
    return [point for point in cell.points if not cell.missing(point)]


def assert_full_table(launch):
    for cell in launch.cells:
        assert all(cell.record(cell.winner, seed).finished for seed in cell.design.seeds)
        assert all(
            cell.record(cell.winner, s, final=True).finished for s in cell.design.final_seeds
        )


@every_strategy
def test_the_number_of_workers_changes_no_result(search):
    one, many = (Simulation(search, workers=workers).run() for workers in (1, 7))
    assert_full_table(one)
    assert one.records.keys() == many.records.keys()
    assert [cell.winner for cell in one.cells] == [cell.winner for cell in many.cells]


@every_strategy
def test_a_second_launch_trains_nothing(search):
    assert Simulation(search, records=Simulation(search).run().records).schedule.done


def test_another_strategy_reuses_trials_and_continues_stopped_ones():
    records = Simulation("race").run().records
    finished = {id_ for id_, record in records.items() if record.finished}
    stopped = {id_ for id_, record in records.items() if record.status == "stopped"}
    trained = {work.id for work in Simulation("grid", records=records).run().trained}
    assert stopped and stopped <= trained
    assert not finished & trained
    assert Simulation("tpe", records=records).cells[0].finished > 0


def test_the_same_data_under_two_names_is_refused():
    cells = Simulation("grid", datasets="ab").cells
    cells[-1].task.data_hash = "a"
    with pytest.raises(InputError, match="a and b hold the same data"):
        Schedule(cells)


def test_other_data_reuses_nothing():
    records = Simulation("grid").run().records
    assert not any(cell.epochs for cell in Simulation("grid", None, 2, records, ["b"]).cells)


@every_strategy
@pytest.mark.parametrize(("budget", "workers"), [(300, 2), (500, 2), (700, 1), (250, 8)])
def test_a_budget_ends_on_time_with_a_full_table(search, budget, workers):
    launch = Simulation(search, budget, workers, datasets="ab").run()
    assert_full_table(launch)
    assert 0.9 * budget < launch.now + CLOSING_SECONDS < 1.1 * budget


@every_strategy
def test_a_budget_is_shared_fairly(search):
    spent = [cell.spent for cell in Simulation(search, 1200, datasets="ab").run().cells]
    assert max(spent) < 1.35 * min(spent)


def test_a_budget_samples_each_grid_evenly():
    for cell in Simulation("grid", 900).run().cells:
        for key in cell.design.space.axes:
            counts = Counter(point.config[key] for point in whole_groups(cell)).values()
            assert len(counts) == 3 and max(counts) - min(counts) <= 2


@every_strategy
def test_running_a_budget_again_continues(search):
    first = Simulation(search, 250).run()
    before = sum(cell.epochs for cell in first.cells)
    finished = {id_ for id_, record in first.records.items() if record.finished}
    second = Simulation(search, 250, records=first.records).run()
    assert_full_table(second)
    assert sum(cell.epochs for cell in second.cells) > 1.6 * before
    assert not finished & {work.id for work in second.trained}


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
