"""The worker's side of a function's trials."""

from __future__ import annotations

import contextlib
import os
import pickle
import socket
import subprocess
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from search.isolation.project import Project
from search.models.isolated.channel import Channel, Loadable, Pausing, Start, command
from search.models.job import Job
from search.models.messages import Part, Report, Request
from tracking.mlflow.connection import OFFLINE

_PART_BYTES = 32 * 2**20  # of files in one report
_MOST_PARTS = 1000
_THREAD_POOLS = (
    *(f"{pool}_NUM_THREADS" for pool in ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR", "RAYON")),
    *("LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS", "TF_NUM_INTRAOP_THREADS", "JULIA_NUM_THREADS"),
)


class Followed:
    """A trial in another process, as far as this one has heard of it."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.checkpoints: deque[bytes] = deque(maxlen=1)
        self.parts: Iterator[Part] = iter(())

    def poll(self) -> Report:
        """From any thread. It stays running until all its files have been taken."""
        report, parts, size = self.report, [], 0
        for part in islice(self.parts, _MOST_PARTS):
            parts.append(part)
            if (size := size + len(part.content)) >= _PART_BYTES:
                break
        if size >= _PART_BYTES or len(parts) == _MOST_PARTS:
            report = Report(report.id, "running", report.entries, device=report.device)
        wanted = report.status not in ("finished", "diverged", "out_of_memory", "skipped")
        checkpoint = self.checkpoints.pop() if self.checkpoints else None
        return replace(report, parts=parts, checkpoint=checkpoint if wanted else None)


class Runner:
    def __init__(self, program: Loadable, project: Project, device: str, threads: int) -> None:
        # The order of a set of strings must not depend on the process.
        variables = {"PYTHONHASHSEED": "0", **OFFLINE, **os.environ}
        if threads > 1:  # Threads that spin for long are very slow beside any other process.
            variables.setdefault("GOMP_SPINCOUNT", "10000")
        variables |= dict.fromkeys(_THREAD_POOLS, str(threads))
        if device == "cpu":  # Many functions take any GPU that they can see.
            variables["CUDA_VISIBLE_DEVICES"] = ""
        self._process = subprocess.Popen(
            command("keeper"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=variables,
            process_group=0 if os.name == "posix" else None,  # It must clear up after Ctrl-C.
        )
        self.close = weakref.finalize(self, _end, self._process)
        self._keeper, self._device = Channel(self._process.stdout, self._process.stdin), device
        self._keeper.send((program, project))
        self._data: object = self  # that the keeper has

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, request: Request, job: Job) -> None:
        data = job.data()
        sent, self._data = None if data is self._data else pickle.dumps(data), data
        self._keeper.send(Start(request, self._device, sent))
        blank = Report(request.id, "running", host=socket.gethostname(), device=self._device)
        trial, known = Followed(blank), False
        while trial.report.status == "running":
            try:
                news = self._keeper.receive()
            except EOFError:
                trial.report = replace(trial.report, status="lost", error="its keeper died")
                self.close()
            else:
                if isinstance(news, Pausing):
                    self._keeper.send(job.pausing())
                    continue
                if news.checkpoint is not None:
                    trial.checkpoints.append(news.checkpoint)
                trial.parts = _parts(news.outbox)
                trial.report = news.added_to(trial.report)
            if not known:  # Top-level code has run.
                known = True
                job.follow(trial.poll)


def _parts(files: Mapping[str, str]) -> Iterator[Part]:
    for name, path in files.items():
        with contextlib.suppress(PermissionError), Path(path).open("rb") as file:
            yield Part(name, 0, file.read(_PART_BYTES))
            while (offset := file.tell()) and (content := file.read(_PART_BYTES)):
                yield Part(name, offset, content)


def _end(keeper: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError), keeper:  # It ends when its input does.
        pass
