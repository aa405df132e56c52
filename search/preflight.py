"""The jobs that run before any training: is this worker sound, and is the fast engine right?"""

from __future__ import annotations

import functools
import gc
import hashlib
import os
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cptree import __version__
from cptree.settings import Settings
from cptree.task import Task
from search.errors import SearchError
from search.jobs import Job

if TYPE_CHECKING:
    from cptree.catalogue import Model

CODE_ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("cptree", "tracking", "search")
USER_HOME = "CPTREE_USER_HOME"


@functools.cache
def code_version() -> str:
    """The release and a hash of the source, which needs neither git nor package metadata."""
    source = hashlib.sha256()
    for package in PACKAGES:
        for path in sorted((CODE_ROOT / package).rglob("*.py")):
            source.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__}+{source.hexdigest()[:10]}"


@dataclass(frozen=True)
class Greeting:
    host: str
    code_version: str
    gpu: str  # its name, or "" on a CPU
    card: str  # tells one of a node's GPUs from another

    def require_same_code(self) -> None:
        # A local worker reads the driver's own files, which its user is free to edit meanwhile.
        if self.code_version != code_version() and USER_HOME not in os.environ:
            raise SearchError(
                f"the worker on {self.host} runs other code ({self.code_version}) than the driver "
                f"({code_version()}): install the same release there, or use `cptree submit`"
            )


class Greet(Job):
    """A new worker's first job. It gets no trial until it has answered."""

    def run(self, device: str) -> Iterator[Greeting]:
        if USER_HOME in os.environ:  # A local Ray has a home of its own, but caches are the user's.
            os.environ["HOME"] = os.environ[USER_HOME]
        _start_torch()
        gpu = _try_gpu() if device == "cuda" else ""
        gc.freeze()  # Torch's objects live for ever, so collections need not visit them.
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "") if gpu else ""
        yield Greeting(socket.gethostname(), code_version(), gpu, card)


def _start_torch() -> None:
    try:
        from cptree.training import use_one_thread
    except ImportError as error:
        raise SearchError(
            f"{socket.gethostname()} cannot train ({error}): install cptree-search on every node"
        ) from None
    use_one_thread()


def _try_gpu() -> str:
    import torch

    try:
        torch.ones(2, device="cuda").sum().item()
    except (AssertionError, RuntimeError) as error:
        raise SearchError(
            f"Ray sees a GPU on {socket.gethostname()} that torch cannot use ({error}): install "
            "a CUDA build of torch, or hide the GPU from Ray with CUDA_VISIBLE_DEVICES="
        ) from None
    return torch.cuda.get_device_name()


@dataclass(frozen=True)
class CheckEngines(Job):
    """Answers with the largest difference between the engines on one batch; None without DGL."""

    task: Callable[[], Task]
    model: Model
    settings: Settings

    def run(self, device: str) -> Iterator[float | None]:
        from cptree.engines.check import check_engines

        try:
            yield check_engines(self.task(), self.model, self.settings, device)
        except MemoryError:  # The trials will record this.
            yield None
