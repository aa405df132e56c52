"""The models that `--models` can name: the built-in ones, and a class in a user's file."""

from __future__ import annotations

import hashlib
import inspect
import linecache
import sys
import tokenize
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from cptree.cells.base import Cell
from cptree.cells.sums import BinarySum, ChildSum, TreeNet, TreeNetWithoutSigmoid
from cptree.cells.tensors import BinaryCP, BinaryTucker, InvariantCP, TensorTrain
from cptree.data.messages import notice
from cptree.data.task import Task
from cptree.errors import InputError
from cptree.models.arguments import keys_of, keywords_for, options_of, own_arguments
from cptree.models.contract import require_contract, require_encoder_contract
from cptree.models.encoders import BagOfWords, BiLSTM, Encoder
from cptree.models.fingerprint import of_built_in, of_own
from cptree.models.network import count_parameters
from cptree.models.settings import KEYS, TREE_KEYS, Settings, Value, parse_value, unknown_setting
from cptree.trees.tree import SHAPES, Shape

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

_TRIED = {"d": 240, "r": 12}  # Sizes that most numbers of attention heads divide.
_DIMENSION = 300
_VARIANTS, _SMALL = 16, 10**7  # Trying so many, of so many parameters, takes seconds at most.


@dataclass(frozen=True)
class Architecture:
    """A cell with its kind of tree, or an encoder. A user's travels as text, to any worker."""

    name: str
    source: str = ""  # of the file that defines the class `name`
    filename: str = ""

    @property
    def definition(self) -> Any:
        """Its subclass of `Cell` or of `Encoder`."""
        if not self.source:
            return BUILT_IN[self.name]
        return getattr(_run_source(self.source, self.filename), self.name)

    @property
    def is_encoder(self) -> bool:
        return issubclass(self.definition, Encoder)

    @property
    def shape(self) -> Shape:
        """An encoder reads no tree, but learns from the labelled phrases of the binary one."""
        return "binary" if self.is_encoder else self.definition.shape

    @property
    def options(self) -> tuple[str, ...]:
        return options_of(self.definition)

    @property
    def keys(self) -> tuple[str, ...]:
        """The axes that it may read: cptree's settings, and then its own arguments."""
        return keys_of(self.definition)

    @property
    def fingerprint(self) -> str:
        """Changes when its code does, but not with comments or the file's other classes."""
        return of_own(self.source, self.name) if self.source else of_built_in(self.definition)

    def value(self, key: str, given: Value) -> Value:
        """A value from a flag or a file, with the type of its setting or argument."""
        if key in KEYS:
            return parse_value(key, given)
        if argument := own_arguments(self.definition).get(key):
            return argument.parse(given)
        raise unknown_setting(key, self.keys)

    def settings(self, values: Mapping[str, Value]) -> Settings:
        """With these values, and defaults for the rest."""
        own = {key: argument.default for key, argument in own_arguments(self.definition).items()}
        own |= {key: self.value(key, given) for key, given in values.items() if key not in KEYS}
        idle = TREE_KEYS if self.is_encoder else ()
        ours: dict[str, Any] = {k: x for k, x in values.items() if k in KEYS and k not in idle}
        return Settings(**ours, arguments=own)

    def reads(self, key: str, settings: Settings) -> bool:
        """Whether `key` changes anything, beside the rest of these settings."""
        return key in self.keys and settings.reads(key)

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
        with _blaming(self, settings):
            keywords = keywords_for(self.definition, settings, dimension)
            count = _count_weights(self.definition, **keywords)
        if settings.leaf == "lstm" and not self.is_encoder:
            count += _count_weights(BiLSTM, dimension=dimension, d=settings.d)
        return count

    def build(self, settings: Settings, dimension: int = _DIMENSION) -> Any:
        return self.definition(**keywords_for(self.definition, settings, dimension))

    def view(self, task: Task, settings: Settings) -> Task:
        """The task on the trees that these settings ask for."""
        if settings.trees == "parsed" or self.is_encoder:
            return task
        splits = {k: x.on(settings.trees, self.shape, task.words) for k, x in task.splits.items()}
        return replace(task, splits=splits)


@cache
def _defaults(model: Architecture) -> Mapping[str, Value]:
    return model.settings({}).as_dict()


@cache
def _count_weights(definition: type, /, **keywords: Any) -> int:
    try:
        with torch.device("meta"):
            return count_parameters([definition(**keywords)])
    except (RuntimeError, TypeError):  # A constructor that looks at its weights' values.
        with torch.random.fork_rng([]):
            return count_parameters([definition(**keywords)])


def find_model(name: str) -> Architecture:
    """A built-in model by its name, or a user's cell or encoder as FILE.py:CLASS.

    A user's mistakes are found now, in one line, and not in every worker.
    """
    if name in BUILT_IN:
        return Architecture(name)
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"unknown model {name!r}; choose from {', '.join(BUILT_IN)}, or give FILE.py:NAME"
        )
    try:
        with tokenize.open(Path(file).expanduser()) as stream:
            model = Architecture(class_name, stream.read() or "\n", Path(file).name)
    except (OSError, SyntaxError, UnicodeError) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None
    require_definition(model)
    with _blaming(model):
        settings = model.settings(_TRIED)
        _check_signature(model, keywords_for(model.definition, settings, _DIMENSION))
        _require_contract(model, settings)
    return model


def require_definition(model: Architecture) -> None:
    """Run a user's file, which must define a cell or an encoder of the model's name."""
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


def require_variants(model: Architecture, configs: Iterable[Settings]) -> None:
    """Try the first few values of a user's arguments, each in its smallest config."""
    variants: dict[tuple[Value, ...], Settings] = {}
    for settings in sorted(configs, key=lambda settings: (settings.d, settings.r)):
        variants.setdefault(tuple(settings.arguments.values()), settings)
    for settings in islice(variants.values(), _VARIANTS):
        if settings.arguments and model.composition_parameters(settings, _DIMENSION) < _SMALL:
            with _blaming(model, settings):
                _require_contract(model, settings)


def _require_contract(model: Architecture, settings: Settings) -> None:
    if model.is_encoder:
        require_encoder_contract(model.build(settings), _DIMENSION, settings.d)
    else:
        require_contract(model.build(settings), settings.d)


def _check_signature(model: Architecture, passed: Mapping[str, Any]) -> None:
    for name, parameter in inspect.signature(model.definition).parameters.items():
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
def _blaming(model: Architecture, settings: Settings | None = None) -> Iterator[None]:
    """Turn whatever the model's code raises into one line, which says where."""
    where = f"{model.filename}:{model.name}".removeprefix(":")
    if settings:
        keywords = keywords_for(model.definition, settings, _DIMENSION)
        where += f"({', '.join(f'{k}={x!r}' for k, x in keywords.items() if k != 'dimension')})"
    try:
        with redirect_stdout(sys.stderr):  # What it prints must stay out of tables and --json.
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
