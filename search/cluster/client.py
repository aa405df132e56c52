"""Ray's Jobs API, over its REST interface.

Ray's own client has no time-outs, and lets RAY_ADDRESS override the address that it is given.
"""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from cptree.errors import InputError
from search.backend.joining import TOKEN_HELP
from search.errors import SearchError
from tracking.redaction import redact

_CONNECT_SECONDS, _FIRST_ANSWER_SECONDS, _ANSWER_SECONDS = 10, 20, 120
_CAUSES = re.compile(r"(?i)connection (refused|reset)|timed out|unreachable|failed to resolve|ssl")
_EXAMPLE = "the dashboard's address, such as http://HEAD:8265"


class Unreachable(SearchError):
    """No answer came, and a later call may get one."""


@dataclass(frozen=True)
class JobState:
    id: str
    status: str  # PENDING, RUNNING, SUCCEEDED, FAILED or STOPPED
    exit_code: int | None
    message: str
    command: str  # empty for a job that is not ours

    @classmethod
    def of(cls, details: dict[str, Any]) -> JobState:
        return cls(
            details["submission_id"],
            details["status"],
            details.get("driver_exit_code"),
            details.get("message") or "",
            (details.get("metadata") or {}).get("cptree", ""),
        )

    @property
    def ended(self) -> bool:
        return self.status not in ("PENDING", "RUNNING")


class JobsClient:
    """Making one checks the address and the token with a real call."""

    def __init__(self, address: str | None) -> None:
        self.address = _checked(address or _address_from_environment())
        self._token = _find_token()
        answer = self._call("GET", "version", missing_ok=True, seconds=_FIRST_ANSWER_SECONDS)
        if not (answer.ok and "ray_version" in answer.text):
            raise SearchError(f"{self.address} is not a Ray dashboard: give {_EXAMPLE}")

    def upload(self, name: str, content: bytes) -> str:
        """Put an archive in the head's memory, and return its URI."""
        # Asking first also starts the ten minutes after which Ray drops what no job uses.
        if not self._call("GET", f"packages/gcs/{name}", missing_ok=True).ok:
            self._call("PUT", f"packages/gcs/{name}", data=content)
        return f"gcs://{name}"

    def submit(self, job: str, entrypoint: str, code_uri: str, command: str) -> None:
        request = {
            "submission_id": job,
            "entrypoint": entrypoint,
            "runtime_env": {"working_dir": code_uri},
            "metadata": {"cptree": command},
        }
        deadline = time.monotonic() + _ANSWER_SECONDS
        while True:
            try:
                self._call("POST", "jobs/", json=request)
                return
            except Unreachable as error:  # A head that has just started cannot yet run jobs.
                if "No available agent" not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(1)

    def state(self, job: str) -> JobState:
        answer = self._call("GET", _job(job), missing_ok=True)
        if not (job and answer.ok):
            raise InputError(f"the cluster at {self.address} has no job {job!r}: see --list")
        return JobState.of(answer.json())

    def jobs(self) -> list[JobState]:
        """Those that `cptree submit` made, the oldest first."""
        found = sorted(self._call("GET", "jobs/").json(), key=lambda job: job["start_time"] or 0)
        return [state for state in map(JobState.of, found) if state.command]

    def log(self, job: str) -> str:
        return str(self._call("GET", f"{_job(job)}/logs").json()["logs"])

    def stop(self, job: str) -> None:
        self._call("POST", f"{_job(job)}/stop")

    def _call(
        self,
        method: str,
        path: str,
        missing_ok: bool = False,
        seconds: float = _ANSWER_SECONDS,
        **content: Any,
    ) -> requests.Response:
        try:
            answer = requests.request(
                method,
                f"{self.address}/api/{path}",
                auth=self._sign,
                timeout=(_ANSWER_SECONDS if content else _CONNECT_SECONDS, seconds),
                **content,
            )
        except requests.RequestException as error:
            cause = found[0].lower() if (found := _CAUSES.search(str(error))) else "no HTTP there"
            raise Unreachable(
                f"no Ray dashboard answers at {self.address} ({cause}): give {_EXAMPLE}"
            ) from None
        if answer.ok or (missing_ok and answer.status_code == 404):
            return answer
        raise self._refusal(answer)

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
        kind = Unreachable if status >= 500 else SearchError
        return kind(f"{self.address} answered HTTP {status}: {redact(cause)[:200]}")


def _job(job: str) -> str:
    return f"jobs/{quote(job, safe='')}"


def _address_from_environment() -> str:
    for name in ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"):
        if os.environ.get(name, "").startswith("http"):
            return os.environ[name]
    raise InputError(f"--address is needed: {_EXAMPLE}")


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
