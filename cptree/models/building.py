"""From settings to an instance of a cell's or an encoder's class."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any

import torch

from cptree.models.arguments import own_arguments
from cptree.models.encoders import Encoder
from cptree.models.network import count_parameters
from cptree.models.settings import CELL_OPTIONS, KEYS, TREE_KEYS, Settings


@cache
def options_of(definition: type) -> tuple[str, ...]:
    return tuple(key for key in CELL_OPTIONS if key in inspect.signature(definition).parameters)


def build(definition: type, settings: Settings, dimension: int) -> Any:
    return definition(**keywords_for(definition, settings, dimension))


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


@cache
def count_weights(definition: type, /, **keywords: Any) -> int:
    try:
        with torch.device("meta"):
            return count_parameters([definition(**keywords)])
    except (RuntimeError, TypeError):  # A constructor that looks at its weights' values.
        with torch.random.fork_rng([]):
            return count_parameters([definition(**keywords)])
