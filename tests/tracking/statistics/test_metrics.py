import numpy as np
import pytest

from tracking.statistics.metrics import METRICS
from tracking.study.predictions import Predictions


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("accuracy", 75),
        ("macro-f1", 100 * (4 / 5 + 2 / 3) / 2),
        ("mcc", 100 / 3**0.5),
        ("pearson", 100 / 3**0.5),
        ("spearman", 100 / 3**0.5),
        ("mse", 0.25),
    ],
)
def test_each_metric_gives_the_score_worked_out_by_hand(name, expected):
    found = METRICS[name].score(np.array([0.0, 0, 0, 1]), np.array([0.0, 0, 1, 1]))
    assert found == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["mcc", "pearson", "spearman"])
def test_a_constant_has_no_correlation(name):
    assert METRICS[name].score(np.ones(3), np.arange(3.0)) == 0
    assert METRICS[name].score(np.ones(3), np.ones(3)) == 0


def test_predictions_are_stored_with_whatever_comes_with_them():
    texts = ["naïve\0", "a pair\nof sentences"]
    found = Predictions.from_bytes(Predictions(np.ones(2), texts=texts).to_bytes())
    assert (found.predictions.tolist(), found.targets, found.texts) == ([1, 1], None, texts)
    with pytest.raises(ValueError, match="numbers or strings"):
        Predictions(np.array([{}, None])).to_bytes()


@pytest.mark.parametrize("classes", [2, 7, 300])
def test_mcc_is_scikit_learns(classes):
    from sklearn.metrics import matthews_corrcoef

    chance = np.random.default_rng(classes)
    targets = chance.integers(classes, size=700)
    answers = np.where(chance.random(700) < 0.6, targets, chance.integers(classes + 1, size=700))
    expected = pytest.approx(100 * matthews_corrcoef(targets, answers))
    assert METRICS["mcc"].score(answers.astype(str), targets.astype(str)) == expected
