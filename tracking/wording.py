"""How scores, configs and counts are written, in every format."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from tracking.study.records import Values
from tracking.study.selection import deviation

NOTHING = "–"


def digits_for(score: float | None) -> int:
    """The decimals that give three significant digits, and one at least."""
    return max(1, 2 - math.floor(math.log10(abs(score)))) if score else 1


def number(score: float, digits: int, sign: str = "") -> str:
    if score and (digits > 9 or abs(score) >= 1e9):
        return f"{score:{sign}.2e}"
    return f"{score:{sign}z.{min(digits, 9)}f}"


def figure(mean: float, std: float | None, digits: int = 1, plus_minus: bool = False) -> str:
    if std is None:
        return number(mean, digits)
    return ("{} ± {}" if plus_minus else "{} ({})").format(
        *(number(n, digits) for n in (mean, std))
    )


def spread(scores: Sequence[float], digits: int = 1, plus_minus: bool = False) -> str:
    if not scores:
        return NOTHING
    return figure(statistics.fmean(scores), deviation(scores), digits, plus_minus)


def span(low: float, high: float, digits: int, sign: str = "") -> str:
    return f"[{number(low, digits, sign)}, {number(high, digits, sign)}]"


def value(given: Any) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    if not isinstance(given, float):
        return str(given)
    # Four digits would show 0.99995 as 1. They do for a value that has no short form.
    forms = (f"{given:.{digits}g}" for digits in range(4, 11))
    return next((form for form in forms if float(form) == given), f"{given:.4g}")


def axes(config: Values) -> str:
    return " ".join(f"{key}={value(given)}" for key, given in sorted(config.items()))


def count(many: int, noun: str) -> str:
    return f"{many:,} {noun}{'s' * (many != 1)}"


def outcome(status: str) -> str:
    return {"out_of_memory": "ran out of memory", "timed_out": "timed out"}.get(status, status)


def distinct(facts: Iterable[str], between: str = ", ") -> str:
    return between.join(dict.fromkeys(filter(None, facts)))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
