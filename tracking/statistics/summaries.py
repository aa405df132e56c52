"""The arithmetic behind the figures. Pure functions of arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tracking.statistics.metrics import Array


def expected_best(values: Sequence[float]) -> tuple[Array, Array, Array]:
    """The best of k values drawn without replacement, for k = 1 to N: its mean and 95% range.

    In ascending order, value i is the best with probability C(i-1, k-1) / C(N, k).
    """
    ordered = np.sort(np.asarray(values, float))
    count = len(ordered)
    below = np.arange(count)
    weights, found = np.full(count, 1 / count), np.empty((3, count))
    for k in range(1, count + 1):
        ends = weights.cumsum().searchsorted([0.025, 0.975])
        found[:, k - 1] = weights @ ordered, *ordered[ends]
        # From k to k + 1 by the ratio, since the binomials themselves overflow.
        weights = weights * (below - k + 1).clip(0) * (k + 1) / (k * max(count - k, 1))
    return found[0], found[1], found[2]


def front(costs: Sequence[float], merits: Sequence[float]) -> list[int]:
    """The places of those that no other beats in both, the cheapest first."""
    found: list[int] = []
    for place in sorted(range(len(costs)), key=lambda place: (costs[place], -merits[place])):
        if not found or merits[place] > merits[found[-1]]:
            found.append(place)
    return found


def length_bins(lengths: NDArray[np.integer], most: int = 6, least: int = 30) -> list[range]:
    """Ranges of length with about equally many examples, `least` on average or more."""
    count = max(1, min(most, len(lengths) // least))
    tops = np.unique(np.quantile(lengths, np.arange(1, count + 1) / count, method="lower"))
    starts = [lengths.min(), *(tops[:-1] + 1)]
    return [range(start, top + 1) for start, top in zip(starts, tops, strict=True)]
