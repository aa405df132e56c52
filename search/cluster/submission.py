"""The submitter's side of a job: sending it, following its log, and stopping it."""

from __future__ import annotations

import hashlib
import re
import secrets
import time

import click

from search.cluster.client import JobsClient, JobState, Unreachable
from search.cluster.order import OUTPUT_MARK, Order, part_name
from search.cluster.versions import versions
from search.errors import Interrupted, SearchError
from search.source import code_archive
from tracking.redaction import redact

_PART_BYTES = 64 * 2**20  # Ray takes 100 MiB at once.
_PATIENCE = 300.0  # seconds without an answer
_RAYS_OWN = re.compile(r"^Running entrypoint for job|-- Runtime env is setting up")
_RESUME = "Its study keeps every finished trial: submit the same command to go on."


def new_job() -> str:
    return f"cptree-{secrets.token_hex(4)}"


def send(client: JobsClient, job: str, order: Order) -> None:
    code, content = code_archive(), order.pack()
    code_uri = client.upload(f"_ray_pkg_{hashlib.sha256(code).hexdigest()[:32]}.zip", code)
    starts = range(0, len(content), _PART_BYTES)
    for part, start in enumerate(starts):
        client.upload(part_name(job, part), content[start : start + _PART_BYTES])
    entrypoint = f"python -m search.commands.job {job} {len(starts)} {' '.join(versions())}"
    client.submit(job, entrypoint, code_uri, order.command)


def how_to_return(client: JobsClient, job: str) -> str:
    return f"Follow it with `cptree submit --address {client.address} --attach {job}`, or --stop."


def follow(client: JobsClient, job: str) -> int:
    """Print the job's log from its start to its end, and return its exit code."""
    try:
        state = _Follower(client, job).until_the_end()
    except KeyboardInterrupt:
        raise Interrupted(f"Job {job} goes on. {how_to_return(client, job)}") from None
    return _exit_code(state)


def stop(client: JobsClient, job: str) -> str:
    """Returns once the study is free for another job, with what happened in words."""
    if (state := client.state(job)).ended:
        return f"Job {job} had already ended ({state.status.lower()})."
    client.stop(job)
    deadline = time.monotonic() + _PATIENCE
    while not client.state(job).ended:
        if time.monotonic() > deadline:
            raise SearchError(f"job {job} was told to stop, and still runs")
        time.sleep(0.5)
    return f"Stopped job {job}. {_RESUME}"


class _Follower:
    def __init__(self, client: JobsClient, job: str) -> None:
        self._client = client
        self._job = job
        self._shown = 0  # characters of the log

    def until_the_end(self) -> JobState:
        heard = time.monotonic()
        while True:
            try:
                state = self._client.state(self._job)  # First, so that the last log is whole.
                self._show(self._client.log(self._job), state.ended)
            except Unreachable as error:
                if time.monotonic() - heard > _PATIENCE:
                    hint = how_to_return(self._client, self._job)
                    raise SearchError(f"{error}. The job may still run. {hint}") from None
            else:
                if state.ended:
                    return state
                heard = time.monotonic()
            time.sleep(1 + self._shown / 100_000)  # Each call brings the whole log.

    def _show(self, log: str, ended: bool) -> None:
        *lines, rest = log[self._shown :].split("\n")
        self._shown = max(self._shown, len(log) - len(rest))
        for line in [*lines, rest] if ended and rest else lines:
            if line.startswith(OUTPUT_MARK):
                click.echo(line.removeprefix(OUTPUT_MARK))
            elif not _RAYS_OWN.search(line):
                click.echo(redact(line), err=True)


def _exit_code(state: JobState) -> int:
    code = state.exit_code
    if state.status == "SUCCEEDED":
        return 0
    if state.status == "STOPPED":
        raise Interrupted(f"Job {state.id} was stopped. {_RESUME}")
    if code in (1, 2, 130):  # The log's last line has the cause.
        return code
    if code == 127:
        raise SearchError("the head has no `python` on its PATH: start Ray from its environment")
    if code:
        click.echo(f"Error: job {state.id} died with exit code {code}. {_RESUME}", err=True)
        return code if code > 0 else 128 - code
    cause = (state.message.strip().splitlines() or ["Ray gives no cause"])[-1]
    raise SearchError(f"job {state.id} failed: {redact(cause).rstrip('.')}. {_RESUME}")
