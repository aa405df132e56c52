"""The driver's handle on MLflow. It never blocks training, and never fails it."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tracking.errors import StudyError
from tracking.mirror.connection import check_uri
from tracking.mirror.copier import MODEL_LOADER, Target
from tracking.records import Plan, TrialRecord
from tracking.redaction import redact
from tracking.study import Study

Notify = Callable[[str], None]

# Our own package goes first on the path: the user's folder may hold a `tracking.py`.
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import tracking; del sys.path[0]; "
    "from tracking.mirror.process import main; main()"
)
_PATIENCE = 180.0  # seconds without a sign of life


@dataclass(frozen=True)
class Bookmark:
    """Where the last launch sent its runs, and whether they all arrived."""

    uri: str | None = None  # without credentials; None for the study's own database
    experiment: str | None = None
    behind: bool = False

    @classmethod
    def of(cls, study: Study) -> Bookmark:
        return study.load_json("mlflow.json", cls) or cls()

    def save(self, study: Study) -> None:
        with contextlib.suppress(StudyError):
            study.save_json("mlflow.json", asdict(self))


class MlflowWriter:
    """Copies a study to MLflow from a process of its own, beginning with what MLflow lacks.

        with study.writing(), MlflowWriter(study, uri, name, notify=say) as writer:
            writer.preflight()
            study.save_plan(plan); writer.add_plan(plan)
            study.save_record(record); writer.add_record(record)
            report = closing_report(study, writer)

    Enter it early, since MLflow takes seconds to start. Leaving waits for the copy to be complete,
    unless MLflow is down or an exception is passing through: the next command then catches up.
    """

    def __init__(
        self,
        study: Study,
        tracking_uri: str | None = None,
        experiment: str | None = None,
        *,
        model_loader: str = MODEL_LOADER,
        notify: Notify = lambda line: None,
    ) -> None:
        """`model_loader` names the pyfunc module of a winner. `notify` may run on any thread."""
        if tracking_uri:
            check_uri(tracking_uri)
            tracking_uri = Target(tracking_uri).uri_for(study)
        if tracking_uri == Target().uri_for(study):
            tracking_uri = None
        self._study, self._notify = study, notify
        self._target = Target(tracking_uri or None, experiment, model_loader)
        self._where = redact(self._target.uri_for(study), tracking_uri)
        self._state, self._cause, self._left = "starting", "", 0
        self._running: dict[str, TrialRecord] = {}
        self._checking = self._target.uri is not None

    @property
    def complete(self) -> bool:
        return self._state == "complete"

    def __enter__(self) -> MlflowWriter:
        self._earlier = Bookmark.of(self._study)
        self._mark(behind=True)
        self._start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._checking = False
        try:
            if failure is None:
                self._finish()
        finally:
            self._stop()

    def preflight(self) -> None:
        """Raise StudyError if MLflow refuses a real call. One that is only down gets a notice.

        With the study's own database this returns at once.
        """
        if self._target.uri is None:
            return
        self._answered.wait(_PATIENCE)
        self._checking = False
        if self._state == "refused":
            self._earlier.save(self._study)  # later commands must not follow a mistyped URI
            raise StudyError(f"MLflow at {self._where} refused a call: {self._cause}")

    def add_plan(self, plan: Plan) -> None:
        self._send({"plan": plan.to_json()})

    def add_record(self, record: TrialRecord) -> None:
        self._running.pop(record.id, None)
        self._send({"record": record.to_json()})

    def add_running(self, record: TrialRecord) -> None:
        """A trial's history so far. `add_record` or `drop_running` ends it."""
        self._running[record.id] = record

    def drop_running(self, trial: str) -> None:
        """It ended with nothing to record, as after an error."""
        self._running.pop(trial, None)

    def add_page(self) -> None:
        """Log the study's report page, which has just been written."""
        self._send({"page": True})

    def _start(self) -> None:
        self._outbox: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._answered = threading.Event()
        self._heard_at = time.monotonic()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(__file__).resolve().parents[1])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C must not cut a run in half
        )
        self._send([str(self._study.folder), asdict(self._target)])
        threading.Thread(target=_feed, args=(self._process, self._outbox), daemon=True).start()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _send(self, message: Any) -> None:
        if self._process.poll() is None:
            self._outbox.put(json.dumps(message, default=dict))

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as answers:
            for line in answers:
                self._heard_at = time.monotonic()
                self._hear(*json.loads(line))
                self._answered.set()
        self._answered.set()

    def _hear(self, event: str, detail: Any) -> None:
        was_failing = self._state in ("down", "refused")
        if event == "progress":
            self._left = detail
        elif event != "complete" and event != "ready":
            self._cause = detail
            if not was_failing and not (self._checking and event == "refused"):
                self._notify(
                    f"MLflow at {self._where} is unavailable ({detail}); no trial is lost."
                )
        # A server may answer the first call and fail the next, so only a write counts as back.
        if was_failing and event == "progress":
            self._notify("MLflow is back and is catching up.")
        if not (was_failing and event == "ready"):
            self._state = event

    def _finish(self) -> None:
        self._close()
        if self._process.poll() and not self.complete:  # it was killed; a new one catches up
            self._stop()
            self._start()
            self._close()
        if self.complete:
            self._mark(behind=False)
        else:
            self._notify(f"MLflow at {self._where} lacks some runs: the next command sends them.")

    def _close(self) -> None:
        self._send({"close": True})
        self._heard_at = told_at = time.monotonic()
        while self._listener.is_alive() and time.monotonic() - self._heard_at < _PATIENCE:
            self._listener.join(0.5)
            if self._left > 50 and time.monotonic() - told_at > 10:
                self._notify(f"Sending runs to MLflow, {self._left:,} or more to go.")
                told_at = time.monotonic()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)

    def _stop(self) -> None:
        self._outbox.put(None)
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _mark(self, behind: bool) -> None:
        uri = self._where if self._target.uri else None
        Bookmark(uri, self._target.experiment, behind).save(self._study)


def catch_up(study: Study, notify: Notify, rebuild: bool = False) -> None:
    """Send what an interrupted launch, or one whose MLflow was down, left unsent.

    With `rebuild`, also make the study's own database again if it is gone.
    """
    mark = Bookmark.of(study)
    gone = rebuild and mark.uri is None and not (study.folder / "mlflow.db").exists()
    if not (mark.behind or gone) or study.running_launch() or not os.access(study.folder, os.W_OK):
        return
    if mark.uri and "***" in mark.uri:
        notify(f"MLflow at {mark.uri} lacks some runs: run the launch again to send them.")
        return
    notify("Sending MLflow the runs that it lacks.")
    with MlflowWriter(study, mark.uri, mark.experiment, notify=notify):
        pass


def _feed(process: subprocess.Popen[str], outbox: queue.SimpleQueue[str | None]) -> None:
    assert process.stdin
    with contextlib.suppress(OSError), process.stdin as pipe:
        for line in iter(outbox.get, None):
            print(line, file=pipe, flush=True)
