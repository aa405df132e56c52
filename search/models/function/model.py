"""Finding a user's function, and the project around it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from cptree.errors import InputError
from search.isolation.project import Project
from search.isolation.sources import snapshot
from search.models.function.objects import hash_object
from search.models.function.overrides import overrides
from search.models.function.program import Program
from search.models.isolated.model import Isolated
from tracking.study.records import digest

_TAKEN = {"cptree", "tracking", "search", "numpy", *sys.stdlib_module_names}  # names of modules


class Function(Isolated):
    def __init__(self, program: Program, project: Project) -> None:
        super().__init__(program, project)
        self.may_want_data = b"trial.data" in project.sources.get(program.file, b"")


def from_file(path: Path, tree: ast.Module, name: str) -> Function:
    """Nothing is run here, so this machine needs none of the function's libraries."""
    for found in (s for s in tree.body if isinstance(s, ast.FunctionDef) and s.name == name):
        given = len(found.args.posonlyargs + found.args.args)
        fits = given - len(found.args.defaults) <= 1 <= given or found.args.vararg
        if not (fits or found.decorator_list):
            raise InputError(f"{path.name}:{name} must take one argument, the trial")
    home = _package_root(path)
    project = snapshot(home, digest([path.relative_to(home).as_posix(), name]), path)
    # Its own name where that is free, so that other files and child processes can import it.
    module = ".".join(path.relative_to(home).with_suffix("").parts)
    if module.partition(".")[0] in _TAKEN or "." in path.stem:
        module = f"cptree_function_{digest(path.name)}"
    return Function(Program(name, _path(project), str(path), module), project)


def from_object(train: Callable[..., Any]) -> Function:
    import cloudpickle

    inner = getattr(train, "func", train)  # of a partial
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    file = getattr(inner, "__globals__", {}).get("__file__")
    try:
        pickled = cloudpickle.dumps(train)  # It is sent to the workers, and never stored.
    except Exception as error:
        raise InputError(f"{name} uses something that cannot go to a worker: {error}") from None
    home = _package_root(Path(file).resolve()) if file else Path.cwd()
    project = snapshot(home, hash_object(train, {"__main__", inner.__module__}))
    changed = overrides(project.sources)
    project = replace(project, entry=digest([project.entry, repr(changed)]))
    return Function(Program(name, _path(project), pickled=pickled, overrides=changed), project)


def _package_root(file: Path) -> Path:
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def _path(project: Project) -> list[str]:
    return list(dict.fromkeys([project.home, project.folder, *project.path]))
