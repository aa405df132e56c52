from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracking.statistics.summaries import expected_best, front, length_bins


@given(st.lists(st.floats(0, 100), min_size=1, max_size=8))
@pytest.mark.slow
def test_the_expected_best_is_the_mean_over_all_subsets(values):
    brute = [np.mean([*map(max, combinations(values, k + 1))]) for k in range(len(values))]
    assert expected_best(values)[0] == pytest.approx(brute)


def test_the_band_holds_95_in_100_of_the_subsets():
    _, low, high = expected_best(range(1, 13))
    bests = [*map(max, combinations(range(1, 13), 3))]
    assert [low[2], high[2]] == np.quantile(bests, [0.025, 0.975], method="inverted_cdf").tolist()


def test_the_expected_best_of_a_large_grid_does_not_overflow():
    ks = np.arange(1, 3001)
    assert expected_best(ks)[0] == pytest.approx(ks * 3001 / (ks + 1))


@given(st.lists(st.integers(1, 60), min_size=1, max_size=300))
def test_every_length_falls_in_one_bin_and_no_bin_is_empty(lengths):
    bins = length_bins(np.array(lengths), least=5)
    assert all(sum(length in span for span in bins) == 1 for length in lengths)
    assert all(any(length in span for length in lengths) for span in bins)


def test_the_front_has_what_nothing_beats_in_both():
    assert front([3, 1, 2, 2, 4], [9, 5, 4, 7, 9]) == [1, 3, 0]
