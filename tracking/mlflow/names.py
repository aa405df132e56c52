"""What runs, params and metrics are called in MLflow, whatever users call theirs."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from tracking import wording
from tracking.study.files import slug
from tracking.study.records import Plan, Values, digest
from tracking.terminal import one_line

_OWN_PARAMS = ("dataset", "model", "row", "seed", "fold")
_OWN_METRICS = re.compile(r"loss|validation|test|seconds|epochs|best_(validation|epoch)")
_ALLOWED = re.compile(r"\w([\w .-]{0,60}\w)?(/\w([\w .-]{0,60}\w)?){0,2}")
_LONGEST_PART = 70  # of a run's name, which may have 250 characters


def labels(plan: Plan) -> dict[str, str]:
    """A plan's configs, each by the axes in which it differs from the others."""
    axes = varying(plan.configs.values())
    found = {
        id_: label({k: v for k, v in config.items() if k in axes} or config)
        for id_, config in plan.configs.items()
    }
    uses = Counter(found.values())
    return {id_: text if uses[text] == 1 else f"{text} #{id_[:4]}" for id_, text in found.items()}


def varying(configs: Iterable[Values]) -> set[str]:
    """The axes that have more than one value."""
    values = defaultdict(set)
    for config in configs:
        for key, value in config.items():
            values[key].add(repr(value))
    return {key for key, found in values.items() if len(found) > 1}


def label(config: Values) -> str:
    return _short(wording.axes(config))


def run(config: str, which: str, row: str, dataset: str) -> str:
    """The config comes first, since the UI cuts a name off after some 25 characters."""
    parts = f"{config} {which}".strip(), _short(row), _short(dataset)[:50]
    return " · ".join(filter(None, parts))


def param(key: str) -> str:
    return f"config.{key}" if key in _OWN_PARAMS else allowed(key)


def metric(key: str) -> str:
    """Of something that a training function logged."""
    return f"logged.{key}" if _OWN_METRICS.fullmatch(key) else allowed(key)


def allowed(key: str) -> str:
    return key if _ALLOWED.fullmatch(key) else f"{slug(key)}_{digest(key)[:4]}"


def _short(text: str) -> str:
    return one_line(text if len(text) <= _LONGEST_PART else f"{text[: _LONGEST_PART - 1]}…")
