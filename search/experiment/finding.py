"""From what `--models` and `--dataset` say to the models and the tasks."""

from __future__ import annotations

import ast
import functools
import os
import sys
import tokenize
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cptree.errors import InputError
from search.models.command.model import Command
from search.models.dataset import Dataset
from search.models.function import model as functions
from search.models.model import Model
from search.models.trees import plugin
from search.spec.options import ModelSource, NamedRow, Spec
from tracking.study.records import UNNAMED

Models = Sequence[tuple[str | None, NamedRow, Model]]
"""Each with the name of its row, if the user gave one."""


def find_models(spec: Spec) -> Models:
    plain: Sequence[ModelSource] = spec.models
    if not (plain or spec.named_rows or spec.command):
        plain = plugin.DEFAULT_MODELS
    wanted: list[tuple[str | None, NamedRow]] = [(None, NamedRow(source)) for source in plain]
    heirs = [n for n, r in spec.named_rows.items() if not (r.model or "command" in r.options)]
    if heirs and not spec.command:
        raise InputError(
            f'row.{heirs[0]} needs a model or a command, as in model = "train.py:train"'
        )
    wanted += [(None, NamedRow(None))] if spec.command and not heirs else []
    wanted += spec.named_rows.items()
    find = functools.cache(find_model)
    found = [
        (name, row, find(row.model) if row.model else Command(spec.for_row(row), name))
        for name, row in wanted
    ]
    if (spec.validation_pattern or spec.test_pattern) and all(row.model for _, row in wanted):
        raise InputError("--validation-pattern and --test-pattern need --command")
    names = Counter(model.name for model in {model for *_, model in found})
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"two models are both called {twice[0]!r}: rename one")
    # A file may hold grids for built-in models that --models leaves out, but not for misspelt ones.
    for name in spec.grids.keys() - names.keys():
        try:
            find_model(name)
        except InputError as error:
            raise InputError(f"the grid for {name!r} names no model: {error}") from None
    return found


def find_model(given: ModelSource) -> Model:
    """Only a built-in model brings torch in."""
    if callable(given):
        module = sys.modules.get(given.__module__)
        file, name = getattr(module, "__file__", None) or "", getattr(given, "__name__", "")
        plain = getattr(module, name, None) is given and not getattr(module, "__package__", None)
        if not (plain and file.endswith(".py") and given.__module__ != "__main__"):
            if isinstance(given, type):  # A saved model holds its class as the text of a file.
                raise InputError(f"put the class {name} in a file, and give FILE.py:{name}")
            return functions.from_object(given)
        given = f"{file}:{name}"  # So its trials have the same names as from the command line.
    file, _, name = (given + ":" * given.endswith(".py")).rpartition(":")
    if file.endswith(".py"):
        path = Path(file).expanduser()
        if _is_function(path, tree := _parse(path), name):
            return functions.from_file(path.resolve(), tree, name)
    return plugin.find_model(given)


def _parse(path: Path) -> ast.Module:
    try:
        with tokenize.open(path) as stream:
            return ast.parse(stream.read(), path.name)
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _is_function(path: Path, tree: ast.Module, name: str) -> bool:
    defined = {s.name: s for s in tree.body if isinstance(s, ast.FunctionDef | ast.ClassDef)}
    if name in defined:
        return isinstance(defined[name], ast.FunctionDef)
    bound = {getattr(n, key, None) for n in ast.walk(tree) for key in ("id", "name", "asname")}
    if not bound & {name, "*"}:
        has = ", ".join(defined) or "none"
        raise InputError(
            f"{path.name}:{name}: the file defines no such class or function; it has {has}"
        )
    return not name[:1].isupper()  # Assigned or imported, so only its name can tell.


def find_datasets(spec: Spec, models: Sequence[Model], wanted: bool = False) -> list[Dataset]:
    """Not yet prepared. Among functions alone, a name need stand for nothing that cptree reads.

    `wanted`: whether one of them has asked for `trial.data`.
    """
    if any(model.needs_data for model in models):
        return plugin.find_datasets(spec.dataset, spec)
    found: dict[str, Dataset] = {}
    for name in plugin.split_datasets(spec.dataset or "") or [UNNAMED]:
        path = Path(name).expanduser()
        looks = os.path.exists(path) or path.suffix or len(path.parts) > 1  # noqa: PTH110
        readable = bool(spec.dataset and looks)
        if plugin.is_reserved(name) or (readable and (wanted or plugin.asks_for_data(spec))):
            for dataset in plugin.find_datasets(name, spec):
                found[dataset.name if plugin.is_reserved(name) else name] = dataset
        else:
            found[name] = Dataset(name, readable)
    return list(found.values())
