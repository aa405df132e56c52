"""How many trials a job takes, and whether a worker with a GPU should use it for them."""

from __future__ import annotations

from dataclasses import dataclass, field

from search.experiment.rows import Row
from search.scheduling.row_search import Work

GPU_PACK = 32
"""The default on a GPU. It holds the largest group of the paper's grids, which has 27 trials."""


@dataclass
class Packing:
    asked: int | None = None  # by --pack
    gpus: bool = False  # whether any worker has one
    # The fewest trials in a job for which a GPU is faster than its worker's core. By default 1.
    fewest: dict[Row, float] = field(default_factory=dict)
    per_gpu: int | None = None  # the most jobs that share a GPU, once its memory has run out
    _limits: dict[str, int] = field(default_factory=dict)  # for trials that failed in a pack

    def most(self, device: str) -> int:
        """A core is slower with a pack than without, so beside a GPU it takes none."""
        if device == "cuda":
            return self.asked or GPU_PACK
        return 1 if self.gpus else self.asked or 1

    def sizes(self, work: Work, device: str) -> tuple[float, int]:
        """The least and the most trials for a job on this device that begins with this one."""
        most = min(self.most(device), self._limits.get(work.id, self.most(device)))
        return self.fewest.get(work.search.row, 1) if device == "cuda" else 1, most

    def halve(self, work: Work, members: int) -> None:
        """One member can bring a pack down. Halving finds it, and blames none of the others."""
        self._limits[work.id] = min(members // 2, self._limits.get(work.id, members))
