"""The rows that some options would give, without any data."""

from search.experiment.inputs import Inputs
from search.experiment.reading import read_spec


def planned(config=None, **values):
    spec = read_spec(values, config)
    return {row.name: row for row in Inputs.find(spec).rows(spec)}
