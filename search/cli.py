"""The `cptree` command: finds a subcommand, and turns expected failures into one line."""

from __future__ import annotations

import difflib
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from cptree.errors import InputError
from search import __version__
from search.errors import SearchError
from tracking.errors import StudyError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

# The summaries stand here so that `cptree --help` imports no subcommand.
GENERAL = {
    "launch": "Search the settings, retrain the winners and print the table.",
    "train": "Run one trial by hand.",
    "status": "Show a study's progress, failures and best configs.",
    "report": "Write a study's tables and figures.",
    "ui": "Open the MLflow UI on a study.",
    "submit": "Run `launch` on a cluster.",
}
FOR_TREES = {
    "prepare": "Download, parse and cache a task, and show what was read.",
    "predict": "Use a study's winner on new input.",
    "evaluate": "Score a study's winner on a labelled file.",
    "explain": "Draw a tree with the winner's prediction at each node.",
    "bench": "Measure the speed of training.",
    "doctor": "Check this machine and its GPUs.",
}
COMMANDS = GENERAL | FOR_TREES


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        folder = "trees." if cmd_name in FOR_TREES else ""
        return import_module(f"search.commands.{folder}{cmd_name}").command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and (near := difflib.get_close_matches(args[0], COMMANDS, 1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(GENERAL.items()))
        with formatter.section("Commands for the built-in tree models"):
            formatter.write_dl(list(FOR_TREES.items()))


@click.group(
    "cptree",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="cptree %(version)s")
def cptree() -> None:
    """Compare models: one command runs the whole model selection, and ends in a table."""


def execute(args: Sequence[str] | None = None, command: click.Command = cptree) -> int:
    """Run a command line and return its exit code."""
    try:
        code = command.main(args, prog_name="cptree", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except click.ClickException as error:
        cause = error.format_message()
        if "unexpected extra argument" in cause:
            cause += ": join a flag's values with commas, and name a study with --out"
        return _fail(cause, error.exit_code)
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except (StudyError, SearchError) as error:
        return _fail(str(error), error.exit_code)
    except OSError as error:
        if os.environ.get("CPTREE_TRACEBACK"):
            raise
        return _fail(str(error), FAILED)
    except click.Abort as error:  # click wraps KeyboardInterrupt in this.
        click.echo(str(error.__cause__ or "") or "Interrupted.", err=True)
        return INTERRUPTED
    return code if isinstance(code, int) else 0


def _fail(cause: str, code: int) -> int:
    click.echo("Error: " + " ".join(line.strip() for line in cause.splitlines()), err=True)
    return code


def main(args: Sequence[str] | None = None) -> NoReturn:
    # Labels and file names come from users, and a pipe's encoding may lack their letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(execute(args))
