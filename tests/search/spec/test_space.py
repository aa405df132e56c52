from collections import Counter

import pytest

from cptree.errors import InputError
from search.spec.space import Range, Space, parse_axis
from tests.search.planned import planned
from tests.search.simulation import make_config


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
