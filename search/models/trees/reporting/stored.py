"""What a plan holds of the trees. To the study it is JSON of any shape, so it is checked here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tracking.study.records import Plan
from tracking.study.stored import WrongShape, validated


@dataclass(frozen=True)
class TreeFacts:
    """A plan's `details`, and its task's `source`."""

    recipe: str = ""
    overridden: tuple[str, ...] = ()  # the settings in which it leaves its recipe
    max_parameters: int | None = None  # of the composition
    vectors: Mapping[str, Any] = field(default_factory=dict)
    parser: str | None = None
    trees: str | None = None  # where they came from, if not from the parser
    coverage: float | None = None  # the share of words that have a vector
    damaged: bool = False

    @classmethod
    def of(cls, plan: Plan) -> TreeFacts:
        try:
            return validated(cls, {**plan.task.get("source", {}), **plan.details})
        except WrongShape:  # Its scores are still worth showing.
            return cls(damaged=True)

    @property
    def origin(self) -> str:
        return self.trees or self.parser or ""
