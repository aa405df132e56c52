"""The flags that `launch` shares with `train` and `submit`, and how they become a `Spec`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from cptree.data.messages import notice
from cptree.errors import InputError
from search.commands.trees.data_options import data_options, together
from search.experiment.reading import read_spec
from search.spec.options import OPTIONS, Spec

_CONFIG = click.option(
    "--config", metavar="FILE", help="A TOML file of these options. Flags override it."
)
_SET = click.option(
    "--set",
    multiple=True,
    metavar="KEY=V[,V…]",
    help="An axis of the grid, for the models that read it. Repeatable.",
)


def _flag(name: str) -> Callable[[Any], Any]:
    about = OPTIONS[name].metadata
    kind = {"metavar": about["metavar"]} if about["metavar"] else {"is_flag": True}
    return click.option(f"--{name.replace('_', '-')}", default=None, help=about["help"], **kind)


_OF_A_TRIAL = ("models", "recipe", "max_epochs", "engine", "metric", "minimize", "maximize")
trial_options = together(data_options, _SET, *map(_flag, _OF_A_TRIAL))
search_options = together(_CONFIG, data_options, _SET, *map(_flag, OPTIONS))


def to_spec(given: Mapping[str, Any]) -> Spec:
    """From the values of `trial_options` or `search_options`."""
    values = {**given, "set": _assigned(given["set"])}
    return read_spec(values, values.pop("config", None))


def _assigned(assignments: Sequence[str]) -> dict[str, str]:
    axes: dict[str, str] = {}
    for assignment in assignments:
        key, equals, values = map(str.strip, assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set needs KEY=VALUE, as in --set d=150,200, not {assignment!r}")
        if key in axes:
            notice(f"--set {key} stands twice, and the last counts; to try both, use a comma.")
        axes[key] = values
    return axes
