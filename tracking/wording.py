"""How scores, configs and counts are written, in every format."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

NOTHING = "–"


def digits_for(score: float | None) -> int:
    """The decimals that give three significant digits, and one at least."""
    return max(1, 2 - math.floor(math.log10(abs(score)))) if score else 1


def number(score: float, digits: int, sign: str = "") -> str:
    if score and (digits > 9 or abs(score) >= 1e9):
        return f"{score:{sign}.2e}"
    return f"{score:{sign}z.{min(digits, 9)}f}"


def deviation(scores: Sequence[float]) -> float | None:
    """The sample standard deviation, which one score does not have."""
    return statistics.stdev(scores) if len(scores) > 1 else None


def figure(mean: float, std: float | None, digits: int = 1, plus_minus: bool = False) -> str:
    if std is None:
        return number(mean, digits)
    form = "{} ± {}" if plus_minus else "{} ({})"
    return form.format(number(mean, digits), number(std, digits))


def spread(scores: Sequence[float], digits: int = 1, plus_minus: bool = False) -> str:
    if not scores:
        return NOTHING
    return figure(statistics.fmean(scores), deviation(scores), digits, plus_minus)


def amount(given: float) -> str:
    """Of a reported value, such as a latency or a count."""
    whole = abs(given) < 1e9 and (abs(given) >= 100 or given == round(given))
    return f"{given:,.0f}" if whole else number(given, digits_for(given))


def span(low: float, high: float, digits: int, sign: str = "") -> str:
    return f"[{number(low, digits, sign)}, {number(high, digits, sign)}]"


def value(given: Any) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    if isinstance(given, list | tuple):  # A study stores both as lists.
        return f"[{','.join(map(value, given))}]"
    if not isinstance(given, float):
        return str(given)
    # Four digits would show 0.99995 as 1. They do for a value that has no short form.
    forms = (f"{given:.{digits}g}" for digits in range(4, 11))
    return next((form for form in forms if float(form) == given), f"{given:.4g}")


def axes(config: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value(given)}" for key, given in sorted(config.items()))


def count(many: int, noun: str) -> str:
    return f"1 {noun}" if many == 1 else f"{many:,} {noun}s"


def outcome(status: str) -> str:
    return {"out_of_memory": "ran out of memory", "timed_out": "timed out"}.get(status, status)


def distinct(facts: Iterable[str], between: str = ", ") -> str:
    return between.join(dict.fromkeys(filter(None, facts)))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
