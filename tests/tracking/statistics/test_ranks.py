from itertools import permutations, product

import numpy as np
import pytest
from scipy import stats

from tracking.statistics.ranks import rank_test, ranks


@pytest.mark.parametrize("digits", [0, 6], ids=["ties", "none"])
def test_ranks_and_their_statistic_are_scipys(digits):
    scores = np.random.default_rng(0).normal([0, 0, 0.2, 0.5], size=(30, 4)).round(digits)
    assert (ranks(scores) == stats.rankdata(-scores, axis=1)).all()
    test, theirs = rank_test(ranks(scores)), stats.friedmanchisquare(*scores.T)
    assert test.chi_squared == pytest.approx(theirs.statistic)
    assert test.f == pytest.approx(29 * theirs.statistic / (30 * 3 - theirs.statistic))
    assert stats.f.sf(test.f, 3, 87) <= test.p + 1e-12
    assert test.p == pytest.approx(theirs.pvalue, abs=0.02)


def test_the_critical_difference_follows_demsars_table():
    found = rank_test(ranks(np.random.default_rng(0).normal(size=(14, 4))))
    assert found.critical_difference == pytest.approx(2.569 * (4 * 5 / (6 * 14)) ** 0.5, abs=1e-3)


def test_two_rows_get_the_sign_test():
    ranked = np.array([[1.0, 2.0]] * 7 + [[2.0, 1.0]])
    test = rank_test(ranked)
    assert test.p == pytest.approx(stats.binomtest(7, 8).pvalue, abs=0.01)
    assert stats.f.sf(test.f, 1, 7) < 0.05 and not test.separates(*ranked.mean(axis=0))


def test_at_most_five_percent_of_all_small_studies_make_a_claim():
    orders = list(permutations([1.0, 2.0, 3.0]))
    studies = [np.array([orders[0], *rest]) for rest in product(orders, repeat=4)]
    assert 0.03 < np.mean([rank_test(ranked).p < 0.05 for ranked in studies]) <= 0.05


def test_rounding_breaks_no_tie_and_ties_alone_claim_nothing():
    ranked = ranks(np.array([[0.1 + 0.2, 0.3]] * 6))
    assert (ranked == 1.5).all() and rank_test(ranked).p == 1
