"""What a trial's own code logged to MLflow. It decides nothing, and only goes to its run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

MetricPoint = tuple[float, int, int]
"""A value, its time in milliseconds, and its step."""


@dataclass(frozen=True)
class OwnLog:
    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, Sequence[MetricPoint]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.params or self.tags or self.metrics)

    def __or__(self, later: OwnLog) -> OwnLog:
        """Of a trial that ran in two stretches. What comes before its loop is logged in both."""
        metrics = dict(self.metrics)
        for name, points in later.metrics.items():
            earlier = metrics.get(name, ())
            known = {(value, step) for value, _, step in earlier}
            metrics[name] = [*earlier, *(p for p in points if (p[0], p[2]) not in known)]
        return OwnLog({**self.params, **later.params}, {**self.tags, **later.tags}, metrics)
