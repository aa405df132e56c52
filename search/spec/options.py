"""The specification of a launch. Each option stands here once, as a flag, a key and a keyword."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from cptree.errors import InputError
from cptree.models.recipes import RECIPES
from search.spec.space import Axes

ModelSource = str | Callable[..., Any]
"""A built-in name, FILE.py:NAME, or a training function."""

FIRST_FINAL_SEED = 1000
"""Beyond every search seed, so that a final run stays fresh when the search gets more seeds."""

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(d|h|min|m|s)\s*")


def parse_duration(given: Any) -> float:
    """Seconds, from "90s", "20m" or "1h30m"."""
    cleaned = str(given).strip().lower()
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in _DURATION.findall(cleaned))
    if _DURATION.sub("", cleaned) or not seconds:
        raise InputError("a time such as 90s, 20m or 1h30m")
    return seconds


def show_duration(seconds: float) -> str:
    """To the second below an hour, and to the minute above. `parse_duration` reads it."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{f'{rest}s' if rest else ''}" if minutes else f"{rest}s"
    hours, rest = divmod(round(seconds / 60), 60)
    return f"{hours}h{f'{rest}m' if rest else ''}"


def parse_text(given: Any) -> str:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)


def parse_list(given: Any) -> tuple[Any, ...]:
    items = given if isinstance(given, list | tuple) else [given]
    parts = [[item] if callable(item) else map(str.strip, str(item).split(",")) for item in items]
    return tuple(dict.fromkeys(part for some in parts for part in some if part))


def _whole(least: int, most: float, given: Any) -> int:
    if not re.fullmatch(r"\d+", str(given).strip()) or not least <= int(given) <= most:
        bounds = f"of at least {least}" if most == float("inf") else f"from {least} to {most}"
        raise InputError(f"a whole number {bounds}")
    return int(given)


def _one_of(names: tuple[str, ...], given: Any) -> str:
    if given not in names:
        raise InputError(" or ".join(names))
    return str(given)


def _switch(given: Any) -> bool:
    return _one_of(("true", "false"), str(given).lower()) == "true"


def _option(parse: Any, metavar: str | None, text: str, default: Any = None, **more: bool) -> Any:
    """`parse` raises InputError with what it needs. A `local` option changes no result."""
    about = {"parse": parse, "metavar": metavar, "help": text, **more}
    return field(default=default, metadata=about)


def _count(least: int, text: str, most: float = float("inf"), local: bool = False) -> Any:
    return _option(partial(_whole, least, most), "N", text, local=local)


def _choice(names: tuple[str, ...], text: str, default: str | None, local: bool = False) -> Any:
    return _option(partial(_one_of, names), "|".join(names), text, default, local=local)


@dataclass(frozen=True)
class NamedRow:
    model: ModelSource
    axes: Axes = field(default_factory=dict)
    max_parameters: int | None = None


@dataclass(frozen=True, kw_only=True)
class Spec:
    """None stands for the default of the task, the model or the strategy."""

    data: Mapping[str, str] = field(default_factory=dict)  # the fields of a `DataRequest`
    axes: Axes = field(default_factory=dict)  # `set`, for every model
    grids: Mapping[str, Axes] = field(default_factory=dict)  # by model, over `axes`
    named_rows: Mapping[str, NamedRow] = field(default_factory=dict)
    continued: bool = False  # after a time limit: what is left of its budget is never refused

    models: tuple[ModelSource, ...] = _option(
        parse_list, "NAMES", "Built-in names, or FILE.py:NAME for your own function or cell.", ()
    )
    recipe: str = _choice(tuple(RECIPES), "The grids to start from. Default paper.", "paper")
    max_epochs: int | None = _count(1, "Default 100; listops has its own.")
    engine: str | None = _choice(("fast", "dgl"), "For tree models. Default fast.", None)
    metric: str | None = _option(parse_text, "NAME", "What selects winners and fills the table.")
    minimize: bool = _option(_switch, None, "A function's lower scores are better.", False)
    maximize: bool = _option(_switch, None, "Higher is better, whatever --metric's name.", False)
    folds: int | None = _count(2, "Cross-validate over so many folds.")
    device: str = _choice(("auto", "cpu", "cuda"), "Default auto.", "auto", local=True)

    rows: tuple[str, ...] = _option(parse_list, "KEYS", "A row for each value of these axes.", ())
    max_parameters: int | None = _count(1, "Try no config with more composition parameters.")
    baseline: str | None = _option(parse_text, "ROW", "Compare with this row, not with the best.")
    seeds: int | None = _count(1, "Seeds for each config. Default 3.", FIRST_FINAL_SEED)
    final_seeds: int | None = _count(0, "Fresh runs of each winner, on the test set. Default 5.")
    search: str = _option(parse_text, "NAME", "grid (default), auto, race or tpe.", "grid")
    trials: int | None = _count(1, "Under auto, the most whole trainings to spend on each row.")
    samples: int | None = _count(1, "Under tpe or race, the distinct configs for each row.")
    budget: float | None = _option(parse_duration, "TIME", "End with a table after, say, 20m.")

    out: str = _option(os.fspath, "DIR", "The study's folder. Default study.", "study", local=True)
    reuse: bool = _option(
        _switch, None, "Keep trials whose inputs have changed.", False, local=True
    )
    keep: str = _choice(
        ("finals", "all"), "Whose files stay. Default finals.", "finals", local=True
    )
    tracking_uri: str | None = _option(str, "URI", "Default: mlflow.db in the study.", local=True)
    study: str | None = _option(parse_text, "NAME", "The MLflow experiment.", local=True)
    send_examples: bool = _option(
        _switch, None, "Send test sentences to --tracking-uri too.", False, local=True
    )
    address: str | None = _option(str, "RAY", "A Ray cluster. Default: a local Ray.", local=True)
    workers: int | None = _count(1, "The most trials at once. Default: one a core.", local=True)
    trials_per_gpu: int | None = _count(1, "How many trials or packs share a card.", local=True)
    pack: int | None = _count(1, "The most trials in a pack. Default 32; on a CPU, 1.", local=True)


OPTIONS = {item.name: item for item in fields(Spec) if item.metadata}
