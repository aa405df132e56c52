import numpy as np
import pytest

from tracking.statistics.jackknife import contributions, left_out
from tracking.statistics.metrics import METRICS


@pytest.mark.parametrize("name", [name for name in METRICS if name != "spearman"])
@pytest.mark.parametrize("constant", [False, True])
def test_leaving_an_example_out_gives_the_librarys_score_of_the_rest(name, constant):
    answers, targets = np.random.default_rng(0).integers(3, size=(2, 16)).astype(float)
    answers[0], targets[1] = 3, 4  # classes that vanish with one example
    answers = np.full(16, 0.0) if constant else answers
    rests = [METRICS[name].score(np.delete(answers, n), np.delete(targets, n)) for n in range(16)]
    assert left_out(name, answers, targets) == pytest.approx(rests, abs=1e-6)


@pytest.mark.slow
def test_fixed_ranks_give_spearmans_sampling_variance():
    targets, noise = np.random.default_rng(0).normal(size=(2, 500, 100))
    sets = list(zip(targets + 0.6 * noise, targets, strict=True))
    estimated = np.mean([contributions("spearman", *own).var() / 100 for own in sets[:100]])
    observed = np.var([METRICS["spearman"].score(*own) for own in sets])
    assert estimated == pytest.approx(observed, rel=0.25)
