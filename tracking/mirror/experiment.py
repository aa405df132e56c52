"""One MLflow experiment, in which putting a run twice is the same as putting it once."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tracking.errors import StudyError
from tracking.mirror import layout

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PAGE = 1000


def all_pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """MLflow's searches stop after one page without a word."""
    token = None
    while True:
        page = search(*arguments, max_results=_PAGE, page_token=token, **options)
        yield from page
        if not (token := page.token):
            return


def all_runs(client: MlflowClient, experiment: str, where: str = "") -> list[Any]:
    with _collecting_rarely():
        runs = all_pages(client.search_runs, [experiment], where)
        # A run created meanwhile shifts the pages and shows a run twice, which is not a double.
        return list({run.info.run_id: run for run in runs}.values())


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Python's garbage collector otherwise takes over half the time of listing many runs."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def studies(client: MlflowClient) -> list[Any]:
    """The experiments that hold a study, the newest first."""
    found = [e for e in all_pages(client.search_experiments) if layout.STUDY_TAG in e.tags]
    return sorted(found, key=lambda experiment: -(experiment.creation_time or 0))


def find_or_create(
    client: MlflowClient, study_id: str, name: str | None, default: str, artifacts: str | None
) -> str:
    """The experiment's id. Without a `name`, a study never lands in another study's."""
    if name is None:
        own = [e for e in studies(client) if e.tags[layout.STUDY_TAG] == study_id]
        if own:
            return str(own[0].experiment_id)
        name = _free_name(client, default, study_id)
    found = client.get_experiment_by_name(name)
    if found is None:
        tags = {layout.STUDY_TAG: study_id, "mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(name, artifacts, tags)
    if found.lifecycle_stage != "active":
        raise StudyError(
            f"the experiment {name!r} was deleted and keeps its name: restore it, "
            "or choose another --study"
        )
    return str(found.experiment_id)


def _free_name(client: MlflowClient, default: str, study_id: str) -> str:
    names = [default, *(f"{default}-{study_id[:length]}" for length in range(6, 32))]
    return next(name for name in names if client.get_experiment_by_name(name) is None)


@dataclass(slots=True)
class _Known:
    run_id: str
    status: str
    lineage: str
    revision: str = ""
    epochs: int = 0


class Experiment:
    """A run is whole when it has its revision tag and its last status; both are written last.

    So a writer may die between any two calls, and the next one completes that same run.
    """

    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self._client = client
        self._id = experiment
        self.artifact_failure: Exception | None = None
        self._known: dict[str, _Known] = {}
        for run in sorted(all_runs(client, experiment), key=lambda r: r.info.status == "RUNNING"):
            self._learn(run)

    def unfinished(self) -> list[str]:
        """Asked again, since another study's writer may have completed its run meanwhile."""
        return [
            key
            for key, known in self._known.items()
            if known.status == "RUNNING"
            and self._client.get_run(known.run_id).info.status == "RUNNING"
        ]

    def remove(self, key: str) -> None:
        self._delete(self._known[key])
        del self._known[key]

    def put(self, run: layout.Run, attach: Callable[[str], None] | None = None) -> None:
        """`attach` logs the artifacts, given the run's id."""
        known, revision = self._known.get(run.key), run.revision
        if known and known.lineage != run.lineage:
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
        self._fill(known, run, revision)
        self._client.set_terminated(known.run_id, run.status, _milliseconds(run.ended_at))
        known.status, known.revision = run.status, revision

    def _learn(self, run: Any) -> None:
        tags = run.data.tags
        if layout.KEY_TAG not in tags:
            return
        known = _Known(
            run.info.run_id,
            run.info.status,
            tags.get(layout.LINEAGE_TAG, ""),
            tags.get(layout.REVISION_TAG, ""),
            int(run.data.metrics.get("epochs", 0)),
        )
        # A request that timed out here may still have created its run.
        if self._known.setdefault(tags[layout.KEY_TAG], known) is not known:
            self._delete(known)

    def _delete(self, known: _Known) -> None:
        if known.status == "RUNNING":
            self._client.set_terminated(known.run_id, "KILLED")
        self._client.delete_run(known.run_id)

    def _create(self, run: layout.Run) -> _Known:
        tags = {layout.KEY_TAG: run.key, layout.LINEAGE_TAG: run.lineage}
        created = self._client.create_run(self._id, _milliseconds(run.started_at), tags, run.name)
        self._known[run.key] = _Known(created.info.run_id, "RUNNING", run.lineage)
        return self._known[run.key]

    def _fill(self, known: _Known, run: layout.Run, revision: str) -> None:
        from mlflow.entities import Metric, Param, RunTag

        epochs = max(map(len, run.curves.values()), default=0)
        points = [
            Metric(name, value, _epoch_time(run, step, epochs), step)
            for name, curve in run.curves.items()
            for step, value in enumerate(curve[known.epochs :], known.epochs + 1)
        ]
        # Of several values the run table shows the one with the latest time.
        now = _milliseconds(time.time())
        scalars = {**run.metrics, "epochs": epochs or None}
        points += [Metric(k, value, now, 0) for k, value in scalars.items() if value is not None]
        stored = {} if run.stored is None else layout.pack(run.stored)
        tags = [RunTag(*tag) for tag in {**run.tags, **stored}.items()]
        params = [Param(key, str(value)) for key, value in run.params.items()]
        mark = RunTag(layout.REVISION_TAG, revision)
        if len(points) < 800 and len(tags) < 90:  # one request, which stores its tags last
            self._client.log_batch(known.run_id, points, params, [*tags, mark])
        else:
            self._client.log_batch(known.run_id, points, params, tags)
            self._client.log_batch(known.run_id, tags=[mark])
        known.epochs = epochs


def _epoch_time(run: layout.Run, step: int, epochs: int) -> int:
    return _milliseconds(run.started_at + (run.ended_at - run.started_at) * step / epochs)


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
