import pytest

from search.placement import describe, plan_slots


def node(name, alive=True, **resources):
    return {"NodeID": name, "NodeManagerHostname": name, "Alive": alive, "Resources": resources}


def test_one_trial_for_each_core_of_each_living_node():
    nodes = [node("a", CPU=3), node("b", CPU=1), node("head"), node("gone", False, CPU=8)]
    assert [slot.node for slot in plan_slots(nodes, None, None)] == ["a", "b", "a", "a"]
    assert [slot.node for slot in plan_slots(nodes, None, 2)] == ["a", "b"]


def test_no_more_workers_than_the_memory_holds():
    assert len(plan_slots([node("a", CPU=64, memory=3e9)], None, None)) == 5


@pytest.mark.parametrize(
    ("cores", "cards", "per_card", "shares"),
    [(16, 2, 2, [0.5] * 4), (2, 2, 4, [1, 1]), (5, 2, 4, [0.5] * 4), (1, 4, 4, [1])],
)
def test_cards_are_divided_exactly(cores, cards, per_card, shares):
    slots = plan_slots([node("a", CPU=cores, GPU=cards)], per_card, None)
    assert [slot.gpu for slot in slots] == shares


def test_every_card_gets_a_trial_before_any_takes_a_second():
    nodes = [node("a", CPU=8, GPU=2), node("b", CPU=8, GPU=2), node("c", CPU=8)]
    slots = plan_slots(nodes, None, 4)
    assert [(slot.node, slot.gpu) for slot in slots] == [("a", 1), ("a", 1), ("b", 1), ("b", 1)]


def test_nodes_that_stay_keep_their_slots_when_others_join_or_leave():
    a, b, c = node("a", CPU=8, GPU=1), node("b", CPU=8, GPU=1), node("c", CPU=8)
    first = plan_slots([a], None, 6)
    second = plan_slots([c, b, a], None, 6, first)
    assert second[:4] == first
    assert [slot.node for slot in second[4:]] == ["b", "b"]
    assert [slot.node for slot in plan_slots([c, b], None, 6, second)] == [*"bbcccc"]


def test_the_concurrency_in_words():
    slots = plan_slots([node("a", CPU=8, GPU=2), node("b", CPU=4)], 3, None)
    assert describe(slots) == "6 trials on 2 GPUs and 4 CPU cores, over 2 nodes"
