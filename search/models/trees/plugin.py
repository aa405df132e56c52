"""All that the rest of the search may import of the trees. Importing it brings no torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from cptree.data.request import (
    BUILT_IN_TASKS,
    data_requests,
    is_reserved,
    names_a_file,
    split_datasets,
    without_password,
)
from cptree.models.recipes import RECIPES
from cptree.models.settings import PAPER_MODELS
from search.models.dataset import Dataset
from search.models.model import Model
from search.models.trees.data import TreeTask
from search.models.trees.reported import Reported, find_winner
from search.spec.options import Option, Spec, one_of, parse_text

__all__ = ["Reported", "find_winner", "is_reserved", "split_datasets"]

DEFAULT_MODELS, DEFAULT_MODEL = PAPER_MODELS, "invariant-cp"
TITLE = "the built-in tree models"
NAMES = (
    f"With those, --models takes {', '.join(PAPER_MODELS)} (the default) and others, and "
    f"--dataset takes {', '.join(BUILT_IN_TASKS)}, all for the paper's five, or your own file."
)

_text: Callable[..., Option] = partial(Option, parse_text)
DATA_OPTIONS = {
    "data_dir": _text("DIR", "Corpora, parses and vectors at hand. Only read.", is_path=bool),
    "parser": _text("NAME", "stanza (default), corenlp:URL or balanced.", saved=without_password),
    "vectors": _text("NAME", "glove (default), a file, hf:MODEL or learned.", is_path=names_a_file),
    "text_column": _text(
        "COLUMN", "The sentence's column, by name or number; title+body joins two."
    ),
    "second_column": _text("COLUMN", "The column of a pair's second sentence."),
    "label_column": _text("COLUMN", "The column of the class."),
    "score_column": _text("COLUMN", "The column of the score."),
    "split_column": _text("COLUMN", "The column that gives each row's split, or none."),
    "split_values": _text("LIST", "What that column's values mean, as in train=1,dev=3,test=2."),
    "no_label": _text("VALUES", "The values that stand for no label, as in -1,unsure."),
    "header": _text("yes|no", "Whether the first row names the columns."),
    "tags": _text("yes|no", "Whether a tree's brackets open with a tag, or with a word."),
    "encoding": _text("NAME", "Of text that is not UTF-8, such as cp1251 or gbk."),
}
OPTIONS = DATA_OPTIONS | {
    "recipe": one_of(tuple(RECIPES), "The grids to start from. Default paper."),
    "engine": one_of(("fast", "dgl"), "What computes the cells. Default fast."),
}


OF_A_ROW = ("recipe",)


def find_model(name: str) -> Model:
    from search.models.trees.model import TreeModel

    return TreeModel(name)


def asks_for_data(spec: Spec) -> bool:
    """Whether some option says how a task is to be prepared."""
    return not DATA_OPTIONS.keys().isdisjoint(spec.built_in)


def find_datasets(given: str | None, spec: Spec) -> list[Dataset]:
    """Not yet prepared."""
    options = {key: value for key, value in spec.built_in.items() if key in DATA_OPTIONS}
    requests = data_requests(given, **options)
    return [TreeTask(r.name, request=r, on_cpu=spec.device == "cpu") for r in requests]


def for_any_machine(spec: Spec) -> Spec:
    """To check a search that will run elsewhere: DGL need not be here."""
    return replace(spec, built_in={**spec.built_in, "engine": "fast"})


def paths(spec: Spec) -> list[str]:
    """The files and folders from which its tasks are prepared."""
    found = [name for name in split_datasets(spec.dataset or "") if not is_reserved(name)]
    given = (text for key, text in spec.built_in.items() if OPTIONS[key].is_path(text))
    return found + [Path(text).expanduser().as_posix() for text in given]
