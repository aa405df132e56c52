"""The flags that commands share, and how they become a `Spec`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import click

from cptree.errors import InputError
from search.experiment.reading import read_spec
from search.models.trees import plugin
from search.spec.options import OPTIONS, Spec

Decorator = Callable[[Any], Any]

_CONFIG = click.option(
    "--config", metavar="FILE", help="A TOML file of these options. Flags override it."
)
_SET = click.option(
    "--set", multiple=True, metavar="KEY=V[,V…]", help="An axis: the values to try. Repeatable."
)


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def flag(name: str) -> Decorator:
    option = (OPTIONS | plugin.OPTIONS)[name]
    kind: Any = {"metavar": option.metavar} if option.metavar else {"is_flag": True}
    kind |= {"multiple": True} if option.repeated else {"default": None}
    return click.option(f"--{name.replace('_', '-')}", help=option.help, **kind)


_OF_A_TRIAL = (
    *("command", "validation_pattern", "test_pattern", "working_folder", "models", "dataset"),
    *("max_epochs", "metric", "minimize", "maximize"),
)
trial_flags = together(_SET, *map(flag, [*_OF_A_TRIAL, *plugin.OPTIONS]))
search_flags = together(_CONFIG, _SET, *map(flag, [*OPTIONS, *plugin.OPTIONS]))


class Sectioned(click.Command):
    """Its help sets the built-in models' flags apart."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, apart in (("Options", False), (f"Options for {plugin.TITLE}", True)):
            own = (p for p in self.get_params(ctx) if (p.name in plugin.OPTIONS) == apart)
            with formatter.section(title):
                formatter.write_dl([line for p in own if (line := p.get_help_record(ctx))])
        formatter.write_paragraph()
        formatter.write_text(plugin.NAMES)


def to_spec(given: Mapping[str, Any]) -> Spec:
    """From the values of `trial_flags` or `search_flags`."""
    values = {key: value for key, value in given.items() if value not in ((), [])}
    values["set"] = _assigned(given["set"])
    return read_spec(values, values.pop("config", None))


def _assigned(assignments: Sequence[str]) -> dict[str, str]:
    axes: dict[str, str] = {}
    for assignment in assignments:
        key, equals, values = map(str.strip, assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set needs KEY=VALUE, as in --set lr=0.1,0.01, not {assignment!r}")
        if key in axes:
            twice = f"--set {key} stands twice, and the last counts; to try both, use a comma."
            click.echo(twice, err=True)
        axes[key] = values
    return axes
