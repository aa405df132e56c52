"""A user's training function as a model: from a file, or as an object from a notebook."""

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
from search.models.dataset import Dataset
from search.models.failures import failure
from search.models.function import generators
from search.models.function.objects import hash_object
from search.models.function.overrides import overrides
from search.models.function.program import Program
from search.models.function.runner import Runner
from search.models.job import Job
from search.models.model import Model, Objective
from search.models.trial import Trial
from search.spec.options import Spec
from search.spec.space import Axes, Config, Profile, Space, Values
from tracking.statistics.direction import means_loss
from tracking.study.records import digest

MAX_EPOCHS = 100
_TAKEN = {"cptree", "tracking", "search", "numpy", *sys.stdlib_module_names}  # names of modules


class Function(Model):
    project: Project

    def __init__(self, program: Program, project: Project) -> None:
        self.name, self.project, self._program = program.name, project, program
        self.may_want_data = b"trial.data" in project.sources.get(program.file, b"")
        self._runners: dict[str, Runner] = {}  # by device, on a worker

    def objective(self, dataset: Dataset, spec: Spec, axes: Axes) -> Objective:
        metric = spec.metric or dataset.metric
        minimize = spec.minimize or (means_loss(metric) and not spec.maximize)
        profile = Profile(spec.max_epochs or MAX_EPOCHS)

        def config(values: Values) -> Config:
            named = {**values, "--max-epochs": profile.max_epochs, "--minimize": minimize}
            return Config(tuple(sorted(named.items())), values, values, profile)

        return Objective(Space(axes, config), metric, minimize, facts={"function": True})

    def run(self, job: Job) -> None:
        for request in job.requests:
            if job.by_hand:
                train = self._load()
                generators.seed(request.seed)
                job.end(job.begin(request), train)
                continue
            if not (job.device in self._runners and self._runners[job.device].alive):
                self._runners[job.device] = Runner(self._program, self.project, job.device)
            self._runners[job.device].run(request, job)

    def _load(self) -> Callable[[Trial], Any]:
        try:
            return self._program.load()
        except BaseException as error:
            raise InputError(f"cannot load {self.name}: {failure(error)['error']}") from error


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
