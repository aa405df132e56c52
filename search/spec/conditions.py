"""Axes that exist only for some values of others, as `gamma` does for some kernels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from cptree.errors import InputError
from search.spec.axes import Axes, Axis, Range, matches, parse_axis, write_axis
from search.spec.values import Values, write_value

When = Mapping[str, Axes]
"""For an axis, each of its parents with the values that it needs. All of them must hold."""


def parse_when(given: Any) -> When:
    """From one text such as "gamma:kernel=rbf,poly", or from a list of them."""
    when: dict[str, dict[str, Axis]] = {}
    for text in given if isinstance(given, list | tuple) else [given]:
        names, _, values = text.partition("=") if isinstance(text, str) else ("", "", "")
        key, _, parent = (name.strip() for name in names.partition(":"))
        if not (key and parent and values.strip()):
            raise InputError(
                f"--when needs AXIS:PARENT=VALUES, as in gamma:kernel=rbf,poly, not {text!r:.60}"
            )
        if parent in when.setdefault(key, {}):
            raise InputError(f"--when {key}:{parent} is given twice: list its values in one")
        try:
            when[key][parent] = parse_axis(parent, values)
        except InputError as error:
            raise InputError(f"--when {key}:{error}") from None
    parents_first(when, when)
    return when


def write_when(when: When) -> list[str]:
    """`parse_when` reads it back."""
    return [
        f"{key}:{parent}={write_axis(allowed)}"
        for key, parents in when.items()
        for parent, allowed in parents.items()
    ]


def check_when(when: When, axes: Axes) -> None:
    """Refuse names and values that these axes lack, which would silently switch an axis off."""
    for key, parents in when.items():
        for parent, allowed in parents.items():
            flag = f"--when {key}:{parent}={write_axis(allowed)}"
            for name in (key, parent):
                if name not in axes:
                    raise InputError(f"{flag}: {name} is no axis; give it values with --set")
            axis = axes[parent]
            has = f"{flag}: {parent} is {write_axis(axis):.80}"
            if isinstance(allowed, Range) and not _overlap(allowed, axis):
                raise InputError(f"{has}, so it never lies in that range")
            for value in allowed.beside if isinstance(allowed, Range) else allowed:
                if not matches(axis, value):
                    raise InputError(f"{has}, and never {write_value(value)}")


def holds(parents: Axes, values: Values) -> bool:
    """A parent that is itself inactive meets no condition."""
    return all(key in values and matches(allowed, values[key]) for key, allowed in parents.items())


def parents_first(keys: Iterable[str], when: When) -> list[str]:
    """These keys and their parents, otherwise in the order given."""
    order: dict[str, None] = {}

    def visit(key: str, children: tuple[str, ...]) -> None:
        if key in children:
            raise InputError(f"--when makes {key} depend on itself")
        if key not in order:
            for parent in when.get(key, ()):
                visit(parent, (*children, key))
            order[key] = None

    for key in keys:
        visit(key, ())
    return list(order)


def _overlap(allowed: Range, axis: Axis) -> bool:
    if not isinstance(axis, Range):
        return any(value in allowed for value in axis)
    return (allowed.low <= axis.high and axis.low <= allowed.high) or _overlap(allowed, axis.beside)
