"""What each recipe plans for each kind of task."""

from dataclasses import replace

import pytest

from search.api import parse_options
from search.design import check_options, designs, unread_keys
from tests.cptree.tasks import tiny_task

ENTAILMENT = replace(tiny_task("pair-class"), labels=("neutral", "contradiction"))


@pytest.fixture
def design(tmp_path):
    def plan(task=None, dataset=None, models="invariant-cp", **values):
        own = tmp_path / "own.csv"
        own.touch()
        options = parse_options({"dataset": dataset or str(own), "models": models, **values}, None)
        requests, found = check_options(options)
        [planned] = designs(options, requests[0], task, found)
        return planned, unread_keys(options, [planned])

    return plan


def settings(planned):
    return [point.settings for point in planned[0].space.grid]


@pytest.mark.parametrize(
    ("task", "like"), [(ENTAILMENT, "sick-e"), (tiny_task("pair-score"), "sick-r")]
)
def test_own_pairs_get_the_tuned_grid_of_the_sick_task_like_them(design, task, like):
    own = settings(design(task, recipe="tuned"))
    assert own == settings(design(dataset=like, recipe="tuned"))
    assert {(s.optimizer, s.swap_label) for s in own} == {("adam", like == "sick-e")}


@pytest.mark.parametrize("dataset", ["trec", "sst5", "listops"])
@pytest.mark.parametrize("model", ["treenet", "binary-cp"])
def test_single_sentences_keep_the_papers_grid_under_the_tuned_recipe(design, dataset, model):
    paper = settings(design(dataset=dataset, models=model))
    tuned = settings(design(dataset=dataset, models=model, recipe="tuned"))
    assert tuned == [replace(s, averaging=0.998, cp_init="ones") for s in paper]


def test_the_tuned_recipe_keeps_the_small_ranks_of_a_model_with_a_core(design):
    planned = design(dataset="sick-e", models="binary-tucker", recipe="tuned")
    assert [s.r for s in settings(planned)] == [10, 20, 50]


@pytest.mark.parametrize(
    ("task", "configs", "ignored"),
    [
        (ENTAILMENT, 6, []),
        (tiny_task("pair-class"), 4, ["swap_label"]),
        (tiny_task("sentence"), 1, ["activation", "pairs", "swap_label"]),
    ],
)
def test_a_setting_that_the_task_cannot_use_is_pointed_out(design, task, configs, ignored):
    axes = {"bs": 5, "d": 8, "r": 2, "s": 3, "activation": "paper,relu"}
    axes |= {"pairs": "symmetric,ordered", "swap_label": "false,true"}
    planned, unread = design(task, set=axes)
    assert (planned.configs, unread) == (configs, ignored)
