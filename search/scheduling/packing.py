"""How many trials a job takes, and whether a worker with a GPU should use it for them."""

from __future__ import annotations

from collections.abc import Mapping

from search.experiment.rows import Row

GPU_PACK = 32
"""The default on a GPU. It holds a grid of three axes with three values each."""


class Packing:
    def __init__(self, asked: int | None) -> None:
        self._asked = asked  # by --pack
        self.gpus = False  # whether any worker has one
        self.per_gpu: int | None = None  # the most jobs that share a GPU, once memory has run out
        # The fewest trials in a job for which a GPU is faster than its worker's core. By default 1.
        self.fewest: dict[Row, float] = {}
        self._limits: dict[str, int] = {}  # for trials that failed in a pack

    def most(self, device: str) -> int:
        """A core is slower with a pack than without, so beside a GPU it takes none."""
        if device == "cuda":
            return self._asked or GPU_PACK
        return 1 if self.gpus else self._asked or 1

    def sizes(self, row: Row, trial: str, device: str) -> tuple[float, int]:
        """The least and the most trials for a job on this device that begins with this one."""
        most = min(self.most(device), self._limits.get(trial, self.most(device)))
        return self.fewest.get(row, 1) if device == "cuda" else 1, most

    def halve(self, trial: str, members: int) -> None:
        """One member can bring a pack down. Halving finds it, and blames none of the others."""
        self._limits[trial] = min(members // 2, self._limits.get(trial, members))

    def share_among(self, jobs: int | None) -> None:
        """At most so many on a GPU. None lifts the limit."""
        self.per_gpu = jobs and min(jobs, self.per_gpu or jobs)

    def set_gpus(self, present: bool) -> None:
        self.gpus = present

    def add_timings(self, fewest: Mapping[Row, float]) -> None:
        """Ray chooses a job's node, so the slowest GPU that is used sets the bar."""
        self.fewest |= {row: max(n, self.fewest.get(row, 1)) for row, n in fewest.items()}
