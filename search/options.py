"""What a launch was asked to do. Flags, `study.toml` and `search.run` all arrive here."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cptree.errors import InputError
from search.space import Axes

if TYPE_CHECKING:
    from cptree.catalogue import Model
    from cptree.data.request import DataRequest
    from cptree.task import Task

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(d|h|min|m|s)\s*")


@dataclass(frozen=True, kw_only=True)
class Options:
    data: Mapping[str, Any]  # the values of `data_options`
    models: tuple[str, ...] = ()  # empty: the paper's five
    axes: Axes = field(default_factory=dict)  # for every model
    grids: Mapping[str, Axes] = field(default_factory=dict)  # by model, over `axes`
    recipe: str = "paper"
    seeds: int | None = None  # None, here and below: the task's default
    final_seeds: int | None = None
    max_epochs: int | None = None
    engine: str | None = None
    search: str = "grid"
    samples: int | None = None
    budget: float | None = None  # seconds

    # Where it runs, which changes no result.
    out: Path = Path("study")
    tracking_uri: str | None = None
    study: str | None = None
    address: str | None = None
    workers: int | None = None
    trials_per_gpu: int | None = None

    # What `cptree submit` brought along, in place of another machine's files.
    tasks: Mapping[DataRequest, Task] = field(default_factory=dict)
    cells: Mapping[str, Model] = field(default_factory=dict)


def parse_duration(text: str) -> float:
    """Seconds, from "90s", "20m" or "1h30m"."""
    cleaned = text.strip().lower()
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in _DURATION.findall(cleaned))
    if _DURATION.sub("", cleaned) or not seconds:
        raise InputError(f"--budget needs a time such as 90s, 20m or 1h30m, not {text!r}")
    return seconds


def show_duration(seconds: float) -> str:
    """To the second below an hour, and to the minute above. `parse_duration` reads it."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{f'{rest}s' if rest else ''}" if minutes else f"{rest}s"
    hours, rest = divmod(round(seconds / 60), 60)
    return f"{hours}h{f'{rest}m' if rest else ''}"
