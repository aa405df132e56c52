"""The rows that some options would give, without any data."""

from search.scheduling.rows import Inputs, plan_rows
from search.spec.reading import read_spec


def planned(config=None, **values):
    spec = read_spec(values, config)
    return {row.name: row for row in plan_rows(spec, Inputs.find(spec))}
