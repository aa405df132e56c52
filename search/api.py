"""`search.run`: the same search from Python, through the same checks as the flags."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cptree.errors import InputError
from search.commands.launch import command
from search.commands.search_options import set_defaults, to_options
from search.errors import SearchError
from search.options import Options
from tracking.errors import StudyError

if TYPE_CHECKING:
    import pandas


def run_search(values: Mapping[str, Any], config: str | Path | None) -> pandas.DataFrame:
    import pandas

    from search.session import launch

    options = parse_options(values, config)
    given = {key: value for key, value in {**values, "config": config}.items() if value is not None}
    call = f"search.run({', '.join(f'{key}={value!r}' for key, value in given.items())})"
    try:
        result = launch(options, call)
    except StudyError as error:
        raise (InputError if error.exit_code == 2 else SearchError)(str(error)) from None
    if result.failure:
        raise SearchError(result.failure)
    return pandas.DataFrame(result.closing.json["cells"])


def parse_options(values: Mapping[str, Any], config: str | Path | None = None) -> Options:
    context = click.Context(command)
    set_defaults(context, values, "search.run")
    try:
        command.parse_args(context, [f"--config={config}"] if config else [])
    except click.ClickException as error:
        raise InputError(error.format_message()) from None
    given = {k: v for k, v in context.params.items() if k not in ("dry_run", "as_json")}
    return to_options(context, given)
