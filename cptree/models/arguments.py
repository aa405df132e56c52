"""The arguments of a user's class, as axes with their own types."""

from __future__ import annotations

import contextlib
import inspect
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal

from cptree.errors import InputError
from cptree.models.settings import KEYS, Value

NONE = "none"
"""Stands for None in flags, files and records, where the argument allows it."""

_WANTED = {
    NoneType: NONE,
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}


@dataclass(frozen=True)
class Argument:
    name: str
    default: Value
    kinds: tuple[type, ...]  # in the order of `_WANTED`, which is from narrow to wide
    choices: tuple[Value, ...] = ()  # of a `Literal`

    def parse(self, given: Value) -> Value:
        text = str(given).strip()
        for kind in self.kinds:
            with contextlib.suppress(KeyError, ValueError):
                value = _read(text, kind)
                if not self.choices or value in self.choices:
                    return value
        wanted = map(str, self.choices) if self.choices else (_WANTED[k] for k in self.kinds)
        raise InputError(f"{self.name} must be {' or '.join(wanted)}, not {given!r}")

    def passed(self, value: Value) -> Value | None:
        """What the constructor gets."""
        return None if value == NONE and NoneType in self.kinds else value


def _read(text: str, kind: Any) -> Value:
    if kind is NoneType:
        return {NONE: NONE}[text.lower()]
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    value = kind(text)
    if (kind is float and not math.isfinite(value)) or not text.isprintable():
        raise ValueError(text)
    return value


@cache
def own_arguments(definition: type) -> Mapping[str, Argument]:
    """Those with a default that a flag could spell. The annotation gives the type, or else that."""
    found = {}
    for name, parameter in inspect.signature(definition).parameters.items():
        default = parameter.default
        if name in (*KEYS, "dimension") or type(default) not in _WANTED:
            continue
        if isinstance(default, float) and not math.isfinite(default):  # JSON cannot hold it.
            continue
        allowed = _alternatives(_resolved(parameter.annotation, definition))
        listed = [x for x in allowed if type(x) in _WANTED]  # Values, where the rest are types.
        types = {x if isinstance(x, type) else type(x) for x in allowed}
        if not (type(default) is int and float in types):
            types.add(type(default))
        kinds = tuple(kind for kind in _WANTED if kind in types)
        if kinds != (NoneType,):
            closed = listed and all(x is NoneType or x in listed for x in allowed)
            choices = [*listed, default] + [None] * (NoneType in kinds) if closed else []
            spelt = dict.fromkeys(NONE if x is None else x for x in choices)
            found[name] = Argument(name, NONE if default is None else default, kinds, tuple(spelt))
    return found


def _resolved(annotation: Any, definition: type) -> Any:
    """`from __future__ import annotations` leaves text, which may name what was never imported."""
    with contextlib.suppress(Exception):
        if isinstance(annotation, str):
            return eval(annotation, vars(inspect.getmodule(definition)))
    return annotation


def _alternatives(annotation: Any) -> list[Any]:
    """The types in a union, and the values in a `Literal`."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return list(parts)
    if origin in (typing.Union, UnionType):
        return [x for part in parts for x in _alternatives(part)]
    return [annotation] if isinstance(annotation, type) else []
