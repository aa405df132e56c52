"""A user's training function as a model: from a file, or as an object from a notebook."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cptree.devices import swap_torch_modes
from cptree.errors import InputError
from cptree.fingerprint import code_of, fingerprint, reached
from search.spec.options import Spec
from search.spec.space import Axes, Config, Pace, Point, Space
from search.training.data import Dataset
from search.training.messages import Request
from search.training.model import Model, Offer
from search.training.objects import hash_object
from search.training.sources import Sources, imported, package_root
from search.training.trial import Trial, failure
from tracking.metrics import METRICS
from tracking.records import digest

if TYPE_CHECKING:
    from cptree.task import Task

MAX_EPOCHS = 100


class Function(Model):
    def __init__(self, name: str, own: str, sources: Sources, load: Callable[[], Any]) -> None:
        """`own` is a hash of the function's own code, and `sources` has the files it imports."""
        self.name, self._sources, self._load = name, sources, load
        trees = {module: ast.parse(sources.texts[path]) for module, path in sources.files.items()}
        self.fingerprint = digest([own, {module: code_of(t) for module, t in trees.items()}])
        self._folder, self._path = Path.cwd(), [*map(str, sources.folders), *filter(None, sys.path)]
        self._train: Callable[[Trial], Any] | None = None
        self._modes: Any = None  # of torch, as its top-level code left them
        self._loaded: set[str] = set()  # the worker's modules, before this one's code last ran

    def offer(self, dataset: Dataset, spec: Spec, axes: Axes) -> Offer:
        metric = spec.metric or (dataset.task.metric if dataset.task else "score")
        minimize = spec.minimize or (metric in METRICS and METRICS[metric].minimize)
        pace = Pace(spec.max_epochs or MAX_EPOCHS)

        def point(values: Config) -> Point:
            named = {**values, "--max-epochs": pace.max_epochs, "--minimize": minimize}
            return Point(tuple(sorted(named.items())), values, values, pace)

        return Offer(Space(axes, point), metric, minimize)

    def load(self, task: Task | None, request: Request, device: str) -> None:
        with contextlib.suppress(OSError):  # Another node may have no such folder.
            os.chdir(self._folder)
        sys.path += [entry for entry in self._path if entry not in sys.path]
        sys.argv[1:] = []  # They are the worker's, and a script may parse them when imported.
        self._sources.install()
        self._loaded = set(sys.modules)
        try:
            if not self._train:
                self._train, self._modes = self._load(), swap_torch_modes()
        except BaseException as error:
            raise InputError(f"cannot load {self.name}: {failure(error)['error']}") from error

    def train(self, trial: Trial) -> Any:
        assert self._train
        swap_torch_modes(self._modes)
        try:
            return self._train(trial)
        finally:
            swap_torch_modes()  # The worker's next trial may be another model's.
            if missed := self._sources.missed(set(sys.modules) - self._loaded):
                trial._add(
                    warning=f"Warning: {self.name} imports {', '.join(missed[:3])}, which cptree "
                    "could not tell from its source. After an edit there, choose a new --out."
                )


def from_file(path: Path, source: str, name: str) -> Function:
    """Nothing is run here, so this machine needs none of the function's libraries."""
    statements, sources = reached(source, name, True), Sources.around(path)
    trial = [r"\w*trial", "t"]  # its likely names
    for found in (s for s in statements if isinstance(s, ast.FunctionDef) and s.name == name):
        given = len(arguments := found.args.posonlyargs + found.args.args)
        trial += (argument.arg for argument in arguments[:1])
        fits = given - len(found.args.defaults) <= 1 <= given or found.args.vararg
        if not (fits or found.decorator_list):
            raise InputError(f"{path.name}:{name} must take one argument, the trial")
    module = _module_name(path)
    package = module.rpartition(".")[0]
    sources.gather([package, *imported(statements, package)])
    load = functools.partial(_import, module, name)
    function = Function(name, fingerprint(source, name, True), sources, load)
    code = [*statements, *map(ast.parse, sources.texts.values())]
    function.keys = _keys(code)
    function.reads_data = any(
        re.search(rf"(?i)\b({'|'.join(trial)})\.data\b", ast.unparse(c)) for c in code
    )
    # The whole file runs, with what only its other functions import.
    sources.gather(imported([ast.parse(source)], package))
    sources.add(module, path, source)
    return function


def from_object(train: Callable[..., Any]) -> Function:
    import cloudpickle

    inner = getattr(train, "func", train)  # of a partial
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    file = getattr(inner, "__globals__", {}).get("__file__")
    try:
        pickled = cloudpickle.dumps(train)  # It is sent to the workers, and never stored.
    except Exception as error:
        raise InputError(f"{name} uses something that cannot go to a worker: {error}") from None
    own, modules = hash_object(train, {"__main__", inner.__module__})
    sources = Sources.around(Path(file).resolve() if file else None)
    sources.gather(modules)
    function = Function(name, own, sources, functools.partial(cloudpickle.loads, pickled))
    sources.gather({inner.__module__} - {"__main__"})  # The pickle may refer to it.
    return function


def _module_name(path: Path) -> str:
    """Its own where that is free, so that other files and child processes can import it."""
    name = ".".join(path.relative_to(package_root(path)).with_suffix("").parts)
    holder = getattr(sys.modules.get(name), "__file__", None if name in sys.modules else path)
    free = holder and Path(holder).resolve() == path and name not in sys.stdlib_module_names
    return name if free and "." not in path.stem else f"cptree_function_{digest(path.name)}"


def _import(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _keys(code: list[Any]) -> set[str] | None:
    """The keys that this code reads of a `.config`, if it does nothing else with one."""
    nodes = [node for statement in code for node in ast.walk(statement)]
    above = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    uses = [node for node in nodes if getattr(node, "attr", None) == "config"]
    keys, aliases = set[str](), set[str]()
    for use in uses:
        match above[use], above.get(above[use]):
            case ast.Subscript(slice=ast.Constant(value=str(key))), _:
                keys.add(key)
            case ast.Attribute(attr="get"), ast.Call(args=[ast.Constant(value=str(key)), *_]):
                keys.add(key)
            case ast.Assign(targets=[ast.Name(id=alias) as target]), _:
                named = (n for n in nodes if getattr(n, "id", None) == alias and n is not target)
                uses += () if alias in aliases else named
                aliases.add(alias)
            case _:
                return None
    return keys
