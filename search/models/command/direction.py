"""Whether lower scores are better, as far as the words of a command's patterns say."""

from __future__ import annotations

import re

from search.models.command.scores import Patterns
from tracking.statistics.direction import means_loss

_GROUP = re.compile(r"(?<!\\)\((?!\?[^P])")
_EITHER_CASE = re.compile(r"\[([A-Za-z])[A-Za-z]\]")
_ANOTHER_NUMBER = re.compile(r"\\[Sd]|\.[*+]|0-9|,")
_NO_NAME = re.compile(
    r"(?i)\\.|\(\?\w*|(?<![a-z])(test|val(id(ation)?)?|dev|set|final|best)(?![a-z])"
)


def validation_is_loss(patterns: Patterns) -> bool | None:
    """None for a name such as `score`, which says neither."""
    name = _name(patterns.validation)
    says = means_loss(name) == means_loss(f"loss {name}")  # The last word with a direction decides.
    return means_loss(name) if says else None


def table_has_loss(patterns: Patterns, metric: str | None) -> bool:
    names = [name for name in (metric, _name(patterns.test)) if name]
    return any(map(means_loss, names or [_name(patterns.validation)]))


def _name(pattern: str | None) -> str:
    """The words right before its group."""
    before = _EITHER_CASE.sub(r"\1", _GROUP.split(pattern or "")[0])
    for part in reversed(_ANOTHER_NUMBER.split(before)):
        if re.search(r"(?<!\\)[A-Za-z]", part):
            return " ".join(re.findall(r"[A-Za-z][A-Za-z\d]*", _NO_NAME.sub(" ", part)))
    return ""
