"""The rows that some options would give, without any data."""

from search.experiment.reading import read_spec
from search.experiment.rows import Inputs, plan_rows


def planned(config=None, **values):
    spec = read_spec(values, config)
    return {row.name: row for row in plan_rows(spec, Inputs.find(spec))}
