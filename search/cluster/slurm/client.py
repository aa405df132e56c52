"""The submitter's side: what `JobsClient` does for Ray jobs, for searches under Slurm."""

from __future__ import annotations

import contextlib
import json
import math
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from platformdirs import user_state_path

from cptree.errors import InputError
from search.cluster.client import JobState, Unreachable
from search.cluster.slurm import tools
from search.cluster.slurm.log import STOPPED, JobLog
from search.cluster.slurm.ticket import Ticket
from search.cluster.slurm.tools import SlurmJob
from tracking.study.files import write_atomically

_SECONDS = 10.0  # between questions to Slurm, which serves all of a cluster's users
_BEYOND_LIMITS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig")


def submitted() -> dict[str, Path]:
    """The files that name this user's searches and their studies, the oldest first."""
    files = sorted(_index().glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
    return {path.stem: path for path in files}


def cores_for(options: Sequence[str]) -> int | None:
    """Those that such a job would get, if Slurm says so. Nothing is submitted."""
    try:
        answer = tools.sbatch(["true"], [*options, "--test-only"], {})
    except tools.Refused as error:
        raise InputError(str(error)) from None
    return int(found[1]) if (found := re.search(r"using (\d+) processors", answer)) else None


class SlurmClient:
    address = "Slurm"
    invocation = "cptree submit"

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._said = say, ""
        self._queue: list[SlurmJob] = []
        self._asked, self._patience = -math.inf, _SECONDS

    def submit(self, ticket: Ticket) -> None:
        self._require_free(ticket.study)
        if "\\" in ticket.study:
            raise InputError(f"Slurm cannot write a log in {ticket.study}, which has a backslash")
        (log := ticket.log).create()
        entry = _index() / f"{ticket.name}.json"
        about = {"study": ticket.study, "command": ticket.command}
        try:
            write_atomically(entry, json.dumps(about).encode())
            _submit(ticket)
        except InputError:
            log.undo()
            entry.unlink()
            raise

    def state(self, job: str) -> JobState:
        log, command = _about(job)
        closing = log.exit_code() is not None and not self._waiting()
        if closing or time.monotonic() - self._asked >= self._patience:
            self._queue, self._asked = tools.jobs(job), time.monotonic()
        return _state(job, log, command, self._queue)

    def jobs(self) -> list[JobState]:
        queue = tools.jobs()
        return [_state(job, *_about(job), queue) for job in submitted()]

    def log(self, job: str) -> str:
        """It also says why a job waits, which no log shows."""
        if (waiting := self._waiting()) and waiting.reason != "None":
            line = f"Slurm job {waiting.number} waits ({waiting.reason})."
            if line != self._said:
                self._say(line)
            self._said = line
        return _about(job)[0].text()

    def stop(self, job: str) -> None:
        waiting = self.state(job).status == "PENDING"
        tools.cancel(job)
        tools.cancel(job)  # Its job may have submitted the next one just then.
        if waiting:
            _about(job)[0].end(STOPPED)
        self._patience = 0.0

    def _waiting(self) -> SlurmJob | None:
        first = next((job for job in self._queue if not job.ended), None)
        return first if first and first.state == "PENDING" else None

    def _require_free(self, study: str) -> None:
        """Between two jobs of a search, nothing else holds its study."""
        known = submitted()
        for job in tools.jobs() if known else ():
            if not job.ended and job.name in known and _entry(job.name)["study"] == study:
                raise InputError(
                    f"the study in {study} is busy with {job.name}: "
                    "--attach to that or --stop it, or choose another --out"
                )


def _submit(ticket: Ticket) -> None:
    try:
        ticket.submit()
    except tools.Refused as error:
        raise InputError(str(error)) from None
    # Slurm may accept a job that its partition can never run, and let it wait for ever.
    with contextlib.suppress(Unreachable):
        for job in tools.jobs(ticket.name):
            if job.reason in _BEYOND_LIMITS and "," not in job.partitions:
                tools.cancel(ticket.name)
                raise InputError(
                    "Slurm would never start this job: its time or size is beyond its "
                    f"partition's limits, which `scontrol show partition {job.partitions}` lists"
                )


def _state(name: str, log: JobLog, command: str, queue: Sequence[SlurmJob]) -> JobState:
    own = [job for job in queue if job.name == name]
    if alive := {job.state for job in own if not job.ended}:
        return JobState(name, "PENDING" if alive == {"PENDING"} else "RUNNING", None, "", command)
    code, last = log.exit_code(), own[-1].state if own else ""
    if code == STOPPED or (code is None and last == "CANCELLED"):
        return JobState(name, "STOPPED", None, "", command)
    if code is not None:
        return JobState(name, "FAILED" if code else "SUCCEEDED", code, "", command)
    if log.text():
        cause = f"Slurm ended it ({last or 'too long ago to say why'})"
    else:
        cause = (
            f"it wrote nothing to {log.path}. If it was not cancelled, the compute nodes cannot "
            "see that folder: give an --out that they share"
        )
    return JobState(name, "FAILED", None, cause, command)


def _index() -> Path:
    return user_state_path("cptree") / "slurm"


def _entry(job: str) -> dict[str, str]:
    if not re.fullmatch(r"[\w-]+", job) or not (path := _index() / f"{job}.json").exists():
        raise InputError(f"no search called {job!r} was submitted to Slurm: see --list")
    return dict(json.loads(path.read_bytes()))


def _about(job: str) -> tuple[JobLog, str]:
    entry = _entry(job)
    return JobLog(entry["study"], job), entry["command"]
