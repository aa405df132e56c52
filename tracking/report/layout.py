"""What a reader may choose about a report. None of it changes a winner."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tracking import wording
from tracking.errors import StudyError
from tracking.statistics.metrics import METRICS
from tracking.terminal import one_line

STYLES = ("parentheses", "plus-minus")
TABLES = ("scores", "summary", "winners", "comparisons", "metrics", "earlier", "notes", "appendix")
BEST = "best"
"""As a baseline, it sets aside the one that the launch named."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The fields are the flags of `cptree report`. Rows go by the names that the study gave."""

    baseline: str | None = None
    metric: str | None = None
    order: Sequence[str] = ()  # these rows come first
    rename: Mapping[str, str] = field(default_factory=dict)
    tables: Sequence[str] = ()  # all of them if empty
    show: Sequence[str] = ()  # reported values, each as a further column
    style: str = STYLES[0]
    digits: int | None = None

    @classmethod
    def of(cls, rename: Any = None, **given: Any) -> Layout:
        """From flags or keywords: a list may be parted by commas, and new names come as pairs."""
        for name, value in given.items():
            require(name, [item.name for item in fields(cls)], "option")
            if name in ("order", "tables") and isinstance(value, str):
                given[name] = [part.strip() for part in value.split(",") if part.strip()]
            elif name == "show":
                given[name] = list(
                    dict.fromkeys([value] if isinstance(value, str) else value or ())
                )
        return cls(rename=dict(rename or {}), **given)

    def __post_init__(self) -> None:
        for name in self.tables:
            require(name, TABLES, "table")
        require(self.style, STYLES, "style")
        if self.digits is not None and self.digits not in range(9):
            raise StudyError(f"digits must be a whole number from 0 to 8, not {self.digits!r}")

    @property
    def plus_minus(self) -> bool:
        return self.style == "plus-minus"

    def spread(self, scores: Sequence[float], digits: int) -> str:
        """With so many decimals, unless the reader chose others."""
        digits = digits if self.digits is None else self.digits
        return wording.spread(scores, digits, self.plus_minus)

    def shows(self, table: str) -> bool:
        return not self.tables or table in self.tables

    def name(self, row: str) -> str:
        return self.rename.get(row, row)

    def check(self, rows: Sequence[str], metrics: Collection[str], values: Sequence[str]) -> None:
        """Against the rows, the metrics and the reported values that the studies have."""
        if self.show and not values:
            raise StudyError(f"cannot show {self.show[0]!r}: the trials reported only their scores")
        for name in self.show:
            require(name, values, "reported value")
        for row in self.rename:
            require(row, rows, "row")
        names = [self.name(row) for row in rows]
        if twice := [name for name in names if names.count(name) > 1]:
            raise StudyError(f"two rows would be named {twice[0]!r}")
        baseline = [self.baseline] if self.baseline and self.baseline != BEST else []
        for row in [*self.order, *baseline]:
            if row not in names:
                require(row, rows, "row")
        if self.metric:
            require(self.metric, list(dict.fromkeys([*METRICS, *metrics])), "metric")


def require(name: str, known: Sequence[str], what: str) -> None:
    if name not in known:
        near = "".join(f" (did you mean {n!r}?)" for n in difflib.get_close_matches(name, known, 1))
        raise StudyError(one_line(f"there is no {what} {name!r}{near}; choose {', '.join(known)}"))
