"""The shape of `task.json`. Only reading imports this, because training has no pydantic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import NotRequired, TypedDict  # noqa: UP035 (pydantic's need on 3.11)


@with_config(ConfigDict(extra="allow"))
class _Learned(TypedDict):
    kind: Literal["learned"]
    range: NotRequired[float]


@with_config(ConfigDict(extra="allow"))
class _FromFile(TypedDict):
    kind: Literal["glove", "file"]
    path: str | None
    sha256: str


@with_config(ConfigDict(extra="allow"))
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


@with_config(ConfigDict(extra="allow"))
class Source(TypedDict):
    """The parts of a task's source that prediction reads."""

    parser: str
    tokenized: bool
    vectors: Annotated[_Learned | _FromFile | _FromHub, Field(discriminator="kind")]
    corpus: NotRequired[str]
    trees: NotRequired[str]
    tags: NotRequired[Literal["yes", "no"] | None]
    parses: NotRequired[str | None]
    fold_of: NotRequired[_Fold]


class _Overlap(TypedDict):
    splits: tuple[str, str]
    rows: int
    example: str


@dataclass(frozen=True)
class _Named:
    name: str
    dimension: int


@dataclass(frozen=True)
class _Shown:
    """The parts of a task's source that `prepare` shows."""

    trees: str
    vectors: _Named
    coverage: Annotated[float, Field(ge=0, le=1)]
    node_labels: bool
    overlap: list[_Overlap]
    notes: list[str]


@dataclass(frozen=True)
class Description:
    format: int
    name: str
    data_hash: str
    pair: bool
    labels: tuple[str, ...]
    score_range: tuple[float, float] | None
    splits: list[Literal["train", "validation", "test"]]
    source: Source
    words: tuple[str, ...]

    def __post_init__(self) -> None:
        if bool(self.labels) == bool(self.score_range):
            raise ValueError("it must have either labels or a score range")
        TypeAdapter(_Shown).validate_python(self.source)
