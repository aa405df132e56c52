"""Reading the JSON that cptree stores beside models and tasks, and the part that they share."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Literal, NotRequired, TypeVar

from typing_extensions import TypedDict  # Before 3.12, pydantic reads no other.

from cptree.errors import InputError

T = TypeVar("T")


class _Learned(TypedDict):
    kind: Literal["learned"]
    range: NotRequired[float]


class _FromFile(TypedDict):
    kind: Literal["glove", "file"]
    path: str | None
    sha256: str


class _FromHub(TypedDict):
    kind: Literal["hf"]
    name: str
    revision: NotRequired[str | None]
    mean: list[float]
    scale: float


class _Fold(TypedDict):
    fold: int
    folds: int
    data_hash: str


class TextSource(TypedDict):
    """The parts of a task's source that prediction reads."""

    parser: str
    tokenized: bool
    vectors: _FromFile | _FromHub | _Learned
    corpus: NotRequired[str]
    trees: NotRequired[str]
    tags: NotRequired[Literal["yes", "no"] | None]
    parses: NotRequired[str | None]
    fold_of: NotRequired[_Fold]


class _Overlap(TypedDict):
    splits: tuple[str, str]
    rows: int
    example: str


class TaskSource(TextSource):
    """With the parts that `prepare` shows."""

    coverage: float
    node_labels: bool
    overlap: list[_Overlap]
    notes: list[str]


def read_json(path: Path, kind: type[T], newest: int) -> T:
    """The file as the dataclass `kind`, if its "format" is at most `newest`."""
    from pydantic import TypeAdapter, ValidationError  # Slow, and training never needs it.

    try:
        document = json.loads(path.read_bytes())
        match document:
            case {"format": int(version)} if version > newest:
                problem = f"has format {version}, from a newer release; upgrade cptree-search"
            case _:
                return TypeAdapter(kind).validate_python(document)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its content"
        problem = f"is damaged at {place!r}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        problem = f"is damaged: {error}"
    raise InputError(f"{path} {problem}")
