"""How scores, configs and counts are written, in every format."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any

from tracking.records import Config
from tracking.selection import deviation

NOTHING = "–"


def spread(scores: Sequence[float]) -> str:
    """Mean (std)."""
    if not scores:
        return NOTHING
    mean, std = statistics.fmean(scores), deviation(scores)
    return f"{mean:.1f}" if std is None else f"{mean:.1f} ({std:.1f})"


def value(given: Any) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    return f"{given:.4g}" if isinstance(given, float) else str(given)


def axes(config: Config) -> str:
    return " ".join(f"{key}={value(given)}" for key, given in sorted(config.items()))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def outcome(status: str) -> str:
    return "ran out of memory" if status == "out_of_memory" else status


def metric(name: str) -> str:
    return "Pearson's r × 100" if name == "pearson" else name


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def one_line(text: str) -> str:
    """A user's name for something, without the control characters that would act on a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
