"""Whether a difference between two rows is real. Pure functions of arrays.

A difference of mean scores has two sources of noise: which examples (or folds) were tested, with
variance E, and which seeds were run, with variance S. Part of S, called I, is the seeds' luck on
single examples, which E holds as well. An interval reaches to either side by

    sqrt(t_E² E + max(t_S² S − t_E² I, 0))

where each t is Student's quantile for that source's own degrees of freedom. So a few seeds widen
only their own share. benchmarks/significance.py measures the false claims and the power.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

import scipy  # It imports a submodule on first use, which `status` never waits for.

from tracking.statistics.metrics import Array

ALPHA = 0.05
_SMALLEST_P = 1e-12
_ROUNDING = 1e-6  # of a score: what sums in single precision differ by

Basis = Literal["seeds", "seeds and examples", "folds"]


@dataclass(frozen=True)
class Sample:
    """A row's final runs: one for each seed, or for each fold. A comparison needs two or more."""

    scores: Array  # [seeds], or [folds] as the mean over seeds
    contributions: Array | None = None  # [seeds, examples], see `jackknife`
    folded: bool = False

    @cached_property
    def seeds(self) -> tuple[float, int]:
        """S, and the number of seeds."""
        return float(self.scores.var(ddof=1)) / len(self.scores), len(self.scores)

    @cached_property
    def averaged(self) -> Array | None:
        """[examples], the contributions to the mean score."""
        return None if self.contributions is None else self.contributions.mean(axis=0)

    @cached_property
    def interaction(self) -> float:
        """I, the part of S that a larger test set would remove."""
        assert self.contributions is not None and self.averaged is not None
        seeds, examples = self.contributions.shape
        luck = self.contributions - self.contributions.mean(axis=0)
        return float(luck.var(axis=1, ddof=1).sum()) / (seeds - 1) / (seeds * examples)


@dataclass(frozen=True)
class Comparison:
    """`row` less `against`. The interval and p are corrected for `pairs` comparisons."""

    row: str
    against: str
    difference: float
    low: float
    high: float
    p: float
    pairs: int
    basis: Basis

    @property
    def significant(self) -> bool:
        return not self.low <= 0 <= self.high


@dataclass(frozen=True)
class _Noise:
    """Of one row's mean, or of the difference of two."""

    own: Sequence[tuple[float, int]] = ()  # each row's S, and its number of seeds
    others: Sequence[tuple[float, int]] = ()  # the same of the task's other rows
    tested: float = 0.0  # E
    units: float = math.inf  # examples or folds
    interactions: Sequence[float] = ()  # each own row's I

    @classmethod
    def of(cls, own: Sequence[Sample], others: Sequence[Sample] = ()) -> _Noise:
        if own[0].folded:
            # Nadeau and Bengio (2003): the folds' training sets overlap, so their scores agree
            # more than those of fresh data would.
            gaps, folds = _contrast([sample.scores for sample in own]), len(own[0].scores)
            return cls(tested=gaps.var(ddof=1) * (1 / folds + 1 / (folds - 1)), units=folds)
        seeded = [sample for sample in own if len(sample.scores) > 1]
        noise = cls([sample.seeds for sample in seeded], [sample.seeds for sample in others])
        parts = [sample.averaged for sample in own if sample.averaged is not None]
        if len(parts) < len(own) or len(parts[0]) != len(parts[-1]):
            return noise
        examples, interactions = len(parts[0]), [sample.interaction for sample in seeded]
        tested = _contrast(parts).var(ddof=1) / examples
        return replace(noise, tested=tested, units=examples, interactions=interactions)

    @property
    def basis(self) -> Basis:
        return "folds" if not self.own else "seeds and examples" if self.interactions else "seeds"

    @cached_property
    def from_seeds(self) -> tuple[float, float]:
        """S, and its degrees of freedom by Welch and Satterthwaite.

        Three seeds often agree by luck. The other rows show how much seeds differ on this task,
        so S is at least what all rows suggest, and rests on all their runs. A row that is more
        erratic than chance explains counts only up to that limit.
        """
        if not (own := sum(variance for variance, _ in self.own)):
            return 0.0, math.inf
        known = sum(seeds - 1 for _, seeds in self.own)
        limits = [
            own / len(self.own) * scipy.special.fdtri(seeds - 1, known, 0.975)
            for _, seeds in self.others
        ]
        capped = [(min(v, limit), n) for (v, n), limit in zip(self.others, limits, strict=True)]
        rows = [*self.own, *capped]
        total = sum(variance for variance, _ in rows)
        # Welch's own figure makes up to 6% false claims with three seeds against three, and 10%
        # with two against five. So no row counts for more seeds than the pair's fewest, and half
        # a degree is taken off.
        fewest = min(seeds for _, seeds in self.own)
        welch = 1 / sum((v / total) ** 2 / (min(seeds, fewest) - 1) for v, seeds in rows)
        freedom = max(welch - 0.5, fewest - 1)
        return max(own, total * len(self.own) / len(rows)), freedom

    def reach(self, level: float) -> float:
        """Half the width of the interval that misses with probability `level`."""
        seeds, freedom = self.from_seeds
        t_units, t_seeds = (_t(degrees, level) ** 2 for degrees in (self.units - 1, freedom))
        beyond = t_seeds * seeds - t_units * sum(self.interactions)
        return math.sqrt(t_units * self.tested + max(beyond, 0))

    def p(self, gap: float) -> float:
        if gap == 0:
            return 1.0
        if self.reach(_SMALLEST_P) <= abs(gap):
            return 0.0
        return math.exp(_root(lambda x: self.reach(math.exp(x)) - abs(gap), math.log(_SMALLEST_P)))


def constant(scores: Sequence[float] | Array) -> bool:
    return max(scores) - min(scores) <= _ROUNDING * max(map(abs, scores))


def varies(*samples: Sample) -> bool:
    """Whether a mean, or the difference of two, shows any noise. Without it all gaps look real."""
    size = max(float(abs(sample.scores).max()) for sample in samples)
    noise = _Noise.of(samples)
    return math.sqrt(noise.tested + noise.from_seeds[0]) > _ROUNDING * size


def interval(sample: Sample, others: Sequence[Sample] = ()) -> tuple[float, float]:
    """For the mean score. That of a single seed allows for the examples alone.

    `others` show how much seeds differ in like cases.
    """
    mean, reach = float(sample.scores.mean()), _Noise.of([sample], others).reach(ALPHA)
    return mean - reach, mean + reach


def compare(
    samples: Mapping[str, Sample], against: str, chosen_before: bool, widest: float = math.inf
) -> list[Comparison]:
    """Each other row against one: a baseline that was `chosen_before` the scores, or the best.

    The clearest difference is corrected for all rows. If it holds, its row is set aside and the
    next is corrected for one row fewer, until one fails (a step-down procedure, like Holm's).
    """
    rows = [row for row in samples if row != against]
    gaps = {row: float(samples[row].scores.mean() - samples[against].scores.mean()) for row in rows}
    noises = {
        row: _Noise.of([samples[row], samples[against]], [samples[r] for r in rows if r != row])
        for row in rows
    }
    plain = {row: noises[row].p(gaps[row]) for row in rows}
    pairs = len(rows) if chosen_before else math.comb(len(samples), 2)
    found, p, level = {}, 0.0, ALPHA
    for done, row in enumerate(sorted(rows, key=plain.__getitem__)):
        if p < ALPHA:
            level = _level(len(rows) - done, chosen_before)
        p = max(p, _corrected(plain[row], len(rows) - done, chosen_before))
        gap, noise = gaps[row], noises[row]
        reach = noise.reach(level)
        low, high = max(gap - reach, -widest), min(gap + reach, widest)
        found[row] = Comparison(row, against, gap, low, high, p, pairs, noise.basis)
    return [found[row] for row in rows]


def _corrected(p: float, rivals: int, chosen_before: bool) -> float:
    """Šidák's correction or, since any row might have come out best, Tukey's."""
    if chosen_before or rivals == 1 or p in (0, 1):
        return 1 - (1 - p) ** rivals
    spread = -math.sqrt(2) * scipy.special.ndtri(p / 2)
    return float(scipy.stats.studentized_range.sf(spread, rivals + 1, math.inf))


@cache
def _level(rivals: int, chosen_before: bool) -> float:
    """The plain p that is corrected to ALPHA."""
    return _root(lambda p: _corrected(p, rivals, chosen_before) - ALPHA, 1e-9, 1)


def _t(freedom: float, level: float) -> float:
    return float(scipy.special.stdtrit(freedom, level / 2))


def _root(function: Callable[[float], float], low: float, high: float = 0) -> float:
    return float(scipy.optimize.brentq(function, low, high))


def _contrast(values: Sequence[Array]) -> Array:
    return values[0] - values[1] if len(values) > 1 else values[0]
