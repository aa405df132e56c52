"""`cptree launch`."""

from __future__ import annotations

import json
import shlex
import time
from typing import Any

import click

from search.commands.flags import Sectioned, search_flags, to_spec
from search.errors import SearchError
from search.spec.options import Spec
from tracking.terminal import one_line


class Typed(Sectioned):
    """It keeps the command as it was typed, and when."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["cptree", str(self.name), *args])
        ctx.meta["started"] = time.time()
        return super().parse_args(ctx, args)


@click.command("launch", cls=Typed)
@search_flags
@click.option("--dry-run", is_flag=True, help="Print the plan and the time it would take.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.pass_context
def command(context: click.Context, dry_run: bool, as_json: bool, **given: Any) -> None:
    """Search the settings, retrain the winners and print the table.

    Run it again at any time: it trains only what the study lacks.
    """
    run(to_spec(given), context.meta["command"], context.meta["started"], dry_run, as_json)


def run(
    spec: Spec, command: str, started: float, dry_run: bool, as_json: bool, inputs: Any = None
) -> None:
    if dry_run:
        from search.dry_run import dry_run as plan

        lines, summary = plan(spec, inputs)
        click.echo(json.dumps(summary) if as_json else "\n".join(map(one_line, lines)))
        return
    from search.session import launch

    ending = launch(spec, command, started, inputs)
    click.echo(json.dumps(ending.closing.json) if as_json else ending.closing.text)
    if ending.failure:
        raise SearchError(ending.failure)
