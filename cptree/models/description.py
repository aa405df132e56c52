"""The shape of `model.json`. Only reading imports this, because training has no pydantic."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from cptree.data.description import Source
from cptree.models.catalogue import Architecture
from cptree.models.heads import TaskTarget
from cptree.models.settings import Value


@dataclass(frozen=True)
class Description:
    format: int
    dataset: str
    data_hash: str
    model: Architecture
    settings: Mapping[str, Value]
    seed: int
    target: TaskTarget
    source: Source
    words: tuple[str, ...]
    arguments: Mapping[str, Value] = field(default_factory=dict)
    weights_sha256: str | None = None

    def __post_init__(self) -> None:
        if bool(self.target.labels) == bool(self.target.score_range):
            raise ValueError("its target must have either labels or a score range")
        if self.format > 1 and not self.weights_sha256:
            raise ValueError("it has no weights_sha256")
