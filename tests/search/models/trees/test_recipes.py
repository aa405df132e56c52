"""What each recipe plans for each kind of task."""

from dataclasses import replace

import pytest

import cptree
from cptree.errors import InputError
from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings
from search.cli import execute
from search.experiment.inputs import Inputs
from search.experiment.notices import notices
from search.experiment.reading import read_spec
from search.source import CODE_ROOT
from tests.cptree.tasks import tiny_task

ENTAILMENT = replace(tiny_task("pair-class"), labels=("neutral", "contradiction"))


@pytest.fixture
def design(tmp_path):
    def plan(task=None, dataset=None, models="invariant-cp", **values):
        own = tmp_path / "own.csv"
        own.touch()
        spec = read_spec({"dataset": dataset or str(own), "models": models, **values})
        inputs = Inputs.find(spec)
        [row] = replace(inputs, datasets=[replace(inputs.datasets[0], task=task)]).rows(spec)
        return row, [line.split(" changes nothing")[0] for line in notices(spec, [row])]

    return plan


def settings(planned):
    return [Settings(**config.settings) for config in planned[0].space.grid]


@pytest.mark.parametrize(
    ("task", "like"), [(ENTAILMENT, "sick-e"), (tiny_task("pair-score"), "sick-r")]
)
def test_own_pairs_get_the_tuned_grid_of_the_sick_task_like_them(design, task, like):
    own = settings(design(task, recipe="tuned"))
    assert own == settings(design(dataset=like, recipe="tuned"))


def test_the_tuned_values_never_change_because_they_name_stored_trials(design):
    both = {"s": 200, "optimizer": "adam", "lr": 0.002, "dropout": 0.2, "vector_dropout": 0.15}
    both |= {"averaging": 0.998, "head_activation": "relu", "cp_init": "ones"}
    classes = {"d": 300, "r": 100, "weight_decay": 3e-4, "pairs": "ordered"}
    scores = {"d": 200, "weight_decay": 1e-4}
    assert settings(design(dataset="sick-r", recipe="tuned")) == [Settings(**both, **scores)]
    assert settings(design(dataset="sick-e", recipe="tuned")) == [
        Settings(**both, **classes, swap_label="contradiction")
    ]
    assert settings(design(tiny_task("pair-class"), recipe="tuned")) == [
        Settings(**both, **classes)
    ]


@pytest.mark.parametrize(
    ("model", "own"),
    [("binary-cp", {"leaf": "lstm", "r": 100}), ("treenet", {"leaf": "lstm"}), ("bilstm", {})],
)
def test_single_sentences_have_one_tuned_config(design, model, own):
    values = {"d": 200, "s": 0, "optimizer": "adam", "lr": 0.003, "dropout": 0.5}
    values |= {"vector_dropout": 0.3, "averaging": 0.998, "cp_init": "ones"}
    name = Architecture(model).identity
    plans = [design(dataset=x, models=model, recipe="tuned") for x in ("sst5", "sst2", "trec")]
    plans += [design(tiny_task(x), models=model, recipe="tuned") for x in ("sentence", "nodes")]
    for planned in plans:
        assert [name(s) for s in settings(planned)] == [name(Settings(**values, **own))]


@pytest.mark.parametrize("model", ["treenet", "binary-cp"])
def test_listops_keeps_its_grid_under_the_tuned_recipe(design, model):
    paper = settings(design(dataset="listops", models=model))
    tuned = settings(design(dataset="listops", models=model, recipe="tuned"))
    assert tuned == [replace(s, averaging=0.998, cp_init="ones") for s in paper]


def test_the_tuned_recipe_keeps_the_small_ranks_of_a_model_with_a_core(design):
    planned = design(dataset="sick-e", models="binary-tucker", recipe="tuned")
    assert [s.r for s in settings(planned)] == [10, 20, 50]


@pytest.mark.parametrize(
    ("task", "dataset", "configs", "ignored"),
    [
        (ENTAILMENT, "sick-e", 6, []),
        (tiny_task("pair-score"), "sick-r", 4, ["swap_label"]),
        (tiny_task("sentence"), "trec", 2, ["head_activation", "swap_label"]),
    ],
)
def test_a_setting_that_the_task_cannot_use_is_pointed_out(design, task, dataset, configs, ignored):
    axes = {"bs": 5, "d": 8, "r": 2, "s": 3, "head_activation": "paper,relu"}
    axes |= {"pairs": "symmetric,ordered", "swap_label": ",Contradiction"}
    for planned, unheard in (design(task, set=axes), design(dataset=dataset, set=axes)):
        assert (len(planned.space.grid), unheard) == (configs, ignored)
    _, unheard = design(task, grid={"invariant-cp": axes})
    assert unheard == [f"invariant-cp's {key}" for key in ignored]


def test_an_ignored_setting_does_not_fall_back_to_the_recipes(design):
    planned = design(dataset="sick-e", recipe="tuned", set={"pairs": "symmetric", "swap_label": ""})
    assert [s.swap_label for s in settings(planned)] == [""]


def test_a_label_to_swap_must_be_the_tasks(design):
    with pytest.raises(InputError, match=r"swap_label='maybe' is no label .* 'no', 'yes'"):
        design(tiny_task("pair-class"), set={"pairs": "ordered", "swap_label": "maybe"})


def test_a_dry_run_says_that_it_has_not_read_own_data(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CPTREE_CACHE", str(tmp_path / "cache"))
    flags = f"--dataset={CODE_ROOT}/examples/similarity.tsv --out={tmp_path} --set=lr=0.1"
    assert (
        execute(["launch", "--dry-run", "--recipe=tuned", "--parser=balanced", *flags.split()]) == 0
    )
    said = "".join(capsys.readouterr())
    assert "takes it for single sentences" in said and "ignored" not in said


@pytest.mark.parametrize("dataset", ["sst5", "sick-e", "trec", "listops"])
@pytest.mark.slow
def test_the_baselines_get_as_many_configs_as_child_sum(design, dataset):
    def grid(model):
        return settings(design(dataset=dataset, models=model))

    assert len(grid("bilstm")) == len(grid("bag-of-words")) == len(grid("child-sum"))
    own = design(dataset=dataset, models=f"{CODE_ROOT}/examples/my_cells.py:Convolution")[0]
    assert own.space.axes == design(dataset=dataset, models="bilstm")[0].space.axes
    assert grid("treenet-no-sigmoid") == grid("treenet")


def test_a_mistake_in_one_ablation_is_found_before_the_search(design, tmp_path):
    source = (CODE_ROOT / "examples" / "my_cells.py").read_text()
    (tmp_path / "cells.py").write_text(source.replace("else h.mean(1)", "else h.mean(0)"))
    model = f"{tmp_path / 'cells.py'}:AttentiveSum"
    assert design(dataset="listops", models=model, set={"forget": "true,false"})[1] == []
    with pytest.raises(InputError, match=r"AttentiveSum\(d=32, attention=False, forget=True\)"):
        design(dataset="listops", models=model, set={"attention": "true,false"})
    with pytest.raises(InputError, match="did you mean attention"):
        design(dataset="listops", models=model, set={"atention": "false"})


def test_a_class_without_a_file_is_not_taken_for_a_function(design):
    with pytest.raises(InputError, match="put the class Mine in a file"):
        design(dataset="listops", models=[type("Mine", (cptree.Cell,), {})])
