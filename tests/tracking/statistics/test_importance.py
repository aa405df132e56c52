import math

import numpy as np
import pytest

from tracking.statistics.importance import importance


def clear(found):
    return {axis for axis, share in found.items() if share.clear}


def test_the_intervals_hold_the_true_shares():
    rng = np.random.default_rng(0)
    points = rng.random((60, 3))
    configs = [dict(zip("xyz", point, strict=True)) for point in points.tolist()]
    found = importance(configs, points @ [2, 1, 0] + rng.normal(0, 0.05, 60))
    assert clear(found) == {"x", "y"} and found["z"].high < 0.03
    assert [found[axis].share for axis in "xy"] == pytest.approx([0.8, 0.2], abs=0.06)
    assert found["x"].low < 0.8 < found["x"].high


def test_an_idle_axis_earns_nothing_from_the_company_that_a_strategy_gave_it():
    rng = np.random.default_rng(0)
    explored = rng.random((14, 2))
    crowd = np.column_stack([rng.normal(0.6, 0.02, 36), np.zeros(36)])
    points = np.concatenate([explored, crowd])
    configs = [{"lr": 10 ** (-5 * x), "idle": y} for x, y in points.tolist()]
    scores = -10 * (points[:, 0] - 0.6) ** 2 + rng.normal(0, 0.05, 50)
    assert clear(importance(configs, scores, log=["lr"])) == {"lr"}


def test_an_axis_earns_nothing_from_being_inactive():
    rng = np.random.default_rng(0)
    configs = [{"kernel": "rbf", "gamma": rng.random()} for _ in range(20)]
    configs += [{"kernel": "linear"}] * 20
    configs = [
        c | {"layers": [None, [8], [8, 4]][n % 3], "fixed": 1} for n, c in enumerate(configs)
    ]
    found = importance(configs, np.repeat([1.0, 0.0], 20) + rng.normal(0, 0.1, 40))
    assert found.keys() == {"kernel", "gamma", "layers"} and clear(found) == {"kernel"}


def test_few_configs_or_equal_scores_give_no_answer():
    configs = [{"x": n} for n in range(30)]
    assert importance(configs[:10], range(10)) == {}
    assert importance(configs, [1.0] * 29 + [-math.inf]) == {}
