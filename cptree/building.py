"""From settings to an instance of a cell's or an encoder's class."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any

import torch

from cptree.arguments import own_arguments
from cptree.encoders import Encoder
from cptree.network import count_parameters
from cptree.settings import CELL_OPTIONS, KEYS, TREE_KEYS, Settings


@cache
def cell_options(cell_type: type) -> tuple[str, ...]:
    return tuple(key for key in CELL_OPTIONS if key in inspect.signature(cell_type).parameters)


def build(cell_type: type, settings: Settings, dimension: int) -> Any:
    return cell_type(**keywords_for(cell_type, settings, dimension))


def keywords_for(cell_type: type, settings: Settings, dimension: int) -> dict[str, Any]:
    own = own_arguments(cell_type)
    ours = {key: getattr(settings, key) for key in ("d", *cell_options(cell_type))}
    if issubclass(cell_type, Encoder):
        ours["dimension"] = dimension
    return ours | {k: own[k].passed(x) if k in own else x for k, x in settings.arguments.items()}


@cache
def keys_of(cell_type: type) -> tuple[str, ...]:
    idle = {*CELL_OPTIONS, *(TREE_KEYS if issubclass(cell_type, Encoder) else ())}
    read = (key for key in KEYS if key not in idle or key in cell_options(cell_type))
    return (*read, *own_arguments(cell_type))


@cache
def count_weights(cell_type: type, /, **keywords: Any) -> int:
    try:
        with torch.device("meta"):
            return count_parameters([cell_type(**keywords)])
    except (RuntimeError, TypeError):  # A constructor that looks at its weights' values.
        with torch.random.fork_rng([]):
            return count_parameters([cell_type(**keywords)])
