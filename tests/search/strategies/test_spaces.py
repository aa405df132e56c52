"""Every strategy on real search spaces: conditions, starts, bounds and skipped configs."""

import json
import math

import pytest

from cptree.errors import InputError
from search.spec.conditions import parse_when
from search.spec.space import Config, Profile, Space, parse_axis
from search.strategies import STRATEGIES, Curve, Problem

every_strategy = pytest.mark.parametrize("kind", STRATEGIES)
learners = pytest.mark.parametrize("kind", ["auto", "tpe"])
KERNELS = ["gamma:kernel=rbf,poly", "degree:kernel=poly"]
SVM = {"kernel": "linear,rbf,poly", "C": "1,2,3", "gamma": "1,2,3", "degree": "2,3"}


def space_of(when=(), **axes):
    axes = {key: parse_axis(key, given) for key, given in axes.items()}
    return Space(axes, lambda v: Config(tuple(v.items()), v, v, Profile(1)), when=parse_when(when))


class Search:
    """A score of None skips. `excess` is a config's violation, which its first trial shows."""

    def __init__(self, kind, space, score, configs=12, repeats=2, excess=None, **more):
        self.kind, self.score, self.excess, self.curves = kind, score, excess, {}
        limit = {"trials": configs * repeats} if kind == "auto" else {"samples": configs}
        self.given = {"space": space, "repeats": repeats, **limit, **more}
        self.strategy = self.run({})

    def run(self, memory):
        problem = Problem(curve=self.curve, memory=memory, violation=self.violation, **self.given)
        strategy = STRATEGIES[self.kind](problem)
        while suggestion := strategy.ask():
            score = self.score(suggestion.config.shown)
            curve = Curve((), "skipped") if score is None else Curve([score], "finished")
            self.curves.setdefault(suggestion[:2], curve)
            strategy.tell(suggestion)
        return strategy

    def curve(self, config, repeat):
        return self.curves.get((config, repeat), Curve())

    def violation(self, config):
        return self.excess(config.shown) if self.excess and (config, 0) in self.curves else None

    @property
    def tried(self):
        return [config.shown for config, repeat in self.curves if not repeat]

    @property
    def paid(self):
        return sum(curve.state == "finished" for curve in self.curves.values())

    @property
    def winner(self):
        last = self.given["repeats"] - 1
        whole = [c for (c, k), curve in self.curves.items() if k == last and not curve.lost]
        complying = (c.shown for c in whole if (self.violation(c) or 0) <= 0)
        return max(complying, key=self.score, default=None)


def svm(values):
    if values["kernel"] == "linear":
        return values["C"]
    return values["C"] - abs(values["gamma"] - 2) + (1 if values["kernel"] == "rbf" else -5)


@every_strategy
def test_searches_none_lists_and_tuples_and_resumes_from_json(kind):
    space = space_of(depth="None,4", layers="[64,32],[128]", shape="(1,2),(3,)")

    def score(values):
        return (values["depth"] is None) + len(values["layers"]) + (values["shape"] == (3,))

    search = Search(kind, space, score, configs=8)
    assert search.winner == {"depth": None, "layers": [64, 32], "shape": (3,)}
    before = dict(search.curves)
    again = search.run(json.loads(json.dumps(search.strategy.memory)))
    assert search.curves == before and again.findings() == search.strategy.findings()


@every_strategy
def test_an_inactive_axis_reaches_no_trial(kind):
    search = Search(kind, space_of(KERNELS, **SVM), svm, configs=20)
    assert search.winner == {"kernel": "rbf", "C": 3, "gamma": 2}
    for values in search.tried:
        assert ("gamma" in values) == (values["kernel"] != "linear")
        assert ("degree" in values) == (values["kernel"] == "poly")


@learners
@pytest.mark.parametrize("best", [0, None, 1e-3])
def test_tries_a_range_and_the_values_beside_it(kind, best):
    def score(values):
        decay = values["decay"]
        return (5 if decay == best else -9) if not decay else -abs(math.log10(decay) + 3)

    found = Search(kind, space_of(decay="0,None,1e-5:1e-1:log"), score, 16, 1).winner["decay"]
    assert 5e-4 < found < 2e-3 if best else found == best


@learners
def test_never_pays_twice_for_configs_that_differ_in_unread_axes(kind):
    def read(config):
        return {"linear": ["kernel", "C"], "rbf": ["kernel", "C", "gamma"]}[config.shown["kernel"]]

    space = space_of(**SVM | {"kernel": "linear,rbf", "degree": "0.1:9"})
    search = Search(kind, space, svm, configs=15, read=read)
    distinct = {(v["kernel"], v["C"], v["kernel"] == "rbf" and v["gamma"]) for v in search.tried}
    assert len(distinct) == len(search.tried) and svm(search.winner) == 4


@pytest.mark.parametrize("declared", [True, False])
def test_an_axis_moves_autos_forecast_only_where_it_is_active(declared):
    def read(config):
        return None if config.shown["kernel"] == "poly" else ["kernel", "C"]

    def score(values):
        return values["C"] - 2 * (values["kernel"] == "poly")

    axes = {"kernel": "linear,rbf,poly", "C": "0.0:3", "degree": "1.0:9"}
    space = space_of(KERNELS[1:] if declared else (), **axes)
    search = Search("auto", space, score, 25, 1, **({} if declared else {"read": read}))
    alike = [space.nearest({"kernel": "linear", "C": 1.0, "degree": d}) for d in (1.0, 9.0)]
    low, high = search.strategy._forecast().of_new(search.strategy._candidates.vectors(alike)).mean
    assert low == pytest.approx(high)


@every_strategy
def test_starts_come_first_on_every_seed_and_count(kind):
    space = space_of(x="1:20:1")
    starts = [space.start({"x": 99}), space.start({"x": 7.0})]
    search = Search(kind, space, lambda values: values["x"], configs=6, starts=starts)
    assert list(search.curves)[:4] == [(start, k) for start in starts for k in (0, 1)]
    assert search.winner == {"x": 99} and len(search.tried) > 3
    assert search.paid == 42 if kind == "grid" else search.paid <= 12
    before = dict(search.curves)
    search.run(json.loads(json.dumps(search.strategy.memory)))
    assert search.curves == before


def test_auto_searches_around_a_good_start():
    def score(values):
        return -sum((value - 0.8) ** 2 for value in values.values())

    space = space_of(**dict.fromkeys("abcd", "0.0:1"))
    starts = [space.start(dict.fromkeys("abcd", 0.7))]
    assert score(Search("auto", space, score, 14, 1, starts=starts).winner) > -0.04
    with pytest.raises(InputError, match="--start alone take 2"):
        Search("auto", space, score, 1, 1, starts=[*starts, space.nearest({})])


@every_strategy
def test_the_winner_complies_although_better_configs_do_not(kind):
    space = space_of(x="1:40:1")
    search = Search(kind, space, lambda v: v["x"], 14, excess=lambda v: v["x"] / 12 - 1)
    assert {"grid": 12, "auto": 11}.get(kind, 6) <= search.winner["x"] <= 12


def test_race_looks_beyond_its_entrants_for_a_config_that_complies():
    space = space_of(x="1:40:1")
    only = space.even_order[-1].shown
    search = Search("race", space, lambda v: v["x"], None, excess=lambda v: float(v != only))
    assert search.winner == only


def test_auto_finds_a_small_corner_that_complies():
    def size(values):
        return values["width"] * values["depth"]

    space = space_of(width="8:1024:log", depth="1:16", lr="0.0:1")
    search = Search("auto", space, size, 8, excess=lambda values: size(values) / 40 - 1)
    assert 20 <= size(search.winner) <= 40


@every_strategy
def test_skipped_configs_cost_nothing_and_cannot_win(kind):
    space = space_of(x="1:40:1")
    search = Search(kind, space, lambda v: v["x"] if v["x"] % 2 else None, configs=10)
    assert search.winner["x"] % 2
    if kind == "race":
        assert sum(values["x"] % 2 for values in search.tried) == 10
    else:
        assert search.paid == (40 if kind == "grid" else 20)


def test_auto_learns_where_configs_are_skipped():
    space = space_of(x="0.0:1", y="0.0:1")
    search = Search("auto", space, lambda v: -abs(v["y"] - 0.5) if v["x"] < 0.3 else None, 20, 1)
    assert search.paid == 20 and len(search.tried) < 35  # By chance, 67.


@every_strategy
@pytest.mark.slow
def test_ends_when_every_config_is_skipped(kind):
    space = space_of(x="0.0:1" if STRATEGIES[kind].takes_ranges else "1,2,3")
    search = Search(kind, space, lambda values: None, repeats=1)
    assert search.winner is None and len(search.tried) <= 100
