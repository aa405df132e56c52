"""Ordinary functions on which a careless search would print a wrong table."""

import pytest

from tracking.report import wording


@pytest.mark.parametrize("axis", ["0.999:0.9999", "0.999:0.9999:log", "1000.0:1001.0"])
@pytest.mark.parametrize(
    "search", [{"search": "tpe", "samples": 8}, {"search": "auto", "trials": 8}]
)
@pytest.mark.slow
def test_a_narrow_range_keeps_its_inner_values(project, axis, search):
    project.define("return trial.config['beta']")
    records = project.launch(set={"beta": axis}, **search).records.values()
    low, high = map(float, axis.split(":")[:2])
    shown = {wording.axes(record.config) for record in records}
    assert len(shown) == len(records) == 8
    assert all(low <= record.config["beta"] <= high for record in records)
