"""The reports in docs/results, and the page that quotes them."""

import json
import re

import pytest

from cptree.models.catalogue import Architecture
from cptree.models.settings import Settings
from search.experiment.inputs import Inputs
from search.experiment.reading import read_spec
from search.models.trees.reported import find_winner
from search.models.trees.reporting import paper
from search.source import CODE_ROOT


def row_of(cell):
    return cell.get("row", cell["model"])


DOCS = CODE_ROOT / "docs"
CELLS = [
    pytest.param(path, cell, id=f"{path.stem}-{cell['dataset']}-{row_of(cell)}")
    for path in sorted(DOCS.glob("results/*.json"))
    for cell in json.loads(path.read_text())["cells"]
]
BUILT_IN = [case for case in CELLS if not case.values[1].get("function")]


@pytest.mark.parametrize(("path", "cell"), BUILT_IN)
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


def tables_of(page):
    """Each as its lines, and each line as its entries."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page.read_text()):
        lines = (line.split("|")[1:-1] for line in table.splitlines())
        yield [[entry.strip(" `*") for entry in line] for line in lines]


def task_of(heading):
    """A heading such as "SST-5" or "SICK-E, accuracy" names a task."""
    return heading.split(",")[0].lower().replace("sst-", "sst")


def figure_of(cell):
    return f"{cell['mean']:.1f} ({cell['std']:.1f})"


def quoted(page, row, dataset):
    """What its tables have in this row, under this task."""
    return [
        entry
        for header, _, *lines in tables_of(page)
        for line in lines
        for heading, entry in zip(header, line, strict=True)
        if line[0].split("`")[0] == row and task_of(heading) == dataset
    ]


@pytest.mark.parametrize(("path", "cell"), CELLS)
def test_the_page_quotes_each_score_in_its_row_and_column(path, cell):
    assert (cell["complete"], cell["split"], cell["n"]) == (True, "test", 5)
    page = DOCS / "results.md"
    if path.stem == "sigmoid" and cell["model"] == "treenet-no-sigmoid":  # It is in no table.
        assert f"`treenet-no-sigmoid` scores {figure_of(cell)}" in page.read_text()
    else:
        assert figure_of(cell) in quoted(page, row_of(cell), cell["dataset"])


def test_the_page_has_each_published_score_beside_its_task():
    checked = set()
    for header, _, *lines in tables_of(DOCS / "results.md"):
        for place in (place for place, heading in enumerate(header) if heading == "Table 1"):
            task = next(t for t in map(task_of, header[place::-1]) if t in paper.TASKS)
            for line in lines:
                mean, std = paper.TABLE[line[0]][paper.TASKS.index(task)]
                assert line[place] in (f"{mean} ({std})", str(mean))
                checked.add((line[0], task))
    assert len(checked) == 25


def test_the_readme_has_all_of_table_1():
    reports = DOCS.glob("results/paper*.json")
    cells = [cell for path in reports for cell in json.loads(path.read_text())["cells"]]
    assert len(cells) == len({(cell["dataset"], cell["model"]) for cell in cells}) == 25
    for cell in cells:
        [entry] = quoted(CODE_ROOT / "README.md", cell["model"], cell["dataset"])
        mean, _ = paper.TABLE[cell["model"]][paper.TASKS.index(cell["dataset"])]
        assert entry.replace("*", "") == f"{figure_of(cell)} {mean}"
