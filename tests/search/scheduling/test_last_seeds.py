"""Under a budget, a config that leads on its first seed gets the time for its others."""

import pytest

from search.scheduling.schedule import CLOSING_SECONDS, OVERRUN
from search.strategies import Curve
from tests.search.simulation import SMALL_SPACE, Simulation

START = {"bs": 25, "d": 150, "s": 100}


def curve(top, epochs):
    return Curve([top - 6 * 0.6**epoch for epoch in range(1, epochs + 1)], "finished")


def simulation(search, budget, curves, **options):
    options = {"spaces": [SMALL_SPACE], "seeds": (0, 1), "seconds": lambda config: 10} | options
    return Simulation(search, budget, curves=curves, **options)


@pytest.mark.parametrize("budget", [900, 1100, 1300])
def test_auto_completes_a_config_that_trains_longer_than_its_start(budget):
    def curves(config, seed):
        return curve(82, 20) if config.shown["d"] == 300 else curve(80, 10)

    launch = simulation("auto", budget, curves, start=(START,)).run(probed=False)
    assert launch.searches[0].winner.shown["d"] == 300
    assert launch.now + CLOSING_SECONDS <= (1 + OVERRUN) * budget


@pytest.mark.parametrize(("epochs", "wins"), [(13, True), (40, False)])
def test_a_challengers_last_seed_goes_on_past_the_search_if_the_budget_allows(epochs, wins):
    challenger = SMALL_SPACE.even_order[7]

    def curves(config, seed):
        return curve(82, epochs if seed == 1 else 10) if config == challenger else curve(80, 10)

    launch = simulation("grid", 930, curves).run(probed=False)
    assert (launch.searches[0].winner == challenger) == wins
    assert launch.now + CLOSING_SECONDS <= (1 + OVERRUN) * 930


def test_the_least_budget_counts_that_final_runs_wait_for_the_last_seed():
    launch = simulation("grid", 1000, None, seeds=(0,), final_seeds=(1000, 1001, 1002))
    [row] = launch.searches
    row.costs.add_seconds(row.favourite(), 10)
    waves = (1000 - CLOSING_SECONDS - launch.schedule.slack()) / row.costs.trial_seconds(
        row.favourite()
    )
    assert waves == pytest.approx(3)
