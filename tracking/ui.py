"""MLflow's own server on a study's database, on loopback, and the view that it opens with."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from urllib.parse import urlencode

from tracking.errors import StudyError
from tracking.mirror import view
from tracking.mirror.connection import OFFLINE, cause, connect
from tracking.mirror.experiment import studies
from tracking.mirror.layout import STUDY_TAG
from tracking.redaction import redact

HOST = "127.0.0.1"
_START_SECONDS = 120


def free_port(wanted: int | None) -> int:
    """MLflow's usual port if none is wanted, or else any that is free."""
    for port in (5000, 0) if wanted is None else (wanted,):
        with contextlib.suppress(OSError), socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    raise StudyError(f"port {wanted} is taken or not allowed: choose another --port")


@contextlib.contextmanager
def serving(uri: str, port: int) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    # In an empty folder the server finds no module of the user's, and leaves no files of its own.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        server = subprocess.Popen(
            [*command, "--workers", "1"],
            env={**os.environ, **OFFLINE, **settings},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            if not _came_up(server, port):
                log.seek(0)
                lines = log.read().decode(errors="replace").strip().splitlines() or ["no answer"]
                raise StudyError(f"the MLflow UI did not start: {redact(lines[-1], uri)}", 1)
            yield server
        finally:
            server.terminate()  # it passes the signal on to its worker
            server.wait()


def summary_view(uri: str, name: str | None, study_id: str | None) -> str:
    """The path of the study's summary runs, best first, or of the start page if it is unclear."""
    try:
        found = studies(connect(uri))
    except Exception as error:
        raise StudyError(f"cannot read MLflow at {redact(uri)}: {cause(error, uri)}", 1) from None
    named = [study for study in found if study.name == name]
    if name and not named:
        names = ", ".join(sorted(study.name for study in found)) or "none"
        raise StudyError(f"MLflow holds no study named {name!r}; it has: {names}")
    own = [study for study in found if study.tags[STUDY_TAG] == study_id]
    chosen = named or own or found * (len(found) == 1)
    if not chosen:
        return "/"
    query = {"workflowType": "machine_learning"}
    if view.TAG in chosen[0].tags:
        query["viewStateShareKey"] = view.KEY
    return f"/#/experiments/{chosen[0].experiment_id}/runs?{urlencode(query)}"


def _came_up(server: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return True
        time.sleep(0.1)
    return False
