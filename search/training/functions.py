"""A user's training function as a model: from a file, or as an object from a notebook."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from cptree.errors import InputError
from cptree.fingerprint import fingerprint, reached
from search.spec.options import Spec
from search.spec.space import Axes, Config, Pace, Point, Space
from search.training.data import Dataset
from search.training.messages import Request
from search.training.model import Model, Offer
from search.training.sources import Sources, imported
from search.training.trial import Trial, failure
from tracking.metrics import METRICS
from tracking.records import digest

if TYPE_CHECKING:
    from cptree.task import Task

MAX_EPOCHS = 100
_READS_DATA = re.compile(r"(?i)\b(\w*trial|t)\.data\b")


class Function(Model):
    def __init__(self, name: str, own: str, sources: Sources, load: Callable[[], Any]) -> None:
        """`own` is a hash of the function's own code, and `sources` has the files it imports."""
        self.name, self._sources, self._load = name, sources, load
        trees = {module: ast.parse(sources.texts[path]) for module, path in sources.files.items()}
        self.fingerprint = digest([own, {module: ast.unparse(t) for module, t in trees.items()}])
        self._folder, self._path = Path.cwd(), [str(sources.folder), *filter(None, sys.path)]
        self._train: Callable[[Trial], Any] | None = None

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
        self._sources.install()
        try:
            self._train = self._train or self._load()
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot load {self.name}: {failure(error)['error']}") from error

    def train(self, trial: Trial) -> Any:
        assert self._train
        return self._train(trial)


def from_file(path: Path, source: str, name: str) -> Function:
    """Nothing is run here, so this machine needs none of the function's libraries."""
    statements, sources = reached(source, name), Sources(path.parent)
    for found in (s for s in statements if isinstance(s, ast.FunctionDef) and s.name == name):
        given = len(found.args.posonlyargs + found.args.args)
        fits = given - len(found.args.defaults) <= 1 <= given or found.args.vararg
        if not (fits or found.decorator_list):
            raise InputError(f"{path.name}:{name} must take one argument, the trial")
    sources.gather(imported(statements))
    # Under its own name where that is free, so that the files beside it can import it.
    free = path.stem.isidentifier() and path.stem not in {*sys.modules, *sys.stdlib_module_names}
    module = path.stem if free or path.stem in sources.files else f"cptree_function_{name}"
    load = functools.partial(_import, module, name)
    function = Function(name, fingerprint(source, name), sources, load)
    code = [*statements, *map(ast.parse, sources.texts.values())]
    function.keys = _keys(code)
    function.reads_data = any(map(_READS_DATA.search, map(ast.unparse, code)))
    # The whole file runs, with what only its other functions import.
    sources.gather(imported([ast.parse(source)]))
    sources.add(module, path, source)
    return function


def from_object(train: Callable[..., Any]) -> Function:
    import cloudpickle

    inner = getattr(train, "func", train)  # of a partial
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    file = getattr(inner, "__globals__", {}).get("__file__")
    modules: set[str] = set()
    try:
        pickled = cloudpickle.dumps(train)  # It is sent to the workers, and never stored.
    except Exception as error:
        raise InputError(f"{name} uses something that cannot go to a worker: {error}") from None
    own = digest(list(_parts(train, {"__main__", inner.__module__}, modules, {})))
    sources = Sources(Path(file).resolve().parent if file else Path.cwd())
    sources.gather(modules)
    return Function(name, own, sources, functools.partial(cloudpickle.loads, pickled))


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


def _parts(value: Any, homes: set[str], modules: set[str], seen: dict[int, Any]) -> Iterator[Any]:
    """The code and data that `value` reaches in the modules `homes`. It notes other `modules`."""
    import joblib

    if id(value) in seen and not isinstance(value, str | int | float | tuple):
        return
    seen[id(value)] = value
    inside: list[Any] = []
    at_home = getattr(value, "__module__", None) in homes
    if isinstance(value, CodeType):
        modules.update(value.co_names)  # An import inside it is among these.
        yield value.co_code.hex(), value.co_names
        inside = list(value.co_consts)
    elif isinstance(value, FunctionType) and at_home:
        used = [value.__globals__[n] for n in _names(value.__code__) if n in value.__globals__]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        inside = [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *cells]
    elif isinstance(value, functools.partial):
        inside = [value.func, value.args, value.keywords]
    elif isinstance(value, type) and at_home:
        members = (getattr(m, "fget", getattr(m, "__func__", m)) for m in vars(value).values())
        inside = [*value.__bases__, *(m for m in members if isinstance(m, _PLAIN))]
    elif isinstance(value, ModuleType | FunctionType | type):
        modules.add(value.__name__ if isinstance(value, ModuleType) else value.__module__)
        yield value.__name__
    elif at_home:
        inside = [type(value), getattr(value, "__dict__", None), getattr(value, "__func__", None)]
    elif isinstance(value, list | tuple | dict) and len(value) < 100:  # It may hold functions.
        inside = list(value.items() if isinstance(value, dict) else value)
    else:
        try:
            yield joblib.hash(value.numpy(force=True) if hasattr(value, "is_leaf") else value)
        except Exception:
            yield type(value).__name__
    for part in inside:
        yield from _parts(part, homes, modules, seen)


_PLAIN = (FunctionType, str, int, float, tuple, list)


def _names(code: CodeType) -> list[str]:
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return [*code.co_names, *inner]
