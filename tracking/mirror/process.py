"""The process behind `MlflowWriter`. It reads JSON lines and answers with JSON lines.

In a thread, MLflow's import and its Python-heavy writes would hold the driver's interpreter lock,
and a call to a dead server could not be abandoned.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, TextIO

from filelock import FileLock

from tracking.mirror.connection import cause, is_outage
from tracking.mirror.copier import Copier, Target
from tracking.records import Plan, TrialRecord
from tracking.study import Study

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


class _Service:
    def __init__(self, study: Study, target: Target, answers: TextIO) -> None:
        self._study, self._target, self._answers = study, target, answers
        self._inbox: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._orphaned = False
        self._closing = False
        self._opened = False

    def listen(self) -> None:
        with contextlib.suppress(ValueError):  # a driver that is killed leaves half a line
            for line in sys.stdin:
                self._inbox.put(json.loads(line))
        # The driver is gone or interrupted: complete the run in hand, so none stays RUNNING.
        self._orphaned = True
        self._writing.acquire(timeout=10)
        os._exit(0)

    def serve(self) -> None:
        self._copier = Copier(self._study, self._target)
        pause = _FIRST_PAUSE
        while True:
            self._receive()
            closing = self._closing
            if self._attempt(closing):
                pause = _FIRST_PAUSE
                if closing:
                    return self._answer("complete")
                self._receive(wait=0.0 if self._closing else 3600.0)
            elif closing:
                return None
            else:
                self._rest(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _attempt(self, closing: bool) -> bool:
        try:
            if not self._opened:
                self._copier.probe()
                self._answer("ready")
                self._copier.open()
                self._opened = True
            self._write(self._copier.last_steps() if closing else self._copier.steps())
        except Exception as error:  # whatever MLflow raises, training goes on
            self._opened = False
            uri = self._target.uri_for(self._study)
            self._answer("down" if is_outage(error) else "refused", cause(error, uri))
        return self._opened

    def _write(self, steps: Iterator[int]) -> None:
        while not self._orphaned:
            with self._writing:
                left = next(steps, None)
            if left is None:
                return
            self._answer("progress", left)
        threading.Event().wait()  # `listen` ends the process

    def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self._closing and (left := until - time.monotonic()) > 0:
            self._receive(wait=left)

    def _receive(self, wait: float = 0.0) -> None:
        with contextlib.suppress(queue.Empty):
            self._take(self._inbox.get(timeout=wait))
            while True:
                self._take(self._inbox.get_nowait())

    def _take(self, message: dict[str, Any]) -> None:
        match message:
            case {"record": record}:
                self._copier.add_record(TrialRecord.from_json(record))
            case {"plan": plan}:
                self._copier.add_plan(Plan.from_json(plan))
            case {"page": _}:
                self._copier.add_page()
            case {"close": _}:
                self._closing = True

    def _answer(self, event: str, detail: object = "") -> None:
        with contextlib.suppress(OSError):
            print(json.dumps([event, detail]), file=self._answers, flush=True)


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # MLflow prints to standard output
    # The URI may hold a password, so it comes through the pipe and not on the command line.
    folder, target = json.loads(sys.stdin.readline())
    study = Study(folder)
    service = _Service(study, Target(**target), answers)
    threading.Thread(target=service.listen, daemon=True).start()
    # The writer of a launch that was just killed may still be completing its last run.
    with FileLock(study.folder / "mlflow.lock"):
        service.serve()
    os._exit(0)  # `listen` is blocked on standard input, and MLflow takes long to unload
