"""The submitter's side of a job: sending it, following its log, and stopping it."""

from __future__ import annotations

import hashlib
import io
import re
import secrets
import time
from typing import TYPE_CHECKING

import click

from search.cluster import OUTPUT_MARK
from search.cluster.client import Jobs, JobsClient, JobState, Unreachable
from search.cluster.versions import versions
from search.errors import Interrupted, SearchError
from search.source import code_archive
from tracking.redaction import redact

if TYPE_CHECKING:
    from search.cluster.order import Order

_PART_BYTES = 64 * 2**20  # Ray takes 100 MiB at once.
_PATIENCE = 300.0  # seconds without an answer
_RAYS_OWN = re.compile(r"^Running entrypoint for job|-- Runtime env is setting up")
_RESUME = "Its study keeps every finished trial: submit the same command to go on."


def new_job() -> str:
    return f"cptree-{secrets.token_hex(4)}"


def send(client: JobsClient, job: str, order: Order) -> None:
    from search.cluster.order import part_name  # Following a job needs no models.

    code, content = code_archive(), order.pack()
    code_uri = client.upload(f"_ray_pkg_{hashlib.sha256(code).hexdigest()[:32]}.zip", code)
    starts = range(0, len(content), _PART_BYTES)
    for part, start in enumerate(starts):
        client.upload(part_name(job, part), content[start : start + _PART_BYTES])
    entrypoint = f"python -m search.commands.job {job} {len(starts)} {' '.join(versions())}"
    client.submit(job, entrypoint, code_uri, order.command)


def how_to_return(client: Jobs, job: str) -> str:
    return f"Follow it with `{client.invocation} --attach {job}`, or --stop."


def follow(client: Jobs, job: str) -> int:
    """Print the job's log from its start to its end, and return its exit code."""
    try:
        state = _show_log(client, job)
    except KeyboardInterrupt:
        raise Interrupted(f"Job {job} goes on. {how_to_return(client, job)}") from None
    return _exit_code(state)


def stop(client: Jobs, job: str) -> str:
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


def _show_log(client: Jobs, job: str) -> JobState:
    shown, heard = 0, time.monotonic()
    while True:
        try:
            state, log = client.state(job), client.log(job)  # In this order the last log is whole.
        except Unreachable as error:
            if time.monotonic() - heard > _PATIENCE:
                hint = how_to_return(client, job)
                raise SearchError(f"{error}. The job may still run. {hint}") from None
        else:
            end = len(log) if state.ended else log.rfind("\n") + 1
            _show(log[shown:end])
            if state.ended:
                return state
            shown, heard = max(shown, end), time.monotonic()
        time.sleep(1 + shown / 100_000)  # Each call brings the whole log.


def _show(text: str) -> None:
    for line in (line.removesuffix("\n") for line in io.StringIO(text)):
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
