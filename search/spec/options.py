"""The specification of a launch. Each option stands here once, as a flag, a key and a keyword."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

from cptree.errors import InputError
from search.spec.conditions import When, parse_when, write_when
from search.spec.space import Axes
from search.spec.values import Values, parse_start, write_start
from tracking.study.requirements import Requirement

ModelSource = str | Callable[..., Any]
"""A built-in name, FILE.py:NAME, or a training function."""

FIRST_FINAL_SEED = 1000
"""Beyond every search seed, so that a final run stays fresh when the search gets more seeds."""

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(d|h|min|m|s)\s*")


def did_you_mean(name: str, names: Collection[str], otherwise: str = "") -> str:
    near = difflib.get_close_matches(name, names, 1)
    return f"did you mean {near[0]}?" if near else otherwise or f"choose from {', '.join(names)}"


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
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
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


def _gpus(given: Any) -> float:
    with contextlib.suppress(ValueError):
        if 0.01 <= (number := float(given)) <= 1 or (number >= 0 and number.is_integer()):
            return number
    raise InputError("a whole number, or a share of one GPU such as 0.25")


def _command(given: Any) -> str:
    return shlex.join(map(str, given)) if isinstance(given, list | tuple) else str(given)


def _each(parse: Callable[[Any], Any], given: Any) -> tuple[Any, ...]:
    return tuple(map(parse, given if isinstance(given, list | tuple) else [given]))


def _requirement(given: Any) -> str:
    try:
        return str(Requirement.of(str(given)))
    except ValueError:
        raise InputError("a name and a bound, in quotes, as in 'latency<=5'") from None


def _one_of(names: tuple[str, ...], given: Any) -> str:
    if given not in names:
        raise InputError(" or ".join(names))
    return str(given)


def _switch(given: Any) -> bool:
    return _one_of(("true", "false"), str(given).lower()) == "true"


@dataclass(frozen=True)
class Option:
    parse: Callable[[Any], Any]  # It raises InputError with what it needs.
    metavar: str | None  # None for a switch
    help: str
    local: bool = False  # whether it changes no result
    is_path: Callable[[str], bool] = lambda text: False
    saved: Callable[[Any], Any] = lambda value: value  # as `study.toml` may hold it
    repeated: bool = False  # whether its flag may stand several times


def one_of(names: tuple[str, ...], text: str, local: bool = False) -> Option:
    return Option(partial(_one_of, names), "|".join(names), text, local)


def _field(option: Option, default: Any = None) -> Any:
    return field(default=default, metadata={"option": option})


def _text(metavar: str, text: str, default: str | None = None, local: bool = False) -> Any:
    return _field(Option(parse_text, metavar, text, local), default)


def _count(least: int, text: str, most: float = float("inf"), local: bool = False) -> Any:
    return _field(Option(partial(_whole, least, most), "N", text, local))


def _several(parse: Any, metavar: str, text: str, saved: Any = list, default: Any = ()) -> Any:
    option = Option(parse, metavar, f"{text} Repeatable.", saved=saved, repeated=True)
    return field(default_factory=lambda: default, metadata={"option": option})


def _flag(text: str, local: bool = False) -> Any:
    return _field(Option(_switch, None, text, local), False)


@dataclass(frozen=True)
class NamedRow:
    model: ModelSource | None  # None where it has a command
    axes: Axes = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # fields of `Spec`, for it alone
    spellings: Mapping[tuple[str, str], str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Spec:
    """None stands for the default of the task, the model or the strategy."""

    built_in: Mapping[str, str] = field(default_factory=dict)  # the built-in models' own options
    axes: Axes = field(default_factory=dict)  # `set`, for every model
    grids: Mapping[str, Axes] = field(default_factory=dict)  # by model, over `axes`
    named_rows: Mapping[str, NamedRow] = field(default_factory=dict)
    # The texts that the user typed for values, by axis and by `write_value` of each.
    spellings: Mapping[tuple[str, str], str] = field(default_factory=dict)
    continued: bool = False  # after a time limit: what is left of its budget is never refused

    command: str | None = _field(
        Option(_command, "TEMPLATE", 'A program to search: "python train.py --lr {lr}".')
    )
    validation_pattern: str | None = _text("REGEX", "Its one group is a validation score.")
    test_pattern: str | None = _text("REGEX", "Its one group is a test score.")
    working_folder: str | None = _field(Option(os.fspath, "DIR", "Of the command.", is_path=bool))
    models: tuple[ModelSource, ...] = _field(
        Option(parse_list, "NAMES", "FILE.py:NAME for your own code, or built-in names."), ()
    )
    dataset: str | None = _text("TASKS", "The table's columns: names or paths, with commas.")
    max_epochs: int | None = _count(1, "Default 100.")
    metric: str | None = _text("NAME", "What selects winners; or TASK=NAME for each task.")
    minimize: bool = _flag("Lower scores are better.")
    maximize: bool = _flag("Higher scores are better, whatever --metric's name.")
    folds: int | None = _count(2, "Cross-validate over so many folds.")
    device: str = _field(one_of(("auto", "cpu", "cuda"), "Default auto.", local=True), "auto")

    when: When = _several(  # noqa: RUF009
        parse_when, "AXIS:KEY=V[,V…]", "The axis exists only for these values.", write_when, {}
    )
    start: tuple[Values, ...] = _several(
        partial(_each, parse_start),
        '"KEY=V …"',
        "A config to train first, on every seed.",
        lambda starts: list(map(write_start, starts)),
    )
    require: tuple[str, ...] = _several(
        partial(_each, _requirement), "NAME<=X", "A bound on a reported value, for a winner."
    )
    rows: tuple[str, ...] = _field(
        Option(parse_list, "KEYS", "A row for each of their values."), ()
    )
    max_parameters: int | None = _count(1, "Try no config with more parameters.")
    baseline: str | None = _text("ROW", "Compare with this row, not with the best.")
    seeds: int | None = _count(1, "Seeds for each config. Default 3.", FIRST_FINAL_SEED)
    final_seeds: int | None = _count(0, "Fresh runs of each winner, on the test set. Default 5.")
    search: str = _text(
        "NAME", "grid, auto, race or tpe. Default auto for ranges, else grid.", "grid"
    )
    trials: int | None = _count(1, "Under auto, the most whole trainings to spend on each row.")
    samples: int | None = _count(1, "Under tpe or race, the distinct configs for each row.")
    budget: float | None = _field(
        Option(parse_duration, "TIME", "End with a table after, say, 20m.", saved="{:.10g}s".format)
    )

    out: str = _field(Option(os.fspath, "DIR", "The study. Default study.", True, bool), "study")
    reuse: bool = _flag("Keep trials whose inputs have changed.", local=True)
    keep: str = _field(one_of(("finals", "all"), "Whose files stay.", local=True), "finals")
    tracking_uri: str | None = _text("URI", "Default: mlflow.db in the study.", local=True)
    study: str | None = _text("NAME", "The MLflow experiment.", local=True)
    send_examples: bool = _flag("Send test examples to --tracking-uri too.", local=True)
    address: str | None = _text("RAY", "A Ray cluster. Default: a local Ray.", local=True)
    workers: int | None = _count(1, "The most trials at once. Default: one a core.", local=True)
    cpus_per_trial: int | None = _count(1, "Cores for each trial of your code. Default 1.")
    gpus_per_trial: float | None = _field(
        Option(_gpus, "G", "GPUs for each trial, or a share. Default 1, if your code uses one.")
    )
    trials_per_gpu: int | None = _count(1, "How many trials or packs share a GPU.", local=True)
    pack: int | None = _count(1, "The most trials in a pack. Default 32; on a CPU, 1.", local=True)

    def for_row(self, row: NamedRow) -> Spec:
        own = {key: value for key, value in row.options.items() if key in OPTIONS}
        built_in = {**self.built_in, **{k: v for k, v in row.options.items() if k not in own}}
        return replace(
            self, built_in=built_in, spellings={**self.spellings, **row.spellings}, **own
        )


OPTIONS: dict[str, Option] = {
    item.name: item.metadata["option"] for item in fields(Spec) if item.metadata
}

OF_A_ROW = (
    *("command", "validation_pattern", "test_pattern", "working_folder", "when", "start"),
    *("require", "max_epochs", "max_parameters", "cpus_per_trial", "gpus_per_trial"),
)
"""The options that a `[row.NAME]` can set for itself."""
