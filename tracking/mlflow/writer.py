"""The driver's handle on MLflow. It never blocks training, and never fails it."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from tracking.errors import StudyError
from tracking.mlflow.connection import check_uri
from tracking.mlflow.link import Backlog, Link
from tracking.mlflow.target import Target
from tracking.redaction import redact
from tracking.study.folder import Study
from tracking.study.records import Plan, TrialRecord

Notify = Callable[[str], None]

_BOOKMARK = "mlflow.json"
_PATIENCE = 180.0  # seconds without a sign of life
_LONGEST_PAUSE = 60.0  # seconds before a process that died is replaced
_LAST_ATTEMPTS = 4  # processes that may die while the copy is being completed


@dataclass(frozen=True)
class Bookmark:
    """Where the last launch sent its runs, and whether they all arrived."""

    uri: str | None = None  # without credentials; None for the study's own database
    experiment: str | None = None
    behind: bool = False
    examples: bool = False  # whether the user asked to send them there

    @classmethod
    def of(cls, study: Study) -> Bookmark:
        return study.load_json(_BOOKMARK, cls) or cls()

    def save(self, study: Study) -> None:
        with contextlib.suppress(StudyError):
            study.save_json(_BOOKMARK, asdict(self))


class MlflowWriter:
    """Copies a study to MLflow from a process of its own, beginning with what MLflow lacks.

    MLflow takes seconds of a core to start, so the process waits for the first trial. One that
    dies is replaced. Leaving waits for the copy to be complete, unless MLflow is down or an
    exception is passing through: the next command then catches up.
    """

    def __init__(
        self,
        study: Study,
        tracking_uri: str | None = None,
        experiment: str | None = None,
        *,
        notify: Notify = lambda line: None,
        examples: bool = False,
    ) -> None:
        """`notify` may run on any thread."""
        if tracking_uri:
            check_uri(tracking_uri)
            tracking_uri = Target(tracking_uri).uri_for(study)
        if tracking_uri == Target().uri_for(study):
            tracking_uri = None
        self._study, self._notify, self._examples = study, notify, examples
        self._target = Target(tracking_uri or None, experiment)
        self._state, self._cause, self._left = "starting", "", 0
        self._variables = dict(os.environ)  # before the launch changes them for Ray
        self._backlog = Backlog()
        self._wanted, self._answered, self._leaving = (threading.Event() for _ in range(3))
        self._checking = self._abandoned = False
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> MlflowWriter:
        self._earlier = Bookmark.of(self._study)
        self._mark(behind=True)
        self._keeper.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self._finish()
        finally:
            self._abandoned = True
            self._leaving.set()
            self._wanted.set()
            self._keeper.join()

    def start(self) -> None:
        """Without waiting for a trial, as where there is none to run."""
        self._wanted.set()

    def preflight(self) -> None:
        """Raise StudyError if MLflow refuses a real call. One that is only down gets a notice.

        With the study's own database this returns at once.
        """
        if self._target.uri is None:
            return
        self._checking = True
        self.start()
        self._answered.wait(_PATIENCE)
        self._checking = False
        if self._state == "refused":
            self._earlier.save(self._study)  # later commands must not follow a mistyped URI
            raise StudyError(f"MLflow at {self._where} refused a call: {self._cause}")

    def add_plan(self, plan: Plan) -> None:
        """It has been saved in the study."""
        self._backlog.plans()

    def add_page(self) -> None:
        """The study's report page has been saved."""
        self._backlog.plans()

    def add_running(self, record: TrialRecord) -> None:
        """A trial's history so far. `add_record` or `drop_running` ends it."""
        self._backlog.running(record)
        self.start()

    def add_record(self, record: TrialRecord) -> None:
        """It has been saved in the study."""
        self._backlog.ended(record.id, recorded=True)
        self.start()

    def drop_running(self, trial: str) -> None:
        """It ended with nothing to record, as after an error."""
        self._backlog.ended(trial, recorded=False)

    @property
    def _where(self) -> str:
        return redact(self._target.uri_for(self._study), self._target.uri)

    def _keep(self) -> None:
        """Keep a process going until the copy is complete, or is given up."""
        self._wanted.wait()
        attempts, pause = _LAST_ATTEMPTS, 0.5
        while attempts and not self._abandoned and self._state not in ("complete", "given up"):
            setup = [str(self._study.folder), asdict(self._target)]
            with contextlib.suppress(OSError):  # no process can be started just now
                self._follow(Link(setup, self._variables, self._backlog, self._hear))
            # Processes that die before they write anything must not keep a core busy.
            pause = 0.5 if self._state == "progress" else min(2 * pause, _LONGEST_PAUSE)
            self._state = "starting" if self._state == "progress" else self._state
            attempts -= self._leaving.wait(pause)

    def _follow(self, link: Link) -> None:
        try:
            while not self._leaving.wait(0.2):
                if link.ended(0.0):
                    return
            if not self._abandoned:
                link.close()
            while not self._abandoned and not link.ended(0.1):
                if time.monotonic() - link.heard_at > _PATIENCE:
                    self._state = "given up"
                    return
        finally:
            link.drop()

    def _hear(self, event: str, detail: Any) -> None:
        was_failing = self._state in ("down", "refused")
        if event == "progress":
            self._left = detail
        elif event in ("down", "refused"):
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
        self._answered.set()

    def _finish(self) -> None:
        self._leaving.set()
        self.start()
        self._keeper.join(10)
        while self._keeper.is_alive():
            if self._left:
                self._notify(f"Sending runs to MLflow, {self._left:,} or more to go.")
            self._keeper.join(10)
        if self._state == "complete":
            self._mark(behind=False)
        else:
            self._notify(f"MLflow at {self._where} lacks some runs: the next command sends them.")

    def _mark(self, behind: bool) -> None:
        uri = self._where if self._target.uri else None
        Bookmark(uri, self._target.experiment, behind, self._examples).save(self._study)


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
    with MlflowWriter(study, mark.uri, mark.experiment, notify=notify, examples=mark.examples):
        pass
