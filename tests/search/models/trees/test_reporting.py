"""What the tree models say of themselves in a report."""

import subprocess
import sys

import pytest

from cptree.models.recipes import paper_grid
from search.models.trees.reporting import TreeDescriber, paper
from tests.tracking.studies import TASK, make_plan, search, search_models
from tracking.report import export, latex, text
from tracking.report.assembly import assemble
from tracking.report.setting import facts
from tracking.study.folder import Study


@pytest.fixture
def study(tmp_path):
    with Study(tmp_path).writing() as created:
        return created


def described(study, paper=False):
    return assemble(study, describer=TreeDescriber(paper))


def cells(study):
    return {cell["row"]: cell for cell in export.document(described(study, paper=True))["cells"]}


def test_it_loads_no_torch():
    script = "import sys, search.models.trees.reporting; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_overrides_and_a_limit_on_size_are_told(study):
    details = {"recipe": "paper", "overridden": ["d", "s"], "max_parameters": 5000}
    search(study, make_plan(details=details))
    search(study, make_plan("other", model="train", data_hash="other", function=True))
    report = described(study)
    function, built_in = (facts(column, report.describer) for column in report.columns)
    assert built_in["Recipe"] == "paper, with d, s overridden" and "Recipe" not in function
    assert report.notes == ["toy, child-sum: held to at most 5,000 composition parameters."]
    assert ",d s," in export.as_csv(report)


def test_an_earlier_result_is_told_apart_by_its_trees(study):
    search(study, make_plan())
    task = {**TASK, "source": {**TASK["source"], "parser": "stanza"}}
    search(study, make_plan(data_hash="other", task=task))
    assert "  trees balanced\n" in text.as_text(described(study))


@pytest.mark.parametrize("source", [{"vectors": None}, {"coverage": "x"}, {"parser": []}])
def test_a_damaged_source_is_named_and_costs_no_score(study, source):
    search(study, make_plan("trec", task={**TASK, "source": source}))
    assert cells(study)["child-sum"]["complete"]
    [note] = described(study).notes
    assert note.endswith("is damaged.")


def test_every_format_names_a_recipe_that_is_not_the_papers(study):
    search_models(study, {"child-sum": 70}, details={"recipe": "tuned"})
    report = described(study)
    for write in (text.as_text, text.as_markdown, latex.as_latex, export.as_csv, export.as_json):
        assert "tuned" in write(report), write.__name__


def test_published_figures_stand_beside_ours_with_the_differences(study):
    search_models(study, {"invariant-cp": 80, "mine": 70}, dataset="sick-e", strategy="race")
    found = cells(study)
    assert found["invariant-cp"]["published"] == {"mean": 84.2, "std": 0.4}
    assert found["mine"]["published"] is None
    shown = text.as_text(described(study, paper=True))
    for words in ("published", "84.2 (0.4)", "not GloVe", "balanced", "by race", "2 seeds"):
        assert words in shown
    assert "published" not in text.as_text(described(study))


def test_a_users_file_named_like_a_task_has_no_published_figure(study):
    search(study, make_plan("trec", task={**TASK, "own": True}))
    assert cells(study)["child-sum"]["published"] is None


@pytest.mark.parametrize("dataset", paper.TASKS)
def test_a_grid_differs_from_the_papers_by_its_values_too(study, dataset):
    def about_grids():
        found = paper.differences(described(study).results)
        return [line for line in found if "has values" in line or "also sets" in line]

    for model in ("treenet", "invariant-cp"):
        axes = paper_grid(dataset, model, None).axes
        study.save_plan(make_plan(dataset, model, grid=axes))
    assert about_grids() == []
    study.save_plan(make_plan(dataset, "invariant-cp", grid={**axes, "d": (32, 64, 128)}))
    assert about_grids() == [f"{dataset}: the grid has values of d that the paper's lacks."]
    study.save_plan(make_plan(dataset, "treenet", grid={"d": (32,), "s": (7,)}))
    assert about_grids() == [f"{dataset}: the grid has values of d, s that the paper's lacks."]


@pytest.mark.parametrize(
    ("strategy", "smaller"), [("grid", True), ("race", True), ("auto", False), ("tpe", False)]
)
def test_the_configs_that_a_strategy_drew_are_not_taken_for_its_grid(study, strategy, smaller):
    study.save_plan(make_plan("trec", "child-sum", grid={"d": (150, 200)}, strategy=strategy))
    found = paper.differences(described(study).results)
    assert any("not the size of the paper's" in line for line in found) == smaller
