from collections import Counter

import pytest

from cptree.errors import InputError
from search.grids import SICK
from search.space import Range, Space, parse_axis, weight


def test_axes_are_typed_and_lose_their_repeats():
    assert parse_axis("d", "150, 200,150") == (150, 200)
    assert parse_axis("tune_vectors", [True, "false"]) == (True, False)
    assert parse_axis("dropout", 0) == (0.0,)
    assert parse_axis("lr", "1e-4:1e-2:log") == Range(1e-4, 1e-2, log=True)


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
        parse_axis(key, given)


def test_a_setting_that_is_not_read_makes_no_further_config():
    space = Space({"optimizer": ("adadelta", "adam"), "lr": (0.1, 0.2), "r": (3, 4)})
    assert [point.config for point in space.grid] == [
        {"optimizer": "adadelta"},
        {"optimizer": "adam", "lr": 0.1},
        {"optimizer": "adam", "lr": 0.2},
    ]


def test_the_even_order_starts_cheap_and_stays_balanced():
    space = Space(SICK.axes, {}, ("r",))
    order = space.even_order
    assert len(order) == 81 and set(order) == set(space.grid)
    assert weight(order[0].settings, space) == min(weight(p.settings, space) for p in order)
    for length in range(3, 82):
        for key in space.axes:
            counts = Counter(point.config[key] for point in order[:length]).values()
            assert len(counts) == 3 and max(counts) - min(counts) <= 2


def test_an_endless_grid_is_refused():
    with pytest.raises(InputError, match="over the limit"):
        _ = Space(dict.fromkeys(["d", "r", "s"], tuple(range(1, 100)))).grid
