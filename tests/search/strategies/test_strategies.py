from types import SimpleNamespace

import pytest

from search.spec.space import Range
from search.spec.space import Space as AnySpace
from search.strategies import STRATEGIES, Curve
from tests.search.simulation import SMALL_SPACE, SPACE, Curves, Simulation, make_config, settings_of

SEEDS = (0, 1, 2)
every_strategy = pytest.mark.parametrize("kind", STRATEGIES)


def Space(axes):
    return AnySpace(axes, make_config)


def run(kind, space=SMALL_SPACE, curves=None, seeds=SEEDS, **options):
    launch = Simulation(
        kind, workers=1, spaces=[space], curves=curves, seeds=seeds, final_seeds=(), **options
    )
    [row] = launch.run().searches
    trained = {(p, r.seed): row.curve(p, r.seed) for p in row.configs for r in row.records(p)}
    return SimpleNamespace(pick=row.winner, trained=trained, epochs=row.epochs, launch=launch)


def of(config):
    return settings_of(config.identity)


@every_strategy
@pytest.mark.parametrize("seeds", [(0,), SEEDS, tuple(range(5))])
@pytest.mark.parametrize("space", [Space({"d": (8,)}), Space({"d": (8, 9)}), SMALL_SPACE])
@pytest.mark.slow
def test_picks_a_config_that_finished_every_seed(kind, space, seeds):
    result = run(kind, space, seeds=seeds)
    assert result.pick in space.grid
    assert all(result.trained[result.pick, seed].state == "finished" for seed in seeds)


@every_strategy
@pytest.mark.slow
def test_comes_close_to_the_best_config(kind):
    quality = Curves().quality
    assert quality(of(run(kind, SPACE).pick)) > max(quality(of(p)) for p in SPACE.grid) - 0.5


@pytest.mark.parametrize("kind", ["grid", "race", "tpe"])
@pytest.mark.slow
def test_decides_alike_whatever_the_study_already_holds(kind):
    """So that a resumed search, or one after a whole grid, is the undisturbed search."""
    fresh, later = run(kind), run(kind, after=run("grid").launch)
    assert not later.launch.trained
    assert {config for config, _ in fresh.trained} <= later.launch.searches[0].configs.keys()
    assert kind == "race" or fresh.pick == later.pick


@every_strategy
@pytest.mark.slow
def test_a_config_with_a_failed_seed_cannot_win(kind):
    def curves(config, seed):
        failed = seed == 2 and of(config).d == 300
        return Curve([99.0], "failed") if failed else Curves()(config, seed)

    assert of(run(kind, curves=curves).pick).d < 300


@every_strategy
def test_ends_when_everything_fails(kind):
    assert run(kind, curves=Curves(quality=lambda settings: None)).pick is None


@pytest.mark.slow
def test_tpe_counts_distinct_configs_and_trains_whole_groups():
    for samples, expected in [(5, 5), (27, 27), (40, 27)]:
        trained = run("tpe", samples=samples).trained
        assert len({config for config, _ in trained}) == expected
        assert len(trained) == 3 * expected


def test_tpe_with_more_samples_reuses_every_trial():
    space = Space({"lr": Range(1e-4, 1e-1, log=True), "d": Range(8, 300)})
    assert set(run("tpe", space, samples=9).trained) < set(run("tpe", space, samples=14).trained)


def test_tpe_homes_in_on_a_range():
    space = Space({"dropout": Range(0.0, 0.9)})
    result = run("tpe", space, Curves(quality=lambda s: 85 - 30 * abs(s.dropout - 0.2)), samples=30)
    drawn = [of(config).dropout for config, seed in result.trained if seed == 0]
    assert abs(of(result.pick).dropout - 0.2) < 0.03
    assert sum(abs(value - 0.2) < 0.15 for value in drawn[10:]) > 10  # By chance, under 7.


def test_tpe_stops_when_a_range_is_used_up():
    assert len(run("tpe", Space({"d": Range(4, 6)}), samples=10).trained) == 9


@pytest.mark.parametrize("space", [SMALL_SPACE, SPACE])
@pytest.mark.parametrize("plateau", [0, 1700])
@pytest.mark.slow
def test_race_spends_a_fifth_of_the_epochs(space, plateau):
    curves = Curves(plateau=lambda settings: plateau)
    spent, whole = (run(name, space, curves).epochs for name in ("race", "grid"))
    assert 0.12 < spent / whole <= 0.2


def test_race_judges_nothing_on_a_plateau():
    result = run("race", SPACE, Curves(plateau=lambda settings: 1700))
    assert all(curve.best > 70 for curve in result.trained.values())


def test_race_waits_for_a_winner_that_starts_late():
    late = of(SMALL_SPACE.even_order[7])
    curves = Curves(lambda s: 88 if s == late else 80, lambda s: 1200 if s == late else 0)
    assert of(run("race", curves=curves).pick) == late


def test_race_stops_the_configs_of_a_cohort_at_equal_effort():
    stopped = {}
    for (config, _), curve in run("race", SPACE).trained.items():
        if curve.state == "open":
            stopped.setdefault(of(config).bs, set()).add(len(curve.scores))
    assert [len(epochs) for epochs in stopped.values()] == [1, 1, 1]


def test_race_enters_as_many_configs_as_it_is_told():
    trained = run("race", SPACE, Curves(plateau=lambda settings: 1700), samples=81).trained
    assert len({config for config, _ in trained}) == 81


def test_race_goes_back_to_a_stopped_config_when_all_that_it_promoted_diverge():
    survivor = SMALL_SPACE.even_order[7]

    def curves(config, seed):
        if config == survivor:
            return Curves(lambda settings: 75)(config, seed)
        return Curve(Curves()(config, seed).scores, "failed")

    assert run("race", curves=curves, samples=27).pick == survivor
