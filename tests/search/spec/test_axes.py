"""Axes, conditions and starts, from text and back."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cptree.errors import InputError
from search.spec.axes import Range, parse_axis, write_axis
from search.spec.conditions import check_when, parse_when, write_when
from search.spec.values import canonical, parse_start, write_start

DECAY = Range(1e-5, 0.1, True, (0,))


@pytest.mark.parametrize(
    ("written", "axis"),
    [
        ("None,4,none", (None, 4, "none")),
        (["None", 4], (None, 4)),
        (None, (None,)),
        ("[64,32], [128],[]", ([64, 32], [128], [])),
        ("(64, relu),(8,),(9)", ((64, "relu"), (8,), (9,))),
        ([[64, 32], (64, 32), np.arange(2)], ((64, 32), [0, 1])),
        ("1,2,", (1, 2)),
        (",a", ("", "a")),
        ("'16:9',\"a,b\",'None',it's,[a-z]+", ("16:9", "a,b", "None", "it's", "[a-z]+")),
        ("16:70:16", (16, 32, 48, 64)),
        ("0:0.3:0.1", (0.0, 0.1, 0.2, 0.3)),
        ([None, "2:6:2"], (None, 2, 4, 6)),
        ("0,1e-5:1e-1:log", DECAY),
        ([0, "1e-5:1e-1:log"], DECAY),
        ("0.5:2,1,1.0,None,", Range(0.5, 2.0, False, (1.0, None))),
    ],
)
def test_reads_an_axis_and_writes_it_back(written, axis):
    assert repr(parse_axis("k", written)) == repr(axis)
    assert repr(parse_axis("k", write_axis(axis))) == repr(axis)


@pytest.mark.parametrize("text", ["16:128:16", "0.0:1.0:0.1", "1,2,3,4,5,6,8", "0,0.001:0.1:log"])
def test_an_axis_is_written_as_a_user_would(text):
    assert write_axis(parse_axis("k", text)) == text


scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30)
scalars |= st.text("1.:e,[]()'\" =\\\nNa", max_size=6) | st.sampled_from(["None", "true", "1:2"])
values = st.recursive(
    scalars, lambda some: st.lists(some) | st.lists(some).map(tuple), max_leaves=5
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(values, min_size=1, max_size=4, unique_by=canonical))
def test_any_values_survive_their_text(some):
    assert repr(parse_axis("k", write_axis(tuple(some)))) == repr(tuple(some))
    start = {f"k{k}": value for k, value in enumerate(some)}
    assert repr(parse_start(write_start(start))) == repr(start)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("[64,32", "not closed"),
        ("[" * 2000 + "]" * 2000, "not closed"),
        ("[1,2)", "write a list as"),
        ("0,1e-1:1e-5:log", "not a range"),
        (["16:9"], "with quotes"),
        ("1:9:0", "not a range"),
        ("0:1:1e-9", "leave the step out"),
        ("1:2,5:9", "one range"),
        ([{"a": 1}], "takes numbers"),
        ([[float("nan")]], "takes numbers"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_axis_is_refused_with_its_cause(written, cause):
    with pytest.raises(InputError, match=f"^depth.*{cause}"):
        parse_axis("depth", written)


def test_reads_conditions_and_writes_them_back():
    texts = ["gamma:kernel=rbf,poly", "gamma:depth=None,2:4"]
    assert write_when(parse_when(texts)) == texts
    assert parse_when(texts[0]) == {"gamma": {"kernel": ("rbf", "poly")}}


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("gamma=rbf", "AXIS:PARENT=VALUES"),
        ("gamma:kernel=", "AXIS:PARENT=VALUES"),
        (3, "AXIS:PARENT=VALUES"),
        (["gamma:kernel=rbf", "gamma:kernel=poly"], "twice"),
        (["gamma:kernel=rbf", "kernel:gamma=1"], "on itself"),
        ("gama:kernel=rbf", "gama is no axis"),
        ("gamma:kernel=rfb", "never rfb"),
        ("kernel:gamma=5:9", "never lies"),
    ],
)
def test_a_bad_condition_is_refused(written, cause):
    with pytest.raises(InputError, match=cause):
        check_when(parse_when(written), {"gamma": (1, 2), "kernel": ("rbf", "poly")})


def test_reads_a_start():
    start = {"lr": 0.01, "layers": [64, 32], "name": "a b", "depth": None}
    assert parse_start("lr=0.01  layers=[64, 32] name='a b' depth=None") == start
    assert parse_start(start | {"depth": "None"}) == start


@pytest.mark.parametrize(
    "text", ["", "lr", "lr=", "lr=1,2", "a=1, b=2", "a=1:9", "a=1 a=2", "a=[", 3]
)
def test_a_bad_start_is_refused(text):
    with pytest.raises(InputError, match="--start"):
        parse_start(text)
