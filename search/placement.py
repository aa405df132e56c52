"""Slots: the places where a trial can run. Each is one core, and perhaps a share of a GPU."""

from __future__ import annotations

import contextlib
import math
import platform
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

TRIALS_PER_GPU = 4
"""These models are small, and one alone leaves a card waiting for its kernels to be launched."""


@dataclass(frozen=True)
class Slot:
    node: str  # Ray's id
    host: str
    index: int
    gpu: float = 0.0

    @property
    def device(self) -> str:
        return "cuda" if self.gpu else "cpu"


def plan_slots(
    nodes: Iterable[Mapping[str, Any]], trials_per_gpu: int | None, most: int | None
) -> list[Slot]:
    """From the entries of `ray.nodes()`. Nodes take turns, so that `most` spreads over them."""
    per_node = [
        _on_node(node, trials_per_gpu or TRIALS_PER_GPU, most) for node in nodes if node["Alive"]
    ]
    slots = [slot for slot in chain.from_iterable(zip_longest(*per_node)) if slot]
    return sorted(slots, key=lambda slot: not slot.gpu)[:most]


def _on_node(node: Mapping[str, Any], trials_per_gpu: int, most: int | None) -> list[Slot]:
    cores, cards = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
    trials = min(cores, cards * trials_per_gpu or cores, most or cores)
    shares = [0.0] * trials
    if cards:
        # Ray fills one card before the next. So each card is divided exactly among its own
        # trials, and a card that is full cannot take another's.
        loads = [trials // cards + (card < trials % cards) for card in range(cards)]
        shares = [math.floor(1e4 / load) / 1e4 for load in loads for _ in range(load)]
    return [Slot(node["NodeID"], node["NodeManagerHostname"], *item) for item in enumerate(shares)]


def describe(slots: Sequence[Slot], gpu_names: Collection[str] = ()) -> str:
    """The concurrency, in words."""
    if not slots:
        return "none, waiting for a node with a CPU"
    cores = sum(not slot.gpu for slot in slots)
    nodes = len({slot.node for slot in slots})
    parts = []
    if cards := round(sum(slot.gpu for slot in slots)):
        names = f" ({', '.join(sorted(gpu_names))})" if gpu_names else ""
        parts.append(f"{count(len(slots) - cores, 'trial')} on {count(cards, 'GPU')}{names}")
    if cores:
        local = {slot.host for slot in slots} == {platform.node()} and _processor()
        parts.append(count(cores, "CPU core") + (f" ({local})" if local else ""))
    return " and ".join(parts) + (f", over {nodes} nodes" if nodes > 1 else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
