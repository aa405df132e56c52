import json
import math
from collections import Counter

import pytest

from cptree.errors import InputError
from search.spec.conditions import parse_when
from search.spec.space import Config, Profile, Range, Space, parse_axis
from search.spec.values import parse_start
from tests.search.planned import planned
from tests.search.simulation import make_config
from tracking.study.records import digest


def axis_of_a_tree_model(key, given):
    values = {"set": {key: given, **({"optimizer": "adam"} if key == "lr" else {})}}
    return planned(dataset="trec", search="tpe", **values)["child-sum"].space.axes[key]


@pytest.mark.slow
def test_axes_are_typed_and_lose_their_repeats():
    assert axis_of_a_tree_model("d", "150, 200,150") == (150, 200)
    assert axis_of_a_tree_model("tune_vectors", [True, "false"]) == (True, False)
    assert repr(axis_of_a_tree_model("dropout", 0)) == "(0.0,)"
    assert axis_of_a_tree_model("lr", "1e-4:1e-2:log") == Range(1e-4, 1e-2, log=True)


def test_a_functions_values_are_what_their_text_plainly_spells():
    values = parse_axis("k", "3,-0.5,1e-3,True,relu,007,hf:bert,nan")
    assert repr(values) == "(3, -0.5, 0.001, True, 'relu', '007', 'hf:bert', 'nan')"
    assert parse_axis("k", ["3", "a,b"]) == ("3", "a,b")


@pytest.mark.parametrize(
    ("key", "given"),
    [
        ("d", ""),
        ("d", []),
        ("d", "1.5"),
        ("d", "9:3"),
        ("d", "1:9:linear"),
        ("s", "0:9:log"),
        ("lr", "nan"),
        ("optimizer", "adadelta:adam"),
    ],
)
def test_a_bad_axis_is_refused_by_name(key, given):
    with pytest.raises(InputError, match=key):
        axis_of_a_tree_model(key, given)


def test_a_setting_that_is_not_read_makes_no_further_config():
    axes = {"optimizer": "adadelta,adam", "lr": "0.1,0.2", "r": "3,4", "bs": 5, "d": 4, "s": 0}
    grid = planned(dataset="trec", set=axes)["child-sum"].space.grid
    assert [{k: v for k, v in p.shown.items() if k in ("optimizer", "lr", "r")} for p in grid] == [
        {"optimizer": "adadelta"},
        {"optimizer": "adam", "lr": 0.1},
        {"optimizer": "adam", "lr": 0.2},
    ]


def test_the_even_order_starts_cheap_and_stays_balanced():
    space = planned(dataset="sick-e")["invariant-cp"].space
    order = space.even_order
    assert len(order) == 81 and set(order) == set(space.grid)
    assert order[0].profile.weight == min(config.profile.weight for config in order)
    for length in range(3, 82):
        for key in space.axes:
            counts = Counter(config.shown[key] for config in order[:length]).values()
            assert len(counts) == 3 and max(counts) - min(counts) <= 2


def test_an_endless_grid_is_refused():
    with pytest.raises(InputError, match="over the limit"):
        _ = Space(dict.fromkeys(["d", "r", "s"], tuple(range(1, 100))), make_config).grid


def space_of(when=(), **axes):
    axes = {key: parse_axis(key, given) for key, given in axes.items()}
    return Space(axes, lambda v: Config(tuple(v.items()), v, v, Profile(1)), when=parse_when(when))


SVM = {"gamma": "1,2,3", "kernel": "linear,rbf,poly", "degree": "2,3", "C": "1,10"}
KERNELS = ["gamma:kernel=rbf,poly", "degree:kernel=poly"]


def test_an_inactive_axis_is_absent_and_makes_no_further_config():
    space = space_of(KERNELS, **SVM)
    assert space.size == len(space.grid) == len(space.even_order) == 2 * (1 + 3 + 6)
    assert {(c.shown["kernel"], *c.shown) for c in space.grid} == {
        ("linear", "kernel", "C"),
        ("rbf", "gamma", "kernel", "C"),
        ("poly", "gamma", "kernel", "degree", "C"),
    }
    assert space.nearest({"kernel": "linear", "gamma": 2}).shown == {"kernel": "linear", "C": 1}
    assert space.signature != space_of(**SVM).signature


def test_size_counts_chains_of_conditions_and_whole_ranges_without_listing_them():
    when = ["b:a=2:3", "c:b=x", "c:d=true"]
    listed = space_of(when, a="1,2,3", b="x,y", c="1,2,3,4,5", d="true,false")
    assert listed.size == len(listed.grid) == 2 + 2 * (2 + 1 + 5)
    assert space_of(when, a="1:3", b="x,y", c="None,1:4", d="true,false").size == listed.size
    assert space_of(a="0.1:1").size == math.inf
    switches = {key: "0,1" for k in range(40) for key in (f"on{k}", f"x{k}")}
    assert space_of([f"x{k}:on{k}=1" for k in range(40)], **switches).size == 3**40


def test_the_limit_of_a_grid_counts_only_active_axes():
    axes = {"kind": "a,b,c", "a": "1:99:1", "b": "1:99:1", "c": "1:99:1"}
    assert len(space_of([f"{key}:kind={key}" for key in "abc"], **axes).grid) == 297


def test_leaving_axes_out_keeps_their_conditions():
    space = space_of(KERNELS, **SVM)
    smaller = space.without(["degree", "kernel"])
    assert list(smaller.axes) == ["gamma", "kernel", "C"] and smaller.signature == space.signature
    assert set(smaller.grid) == {c for c in space.grid if c.shown.get("degree") != 3}
    assert smaller.contains(space.grid[-1])


def test_configs_are_found_again_after_json():
    space = space_of(shape="(1,2),(3,),None", layers="[64,[1,2]],[]", x="1,1.0,true")
    assert len(space.grid) == 18
    assert [space.nearest(json.loads(json.dumps(c.shown))) for c in space.grid] == space.grid


def test_a_start_takes_the_axes_own_forms_and_may_lie_outside():
    space = space_of(KERNELS, **SVM | {"C": "0.1:10:log", "fixed": 7})
    start = space.start(parse_start("C=1 kernel=linear gamma=2"))
    assert start == space.nearest({"C": 1.0}) == space.nearest({"C": 1}) and space.contains(start)
    assert repr(start.shown) == "{'kernel': 'linear', 'C': 1.0, 'fixed': 7}"
    for text in ("C=100 kernel=linear", "C=1 kernel=linear tol=0.1", "C=1 kernel=rbf gamma=scale"):
        assert not space.contains(space.start(parse_start(text)))
    with pytest.raises(InputError, match="needs gamma, C too"):
        space.start({"kernel": "rbf"})


def test_the_signature_is_the_one_that_studies_have_stored():
    text = "{'lr': Range(low=0.1, high=1.0, log=True), 'd': (1, 2)}"
    assert space_of(lr="0.1:1:log", d="1,2").signature == digest(text)
