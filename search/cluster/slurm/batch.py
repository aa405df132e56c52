"""The process that leads a Slurm job. It has no part in the search, so it can say how that ended.

Slurm signals all of a job's processes at once, and the launch may then die of losing its Ray. So
Slurm itself is asked whether the job was cancelled, and the time limit is met a little early.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import secrets
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cptree.errors import InputError
from search.backend.runtime import ON_A_NODE
from search.cluster.client import Unreachable
from search.cluster.slurm import tools
from search.cluster.slurm.log import STOPPED
from search.cluster.slurm.node import Allotment, Nodes
from search.cluster.slurm.ticket import Ticket, program
from search.errors import SearchError
from tracking.errors import StudyError
from tracking.study.folder import Study

_MARGIN_SHARE, _LEAST_MARGIN, _MOST_MARGIN = 0.1, 12.0, 120.0  # seconds before the time limit
_LOOK_SECONDS = 60.0  # between looks at the limit, which can be changed while the job runs
_GRACE_SECONDS = 15.0
_HANDOVER_SECONDS = 8.0  # to submit the next job and exit
_MOST_FRUITLESS = 10  # jobs in a row, as when an input changes with each and all is trained again
_OWN_ENDINGS = (0, 1, 2)  # of a launch that was not interrupted
_OF_ANOTHER_RAY = re.compile(r"RAY_(.*ADDRESS|AUTH_.*|GCS_SERVER_PORT|JOB_.*)")


def lead(ticket: Ticket) -> int:
    """Run one job, and give its exit code."""
    job, log = _OwnJob(ticket.name), ticket.log
    signal.signal(signal.SIGTERM, job.hear)
    if not log.is_shared():
        raise InputError(f"this node does not share {ticket.study} with the submitter's machine")
    log.begin(job.number, os.environ["SLURM_JOB_NODELIST"])
    try:
        os.chdir(ticket.folder)
        ticket.require_same_config()
        before, code = _Progress(ticket.study), _search(ticket, job)
        job.look()
        if code and (job.ending or code not in _OWN_ENDINGS):
            if job.timed_out:
                _go_on(ticket, job, before)
                return 0
            code = STOPPED if job.ending or job.signalled else code
    except (InputError, SearchError, StudyError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        code = 2 if isinstance(error, InputError) else 1
    log.end(code)
    return code


class _OwnJob:
    def __init__(self, name: str) -> None:
        self.number, self.began = os.environ["SLURM_JOB_ID"], time.time()
        self.signalled = False
        self.ending = False  # whether Slurm is ending it
        self.timed_out = False
        self.seconds_left = math.inf  # at the last look
        self._name, self._margin = name, 0.0
        self._due, self._next_look = math.inf, -math.inf

    def hear(self, number: int, frame: object) -> None:
        self.signalled = True

    def must_end(self) -> bool:
        if not self.timed_out and time.monotonic() >= self._next_look:
            self.look()
            self.timed_out |= not self.ending and time.monotonic() + 1 >= self._due
        return self.signalled or self.ending or self.timed_out

    def look(self) -> None:
        with contextlib.suppress(Unreachable):
            for job in (job for job in tools.jobs(self._name) if job.number == self.number):
                self.seconds_left = job.seconds_left
                margin = min(max(_MARGIN_SHARE * job.seconds_left, _LEAST_MARGIN), _MOST_MARGIN)
                self._margin = self._margin or margin
                self._due = time.monotonic() + job.seconds_left - self._margin
                if job.ended or job.state == "COMPLETING":
                    self.ending, self.timed_out = True, job.reason == "TimeLimit"
        self._next_look = min(time.monotonic() + _LOOK_SECONDS, self._due)


class _Progress:
    def __init__(self, study: str) -> None:
        files = (*Path(study).glob("trials/*.json"), *Path(study).glob("checkpoints/*.bin"))
        self.saved = {(path.name, path.stat().st_mtime_ns) for path in files}
        records = Study(study).read().records.values()
        self.trials = {(r.config_id, r.seed, r.fold, r.final) for r in records}


def _go_on(ticket: Ticket, job: _OwnJob, before: _Progress) -> None:
    now = _Progress(ticket.study)
    if now.saved <= before.saved:
        raise SearchError(
            "the time limit came before any trial had ended or saved a checkpoint, so another "
            "job would get no further: give --slurm a longer --time"
        )
    fruitless = ticket.fruitless + 1 if now.trials <= before.trials else 0
    if fruitless >= _MOST_FRUITLESS:
        raise SearchError(
            f"{fruitless} jobs in a row have ended no new trial: see `cptree status`, "
            "and submit the same command to go on"
        )
    # With afterok, a cancellation at the last moment drops the next job too. But a job that
    # exits past its limit counts as timed out, whatever its exit code.
    late = job.ending or job.seconds_left < _HANDOVER_SECONDS
    after = f"{'afterany' if late else 'afterok'}:{job.number}"
    options = (f"--dependency={after}", "--kill-on-invalid-dep=yes", "--begin=now")
    spent = ticket.spent + time.time() - job.began
    try:
        number = replace(ticket, spent=spent, fruitless=fruitless).submit(*options)
    except tools.Refused as error:
        hint = "Submit the same command to go on"
        raise SearchError(f"the time is up, and for the next job {error}. {hint}") from None
    click.echo(f"The time is up. The search goes on in Slurm job {number}.", err=True)


def _search(ticket: Ticket, job: _OwnJob) -> int:
    """Start Ray and run the launch, until that ends or the job must. Gives its exit code."""
    own = {name: value for name, value in os.environ.items() if not _OF_ANOTHER_RAY.fullmatch(name)}
    own |= {**ON_A_NODE, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    nodes, launch = Nodes(ticket.folder, own), None
    if not Allotment.of(os.environ).gpus:
        own["CUDA_VISIBLE_DEVICES"] = ""
    while nodes.alive and not job.must_end() and not (launch and launch.poll() is not None):
        if nodes.address and not launch:
            command = [*program("launch"), nodes.address, str(job.began - ticket.spent)]
            launch = subprocess.Popen(command, env=own | ticket.variables)
        time.sleep(0.2)
    lost = not nodes.alive
    if launch and not job.signalled:  # A second signal would cut its clearing up short.
        launch.terminate()
    code = _exit_code(launch) if launch else STOPPED
    nodes.close()
    _exit_code(nodes.srun)
    if lost:
        job.look()
        if not job.ending:
            raise SearchError("Ray has failed on a node of this job: the lines above say why")
    return code


def _exit_code(process: subprocess.Popen[Any]) -> int:
    """Of one that has been told to end."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    process.kill()
    code = process.wait()
    return code if code >= 0 else 128 - code
