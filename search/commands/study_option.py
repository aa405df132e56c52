"""The flag by which a command that only reads a study finds it."""

from pathlib import Path

import click

study_option = click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="study",
    metavar="DIR",
    help="The study's folder.",
    show_default=True,
)
