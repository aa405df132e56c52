"""Slots: the places where a trial can run. Each is one core, and perhaps a share of a GPU."""

from __future__ import annotations

import contextlib
import math
import os
import platform
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from tracking.report.wording import count

Node = Mapping[str, Any]

TRIALS_PER_GPU = 4
"""These models are small, and one alone leaves a card waiting for its kernels to be launched."""

_WORKER_BYTES = 600e6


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
    nodes: Iterable[Node], trials_per_gpu: int | None, most: int | None, held: Sequence[Slot] = ()
) -> list[Slot]:
    """From the entries of `ray.nodes()`. Cards and nodes take turns, so that `most` spreads.

    The `held` slots of living nodes stay as they are, since their workers hold the resources.
    """
    alive = {node["NodeID"]: node for node in nodes if node["Alive"]}
    slots = [slot for slot in held if slot.node in alive]
    most = most or sum(_room(node) for node in alive.values())
    taken = {slot.node for slot in slots}
    fresh = [node for id_, node in alive.items() if _cards(node) and id_ not in taken]
    slots += _on_gpus(fresh, trials_per_gpu or TRIALS_PER_GPU, most - len(slots))
    cores = _on_cores([node for node in alive.values() if not _cards(node)])
    known = set(slots)
    slots += [slot for slot in cores if slot not in known][: most - len(slots)]
    return sorted(slots, key=lambda slot: not slot.gpu)


def _on_gpus(nodes: Sequence[Node], trials_per_gpu: int, most: int) -> list[Slot]:
    """Ray fills one card before the next. So a node's cards all get the same number of trials,
    which divide each exactly: a card that is full cannot take another's."""
    trials = [0] * len(nodes)
    for load in range(1, trials_per_gpu + 1):
        for k, node in enumerate(nodes):
            cards = _cards(node)
            room = min(_room(node) - trials[k], most - sum(trials))
            if load == 1 or room >= cards:
                trials[k] += min(cards, room)
    return [
        _slot(node, index, math.floor(1e4 / math.ceil(total / _cards(node))) / 1e4)
        for node, total in zip(nodes, trials, strict=True)
        for index in range(total)
    ]


def _on_cores(nodes: Sequence[Node]) -> list[Slot]:
    per_node = [[_slot(node, index) for index in range(_room(node))] for node in nodes]
    return [slot for slot in chain.from_iterable(zip_longest(*per_node)) if slot]


def _slot(node: Node, index: int, gpu: float = 0.0) -> Slot:
    return Slot(node["NodeID"], node["NodeManagerHostname"], index, gpu)


def _room(node: Node) -> int:
    """How many workers its cores and its memory allow."""
    fitting = max(int(node["Resources"].get("memory", 2**60) // _WORKER_BYTES), 1)
    return min(int(node["Resources"].get("CPU", 0)), fitting)


def _cards(node: Node) -> int:
    return int(node["Resources"].get("GPU", 0))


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


def local_cores() -> int:
    """Those that this process may use, which Slurm and taskset narrow."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
