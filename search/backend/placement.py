"""How many trials a cluster can run at once. Most take a core, and perhaps a share of a GPU."""

from __future__ import annotations

import math
import platform
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from search.experiment.rows import Row
from search.scheduling.assignment import Slot
from search.spec.options import Spec
from tracking.wording import count

TRIALS_PER_GPU = 4
"""These models are small, and one alone leaves a GPU waiting for its kernels to be launched."""

_WORKER_BYTES = 600e6


class NodeSize(NamedTuple):
    cpus: int
    gpus: int  # that get work
    workers: int  # that its memory holds


@dataclass(frozen=True)
class Capacity:
    cuda: int = 0  # workers with a share of a GPU
    cpu: int = 0
    share: float = 0.0  # of a GPU, for each of those
    nodes: tuple[NodeSize, ...] = ()
    here: bool = False  # whether all of it is this machine
    unused: tuple[str, ...] = ()  # the nodes whose GPUs get no work
    most: float = math.inf  # workers, by --workers
    shared: bool = False  # whether `share` holds for users' code too
    least_share: float = 0.0  # once a GPU's memory has run out

    @classmethod
    def of(
        cls,
        nodes: Iterable[Mapping[str, Any]],
        spec: Spec,
        unused: Sequence[str] = (),
        per_gpu: int | None = None,
        small: bool = True,
    ) -> Capacity:
        """From the entries of `ray.nodes()`. `small`: whether any model shares GPUs by default."""
        rooms = [(node, _room(node["Resources"])) for node in nodes if node["Alive"]]
        rooms = [(node, room) for node, room in rooms if room]
        most = min(spec.workers or math.inf, sum(room for _, room in rooms))
        used = ((node, room) for node, room in rooms if node["NodeID"] not in unused)
        gpus = [(min(int(node["Resources"].get("GPU", 0)), room), room) for node, room in used]
        gpus = [pair for pair in gpus if pair[0] and spec.device != "cpu"]
        total = sum(number for number, _ in gpus)
        # Ray fills one GPU before the next, so the shares must divide every GPU exactly.
        wanted = per_gpu or spec.trials_per_gpu or (TRIALS_PER_GPU if small else 1)
        loads = [wanted, *(room // number for number, room in gpus)]
        load = max(min(*loads, int(most) // max(total, 1)), 1)
        cuda = int(min(load * total, most))
        cpu = 0 if spec.device == "cuda" else int(most) - cuda
        here = {node["NodeManagerHostname"] for node, _ in rooms} == {platform.node()}
        sizes = tuple(
            NodeSize(
                int(node["Resources"]["CPU"]),
                0
                if node["NodeID"] in unused or not total
                else int(node["Resources"].get("GPU", 0)),
                room,
            )
            for node, room in rooms
        )
        return cls(
            *(cuda, cpu, _share(load), sizes, here, tuple(unused)),
            most=most,
            shared=bool(spec.trials_per_gpu),
            least_share=_share(per_gpu) if per_gpu else 0.0,
        )

    @classmethod
    def local(cls, spec: Spec, cores: int) -> Capacity:
        """Of its cores alone, which a GPU never makes slower."""
        node = {"Alive": True, "NodeID": "", "NodeManagerHostname": platform.node()}
        return cls.of([node | {"Resources": {"CPU": cores}}], replace(spec, device="cpu"))

    @property
    def total(self) -> int:
        return self.cuda + self.cpu

    def slot(self, row: Row, device: str) -> Slot | None:
        """Users' code gets a whole GPU, since JAX, TensorFlow and some GPUs cannot share."""
        if device == "cpu":
            return Slot(row.cpus)
        usual = self.share if row.model.small or self.shared else 1.0
        return Slot(row.cpus, max(row.gpus or usual, self.least_share)) if self.cuda else None

    def at_once(self, row: Row, device: str) -> int:
        slot = self.slot(row, device)
        return int(min(sum(_fitting(node, slot) for node in self.nodes), self.most)) if slot else 0

    def fits(self, slots: Counter[Slot]) -> bool:
        """With the largest placed first. Where each really goes is up to Ray."""
        left: list[Sequence[float]] = list(self.nodes)
        for slot, wanted in sorted(slots.items(), key=lambda pair: pair[0][::-1], reverse=True):
            for place, (cpus, gpus, workers) in enumerate(left):
                placed = min(_fitting(left[place], slot), wanted)
                left[place] = cpus - placed * slot.cpus, gpus - placed * slot.gpus, workers - placed
                wanted -= placed
            if wanted:
                return False
        return slots.total() <= self.most

    def too_small_for(self, row: Row) -> str:
        largest = max(self.nodes, key=lambda n: (n.gpus if row.gpus else 0, n.cpus))
        wanted, has = count(row.cpus, "core"), count(largest.cpus, "core")
        if row.gpus:
            wanted += f" and {count(math.ceil(row.gpus), 'GPU')}"
            has += f" and {count(largest.gpus, 'usable GPU')}"
        where = "this machine" if self.here and len(self.nodes) == 1 else "the largest node"
        return (
            f"each trial of {row.name} needs {wanted} on one node, and {where} has {has}: "
            "lower --cpus-per-trial or --gpus-per-trial"
        )

    def __str__(self) -> str:
        gpus = count(math.ceil(self.cuda * self.share), "GPU")
        parts = [f"{gpus} ({count(self.cuda, 'worker')})"] if self.cuda else []
        if self.cpu:
            processor = f" ({_processor()})" if self.here else ""
            parts.append(count(self.cpu, "CPU core") + processor)
        spread = f", over {len(self.nodes)} nodes" if len(self.nodes) > 1 else ""
        return " and ".join(parts) + spread if parts else "none yet, waiting for a node"


def _share(load: int) -> float:
    return math.floor(1e4 / load) / 1e4


def _fitting(node: Sequence[float], slot: Slot) -> int:
    cpus, gpus, workers = node
    by_gpus = math.inf
    if slot.gpus:  # A share cannot span two GPUs.
        shares = int(gpus) * int(1.001 / slot.gpus) + (gpus % 1 + 0.001) / slot.gpus
        by_gpus = shares if slot.gpus < 1 else (gpus + 0.001) / slot.gpus
    return int(min(cpus // slot.cpus, by_gpus, workers))


def _room(resources: Mapping[str, float]) -> int:
    """How many workers a node's cores and memory allow."""
    fitting = max(int(resources.get("memory", 2**60) // _WORKER_BYTES), 1)
    return min(int(resources.get("CPU", 0)), fitting)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return named[1] if named else platform.processor() or platform.machine()
