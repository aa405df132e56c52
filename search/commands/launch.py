"""`cptree launch`."""

from __future__ import annotations

import json
import shlex
import time
from typing import Any

import click

from search.commands.search_options import search_options, to_options
from search.errors import SearchError
from search.options import Options


class _Launch(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["cptree", "launch", *args])
        ctx.meta["started"] = time.time()
        return super().parse_args(ctx, args)


@click.command("launch", cls=_Launch)
@search_options
@click.option("--dry-run", is_flag=True, help="Print the plan and the time it would take.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.pass_context
def command(context: click.Context, dry_run: bool, as_json: bool, **given: Any) -> None:
    """Search the grids, retrain the winners and print the table.

    Run it again at any time: it trains only what the study lacks.
    """
    options = to_options(context, given)
    run(options, context.meta["command"], context.meta["started"], dry_run, as_json)


def run(options: Options, command: str, started: float, dry_run: bool, as_json: bool) -> None:
    if dry_run:
        from search import planning

        text, summary = planning.dry_run(options)
        click.echo(json.dumps(summary) if as_json else text)
        return
    from search.session import launch

    result = launch(options, command, started)
    click.echo(json.dumps(result.closing.json) if as_json else result.closing.text)
    if result.failure:
        raise SearchError(result.failure)
