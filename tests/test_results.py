"""The reports in docs/results, and the page that quotes them."""

import json

import pytest

from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings
from search.experiment.inputs import Inputs
from search.experiment.reading import read_spec
from search.models.trees.reported import find_winner
from search.source import CODE_ROOT


def row_of(cell):
    return cell.get("row", cell["model"])


DOCS = CODE_ROOT / "docs"
CELLS = [
    pytest.param(path, cell, id=f"{path.stem}-{cell['dataset']}-{row_of(cell)}")
    for path in sorted(DOCS.glob("results/*.json"))
    for cell in json.loads(path.read_text())["cells"]
]


@pytest.mark.parametrize(("path", "cell"), CELLS)
def test_a_winner_can_still_be_planned_with_its_settings(path, cell):
    options = {"dataset": cell["dataset"], "models": row_of(cell)}
    if cell["task"]["source"]["vectors"]["kind"] == "file":  # It is not in the repository.
        options["vectors"] = "glove"
    asked = read_spec(options)
    spec = find_winner(path, asked).beneath(asked)
    [row] = Inputs.find(spec).rows(spec)
    [point] = row.space.grid
    assert dict(point.identity) == Architecture(cell["model"]).identity(
        Settings(**cell["settings"])
    )
    # The tuned recipe sets `cp_init` for every model, and one that never reads it drops it.
    keys = cell["settings"].keys() - {"cp_init"}
    assert {key: point.settings[key] for key in keys} == {k: cell["settings"][k] for k in keys}


@pytest.mark.parametrize(("path", "cell"), CELLS)
def test_the_page_quotes_each_score(path, cell):
    assert (cell["complete"], cell["split"], cell["n"]) == (True, "test", 5)
    rows = (DOCS / "results.md").read_text().splitlines()
    figure = f"{cell['mean']:.1f} ({cell['std']:.1f})"
    assert any(row_of(cell) in row and figure in row for row in rows)


def test_the_readme_has_all_of_table_1():
    reports = DOCS.glob("results/paper*.json")
    cells = [cell for path in reports for cell in json.loads(path.read_text())["cells"]]
    assert len(cells) == len({(cell["dataset"], cell["model"]) for cell in cells}) == 25
    lines = (CODE_ROOT / "README.md").read_text().splitlines()
    header, _, *rows = (line.split("|")[1:-1] for line in lines if line.count("|") == 7)
    columns = [name.strip().lower().replace("sst-", "sst") for name in header]
    table = {row[0].strip(" `"): dict(zip(columns, row, strict=True)) for row in rows}
    for cell in cells:
        assert f"{cell['mean']:.1f} ({cell['std']:.1f})" in table[cell["model"]][cell["dataset"]]
