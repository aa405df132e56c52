"""One MLflow experiment, in which putting a run twice is the same as putting it once."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tracking.mirror import layout
from tracking.mirror.connection import all_runs

if TYPE_CHECKING:
    from mlflow import MlflowClient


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
    """

    def __init__(self, client: MlflowClient, experiment: str, owner: str) -> None:
        self._client, self._id, self._owner = client, experiment, owner
        self.artifact_failure: Exception | None = None
        self._known: dict[str, _Known] = {}
        for run in sorted(all_runs(client, experiment), key=lambda r: r.info.status == "RUNNING"):
            self._learn(run)

    def running(self) -> list[str]:
        """The keys of the runs that this study has left RUNNING."""
        return [
            key
            for key, known in self._known.items()
            if known.status == "RUNNING" and known.owner == self._owner
        ]

    def remove(self, key: str) -> None:
        self._delete(self._known[key])
        del self._known[key]

    def put(self, run: layout.Run, attach: Callable[[str], None] | None = None) -> None:
        """`attach` logs the artifacts, given the run's id."""
        known, revision = self._known.get(run.key), run.revision
        if known and not known.can_become(run):
            self.remove(run.key)
            known = None
        if known and (known.revision, known.status) == (revision, run.status):
            return
        known = known or self._create(run)
        try:
            if attach:
                attach(known.run_id)
        except Exception as error:
            # A broken artifact store must not hold up the runs. Without its revision, this one
            # is put again by the next writer.
            self.artifact_failure, revision = error, ""
        if known.name != run.name:
            self._client.update_run(known.run_id, name=run.name)
        self._fill(known, run, revision)
        if run.status != "RUNNING":
            self._client.set_terminated(known.run_id, run.status, _milliseconds(run.ended_at))
        elif known.status != "RUNNING":
            self._client.update_run(known.run_id, "RUNNING")
        known.name, known.status, known.revision = run.name, run.status, revision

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

    def _create(self, run: layout.Run) -> _Known:
        tags = {
            layout.KEY_TAG: run.key,
            layout.LINEAGE_TAG: run.lineage,
            layout.OWNER_TAG: self._owner,
        }
        created = self._client.create_run(self._id, _milliseconds(run.started_at), tags, run.name)
        known = _Known(created.info.run_id, run.name, "RUNNING", run.lineage, self._owner)
        self._known[run.key] = known
        return known

    def _fill(self, known: _Known, run: layout.Run, revision: str) -> None:
        from mlflow.entities import Metric, Param, RunTag

        points = [
            Metric(name, value, _epoch_time(run, step), step)
            for name, curve in run.curves.items()
            for step, value in enumerate(curve[known.epochs :], known.epochs + 1)
            if value is not None
        ]
        # Of several values the run table shows the one with the latest time.
        now, epochs = _milliseconds(time.time()), max(run.epochs, known.epochs)
        scalars = {**run.metrics, "epochs": epochs or None}
        points += [Metric(k, value, now, 0) for k, value in scalars.items() if value is not None]
        tags = {**run.tags, layout.OWNER_TAG: self._owner}
        tags |= {} if run.stored is None else layout.pack(run.stored)
        if run.epochs == epochs:
            tags[layout.CURVE_TAG] = known.curve = run.beginning(epochs)
        params = [Param(*param) for param in run.params.items()]
        *listed, mark = (RunTag(*tag) for tag in {**tags, layout.REVISION_TAG: revision}.items())
        if len(points) < 800 and max(len(params), len(tags)) < 90:  # one request, tags stored last
            self._client.log_batch(known.run_id, points, params, [*listed, mark])
        else:
            self._client.log_batch(known.run_id, points, params, listed)
            self._client.log_batch(known.run_id, tags=[mark])
        known.epochs, known.owner = epochs, self._owner


def _epoch_time(run: layout.Run, step: int) -> int:
    share = step / max(run.epochs, step)
    return _milliseconds(run.started_at + (run.ended_at - run.started_at) * share)


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
