"""A check of this machine. `python -m cptree.doctor` needs only torch, numpy and numba."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata

import numpy as np
import torch

from cptree import devices
from cptree.data.sample import sample_task
from cptree.data.task import Task
from cptree.engines import has_dgl
from cptree.models.catalogue import Architecture
from cptree.models.settings import PAPER_MODELS, Settings
from cptree.training.check import check_engines, require_close
from cptree.training.packs.pack import Pack
from cptree.training.packs.speed import step_seconds
from cptree.training.trainer import Trainer, use_one_thread
from cptree.version import __version__

_LIBRARIES = ("torch", "numpy", "numba", "ray", "mlflow", "optuna", "stanza", "dgl")
_CHECKED = [Settings(d=d, r=r, s=s, tune_vectors=True) for d, r, s in ((40, 9, 20), (23, 16, 31))]
_TIMED, _TIMED_MODEL, _PACK = Settings(d=200, r=50, s=100, bs=25), "invariant-cp", 27


@dataclass(frozen=True)
class Finding:
    subject: str
    check: str
    result: str
    ok: bool = True

    def __str__(self) -> str:
        return f"{self.subject:8} {self.check:16} {'' if self.ok else 'FAILED: '}{self.result}"


def examine() -> Iterator[Finding]:
    """One finding at a time, so that a crash leaves those before it on the screen."""
    yield from _versions()
    use_one_thread()
    task, gpus = sample_task(pairs=200), devices.gpus()
    yield Finding("cpu", "hardware", f"{devices.hardware('cpu')}, {os.cpu_count()} cores")
    yield from _device(task, "cpu")
    if shutil.which("nvidia-smi"):
        yield _tried("gpu", "driver", _driver)
    if not gpus:
        build = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
        yield Finding("gpu", "hardware", f"torch sees none; this torch {build}")
    for gpu, problem in gpus.items():
        if problem:
            yield Finding(gpu, "first kernel", problem, ok=False)
        else:
            yield _tried(gpu, "hardware", partial(_gpu, gpu))
            yield from _device(task, gpu)


def _versions() -> Iterator[Finding]:
    yield Finding("version", "cptree", __version__)
    yield Finding("version", "Python", f"{platform.python_version()} on {platform.platform()}")
    for name in _LIBRARIES:
        try:
            version = torch.__version__ if name == "torch" else metadata.version(name)
            version += ", which does not import" if name == "dgl" and not has_dgl() else ""
        except metadata.PackageNotFoundError:
            version = "not installed"
        yield Finding("version", name, version)


def _device(task: Task, device: str) -> Iterator[Finding]:
    yield _tried(device, "values", partial(_values, task, device))
    yield _tried(device, "one trial", partial(_speed, task, device, 1))
    if device != "cpu":
        yield _tried(device, f"a pack of {_PACK}", partial(_speed, task, device, _PACK))


def _tried(subject: str, check: str, run: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, check, run())
    except Exception as error:
        return Finding(subject, check, " ".join(f"{type(error).__name__}: {error}".split()), False)


def _driver() -> str:
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    said = subprocess.run(command, capture_output=True, text=True, timeout=20)
    return "; ".join((said.stdout + said.stderr).strip().splitlines())


def _gpu(gpu: str) -> str:
    about, (free, total) = torch.cuda.get_device_properties(gpu), torch.cuda.mem_get_info(gpu)
    return (
        f"{about.name}, compute capability {about.major}.{about.minor}, "
        f"{free / 2**30:.0f} of {total / 2**30:.0f} GiB free"
    )


def _values(task: Task, device: str) -> str:
    """Each model against autograd; then a pack's steps against those of trials alone on the CPU."""
    largest, order = 0.0, np.arange(50)
    for model in map(Architecture, PAPER_MODELS):
        largest = max(largest, check_engines(task, model, _CHECKED[0], device))
        packed, alone = (
            [Trainer(task, model, x, 0, at) for x in _CHECKED] for at in (device, "cpu")
        )
        before, pack = [_state(trainer) for trainer in alone], Pack(packed)
        pack.train_on(order, 0)
        pack.hand_back()
        for ours, theirs, start in zip(packed, alone, before, strict=True):
            theirs.train_on(order, 0)
            what = f"{model.name} in a pack differs from a trial alone on the CPU"
            found, expected = _state(ours), _state(theirs)
            largest = max(largest, require_close(found, expected, what))
            for name in expected:  # A step that is missing altogether is small beside the values.
                if (found[name] - expected[name]).norm() > (
                    expected[name] - start[name]
                ).norm() / 20:
                    raise RuntimeError(f"{what} in the steps of {name}")
    return f"five models, alone and in packs, agree with the CPU and autograd within {largest:.0e}"


def _state(trainer: Trainer) -> dict[str, torch.Tensor]:
    names = ("weights", "vectors")
    return {f"the {name}": getattr(trainer.network, name).to("cpu", copy=True) for name in names}


def _speed(task: Task, device: str, members: int) -> str:
    rate = members / step_seconds(task, Architecture(_TIMED_MODEL), [_TIMED] * members, device)
    where = "on one core" if device == "cpu" else "over all members" if members > 1 else "alone"
    return f"{rate:.0f} steps a second {where} ({_TIMED_MODEL}, d={_TIMED.d})"


def main() -> int:
    failed = False
    for finding in examine():
        print(finding, flush=True)
        failed |= not finding.ok
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
