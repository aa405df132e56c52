"""The flags that say which tasks a command works on, and how they are prepared."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from cptree.data.request import BUILT_IN_TASKS

Command = TypeVar("Command", bound=Callable[..., Any])

_COLUMNS = {
    "text_column": "Own data: the column of the sentence, by name or number.",
    "second_column": "Own data: the column of a pair's second sentence.",
    "label_column": "Own data: the column of the class.",
    "score_column": "Own data: the column of the score.",
}
DATA_KEYS = ("dataset", "data_dir", "parser", "vectors", *_COLUMNS)
"""The keyword arguments that `data_options` gives a command. A flag left out is None."""

_OPTIONS = (
    click.option(
        "--dataset",
        metavar="TASK",
        help=f"{', '.join(BUILT_IN_TASKS)}, or your own file or folder; several with commas; "
        "all for the paper's five.",
    ),
    click.option(
        "--data-dir",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Corpora, parses and vectors already at hand. Only read.",
    ),
    click.option("--parser", metavar="NAME", help="stanza (default), corenlp:URL or balanced."),
    click.option("--vectors", metavar="NAME", help="glove (default), a file, hf:MODEL or learned."),
    *(
        click.option(f"--{key.replace('_', '-')}", metavar="COLUMN", help=text)
        for key, text in _COLUMNS.items()
    ),
)


def data_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
