"""`cptree status`: a study's progress, failures and best configs."""

from __future__ import annotations

import json
from pathlib import Path

import click

from search.commands.study_option import study_option
from tracking.report.status import as_text, status_of
from tracking.study.folder import Study


@click.command("status")
@study_option
@click.option(
    "--top",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="How many of each row's best configs to show.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(out: Path, top: int, as_json: bool) -> None:
    """Show a study's progress, failures and best configs, also while it runs."""
    status = status_of(Study.existing(out), top)
    click.echo(json.dumps(status, indent=2) if as_json else as_text(status))
