"""Everything that decides a trial's result, apart from its data, its model and its seed."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from types import NoneType
from typing import Any

from cptree.errors import InputError
from cptree.trees.controls import TREES

PROTOCOL = 1
"""Raise this when the same settings come to mean another training. It renames every trial."""

PAPER_MODELS = ("binary-sum", "binary-cp", "child-sum", "invariant-cp", "treenet")

Value = bool | int | float | str
NONE = "none"
"""Stands for None in flags, files and records, where an argument allows it."""


def _axis(default: Value, wanted: str, valid: Callable[[Any], bool] = lambda value: True) -> Any:
    return field(default=default, metadata={"wanted": wanted, "valid": valid})


def _count(default: int, least: int) -> Any:
    return _axis(default, f"a whole number of at least {least}", lambda value: value >= least)


def _rate(default: float) -> Any:
    return _axis(default, "a number above 0", lambda value: value > 0)


def _share() -> Any:
    return _axis(0.0, "a number from 0 to below 1", lambda value: 0 <= value < 1)


def _choice(*names: str) -> Any:
    return _axis(names[0], " or ".join(names), lambda value: value in names)


@dataclass(frozen=True)
class Settings:
    """A default never changes, and a new field's default keeps the old behaviour.

    `Architecture.identity` leaves defaults out, so a new field renames no trial.
    """

    bs: int = _count(25, 1)
    d: int = _count(150, 1)
    r: int = _count(50, 1)
    s: int = _count(100, 0)
    optimizer: str = _choice("adadelta", "adam")
    lr: float = _rate(0.001)
    adadelta_lr: float = _rate(1.0)
    weight_decay: float = _axis(0.0, "a number of at least 0", lambda value: value >= 0)
    dropout: float = _share()
    vector_dropout: float = _share()
    averaging: float = _share()
    tune_vectors: bool = _axis(False, "true or false")
    head_activation: str = _choice("paper", "relu")
    pairs: str = _choice("symmetric", "ordered")
    swap_label: str = _axis("", "a label")
    cp_init: str = _choice("paper", "ones")
    patience: int = _count(5, 1)
    min_updates: int = _count(2200, 0)
    max_epochs: int = _count(100, 1)
    engine: str = _choice("fast", "dgl")
    trees: str = _choice(*TREES)
    leaf: str = _choice("word", "lstm")
    arguments: Mapping[str, Value] = field(default_factory=dict, hash=False)  # of a user's class

    def __post_init__(self) -> None:
        for key in KEYS:
            object.__setattr__(self, key, parse_value(key, getattr(self, key)))

    def as_dict(self) -> dict[str, Value]:
        """Every value by its name, as `Architecture.settings` takes them back."""
        return {key: getattr(self, key) for key in KEYS} | dict(self.arguments)

    def reads(self, key: str) -> bool:
        """Whether `key` changes anything beside the rest, in a model that has it."""
        if key == "head_activation":
            return self.s > 0
        if key == "swap_label":
            return self.pairs == "ordered"
        return {"lr": "adam", "adadelta_lr": "adadelta"}.get(key, self.optimizer) == self.optimizer

    def updates_per_epoch(self, examples: int) -> int:
        return math.ceil(examples / self.bs)

    def stops_after(self, scores: Sequence[float], examples: int) -> bool:
        """Whether training ends after epochs with these validation scores."""
        epochs = len(scores)
        if epochs >= self.max_epochs:
            return True
        # The CP cells sit on a plateau first, which patience alone takes for the end.
        if not epochs or epochs * self.updates_per_epoch(examples) < self.min_updates:
            return False
        best = 1 + scores.index(max(scores))  # The first of equals.
        return epochs - best >= self.patience


_FIELDS = {axis.name: axis for axis in fields(Settings) if axis.metadata}
KEYS = tuple(_FIELDS)
CELL_OPTIONS = ("r", "cp_init")
"""The settings, besides `d`, that a cell's constructor may ask for by name."""
TREE_KEYS = ("engine", "trees", "leaf")
"""The settings that mean nothing to an encoder."""


def parse_value(key: str, given: Value) -> Any:
    """Give a value from a flag or a file the type of its setting, or say what is wrong."""
    if key not in _FIELDS:
        raise unknown_setting(key, KEYS)
    axis = _FIELDS[key]
    with suppress(KeyError, ValueError):
        value = read_value(str(given).strip().lower(), type(axis.default))
        if axis.metadata["valid"](value):
            return value
    raise InputError(f"{key} must be {axis.metadata['wanted']}, not {given!r}")


def read_value(text: str, kind: Any) -> Value:
    """Raises `KeyError` or `ValueError` if the text is no value of this type."""
    if kind is NoneType:
        return {NONE: NONE}[text.lower()]
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    value = kind(text)
    if (kind is float and not math.isfinite(value)) or not text.isprintable():
        raise ValueError(text)
    return value


def unknown_setting(key: str, known: Iterable[str]) -> InputError:
    names = list(dict.fromkeys(known))
    nearest = difflib.get_close_matches(key.lower(), names, 1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"the settings are {', '.join(names)}"
    return InputError(f"unknown setting {key!r}; {hint}")
