"""From what `--models` and `--dataset` say to the models and the tasks."""

from __future__ import annotations

import ast
import os
import sys
import tokenize
from collections.abc import Sequence
from pathlib import Path

from cptree.data.request import data_requests, is_reserved, split_datasets
from cptree.errors import InputError
from search.models.data import Dataset
from search.models.function import model as functions
from search.models.model import Model
from search.spec.options import ModelSource, Spec
from tracking.study.records import UNNAMED


def find_model(given: ModelSource) -> Model:
    """Only a tree model brings torch in."""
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
    from search.models.trees.model import TreeModel

    return TreeModel(given)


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
    given = spec.data.get("dataset")
    if not all(model.function for model in models):
        return [Dataset(request.name, request) for request in data_requests(**spec.data)]
    reading = len(spec.data) > bool(given) or wanted
    found: dict[str, Dataset] = {}
    for name in split_datasets(given or "") or [UNNAMED]:
        path = Path(name).expanduser()
        meant = os.path.exists(path) or path.suffix or len(path.parts) > 1  # noqa: PTH110
        if is_reserved(name) or (given and reading and meant):
            requests = data_requests(**{**spec.data, "dataset": name})
            found |= {request.dataset: Dataset(request.name, request) for request in requests}
        else:
            found[name] = Dataset(name, readable=bool(given and meant))
    return list(found.values())
