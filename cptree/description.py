"""The shape of `model.json`. Only reading imports this, because training has no pydantic."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config
from typing_extensions import NotRequired, TypedDict  # noqa: UP035 (pydantic's need on 3.11)

from cptree.catalogue import Model
from cptree.heads import Target
from cptree.settings import Value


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
class _Source(TypedDict):
    """The parts of a task's source that prediction reads."""

    parser: str
    tokenized: bool
    vectors: Annotated[_Learned | _FromFile | _FromHub, Field(discriminator="kind")]
    corpus: NotRequired[str]
    parses: NotRequired[str | None]
    fold_of: NotRequired[_Fold]


@dataclass(frozen=True)
class Description:
    format: int
    dataset: str
    data_hash: str
    model: Model
    settings: Mapping[str, Value]
    seed: int
    target: Target
    source: _Source
    words: tuple[str, ...]
    arguments: Mapping[str, Value] = field(default_factory=dict)
    weights_sha256: str | None = None

    def __post_init__(self) -> None:
        if bool(self.target.labels) == bool(self.target.score_range):
            raise ValueError("its target must have either labels or a score range")
        if self.format > 1 and not self.weights_sha256:
            raise ValueError("it has no weights_sha256")
