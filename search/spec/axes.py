"""An axis: a list of values, or a range that may have values beside it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from cptree.errors import InputError
from search.spec.values import (
    Value,
    canonical,
    checked_value,
    is_number,
    read_value,
    spells_range,
    split,
    write_value,
)

LARGEST_GRID = 100_000
_LONGEST_WRITTEN = 6  # More values than these, in equal steps, are written as a stepped range.


@dataclass(frozen=True)
class Range:
    """Of whole numbers, if both ends are."""

    low: float
    high: float
    log: bool = False
    beside: tuple[Value, ...] = ()  # further values, such as 0 or None

    def __str__(self) -> str:
        ends = f"{self.low}:{self.high}:log" if self.log else f"{self.low}:{self.high}"
        return ",".join([*map(write_value, self.beside), ends])

    def __repr__(self) -> str:
        """Studies store a hash of this, in a space's signature."""
        beside = f", beside={self.beside}" if self.beside else ""
        return f"Range(low={self.low}, high={self.high}, log={self.log}{beside})"

    def __contains__(self, value: Value) -> bool:
        return bool(matches(self, value))

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)

    def spans(self, value: Any) -> bool:
        """Whether it lies between the ends, as an int or as a float."""
        inside = is_number(value) and self.low <= value <= self.high
        return inside and (not self.whole or value == int(value))

    def typed(self, value: Any) -> Value:
        return type(self.low)(value) if self.spans(value) else value


Axis = tuple[Value, ...] | Range
Axes = Mapping[str, Axis]


def matches(axis: Axis, value: Value) -> list[Value]:
    """The axis's own forms of this value, the closest first: a tuple for a list, 1.0 for 1."""
    if isinstance(axis, Range):
        return [axis.typed(value)] if axis.spans(value) else matches(axis.beside, value)
    if isinstance(value, list | tuple):
        return [own for own in axis if canonical(own) == canonical(value)]
    equal = [own for own in axis if own == value and is_number(own) == is_number(value)]
    return sorted(equal, key=lambda own: type(own) is not type(value))


def count(axis: Axis) -> float:
    """How many values it has."""
    if not isinstance(axis, Range):
        return len(axis)
    outside = sum(not axis.spans(value) for value in axis.beside)
    return axis.high - axis.low + 1 + outside if axis.whole else math.inf


def parse_axis(key: str, given: Any) -> Axis:
    """From text such as "None,4", "16:128:16" or "0,1e-4:1e-2:log", or from one value or a list."""
    if isinstance(given, Range):
        return given
    if isinstance(given, str):
        try:
            parts = [_part(text) for text in split(given) or [""]]
        except InputError as error:
            raise InputError(f"{key}={given:.80}: {error}") from None
    else:
        several = isinstance(given, list | tuple | range) or np.ndim(given) > 0
        parts = [_item(key, item) for item in (given if several else [given])]
    ranges = [part for part in parts if isinstance(part, Range)]
    values = [value for part in parts if not isinstance(part, Range) for value in part]
    if len(ranges) > 1:
        raise InputError(f"{key} takes one range without steps. {_quoting(key, str(ranges[0]))}")
    if ranges:
        return replace(ranges[0], beside=_distinct(map(ranges[0].typed, values)))
    if not values:
        raise InputError(f"{key} needs at least one value")
    return _distinct(values)


def write_axis(axis: Axis) -> str:
    """`parse_axis` reads it back as the same axis."""
    if isinstance(axis, Range):
        return str(axis)
    numbers: Any = axis
    if len(axis) > _LONGEST_WRITTEN and all(map(is_number, axis)):
        low, high = numbers[0], numbers[-1]
        step = type(low)((_exact(high) - _exact(low)) / (len(axis) - 1))
        if step > 0 and canonical(_steps(low, high, step)) == canonical(axis):
            return f"{low}:{high}:{step}"
    return ",".join(map(write_value, axis))


def _part(text: str) -> Axis:
    return _range(text) if spells_range(text) else (read_value(text),)


def _item(key: str, given: Any) -> Axis:
    """Of a list. Its text stays text, unless it spells a range."""
    if not (isinstance(given, str) and spells_range(given)):
        return (checked_value(key, given),)
    try:
        return _range(given)
    except InputError as error:
        raise InputError(f"{key}={given:.80}: {error}. {_quoting(key, given)}") from None


def _range(text: str) -> Axis:
    parts: list[Any] = [read_value(part) for part in text.split(":")]
    low, high, *rest = parts
    stepped = len(rest) == 1 and is_number(rest[0]) and rest[0] > 0
    if not low < high or not (stepped or rest in ([], ["log"])):
        raise InputError("this is not a range: write LOW:HIGH, LOW:HIGH:log or LOW:HIGH:STEP")
    if stepped:
        if (high - low) / rest[0] >= LARGEST_GRID:
            raise InputError(f"that is over {LARGEST_GRID:,} values: leave the step out")
        return _steps(low, high, rest[0])
    if rest and low <= 0:
        raise InputError("a log range must start above 0, but 0 may stand beside it: 0,1e-5:1:log")
    kind = int if isinstance(low + high, int) else float
    return Range(kind(low), kind(high), bool(rest))


def _steps(low: float, high: float, step: float) -> tuple[Value, ...]:
    """Whole numbers, if all three are."""
    kind = int if isinstance(low + high + step, int) else float
    first, last, stride = map(_exact, (low, high, step))
    return tuple(kind(first + k * stride) for k in range((last - first) // stride + 1))


def _exact(number: float) -> Fraction:
    """As it is written, so that three steps of 0.1 make 0.3."""
    return Fraction(repr(number))


def _distinct(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple({canonical(value): value for value in values}.values())


def _quoting(key: str, text: str) -> str:
    return f"If it is text, give all values in one string, with quotes: {key}=\"'{text:.40}',...\""
