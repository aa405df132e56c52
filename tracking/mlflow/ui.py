"""MLflow's own server on a study's database, on loopback, and the page that it opens with."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from tracking.errors import StudyError
from tracking.mlflow import internals, view
from tracking.mlflow.connection import OFFLINE, cause, connect
from tracking.mlflow.layout import STUDY_TAG
from tracking.mlflow.target import named, studies
from tracking.redaction import redact
from tracking.study.folder import Study

HOST = "127.0.0.1"
_START_SECONDS = 120


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    uri: str
    port: int
    log: IO[bytes]

    def address(self) -> str:
        """Waits until it answers."""
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            if _answers(self.port):
                return f"http://{HOST}:{self.port}"
            time.sleep(0.1)
        self.log.seek(0)
        lines = self.log.read().decode(errors="replace").strip().splitlines() or ["no answer"]
        raise StudyError(f"the MLflow UI did not start: {redact(lines[-1], self.uri)}", 1)


def free_port(wanted: int | None, usual: int = 5000) -> int:
    """MLflow's usual port if none is wanted, or else any that is free."""
    for port in (usual, 0) if wanted is None else (wanted,):
        # macOS lets us bind a port of 127.0.0.1 that AirPlay holds for all addresses.
        if not (port and _answers(port)):
            with contextlib.suppress(OSError), socket.create_server((HOST, port)) as listener:
                return int(listener.getsockname()[1])
    raise StudyError(f"port {wanted} is taken or not allowed: choose another --port")


@contextlib.contextmanager
def serving(uri: str, port: int) -> Iterator[Server]:
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    # In an empty folder the server finds no module of the user's, and leaves no files of its own.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*command, "--workers", "1"],
            env={**os.environ, **OFFLINE, **settings},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            yield Server(process, uri, port, log)
        finally:
            process.terminate()  # it passes the signal on to its worker
            process.wait()


def first_page(uri: str, name: str | None, study: Study | None) -> str:
    """The path of the study's best configs or, while a launch runs, of its latest trials."""
    try:
        found = studies(connect(uri))
    except Exception as error:
        raise StudyError(f"cannot read MLflow at {redact(uri)}: {cause(error, uri)}", 1) from None
    own = [experiment for experiment in found if study and experiment.tags[STUDY_TAG] == study.id]
    chosen = [named(found, uri, name)] if name else own
    if not chosen and len(found) != 1:
        return "/"
    running = study and study.running_launch()
    return internals.runs_page((chosen or found)[0], view.TRIALS if running else view.CONFIGS)


def _answers(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False
