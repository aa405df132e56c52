"""Writing runs through MLflow's client, which serves for any server and any database."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlflow import MlflowClient


@dataclass(frozen=True, kw_only=True)
class Change:
    """What to add to a run. Times are in milliseconds."""

    name: str | None  # None: the one that it has
    points: Sequence[tuple[str, float, int, int]]  # metric, value, time and step
    params: Mapping[str, str]
    tags: Mapping[str, str]  # the last is stored last
    status: str | None  # stored after all else. None: it is RUNNING, and stays so
    ended_at: int | None  # None while it runs


class Calls:
    room = 0  # for values that wait to be written together: each run takes its own calls anyway

    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self._client, self._experiment = client, experiment

    def together(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def create(self, name: str, started_at: int, tags: Mapping[str, str]) -> str:
        return str(self._client.create_run(self._experiment, started_at, tags, name).info.run_id)

    def change(self, run_id: str, change: Change) -> None:
        from mlflow.entities import Metric, Param, RunTag

        if change.name is not None:
            self._client.update_run(run_id, name=change.name)
        points = [Metric(*point) for point in change.points]
        params = [Param(*param) for param in change.params.items()]
        *tags, last = (RunTag(*tag) for tag in change.tags.items())
        if len(points) < 800 and max(len(params), len(tags)) < 90:  # one request, tags stored last
            self._client.log_batch(run_id, points, params, [*tags, last])
        else:
            self._client.log_batch(run_id, points, params, tags)
            self._client.log_batch(run_id, tags=[last])
        if change.ended_at is not None:
            self._client.set_terminated(run_id, change.status, change.ended_at)
        elif change.status:
            self._client.update_run(run_id, change.status)
