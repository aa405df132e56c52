"""One MLflow experiment, in which putting a run twice is the same as putting it once."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tracking.mlflow import layout
from tracking.mlflow.calls import Calls, Change
from tracking.mlflow.connection import all_runs
from tracking.mlflow.internals import Tables

if TYPE_CHECKING:
    from mlflow import MlflowClient

Attach = Callable[[str], None]
"""Logs a run's artifacts, given its id."""

_VALUES_OF_A_RUN = 40  # about so many params, tags and scores, beside its curves


@dataclass(slots=True)
class _Known:
    run_id: str
    name: str
    status: str
    lineage: str
    owner: str  # the study that last wrote it, since several may share an experiment
    revision: str = ""
    epochs: int = 0
    curve: str | None = None  # the name of those epochs; None in a run of format 1

    def can_become(self, run: layout.Run) -> bool:
        if self.lineage != run.lineage:
            return False
        if run.epochs < self.epochs:  # it went back to a checkpoint, and may catch up
            return run.status == "RUNNING"
        return self.curve in (None, run.beginning(self.epochs))


class Experiment:
    """A run is whole when it has its revision tag and its last status; both are written last.

    So a writer may die between any two calls, and the next one completes that same run.
    After an exception, make a new one: this one may know of writes that were undone.
    """

    def __init__(
        self, client: MlflowClient, experiment: str, owner: str, writes: Calls | Tables
    ) -> None:
        self._client, self._owner, self._writes = client, owner, writes
        self._queue: dict[str, tuple[layout.Run, Attach | None]] = {}
        self._queued_values = 0
        self.artifact_failure: Exception | None = None
        self._known: dict[str, _Known] = {}
        for run in sorted(all_runs(client, experiment), key=lambda r: r.info.status == "RUNNING"):
            self._learn(run)

    def keys(self, status: str) -> list[str]:
        """Of this study's runs that have this status."""
        self.flush()
        own = {key: known for key, known in self._known.items() if known.owner == self._owner}
        return [key for key, known in own.items() if known.status == status]

    def remove(self, key: str) -> None:
        self._delete(self._known.pop(key))

    def put(self, run: layout.Run, attach: Attach | None = None) -> None:
        """The run may wait for others, until `flush` at the latest."""
        self._queue[run.key] = run, attach
        self._queued_values += _VALUES_OF_A_RUN + sum(map(len, run.curves.values()))
        # The other kinds have large files, and a writer that must stop waits for all of a batch's.
        if self._queued_values > self._writes.room or run.tags["kind"] not in ("trial", "summary"):
            self.flush()

    def flush(self) -> None:
        queue, self._queue, self._queued_values = self._queue, {}, 0
        due = [(run, attach) for run, attach in queue.values() if self._make_way(run)]
        if not due:
            return
        with self._writes.together():  # artifacts need a run that MLflow's client can see
            attaching = [(self._find_or_create(run), attach) for run, attach in due if attach]
        lacking = {known.run_id for known, attach in attaching if not self._attach(known, attach)}
        with self._writes.together():
            for run, _ in due:
                known = self._find_or_create(run)
                # Without its revision, a run is put again by the next writer.
                self._fill(known, run, "" if known.run_id in lacking else run.revision)

    def _make_way(self, run: layout.Run) -> bool:
        """Remove what cannot become this run. Returns whether anything is left to write."""
        known = self._known.get(run.key)
        if known and not known.can_become(run):
            self.remove(run.key)
            return True
        return not known or (known.revision, known.status) != (run.revision, run.status)

    def _attach(self, known: _Known, attach: Attach) -> bool:
        try:
            attach(known.run_id)
        except Exception as error:  # a broken artifact store must not hold up the runs
            self.artifact_failure = error
            return False
        return True

    def _learn(self, run: Any) -> None:
        tags = run.data.tags
        if layout.KEY_TAG not in tags:
            return
        known = _Known(
            run.info.run_id,
            run.info.run_name,
            run.info.status,
            tags.get(layout.LINEAGE_TAG, ""),
            tags.get(layout.OWNER_TAG, self._owner),
            tags.get(layout.REVISION_TAG, ""),
            int(run.data.metrics.get("epochs", 0)),
            tags.get(layout.CURVE_TAG),
        )
        # A request that timed out here may still have created its run.
        if self._known.setdefault(tags[layout.KEY_TAG], known) is not known:
            self._delete(known)

    def _delete(self, known: _Known) -> None:
        if known.status == "RUNNING":
            self._client.set_terminated(known.run_id, "KILLED")
        self._client.delete_run(known.run_id)

    def _find_or_create(self, run: layout.Run) -> _Known:
        if run.key not in self._known:
            tags = {
                layout.KEY_TAG: run.key,
                layout.LINEAGE_TAG: run.lineage,
                layout.OWNER_TAG: self._owner,
            }
            run_id = self._writes.create(run.name, _milliseconds(run.started_at), tags)
            self._known[run.key] = _Known(run_id, run.name, "RUNNING", run.lineage, self._owner)
        return self._known[run.key]

    def _fill(self, known: _Known, run: layout.Run, revision: str) -> None:
        points = [
            (name, value, _epoch_time(run, step), step)
            for name, curve in run.curves.items()
            for step, value in enumerate(curve[known.epochs :], known.epochs + 1)
            if value is not None
        ]
        # Of several values the run table shows the one with the latest time.
        now, epochs = _milliseconds(time.time()), max(run.epochs, known.epochs)
        scalars = {**run.metrics, "epochs": epochs or None}
        points += [(key, value, now, 0) for key, value in scalars.items() if value is not None]
        tags = {**run.tags, layout.OWNER_TAG: self._owner}
        tags |= {} if run.stored is None else layout.pack(run.stored)
        if run.epochs == epochs:
            tags[layout.CURVE_TAG] = known.curve = run.beginning(epochs)
        change = Change(
            name=None if known.name == run.name else run.name,
            points=points,
            params=run.params,
            tags={**tags, layout.REVISION_TAG: revision},
            status=None if known.status == run.status == "RUNNING" else run.status,
            ended_at=None if run.status == "RUNNING" else _milliseconds(run.ended_at),
        )
        self._writes.change(known.run_id, change)
        known.name, known.status, known.revision = run.name, run.status, revision
        known.epochs, known.owner = epochs, self._owner


def _epoch_time(run: layout.Run, step: int) -> int:
    share = step / max(run.epochs, step)
    return _milliseconds(run.started_at + (run.ended_at - run.started_at) * share)


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
