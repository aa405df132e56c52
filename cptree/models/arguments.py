"""The arguments of a cell's or an encoder's class: cptree's settings, and its own typed axes."""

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
from cptree.models.encoders import Encoder
from cptree.models.settings import CELL_OPTIONS, KEYS, NONE, TREE_KEYS, Settings, Value, read_value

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
                value = read_value(text, kind)
                if not self.choices or value in self.choices:
                    return value
        wanted = map(str, self.choices) if self.choices else (_WANTED[k] for k in self.kinds)
        raise InputError(f"{self.name} must be {' or '.join(wanted)}, not {given!r}")

    def passed(self, value: Value) -> Value | None:
        """What the constructor gets."""
        return None if value == NONE and NoneType in self.kinds else value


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
            optional = [None] if NoneType in kinds else []
            choices = [*listed, default, *optional] if closed else []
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


@cache
def options_of(definition: type) -> tuple[str, ...]:
    return tuple(key for key in CELL_OPTIONS if key in inspect.signature(definition).parameters)


def keywords_for(definition: type, settings: Settings, dimension: int) -> dict[str, Any]:
    own = own_arguments(definition)
    ours = {key: getattr(settings, key) for key in ("d", *options_of(definition))}
    if issubclass(definition, Encoder):
        ours["dimension"] = dimension
    return ours | {k: own[k].passed(x) if k in own else x for k, x in settings.arguments.items()}


@cache
def keys_of(definition: type) -> tuple[str, ...]:
    idle = {*CELL_OPTIONS, *(TREE_KEYS if issubclass(definition, Encoder) else ())}
    read = (key for key in KEYS if key not in idle or key in options_of(definition))
    return (*read, *own_arguments(definition))
