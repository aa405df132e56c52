"""What the cluster offers now, as slots."""

from __future__ import annotations

from collections.abc import Callable

from search.errors import SearchError
from search.placement import Slot, plan_slots
from tracking.report.wording import count


class Survey:
    """Call it again and again: nodes join and leave, and those that stay keep their slots."""

    def __init__(self, trials_per_gpu: int | None, most: int | None) -> None:
        self._trials_per_gpu = trials_per_gpu
        self._most = most
        self._slots: list[Slot] = []

    def __call__(self) -> list[Slot]:
        import ray

        self._slots = plan_slots(ray.nodes(), self._trials_per_gpu, self._most, self._slots)
        return self._slots

    def require_resources(self, say: Callable[[str], None]) -> None:
        """Ray would let a request that no node can meet wait for ever."""
        import ray

        slots = self()
        nodes = [node for node in ray.nodes() if node["Alive"]]
        if not slots:
            raise SearchError(
                f"a trial needs a CPU core, and the cluster's {count(len(nodes), 'node')} "
                f"{'offers' if len(nodes) == 1 else 'offer'} none: start a worker"
            )
        if self._trials_per_gpu and not any(slot.gpu for slot in slots):
            raise SearchError(
                "--trials-per-gpu needs a node with both a GPU and a CPU core, and Ray sees none: "
                "leave it out to train on CPUs"
            )
        for node in nodes:
            if node["Resources"].get("GPU") and not node["Resources"].get("CPU"):
                say(f"{node['NodeManagerHostname']} offers no CPU core, so its GPUs stay idle.")
        if ray.available_resources().get("CPU", 0) < 1:
            say("Other jobs hold every core of the cluster. The search starts when one is free.")
