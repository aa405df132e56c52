from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.significance import CASES, TESTS, Case, rates, simulate
from tracking.statistics.significance import Sample, compare, interval

OURS = {"cptree": TESTS["cptree"]}


def seeds_only(*rows):
    return {str(row): Sample(np.array(scores, float)) for row, scores in enumerate(rows)}


def test_two_rows_without_predictions_get_welchs_test_less_half_a_degree():
    rows = [71.0, 73.5, 72.2, 74.0], [68.0, 71.5, 66.1, 69.0]
    [found] = compare(seeds_only(*rows), "0", False)
    welch = stats.ttest_ind(rows[1], rows[0], equal_var=False)
    assert found.p == pytest.approx(2 * stats.t.cdf(welch.statistic, welch.df - 0.5))
    assert interval(Sample(np.array(rows[0]))) == pytest.approx(
        tuple(stats.ttest_1samp(rows[0], 0).confidence_interval())
    )


def test_runs_that_agree_get_the_paired_test_of_their_examples():
    a, b = np.random.default_rng(0).normal([[0.3], [0]], size=(2, 40))
    samples = {
        n: Sample(np.full(2, x.mean()), np.stack([x, x])) for n, x in {"a": a, "b": b}.items()
    }
    assert compare(samples, "a", True)[0].p == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_identical_rows_do_not_differ():
    [found] = compare(seeds_only([1, 1], [1, 1]), "0", False)
    assert (found.low, found.high, found.p) == (0, 0, 1)
    assert not found.significant


def test_an_interval_stays_within_what_scores_can_differ_by():
    [found] = compare(seeds_only([100, 100], [0, 100]), "0", False, widest=100)
    assert (found.low, found.difference, found.high) == (-100, -50, 100)


@pytest.mark.parametrize("baseline", [False, True])
def test_the_interval_and_p_agree_at_every_step(baseline):
    rng, verdicts = np.random.default_rng(1), set()
    for _ in range(12):
        samples = simulate(rng, Case("", examples=200), gap=9)
        for found in compare(samples, "0", baseline):
            assert found.significant == (found.p < 0.05)
            verdicts.add(found.significant)
    assert verdicts == {True, False}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["2 rows, 3 seeds", "noisy seeds"])
def test_few_false_claims_are_made(name):
    """A short run of the benchmark, with room for its sampling error."""
    case = replace(next(case for case in CASES if case.name == name), examples=100)
    assert rates(case, OURS, 200, gap=0)["cptree"] <= 0.07


@pytest.mark.slow
def test_it_finds_gaps_that_the_usual_tests_miss():
    power = rates(CASES[0], TESTS, 30, CASES[0].gap)
    assert power["cptree"] > 0.6 > 0.45 > max(power["bootstrap of both"], power["t-test of runs"])
