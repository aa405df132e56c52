from types import SimpleNamespace

import pytest

from search.backend.placement import Capacity
from search.backend.slots import Slots
from search.spec.options import Spec


def node(name, alive=True, **resources):
    return {"NodeID": name, "NodeManagerHostname": name, "Alive": alive, "Resources": resources}


def test_one_trial_for_each_core_of_each_living_node():
    nodes = [node("a", CPU=3), node("b", CPU=1), node("head"), node("gone", False, CPU=8)]
    assert Capacity.of(nodes, Spec()).cpu == 4
    assert Capacity.of(nodes, Spec(workers=2)).cpu == 2
    assert str(Capacity.of(nodes[2:], Spec())).startswith("none yet")


def test_no_more_workers_than_the_memory_holds():
    assert Capacity.of([node("a", CPU=64, memory=3e9)], Spec()).total == 5


@pytest.mark.parametrize(
    ("cores", "gpus", "per_gpu", "shares"),
    [(16, 2, 2, [0.5] * 4), (2, 2, 4, [1, 1]), (5, 2, 4, [0.5] * 4), (1, 4, 4, [1])],
)
def test_gpus_are_divided_exactly(cores, gpus, per_gpu, shares):
    capacity = Capacity.of([node("a", CPU=cores, GPU=gpus)], Spec(trials_per_gpu=per_gpu))
    assert [capacity.share] * capacity.cuda == shares


def test_few_workers_get_a_card_each():
    nodes = [node("a", CPU=8, GPU=2), node("b", CPU=8, GPU=2), node("c", CPU=8)]
    capacity = Capacity.of(nodes, Spec(workers=4))
    assert (capacity.cuda, capacity.share, capacity.cpu) == (4, 1, 0)


@pytest.mark.parametrize(
    ("device", "places"), [("auto", (4, 12)), ("cuda", (4, 0)), ("cpu", (0, 16))]
)
def test_spare_cores_train_too_unless_a_device_is_named(device, places):
    capacity = Capacity.of([node("a", CPU=16, GPU=1)], Spec(device=device))
    assert (capacity.cuda, capacity.cpu) == places


def test_the_concurrency_in_words():
    capacity = Capacity.of([node("a", CPU=8, GPU=2), node("b", CPU=4)], Spec(trials_per_gpu=3))
    assert str(capacity) == "2 GPUs (6 workers) and 6 CPU cores, over 2 nodes"


def row(cpus=1, gpus=None, small=False):
    return SimpleNamespace(name="r", cpus=cpus, gpus=gpus, model=SimpleNamespace(small=small))


@pytest.mark.parametrize(
    ("wanted", "device", "at_once"),
    [
        (row(), "cuda", 3),
        (row(small=True), "cuda", 6),
        (row(gpus=0.4), "cuda", 6),
        (row(gpus=2), "cuda", 1),
        (row(gpus=4), "cuda", 0),
        (row(cpus=3), "cpu", 3),
        (row(cpus=8), "cpu", 0),
    ],
)
def test_a_trial_fits_on_one_node_or_not_at_all(wanted, device, at_once):
    capacity = Capacity.of([node("a", CPU=7, GPU=3), node("b", CPU=4)], Spec())
    assert capacity.at_once(wanted, device) == at_once


def test_idle_workers_make_way_for_a_larger_one_and_busy_ones_do_not():
    capacity, slots = Capacity.of([node("a", CPU=3)], Spec()), Slots()
    for _ in range(3):
        slots.take(capacity, one := slots.free(capacity, row(), "cpu"))
    slots.release(one, alive=True)
    assert slots.free(capacity, row(cpus=2), "cpu") is None
    slots.release(one, alive=True)
    slots.take(capacity, slots.free(capacity, row(cpus=2), "cpu"))
    assert not slots.idle and slots.free(capacity, row(), "cpu") is None
