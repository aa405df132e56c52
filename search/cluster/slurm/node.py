"""Ray's nodes in a job. srun starts `serve` on each, and joins their input and their output.

Each node prints one line when its Ray is up. The head's has Ray's address, which the others then
read from their input. When the input ends, so does the node.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from search.backend import internals, runtime
from search.backend.reaper import reaping
from search.backend.signals import Signals
from search.cluster.slurm import tools
from search.cluster.slurm.ticket import program
from search.errors import Interrupted, SearchError
from search.isolation.scratch import OF_TRIALS, sweep
from tracking.wording import count

_READY = "ready "
_STORE_SHARE, _SMALLEST_STORE, _LARGEST_STORE = 0.3, 80 * 2**20, 8 * 2**30  # Beyond, Ray spills.
# With these, Lightning and JAX would take each trial for one rank of a job on all the nodes.
_OF_THE_STEP = re.compile(r"SLURM_(NTASKS.*|NPROCS|PROCID|LOCALID|NODEID|STEP.*|CPUS_PER_TASK)")
# These describe the user's tasks, and srun is to start one with all that the job has on a node.
_OF_TASKS = re.compile(r"SLURM_(NTASKS.*|NPROCS|.*_PER_TASK|DISTRIBUTION)|SRUN_.*")


@dataclass(frozen=True)
class Allotment:
    """What Slurm has given this job on one node."""

    cores: int
    gpus: int
    memory: int  # bytes

    @classmethod
    def of(cls, variables: Mapping[str, str]) -> Allotment:
        def number(name: str) -> int:
            return int(variables.get(f"SLURM_{name}") or 0)

        cores, gpus = number("CPUS_ON_NODE"), number("GPUS_ON_NODE")
        per_part = cores * number("MEM_PER_CPU") or gpus * number("MEM_PER_GPU")
        # Where Slurm does not share out memory, it goes with the cores.
        fair = psutil.virtual_memory().total * min(cores / (os.cpu_count() or 1), 1)
        return cls(cores, gpus, (number("MEM_PER_NODE") or per_part) * 2**20 or int(fair))

    def __str__(self) -> str:
        gpus = count(self.gpus, "GPU")
        return f"{count(self.cores, 'core')}, {gpus} and {self.memory / 2**30:.1f} GiB of memory"


class Nodes:
    """The leader's side. Making it starts them, with the head on this one."""

    def __init__(self, folder: str, variables: Mapping[str, str]) -> None:
        self.address: str | None = None  # of Ray, once every node has joined
        head = os.environ["SLURMD_NODENAME"]
        nodes = tools.addresses(os.environ["SLURM_JOB_NODELIST"])
        peer = next((address for name, address in nodes.items() if name != head), "127.0.0.1")
        size = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1", "--whole"]
        plain = ["--cpu-bind=none", "--mpi=none", "--export=ALL", "--kill-on-bad-exit=1", "--quiet"]
        self.srun = subprocess.Popen(
            ["srun", *size, *plain, *program("node"), head, peer, folder],
            env={name: value for name, value in variables.items() if not _OF_TASKS.fullmatch(name)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            errors="replace",
        )
        threading.Thread(target=self._listen, args=[head, set(nodes)], daemon=True).start()

    @property
    def alive(self) -> bool:
        return self.srun.poll() is None

    def close(self) -> None:
        assert self.srun.stdin
        with contextlib.suppress(BrokenPipeError):
            self.srun.stdin.close()

    def _listen(self, head: str, missing: set[str]) -> None:
        assert self.srun.stdout
        for line in self.srun.stdout:
            if not line.startswith(_READY):
                sys.stderr.write(line)
                continue
            name, address, given = json.loads(line.removeprefix(_READY))
            sys.stderr.write(f"Node {name} has {Allotment(**given)}.\n")
            if name == head:
                with contextlib.suppress(BrokenPipeError, ValueError):  # They have been closed.
                    print(address, file=self.srun.stdin, flush=True)
            missing.remove(name)
            self.address = None if missing else address


def serve(head: str, peer: str, folder: str) -> None:
    """`head` is the name of the node that is to be Ray's head, and `peer` another's address."""
    name, given = os.environ["SLURMD_NODENAME"], Allotment.of(os.environ)
    if not Path(folder).is_dir():
        raise SearchError(f"node {name} cannot see {folder}: submit from a folder that is shared")
    for variable in list(filter(_OF_THE_STEP.fullmatch, os.environ)):
        del os.environ[variable]
    if not given.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with contextlib.suppress(Interrupted), Signals(""), contextlib.ExitStack() as stack:
        stack.callback(sweep, OF_TRIALS, Path(tempfile.gettempdir()))
        scratch = stack.enter_context(runtime.ray_scratch())
        os.environ.update(stack.enter_context(reaping()))
        import ray  # noqa: F401 (while the head starts)

        joined = None if name == head else sys.stdin.readline().strip()
        if joined == "":  # The job has ended before that.
            return
        ip = _ip_towards(joined.rpartition(":")[0].strip("[]") if joined else peer)
        try:
            address = stack.enter_context(internals.node(joined, ip, scratch, **_resources(given)))
        except Exception as error:  # Ray raises a bare one when its fixed 30 seconds have passed.
            raise SearchError(f"Ray did not start on node {name}: {error}") from None
        print(_READY + json.dumps([name, address, asdict(given)]), flush=True)
        sys.stdin.read()


def _resources(given: Allotment) -> dict[str, int]:
    store = min(max(int(_STORE_SHARE * given.memory), _SMALLEST_STORE), _LARGEST_STORE)
    memory = {"memory": max(given.memory - store, 1), "object_store_memory": store}
    return {"num_cpus": given.cores, "num_gpus": given.gpus, **memory}


def _ip_towards(host: str) -> str:
    """This machine's own, on the network that leads there. No packet is sent."""
    family, kind, _, _, address = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)
        return str(probe.getsockname()[0])
