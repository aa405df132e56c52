"""The models that `--models` can name: the built-in ones, and a class in a user's file."""

from __future__ import annotations

import hashlib
import inspect
import linecache
import sys
import tokenize
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from cptree.arguments import own_arguments
from cptree.cells import base
from cptree.cells.base import Cell
from cptree.cells.contract import require_contract, require_encoder_contract
from cptree.cells.sums import BinarySum, ChildSum, TreeNet, TreeNetWithoutSigmoid
from cptree.cells.tensors import BinaryCP, BinaryTucker, InvariantCP, TensorTrain
from cptree.data.messages import notice
from cptree.encoders import BagOfWords, BiLSTM, Encoder
from cptree.errors import InputError
from cptree.fingerprint import fingerprint, mathematics
from cptree.network import count_parameters
from cptree.settings import (
    CELL_OPTIONS,
    KEYS,
    TREE_KEYS,
    Settings,
    Value,
    parse_value,
    unknown_setting,
)
from cptree.task import Task
from cptree.trees import SHAPES, Shape

CELLS: dict[str, type[Cell]] = {
    "binary-sum": BinarySum,
    "binary-cp": BinaryCP,
    "child-sum": ChildSum,
    "invariant-cp": InvariantCP,
    "treenet": TreeNet,
    "tensor-train": TensorTrain,
    "binary-tucker": BinaryTucker,
    "treenet-no-sigmoid": TreeNetWithoutSigmoid,
}
BUILT_IN: dict[str, type[Cell | Encoder]] = {**CELLS, "bag-of-words": BagOfWords, "bilstm": BiLSTM}

RELEASED: Mapping[type, str] = {
    BinarySum: "2083ec7d0125198e",
    BinaryCP: "56832741713ec9f4",
    ChildSum: "cd11eededec0238d",
    InvariantCP: "27c031abea8414b8",
    TreeNet: "ce44bf90998ebcb9",
    TensorTrain: "4304497c04d1134e",
    BinaryTucker: "d0f2c96b2a65c0e7",
    TreeNetWithoutSigmoid: "eb99acfe90093dff",
    BagOfWords: "8b032ee82d3ecc2b",
    BiLSTM: "261ef3050a7853f3",
}
"""The hash of each class's code, under which its trials keep their names. Other code renames them.

After an edit that changes no result, put the new hash here.
"""

_TRIED = {"d": 240, "r": 12}  # Sizes that most numbers of attention heads divide.
_DIMENSION = 300


@dataclass(frozen=True)
class Model:
    """A cell with its kind of tree, or an encoder. A user's travels as text, to any worker."""

    name: str
    source: str = ""  # of the file that defines the class `name`
    filename: str = ""

    @property
    def cell_type(self) -> Any:
        """Its subclass of `Cell` or of `Encoder`."""
        if not self.source:
            return BUILT_IN[self.name]
        return getattr(_run_source(self.source, self.filename), self.name)

    @property
    def is_encoder(self) -> bool:
        return issubclass(self.cell_type, Encoder)

    @property
    def shape(self) -> Shape:
        """An encoder reads no tree, but learns from the labelled phrases of the binary one."""
        return "binary" if self.is_encoder else self.cell_type.shape

    @property
    def options(self) -> tuple[str, ...]:
        return cell_options(self.cell_type)

    @property
    def keys(self) -> tuple[str, ...]:
        """The axes that it may read: cptree's settings, and then its own arguments."""
        return _keys(self.cell_type)

    @property
    def fingerprint(self) -> str:
        """Changes when its code does, but not with comments or the file's other classes."""
        return fingerprint(self.source, self.name) if self.source else _edits(self.cell_type)

    def value(self, key: str, given: Value) -> Value:
        """A value from a flag or a file, with the type of its setting or argument."""
        if key in KEYS:
            return parse_value(key, given)
        if argument := own_arguments(self.cell_type).get(key):
            return argument.parse(given)
        raise unknown_setting(key, self.keys)

    def settings(self, values: Mapping[str, Value]) -> Settings:
        """With these values, and defaults for the rest."""
        own = {key: argument.default for key, argument in own_arguments(self.cell_type).items()}
        own |= {key: self.value(key, given) for key, given in values.items() if key not in KEYS}
        idle = TREE_KEYS if self.is_encoder else ()
        ours: dict[str, Any] = {k: x for k, x in values.items() if k in KEYS and k not in idle}
        return Settings(**ours, arguments=own)

    def reads(self, key: str, settings: Settings) -> bool:
        """Whether `key` changes anything, beside the rest of these settings."""
        return key in self.keys and settings.reads(key, self.options)

    def identity(self, settings: Settings) -> dict[str, Value]:
        """The values that name a trial: those that are read, and differ from their default."""
        defaults = _defaults(self)
        return {
            key: value
            for key, value in settings.as_dict().items()
            if value != defaults[key] and self.reads(key, settings)
        }

    def composition_parameters(self, settings: Settings, dimension: int) -> int:
        """Counted without memory for them. `dimension` is that of the word vectors."""
        with _blaming(self):
            count = _count(self.cell_type, **_keywords(self.cell_type, settings, dimension))
        if settings.leaf == "lstm" and not self.is_encoder:
            count += _count(BiLSTM, dimension=dimension, d=settings.d)
        return count

    def build(self, settings: Settings, dimension: int = _DIMENSION) -> Any:
        return build(self.cell_type, settings, dimension)

    def view(self, task: Task, settings: Settings) -> Task:
        """The task on the trees that these settings ask for."""
        if settings.trees == "parsed" or self.is_encoder:
            return task
        splits = {k: x.on(settings.trees, self.shape, task.words) for k, x in task.splits.items()}
        return replace(task, splits=splits)


@cache
def cell_options(cell_type: type) -> tuple[str, ...]:
    return tuple(key for key in CELL_OPTIONS if key in inspect.signature(cell_type).parameters)


def build(cell_type: type, settings: Settings, dimension: int) -> Any:
    return cell_type(**_keywords(cell_type, settings, dimension))


def _keywords(cell_type: type, settings: Settings, dimension: int) -> dict[str, Any]:
    own = own_arguments(cell_type)
    ours = {key: getattr(settings, key) for key in ("d", *cell_options(cell_type))}
    if issubclass(cell_type, Encoder):
        ours["dimension"] = dimension
    return ours | {k: own[k].passed(x) if k in own else x for k, x in settings.arguments.items()}


@cache
def _keys(cell_type: type) -> tuple[str, ...]:
    idle = {*CELL_OPTIONS, *(TREE_KEYS if issubclass(cell_type, Encoder) else ())}
    read = (key for key in KEYS if key not in idle or key in cell_options(cell_type))
    return (*read, *own_arguments(cell_type))


@cache
def _defaults(model: Model) -> Mapping[str, Value]:
    return model.settings({}).as_dict()


@cache
def _count(cell_type: type, /, **keywords: Any) -> int:
    try:
        with torch.device("meta"):
            return count_parameters([cell_type(**keywords)])
    except (RuntimeError, TypeError):  # A constructor that looks at its weights' values.
        with torch.random.fork_rng([]):
            return count_parameters([cell_type(**keywords)])


@cache
def _edits(cell_type: type) -> str:
    """The hash of a built-in model's code, a cell's leaf included, unless it is as released."""
    source = "\n".join(map(inspect.getsource, (base, sys.modules[cell_type.__module__])))
    found = mathematics(source, cell_type.__name__, *["Leaf"] * issubclass(cell_type, Cell))
    return "" if found == RELEASED.get(cell_type) else found


def find_model(name: str) -> Model:
    """A built-in model by its name, or a user's cell or encoder as FILE.py:CLASS."""
    if name in BUILT_IN:
        return Model(name)
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"unknown model {name!r}; choose from {', '.join(BUILT_IN)}, or give FILE.py:NAME"
        )
    try:
        with tokenize.open(file) as stream:
            model = Model(class_name, stream.read() or "\n", Path(file).name)
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None
    require_usable(model)
    return model


def require_usable(model: Model) -> None:
    """Find a user's mistakes now, in one line, and not in every worker."""
    with _blaming(model):
        module = _run_source(model.source, model.filename)
        found = getattr(module, model.name, None)
        if found is None:
            own = (x for x in vars(module).values() if isinstance(x, type))
            names = ", ".join(x.__name__ for x in own if x.__module__ == module.__name__)
            raise InputError(f"the file defines no such class; it has {names or 'none'}")
        if not (isinstance(found, type) and issubclass(found, Cell | Encoder)):
            raise InputError("it must be a subclass of cptree.Cell or of cptree.Encoder")
        if model.shape not in SHAPES:
            raise InputError(f"its shape is {model.shape!r}, not one of {', '.join(SHAPES)}")
        settings = model.settings(_TRIED)
        _check_signature(model, _keywords(found, settings, _DIMENSION))
        if model.is_encoder:
            require_encoder_contract(model.build(settings), _DIMENSION, settings.d)
        else:
            require_contract(model.build(settings), settings.d)


def _check_signature(model: Model, passed: Mapping[str, Any]) -> None:
    for name, parameter in inspect.signature(model.cell_type).parameters.items():
        if name in passed or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is parameter.empty:
            raise InputError(f"give its argument {name!r} a default")
        if name in KEYS:
            notice(
                f"Warning: {model.name}'s argument {name!r} always keeps its default, because "
                "cptree has a setting of that name. Rename the argument to search over it."
            )


@contextmanager
def _blaming(model: Model) -> Iterator[None]:
    """Turn whatever the model's code raises into one line, which says where."""
    where = f"{model.filename}:{model.name}".removeprefix(":")
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at line {f.lineno}" for f in frames if f.filename == f"<{model.filename}>"]
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{where} failed{lines[-1] if lines else ''}: {cause}") from None


@cache
def _run_source(source: str, filename: str) -> ModuleType:
    module = ModuleType("cptree_cell_" + hashlib.sha256(source.encode()).hexdigest()[:16])
    label = f"<{filename}>"
    # Tracebacks and dataclasses look the text and the module up by name.
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    sys.modules[module.__name__] = module
    exec(compile(source, label, "exec", dont_inherit=True), module.__dict__)
    return module
