"""The flags that say which tasks a command works on, and how they are prepared."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import click

from cptree.data.request import BUILT_IN_TASKS

Command = TypeVar("Command", bound=Callable[..., Any])

_OWN_DATA = {
    "text_column": ("COLUMN", "The sentence's column, by name or number; title+body joins two."),
    "second_column": ("COLUMN", "The column of a pair's second sentence."),
    "label_column": ("COLUMN", "The column of the class."),
    "score_column": ("COLUMN", "The column of the score."),
    "split_column": ("COLUMN", "The column that gives each row's split, or none."),
    "split_values": ("LIST", "What that column's values mean, as in train=1,dev=3,test=2."),
    "no_label": ("VALUES", "The values that stand for no label, as in -1,unsure."),
    "header": ("yes|no", "Whether the first row names the columns."),
    "tags": ("yes|no", "Whether a tree's brackets open with a tag, or with a word."),
    "encoding": ("NAME", "Of text that is not UTF-8, such as cp1251 or gbk."),
}


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def own_data_option(key: str) -> Callable[[Command], Command]:
    metavar, text = _OWN_DATA[key]
    return click.option(f"--{key.replace('_', '-')}", metavar=metavar, help=text)


data_options = together(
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
    *map(own_data_option, _OWN_DATA),
)
