"""Ray's client for jobs, with time-outs and with errors that say what to do."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote, urlsplit

import requests
import tenacity

from cptree.errors import InputError
from search.backend.internals import jobs_client
from search.backend.joining import TOKEN_HELP
from search.errors import SearchError
from tracking.redaction import redact

_CONNECT_SECONDS, _FIRST_ANSWER_SECONDS, _ANSWER_SECONDS = 10, 20, 120
_CAUSES = re.compile(r"(?i)connection (refused|reset)|timed out|unreachable|failed to resolve|ssl")
_EXAMPLE = "the dashboard's address, such as http://HEAD:8265"


class Unreachable(SearchError):
    """No answer came, and a later call may get one."""


class _NotFound(SearchError):
    pass


@dataclass(frozen=True)
class JobState:
    id: str
    status: str  # PENDING, RUNNING, SUCCEEDED, FAILED or STOPPED
    exit_code: int | None
    message: str
    command: str  # empty for a job that is not ours

    @classmethod
    def of(cls, job: Any) -> JobState:
        code, command = job.driver_exit_code, (job.metadata or {}).get("cptree", "")
        return cls(job.submission_id, job.status.value, code, job.message or "", command)

    @property
    def ended(self) -> bool:
        return self.status not in ("PENDING", "RUNNING")


class Jobs(Protocol):
    """Where searches run: a Ray cluster, or Slurm."""

    address: str
    invocation: str  # the start of a command that reaches them

    def state(self, job: str) -> JobState: ...
    def jobs(self) -> list[JobState]: ...
    def log(self, job: str) -> str: ...
    def stop(self, job: str) -> None: ...


class JobsClient:
    """Making one checks the address and the token with a real call."""

    def __init__(self, address: str | None) -> None:
        if not (address := address or address_from_environment()):
            raise InputError(f"give --slurm, or --address with {_EXAMPLE}")
        self.address = _checked(address)
        self.invocation = f"cptree submit --address {self.address}"
        self._token = _find_token()
        try:
            self._ray = jobs_client(self.address, self._call)
        except (_NotFound, ValueError, LookupError, TypeError):
            raise SearchError(f"{self.address} is not a Ray dashboard: give {_EXAMPLE}") from None

    def upload(self, name: str, content: bytes) -> str:
        """Put an archive in the head's memory, and return its URI. Ray's own needs a file."""
        try:  # Asking first also starts the ten minutes after which Ray drops what no job uses.
            self._call("GET", f"/api/packages/gcs/{name}")
        except _NotFound:
            self._call("PUT", f"/api/packages/gcs/{name}", content)
        return f"gcs://{name}"

    @tenacity.retry(  # A head that has just started cannot yet run jobs.
        retry=tenacity.retry_if_exception_message(match=".*No available agent"),
        stop=tenacity.stop_after_delay(_ANSWER_SECONDS),
        wait=tenacity.wait_fixed(1),
        reraise=True,
    )
    def submit(self, job: str, entrypoint: str, code_uri: str, command: str) -> None:
        about = {"runtime_env": {"working_dir": code_uri}, "metadata": {"cptree": command}}
        self._ray.submit_job(submission_id=job, entrypoint=entrypoint, **about)

    def state(self, job: str) -> JobState:
        with contextlib.suppress(_NotFound):
            if job:
                return JobState.of(self._ray.get_job_info(quote(job, safe="")))
        raise InputError(f"the cluster at {self.address} has no job {job!r}: see --list")

    def jobs(self) -> list[JobState]:
        """Those that `cptree submit` made, the oldest first."""
        found = sorted(self._ray.list_jobs(), key=lambda job: job.start_time or 0)
        return [state for state in map(JobState.of, found) if state.command]

    def log(self, job: str) -> str:
        return str(self._ray.get_job_logs(quote(job, safe="")))

    def stop(self, job: str) -> None:
        self._ray.stop_job(quote(job, safe=""))

    def _call(self, method: str, path: str, data: Any = None, json_data: Any = None) -> Any:
        sending = _ANSWER_SECONDS if data or json_data else _CONNECT_SECONDS
        waiting = _FIRST_ANSWER_SECONDS if path == "/api/version" else _ANSWER_SECONDS
        request = {"data": data, "json": json_data, "timeout": (sending, waiting)}
        try:
            answer = requests.request(method, self.address + path, auth=self._sign, **request)
        except requests.RequestException as error:
            cause = found[0].lower() if (found := _CAUSES.search(str(error))) else "no HTTP there"
            raise Unreachable(
                f"no Ray dashboard answers at {self.address} ({cause}): give {_EXAMPLE}"
            ) from None
        if not answer.ok:
            raise self._refusal(answer)
        return answer

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _refusal(self, answer: requests.Response) -> SearchError:
        cluster, status = f"the Ray cluster at {self.address}", answer.status_code
        if status in (401, 403) and not self._token:
            return SearchError(f"{cluster} needs a token: {TOKEN_HELP}")
        if status == 401 and "RAY_AUTH_MODE=disabled" in answer.text:
            return SearchError(
                f"{cluster} has authentication off and refuses tokens: turn it on there, "
                "or set RAY_AUTH_MODE=disabled here"
            )
        if status in (401, 403):
            return SearchError(f"{cluster} refused the token: {TOKEN_HELP}")
        last = (answer.text.strip().splitlines() or [""])[-1]
        cause = last.replace(self._token, "***") if self._token else last
        kind = Unreachable if status >= 500 else _NotFound if status == 404 else SearchError
        return kind(f"{self.address} answered HTTP {status}: {redact(cause)[:200]}")


def address_from_environment() -> str | None:
    for name in ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"):
        if os.environ.get(name, "").startswith("http"):
            return os.environ[name]
    return None


def _checked(given: str) -> str:
    address = (given if "://" in given else f"http://{given}").rstrip("/")
    if "@" in address or "?" in address:
        raise InputError(f"--address cannot hold credentials or a query: {TOKEN_HELP}")
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"--address must be {_EXAMPLE}, not {given!r}")
    return address


def _find_token() -> str:
    """From the places where Ray looks, in its order."""
    if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return ""
    token = os.environ.get("RAY_AUTH_TOKEN", "").strip()
    named = os.environ.get("RAY_AUTH_TOKEN_PATH")
    path = Path(named or "~/.ray/auth_token").expanduser()
    if not token and (named or path.exists()):
        try:
            token = path.read_text(errors="replace").strip()
        except OSError as error:
            raise InputError(f"cannot read Ray's token in {path}: {error.strerror}") from None
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"Ray's token must be one line of ASCII: {TOKEN_HELP}")
    return token
