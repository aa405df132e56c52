"""A row's search space, as its plan spells it."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tracking import wording
from tracking.study.records import Plan, TrialRecord, Values

_NUMBER = r"-?\d[\d.]*(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"(?:(.*),)?({_NUMBER}):({_NUMBER})(?::(log|{_NUMBER}))?")
_EDGE = 0.05  # of a range
_WIDE = 20  # the ratio of the largest to the smallest


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def key_of(value: Any) -> str:
    """Any value as a key. 1 is not true, and a tuple is its list."""
    return json.dumps(value)


def levels(values: Iterable[Any]) -> list[Any]:
    """The distinct ones: numbers in their order, and then the others."""
    found = {key_of(value): value for value in values}
    others = [found[key] for key in sorted(found) if not is_number(found[key])]
    return [*sorted(filter(is_number, found.values())), *others]


def axes(plan: Plan) -> dict[str, str]:
    """As `--set` takes them. A plan from before format 3 has only the values that it tried."""
    if plan.space:
        return dict(plan.space)
    configs = plan.configs.values()
    return {
        axis: ",".join(map(wording.value, levels(c[axis] for c in configs if axis in c)))
        for axis in sorted({axis for config in configs for axis in config})
    }


def size(plan: Plan) -> str:
    if plan.space_size is None and plan.space:
        return "infinite"
    known = plan.space_size or (plan.configs_planned if plan.lists_grid else None)
    return f"{known:,}" if known else wording.NOTHING


def in_words(axis: str) -> str:
    if not (found := _RANGE.fullmatch(axis)):
        return re.sub(r'("(?:[^"\\]|\\.)*")|,', lambda part: part[1] or ", ", axis)
    beside, low, high, step = found.groups()
    words = f"{in_words(beside)}, or {low} to {high}" if beside else f"{low} to {high}"
    if step == "log":
        return f"{words} on a log scale"
    return f"{words} in steps of {step}" if step else words


def is_wide(numbers: Sequence[float]) -> bool:
    """Whether they need a log scale."""
    return bool(numbers) and 0 < _WIDE * min(numbers) < max(numbers)


def is_logarithmic(plan: Plan, axis: str) -> bool:
    """A range says so. Listed values only show it."""
    if found := _RANGE.fullmatch(plan.space.get(axis, "")):
        return found[4] == "log"
    values = (config.get(axis) for config in plan.configs.values())
    return is_wide([value for value in values if is_number(value) and value])


def edge(axis: str, value: Any) -> str:
    """The end at which it lies, if any: of a range, or of three numbers or more. 0 is no edge."""
    if found := _RANGE.fullmatch(axis):
        low, high = float(found[2]), float(found[3])
        margin = _EDGE if found[4] in (None, "log") else 0.0
    elif re.fullmatch(rf"{_NUMBER}(,{_NUMBER}){{2,}}", axis):
        low, *_, high = sorted(map(float, axis.split(",")))
        margin = 0.0
    else:
        return ""
    if not (is_number(value) and low <= value <= high and low < high):
        return ""
    scale = math.log if found and found[4] == "log" else float
    place = (scale(value) - scale(low)) / (scale(high) - scale(low))
    if place <= margin and low:
        return "low"
    return "high" if place >= 1 - margin and high else ""


def read_by(record: TrialRecord, plan: Plan) -> Values:
    """Its config, without the axes that cannot have changed its score."""
    read = record.config.keys() if record.keys is None else record.keys
    return {k: v for k, v in record.config.items() if k in read and k not in plan.unread}
