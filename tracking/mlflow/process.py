"""The process behind `MlflowWriter`. It reads JSON lines and answers with JSON lines.

In a thread, MLflow's import and its Python-heavy writes would hold the driver's interpreter lock,
and a call to a dead server could not be abandoned.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, TextIO

from filelock import FileLock

from tracking.mlflow.connection import RARELY, cause, is_outage
from tracking.mlflow.copier import Copier
from tracking.mlflow.link import GRACE
from tracking.mlflow.target import Target
from tracking.study.folder import Study
from tracking.study.records import TrialRecord

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
# The seconds between updates of the running trials. Within them, updates take 5% of the time.
_LEAST_INTERVAL, _LONGEST_INTERVAL, _SHARE = 3.0, 10.0, 0.05


class _Service:
    def __init__(self, study: Study, target: Target, answers: TextIO) -> None:
        self._study, self._target, self._answers = study, target, answers
        self._copier = Copier(study, target)
        self._inbox: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._orphaned = self._closing = self._opened = False
        self._progress_due = 0.0

    def listen(self) -> None:
        with contextlib.suppress(ValueError):  # a driver that is killed leaves half a line
            for line in sys.stdin:
                self._inbox.put(json.loads(line))
        # The driver is gone or interrupted. `serve` now ends whatever is RUNNING, and returns.
        self._orphaned = True
        self._inbox.put({})
        time.sleep(GRACE if self._opened else 0.0)
        os._exit(0)

    def serve(self) -> None:
        pause = _FIRST_PAUSE
        # Where the study has been moved, the driver starts another process at its new place.
        while self._study.exists and not self._orphaned:
            self._receive()
            if self._attempt() and self._closing and self._study.exists and not self._orphaned:
                return self._answer("complete")
            if self._opened:
                pause = _FIRST_PAUSE
                self._receive(wait=0.0 if self._orphaned else _LEAST_INTERVAL)
            elif self._closing and self._study.exists:
                return self._answer("given up")
            else:
                self._rest(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        if self._opened and self._study.exists:
            list(self._copier.abandon())
        return None

    def _attempt(self) -> bool:
        try:
            if not self._opened:
                self._copier.probe()
                self._answer("ready")
                self._copier.open()
                self._opened = True
            if self._closing:
                self._write(self._copier.last_steps())
            else:
                self._write_progress()
                self._write(self._copier.records())
        except Exception as error:  # whatever MLflow raises, training goes on
            self._opened = False
            if self._study.exists:
                uri = self._target.uri_for(self._study)
                self._answer("down" if is_outage(error) else "refused", cause(error, uri))
        return self._opened

    def _write_progress(self) -> None:
        if (began := time.monotonic()) >= self._progress_due:
            self._write(self._copier.progress())
            now = time.monotonic()
            interval = max(_LEAST_INTERVAL, (now - began) / _SHARE)
            self._progress_due = now + min(interval, _LONGEST_INTERVAL)

    def _write(self, steps: Iterator[int]) -> None:
        for left in steps:
            self._answer("progress", left)
            if self._orphaned or not self._study.exists:
                return

    def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._study.exists and not self._closing and time.monotonic() < until:
            self._receive(wait=_FIRST_PAUSE)

    def _receive(self, wait: float = 0.0) -> None:
        with contextlib.suppress(queue.Empty):
            self._take(self._inbox.get(timeout=wait))
            while True:
                self._take(self._inbox.get_nowait())

    def _take(self, message: dict[str, Any]) -> None:
        if not message:
            return
        if message["plans"]:
            self._copier.note_plans()
        self._copier.note_records(message["records"])
        self._copier.note_running(message["running"], map(TrialRecord.from_json, message["new"]))
        self._closing = message["close"]

    def _answer(self, event: str, detail: object = "") -> None:
        with contextlib.suppress(OSError):
            print(json.dumps([event, detail]), file=self._answers, flush=True)


def main() -> None:
    gc.set_threshold(RARELY)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # MLflow prints to standard output
    # The URI may hold a password, so it comes through the pipe and not on the command line.
    folder, target = json.loads(sys.stdin.readline())
    study = Study(folder)
    service = _Service(study, Target(**target), answers)
    threading.Thread(target=service.listen, daemon=True).start()
    try:
        # The writer of a launch that was just killed may still be ending its runs.
        if study.exists:
            with FileLock(study.folder / "mlflow.lock"):
                service.serve()
    finally:
        os._exit(0)  # `listen` is blocked on standard input, and MLflow takes long to unload
