"""The flags that `launch` shares with `train` and `submit`, and how they become `Options`."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from cptree.data.messages import notice
from cptree.errors import InputError
from cptree.settings import KEYS
from search import config_file
from search.cluster.lasting import with_lasting_study
from search.commands.data_options import data_options
from search.grids import RECIPES
from search.options import Options, parse_duration
from search.space import Axis, parse_axis
from search.strategies import STRATEGIES

_TABLES = "cptree.tables"
_FLAGS_ONLY = ("config", "dry_run", "as_json")
_OWN = {item.name for item in fields(Options)} - {"data", "axes", "grids"}


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _count(flag: str, least: int, text: str) -> Callable[[Any], Any]:
    return click.option(flag, type=click.IntRange(min=least), metavar="N", help=text)


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path:
        given = dict(context.default_map or {})
        tables = context.meta.pop(_TABLES, [])
        set_defaults(context, config_file.read(path), str(path))
        # What `search.run` was given stands for flags, so it overrides the file.
        context.default_map = {**(context.default_map or {}), **given}
        context.meta[_TABLES] += tables


trial_options = _together(
    data_options,
    click.option("--models", help="With commas: built-in names, or FILE.py:CLASS for your own."),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="KEY=V[,V…]",
        help="Replace one axis of the grid, for the models that read it. Repeatable.",
    ),
    click.option(
        "--recipe",
        type=click.Choice(list(RECIPES)),
        default="paper",
        show_default=True,
        help="The grids to start from: the paper's, or those tuned on SICK.",
    ),
    _count("--max-epochs", 1, "Default 100; listops has its own."),
    click.option("--engine", type=click.Choice(["fast", "dgl"]), help="Default fast."),
)

search_options = _together(
    click.option(
        "--config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=_read_config,
        help="A TOML file of these options, with a grid for each model. Flags override it.",
    ),
    trial_options,
    _count("--seeds", 1, "Seeds for each config. Default 3; listops has its own."),
    _count("--final-seeds", 0, "Fresh runs of each winner, which alone see the test set."),
    click.option(
        "--search", type=click.Choice(list(STRATEGIES)), default="grid", show_default=True
    ),
    _count("--samples", 1, "Distinct configs for each model, under tpe or race."),
    click.option("--budget", metavar="TIME", help="End with a full table after, say, 20m or 2h."),
    click.option(
        "--out",
        type=click.Path(path_type=Path),
        default="study",
        show_default=True,
        metavar="DIR",
        help="The study's folder.",
    ),
    click.option("--tracking-uri", metavar="URI", help="Default: mlflow.db in the study."),
    click.option("--study", metavar="NAME", help="The MLflow experiment."),
    click.option("--address", metavar="RAY", help="A Ray cluster. Default: a local Ray."),
    _count("--workers", 1, "The most trials to run at once. Default: one for each core."),
    _count("--trials-per-gpu", 1, "How many trials share a card."),
)


def set_defaults(context: click.Context, values: Mapping[str, Any], source: str) -> None:
    """Let values from a file or from Python stand wherever no flag is given."""
    known = [p.name for p in context.command.params if p.name not in (*_FLAGS_ONLY, "assignments")]
    names = [*map(str, known), "set", "grid"]
    for key in values.keys() - names:
        if key in KEYS:
            raise InputError(f"{source}: {key} is an axis of the grid, so it belongs under `set`")
        near = difflib.get_close_matches(key, names, 1)
        hint = f"did you mean {near[0]}?" if near else f"the options are {', '.join(names)}"
        raise InputError(f"{source}: unknown option {key!r}; {hint}")
    defaults = {k: _as_flag(v) for k, v in values.items() if k in known and v is not None}
    context.default_map = {**(context.default_map or {}), **defaults}
    grids = _mapping(values.get("grid", {}), f"{source}: grid")
    context.meta.setdefault(_TABLES, []).append(
        (
            _axes(values.get("set", {}), f"{source}: set"),
            {model: _axes(axes, f"{source}: grid.{model}") for model, axes in grids.items()},
        )
    )


def to_options(context: click.Context, given: Mapping[str, Any]) -> Options:
    """From the values of `trial_options` or `search_options`."""
    own = {key: value for key, value in given.items() if key in _OWN}
    data = {key: value for key, value in given.items() if key not in (*_OWN, "assignments")}
    own["models"] = tuple(filter(None, map(str.strip, (own["models"] or "").split(","))))
    own["budget"] = None if own.get("budget") is None else parse_duration(own["budget"])
    if own.get("samples") and own["search"] == "grid":
        # `--search grid` may override a file that was written for another strategy.
        flagged = [_is_flag(context, name) for name in ("search", "samples")]
        if flagged != [True, False]:
            raise InputError("--samples needs --search tpe or --search race")
        own["samples"] = None
    axes: dict[str, Axis] = {}
    grids: dict[str, dict[str, Axis]] = {}
    for shared, by_model in [*context.meta.get(_TABLES, []), (_assigned(given["assignments"]), {})]:
        axes |= shared
        grids = {m: {k: a for k, a in grid.items() if k not in shared} for m, grid in grids.items()}
        for model, grid in by_model.items():
            grids.setdefault(model, {}).update(grid)
    return with_lasting_study(Options(data=data, axes=axes, grids=grids, **own))


def _is_flag(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE


def _assigned(assignments: Sequence[str]) -> dict[str, Axis]:
    axes: dict[str, Axis] = {}
    for assignment in assignments:
        key, equals, values = assignment.partition("=")
        if not equals:
            raise InputError(f"--set needs KEY=VALUE, as in --set d=150,200, not {assignment!r}")
        given = _axes({key: values}, "--set")
        for name in given.keys() & axes.keys():
            notice(f"--set {name} stands twice, and the last counts; to try both, use a comma.")
        axes |= given
    return axes


def _axes(table: Any, source: str) -> dict[str, Axis]:
    named = {key.strip().replace("-", "_"): v for key, v in _mapping(table, source).items()}
    try:
        return {key: parse_axis(key, values) for key, values in named.items()}
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _mapping(table: Any, source: str) -> Mapping[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{source} must be a table of names and values, not {table!r}")
    return table


def _as_flag(value: Any) -> str:
    """As text, so that click checks it as strictly as it checks a flag."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
