"""The workers that a launch holds, and whether the cluster has room for one more."""

from __future__ import annotations

from collections import Counter

from search.backend.placement import Capacity
from search.experiment.rows import Row
from search.scheduling.assignment import Slot


class Slots:
    """An idle worker keeps its cores and GPUs, since a new one takes seconds to start."""

    def __init__(self) -> None:
        self.busy: Counter[Slot] = Counter()
        self.idle: Counter[Slot] = Counter()

    def free(self, capacity: Capacity, row: Row, device: str) -> Slot | None:
        slot = capacity.slot(row, device)
        if not (slot and capacity.fits(self.busy + Counter([slot]))):
            return None
        if self.idle[slot] or capacity.fits(self.busy + self.idle + Counter([slot])) or slot.gpus:
            return slot
        # A worker with a GPU lends its cores, rather than making way.
        return next((other for other in +self.idle if other.cpus == slot.cpus), slot)

    def take(self, capacity: Capacity, slot: Slot) -> None:
        self.busy[slot] += 1
        self.idle -= Counter([slot])
        while self.idle and not capacity.fits(self.busy + self.idle):
            # Those that hold a GPU go first if one is wanted, and otherwise last.
            spare = max(self.idle, key=lambda other: bool(other.gpus) == bool(slot.gpus))
            self.idle -= Counter([spare])

    def release(self, slot: Slot, alive: bool) -> None:
        self.busy -= Counter([slot])
        self.idle += Counter([slot] if alive else [])

    def keep_only(self, slot: Slot | None) -> None:
        self.idle = Counter({other: n for other, n in self.idle.items() if other == slot})
