"""The models that `--models` can name: the built-in ones, and a cell in a user's file."""

from __future__ import annotations

import hashlib
import inspect
import linecache
import sys
import tokenize
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from cptree.arguments import own_arguments
from cptree.cells.base import Cell
from cptree.cells.sums import BinarySum, ChildSum, TreeNet
from cptree.cells.tensors import BinaryCP, BinaryTucker, InvariantCP, TensorTrain
from cptree.errors import InputError
from cptree.fingerprint import fingerprint
from cptree.settings import CELL_OPTIONS, KEYS, Settings, Value, parse_value, unknown_setting
from cptree.trees import SHAPES, Shape

CELLS: dict[str, type[Cell]] = {
    "binary-sum": BinarySum,
    "binary-cp": BinaryCP,
    "child-sum": ChildSum,
    "invariant-cp": InvariantCP,
    "treenet": TreeNet,
    "tensor-train": TensorTrain,
    "binary-tucker": BinaryTucker,
}
PAPER_MODELS = ("binary-sum", "binary-cp", "child-sum", "invariant-cp", "treenet")


@dataclass(frozen=True)
class Model:
    """A cell with its kind of tree. A user's cell travels as text, so any worker can build it."""

    name: str
    source: str = ""  # of the file that defines the class `name`
    filename: str = ""

    @property
    def cell_type(self) -> type[Cell]:
        if not self.source:
            return CELLS[self.name]
        return getattr(_run_source(self.source, self.filename), self.name)

    @property
    def shape(self) -> Shape:
        return self.cell_type.shape

    @property
    def is_encoder(self) -> bool:
        """Whether it reads a sentence's words in a row, and no tree."""
        return not issubclass(self.cell_type, Cell)

    @property
    def options(self) -> tuple[str, ...]:
        return cell_options(self.cell_type)

    @property
    def keys(self) -> tuple[str, ...]:
        """The axes that it may read: cptree's settings, and then its own arguments."""
        read = (key for key in KEYS if key not in CELL_OPTIONS or key in self.options)
        return (*read, *own_arguments(self.cell_type))

    @property
    def fingerprint(self) -> str:
        """Changes when a user's cell does, but not with comments or the file's other cells."""
        return fingerprint(self.source, self.name) if self.source else ""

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
        ours: dict[str, Any] = {key: given for key, given in values.items() if key in KEYS}
        return Settings(**ours, arguments=own)

    def reads(self, key: str, settings: Settings) -> bool:
        """Whether `key` changes anything, beside the rest of these settings."""
        return key in own_arguments(self.cell_type) or (
            key in KEYS and settings.reads(key, self.options)
        )

    def identity(self, settings: Settings) -> dict[str, Value]:
        """The values that name a trial: those that are read, and differ from their default."""
        own = own_arguments(self.cell_type)
        changed = {key: x for key, x in settings.arguments.items() if x != own[key].default}
        return settings.identity(self.options) | changed

    def composition_parameters(self, settings: Settings, dimension: int) -> int:
        """Counted without memory for them. `dimension` is that of the word vectors."""
        return _count(self.cell_type, tuple(_keywords(self.cell_type, settings).items()))

    def build(self, settings: Settings) -> Cell:
        return build_cell(self.cell_type, settings)


@cache
def cell_options(cell_type: type[Cell]) -> tuple[str, ...]:
    return tuple(key for key in CELL_OPTIONS if key in inspect.signature(cell_type).parameters)


def build_cell(cell_type: type[Cell], settings: Settings) -> Cell:
    return cell_type(**_keywords(cell_type, settings))


def _keywords(cell_type: type[Cell], settings: Settings) -> dict[str, Any]:
    own = own_arguments(cell_type)
    ours = {key: getattr(settings, key) for key in ("d", *cell_options(cell_type))}
    return ours | {key: own[key].passed(value) for key, value in settings.arguments.items()}


@cache
def _count(cell_type: type[Cell], keywords: tuple[tuple[str, Any], ...]) -> int:
    try:
        with torch.device("meta"):
            built = cell_type(**dict(keywords))
    except (RuntimeError, TypeError):  # A constructor that looks at its weights' values.
        with torch.random.fork_rng([]):
            built = cell_type(**dict(keywords))
    return sum(parameter.numel() for parameter in built.parameters())


def find_model(name: str) -> Model:
    """A built-in model by its name, or a user's cell as FILE.py:CLASS."""
    if name in CELLS:
        return Model(name)
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"unknown model {name!r}; choose from {', '.join(CELLS)}, or give FILE.py:CLASS"
        )
    try:
        with tokenize.open(file) as stream:
            model = Model(class_name, stream.read() or "\n", Path(file).name)
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None
    _require_usable(model)
    return model


def _require_usable(model: Model) -> None:
    """Find a user's mistakes now, in one line, and not in every worker."""
    from cptree.cells.contract import require_contract

    where = f"{model.filename}:{model.name}"
    try:
        module = _run_source(model.source, model.filename)
        found = getattr(module, model.name, None)
        if found is None:
            own = (x for x in vars(module).values() if isinstance(x, type))
            names = ", ".join(x.__name__ for x in own if x.__module__ == module.__name__)
            raise InputError(f"the file defines no such class; it has {names or 'none'}")
        if not (isinstance(found, type) and issubclass(found, Cell)):
            raise InputError("it must be a subclass of cptree.Cell")
        if found.shape not in SHAPES:
            raise InputError(f"its shape is {found.shape!r}, not one of {', '.join(SHAPES)}")
        # Sizes that most numbers of attention heads divide.
        require_contract(model.build(Settings(d=240, r=12)), d=240)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except Exception as error:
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
