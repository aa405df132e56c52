from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr

from tracking.statistics import compare_with_best, expected_best, length_bins, scores

EXAMPLES = 150


def simulate(rng, metric, seeds, seed_noise, advantage=0.0, models=5):
    """Examples differ in difficulty, models suit different examples, and seeds differ in skill."""
    targets, difficulty = rng.normal(size=(2, EXAMPLES))
    found = {}
    for model in range(models):
        skill = 1 + advantage * (model == 0) + seed_noise * rng.normal(size=(seeds, 1))
        noise = difficulty + 0.7 * rng.normal(size=EXAMPLES)
        noise = noise + 0.3 * rng.normal(size=(seeds, EXAMPLES))
        found[str(model)] = (
            1.0 * (noise < skill) if metric == "accuracy" else skill * targets + noise
        )
    return found, np.ones(EXAMPLES) if metric == "accuracy" else targets


@pytest.mark.parametrize("metric", ["accuracy", "pearson"])
@pytest.mark.parametrize(("seeds", "seed_noise", "models"), [(5, 0, 5), (5, 0.3, 5), (2, 0.3, 5)])
def test_no_true_difference_is_claimed_about_five_times_in_a_hundred_or_less(
    metric, seeds, seed_noise, models
):
    rng = np.random.default_rng(1)
    studies = (simulate(rng, metric, seeds, seed_noise, models=models) for _ in range(400))
    claims = [
        any(found.significant for found in compare_with_best(metric, *study, replicates=200))
        for study in studies
    ]
    assert np.mean(claims) <= 0.06


@pytest.mark.parametrize("metric", ["accuracy", "pearson"])
def test_a_true_difference_is_found(metric):
    predictions, targets = simulate(np.random.default_rng(2), metric, 5, 0.05, advantage=1.5)
    means = {name: scores(metric, runs, targets).mean() for name, runs in predictions.items()}
    comparisons = compare_with_best(metric, predictions, targets)
    assert [(found.best, found.pairs) for found in comparisons] == [("0", 10)] * 4
    for found in comparisons:
        assert found.difference == pytest.approx(means[found.model] - means["0"])
        assert found.low < found.difference < found.high < 0 and found.p < 0.05


def test_an_interval_stays_within_what_accuracies_can_differ_by():
    runs = {"good": np.ones((2, 4)), "erratic": np.array([[0.0] * 4, [1.0] * 4])}
    (found,) = compare_with_best("accuracy", runs, np.ones(4))
    assert (found.low, found.difference, found.high) == (-100, -50, 100)


def test_identical_models_do_not_differ():
    runs = np.ones((3, 10))
    [found] = compare_with_best("accuracy", {"a": runs, "b": runs}, np.ones(10))
    assert (found.low, found.high, found.p, found.significant) == (0, 0, 1, False)


def test_weights_count_an_example_that_many_times():
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(2, 30))
    counts = rng.integers(4, size=30)
    expected = 100 * pearsonr(x.repeat(counts), y.repeat(counts)).statistic
    assert scores("pearson", x[None], y, counts[None]) == pytest.approx(expected)
    assert scores("pearson", np.full((1, 30), 3.3), y) == 0


@given(st.lists(st.floats(0, 100), min_size=1, max_size=8))
def test_the_expected_best_is_the_mean_over_all_subsets(values):
    brute = [np.mean([*map(max, combinations(values, k + 1))]) for k in range(len(values))]
    assert expected_best(values) == pytest.approx(brute)


def test_the_expected_best_of_a_large_grid_does_not_overflow():
    ks = np.arange(1, 3001)
    assert expected_best(ks) == pytest.approx(ks * 3001 / (ks + 1))


@given(st.lists(st.integers(1, 60), min_size=1, max_size=300))
def test_every_length_falls_in_one_bin_and_no_bin_is_empty(lengths):
    bins = length_bins(np.array(lengths), least=5)
    assert all(sum(length in span for span in bins) == 1 for length in lengths)
    assert all(any(length in span for length in lengths) for span in bins)
