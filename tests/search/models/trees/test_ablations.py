"""The guide to ablations, and the study file that it shows."""

from pathlib import Path

import pytest

from search.experiment.inputs import Inputs
from search.experiment.reading import read_spec

ROOT = Path(__file__).parents[4]
FILE = ROOT / "examples" / "study.toml"


def test_the_guide_shows_the_file():
    assert FILE.read_text().split("\n\n", 1)[1] in (ROOT / "docs" / "ablations.md").read_text()


@pytest.mark.slow
def test_each_ablation_differs_from_the_cell_in_one_setting():
    spec = read_spec({}, FILE)
    rows = Inputs.find(spec).rows(spec)
    assert [(row.model.name, row.held) for row in rows] == [
        ("AttentiveSum", {}),
        ("AttentiveSum", {"attention": False}),
        ("AttentiveSum", {"forget": False}),
        ("AttentiveSum", {"trees": "random"}),
        ("bilstm", {}),
        ("bag-of-words", {}),
    ]
    assert spec.baseline == rows[0].name
