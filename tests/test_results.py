"""The reports in docs/results, and the page that quotes them."""

import json

import pytest

from search.scheduling.rows import Inputs, plan_rows
from search.spec.reading import read_spec
from search.training.code import CODE_ROOT
from search.training.reported import find_winner

DOCS = CODE_ROOT / "docs"
CELLS = [
    pytest.param(path, cell, id=f"{path.stem}-{cell['dataset']}-{cell['model']}")
    for path in (DOCS / "results/paper.json", DOCS / "results/tuned.json")
    for cell in json.loads(path.read_text())["cells"]
]


@pytest.mark.parametrize(("path", "cell"), CELLS)
def test_a_winner_can_still_be_planned_with_its_settings(path, cell):
    asked = read_spec({"dataset": cell["dataset"], "models": cell["model"]})
    spec = find_winner(path, asked).beneath(asked)
    [row] = plan_rows(spec, Inputs.find(spec))
    [point] = row.space.grid
    assert {key: point.settings[key] for key in cell["settings"]} == cell["settings"]


@pytest.mark.parametrize(("path", "cell"), CELLS)
def test_the_page_quotes_each_score(path, cell):
    seeds = 3 if cell["dataset"].startswith("sst") else 5
    assert (cell["complete"], cell["split"], cell["n"]) == (True, "test", seeds)
    rows = (DOCS / "results.md").read_text().splitlines()
    figure = f"{cell['mean']:.1f} ({cell['std']:.1f})"
    assert any(cell["model"] in row and figure in row for row in rows)
