"""How many trials a cluster can run at once. Each takes a core, and perhaps a share of a GPU."""

from __future__ import annotations

import math
import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from search.spec.options import Spec
from tracking.wording import count

TRIALS_PER_GPU = 4
"""These models are small, and one alone leaves a card waiting for its kernels to be launched."""

_WORKER_BYTES = 600e6


@dataclass(frozen=True)
class Capacity:
    cuda: int = 0  # workers with a share of a GPU
    cpu: int = 0
    share: float = 0.0  # of a GPU, for each of those
    nodes: int = 0
    here: bool = False  # whether all of it is this machine
    unused: tuple[str, ...] = ()  # the nodes whose GPUs get no work

    @classmethod
    def of(
        cls,
        nodes: Iterable[Mapping[str, Any]],
        spec: Spec,
        unused: Sequence[str] = (),
        per_gpu: int | None = None,
    ) -> Capacity:
        """From the entries of `ray.nodes()`. Where each trial goes is up to Ray."""
        rooms = [(node, _room(node["Resources"])) for node in nodes if node["Alive"]]
        rooms = [(node, room) for node, room in rooms if room]
        most = min(spec.workers or math.inf, sum(room for _, room in rooms))
        used = ((node, room) for node, room in rooms if node["NodeID"] not in unused)
        gpus = [(min(int(node["Resources"].get("GPU", 0)), room), room) for node, room in used]
        gpus = [pair for pair in gpus if pair[0] and spec.device != "cpu"]
        total = sum(number for number, _ in gpus)
        # Ray fills one card before the next, so the shares must divide every card exactly.
        wanted = per_gpu or spec.trials_per_gpu or TRIALS_PER_GPU
        loads = [wanted, *(room // number for number, room in gpus)]
        load = max(min(*loads, int(most) // max(total, 1)), 1)
        cuda = int(min(load * total, most))
        cpu = 0 if spec.device == "cuda" else int(most) - cuda
        here = {node["NodeManagerHostname"] for node, _ in rooms} == {platform.node()}
        return cls(cuda, cpu, math.floor(1e4 / load) / 1e4, len(rooms), here, tuple(unused))

    @classmethod
    def local(cls, spec: Spec, cores: int) -> Capacity:
        """Of its cores alone, which a GPU never makes slower."""
        node = {"Alive": True, "NodeID": "", "NodeManagerHostname": platform.node()}
        return cls.of([node | {"Resources": {"CPU": cores}}], replace(spec, device="cpu"))

    @property
    def total(self) -> int:
        return self.cuda + self.cpu

    def request(self, kind: str) -> tuple[float, tuple[str, ...]]:
        """A worker's share of a GPU, and the nodes that it must keep off."""
        return (self.share, self.unused) if kind == "cuda" else (0.0, ())

    def __str__(self) -> str:
        gpus = count(math.ceil(self.cuda * self.share), "GPU")
        parts = [f"{gpus} ({count(self.cuda, 'worker')})"] if self.cuda else []
        if self.cpu:
            processor = f" ({_processor()})" if self.here else ""
            parts.append(count(self.cpu, "CPU core") + processor)
        spread = f", over {self.nodes} nodes" if self.nodes > 1 else ""
        return " and ".join(parts) + spread if parts else "none yet, waiting for a node"


def _room(resources: Mapping[str, float]) -> int:
    """How many workers a node's cores and memory allow."""
    fitting = max(int(resources.get("memory", 2**60) // _WORKER_BYTES), 1)
    return min(int(resources.get("CPU", 0)), fitting)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return named[1] if named else platform.processor() or platform.machine()


def local_cores() -> int:
    """Those that this process may use, which Slurm and taskset narrow."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
