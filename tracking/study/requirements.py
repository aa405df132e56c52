"""A bound on a reported value, which a config must meet on average in order to win."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tracking.study.records import TrialRecord

_FORM = re.compile(r"\s*([^<>=]*[^<>=\s])\s*([<>]=?)\s*(\S+)\s*")


class Requirement(NamedTuple):
    name: str
    sign: str
    bound: float

    @classmethod
    def of(cls, text: str) -> Requirement:
        """From text such as "latency<=5". Other text is a ValueError."""
        if not ((found := _FORM.fullmatch(text)) and math.isfinite(float(found[3]))):
            raise ValueError(text)
        return cls(found[1], found[2], float(found[3]))

    def mean(self, records: Iterable[TrialRecord]) -> float | None:
        values = [record.values[self.name] for record in records if self.name in record.values]
        return statistics.fmean(values) if values else None

    def excess(self, value: float) -> float:
        """Relative to the bound. It complies at 0 and below."""
        over = (value - self.bound) * (1 if "<" in self.sign else -1) / (abs(self.bound) or 1)
        return math.ulp(0) if over == 0 and "=" not in self.sign else over

    def __str__(self) -> str:
        return f"{self.name}{self.sign}{self.bound:.12g}"


def violation(requirements: Iterable[str], records: Sequence[TrialRecord]) -> float | None:
    """The largest excess. None while a value is not known, and those that are known comply."""
    means = {own: own.mean(records) for own in map(Requirement.of, requirements)}
    known = [own.excess(mean) for own, mean in means.items() if mean is not None]
    worst = max(known, default=0.0)
    return worst if worst > 0 or len(known) == len(means) else None
