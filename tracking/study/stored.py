"""Reading a study's JSON: its format is checked first, and then its shape."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from tracking.errors import StudyError

Stored = TypeVar("Stored")


class WrongShape(ValueError):
    def __init__(self, place: str) -> None:
        super().__init__(f"wrong shape at {place!r}")
        self.place = place


@dataclass(frozen=True)
class _Document:
    format: int


def validated(kind: type[Stored], data: Any) -> Stored:
    """`data` as the dataclass `kind`. Unknown keys are ignored."""
    from pydantic import ValidationError  # Slow, and workers never need it.

    try:
        return _validator(kind)(data)  # type: ignore[arg-type]
    except ValidationError as error:
        raise WrongShape(".".join(map(str, error.errors()[0]["loc"])) or "its top") from None


def checked(data: Any, what: str, known: int) -> Any:
    """`data`, if its format is `known` or earlier. A later one must not be read or replaced."""
    if (found := validated(_Document, data).format) > known:
        raise StudyError(
            f"{what} has format {found} and this release reads up to {known}: upgrade cptree-search"
        )
    return data


@cache
def _validator(kind: Any) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_python
