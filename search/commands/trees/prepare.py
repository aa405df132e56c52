"""`cptree prepare`."""

from __future__ import annotations

import json
from typing import Any

import click

from cptree.data.request import data_requests
from search.commands.trees.data_flags import data_flags


@click.command("prepare")
@data_flags
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(as_json: bool, **data: Any) -> None:
    """Download, parse and cache a task, and show what was read."""
    requests = data_requests(**data)
    from cptree.data.prepare import prepare
    from cptree.data.summary import describe, summarise

    summaries = {}
    for task in map(prepare, requests):
        summaries[task.name] = summarise(task)
        if not as_json:
            click.echo(describe(task))
    if as_json:
        document = {"tasks": summaries} if len(requests) > 1 else summaries[requests[0].name]
        click.echo(json.dumps(document, indent=2))
