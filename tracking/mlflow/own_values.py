"""Adding what a trial's own code logged to its run. Doing so twice is the same as doing it once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from tracking.mlflow import layout, names
from tracking.study.own_log import OwnLog
from tracking.study.records import TrialRecord

if TYPE_CHECKING:
    from mlflow import MlflowClient


def add(client: MlflowClient, run_id: str, log: OwnLog, record: TrialRecord) -> None:
    """A trial that starts again logs its beginning again, and MLflow can take back nothing."""
    from mlflow.entities import Metric, Param, RunTag

    ours, held = layout.RunBuilder([]).trial(record), client.get_run(run_id).data
    params, tags, points = [], [], []
    for key, text in log.params.items():
        name = _free_name(key, ours.params, names.param)
        if text != ours.params.get(key) and name not in held.params:
            params.append(Param(name, layout.as_text(text)))
    for key, text in log.tags.items():
        tags.append(RunTag(_free_name(key, ours.tags, names.param), layout.as_text(text)))
    for key, history in log.metrics.items():
        name = _free_name(key, {*ours.metrics, *ours.curves, "epochs"}, names.metric)
        sent = client.get_metric_history(run_id, name) if name in held.metrics else ()
        steps = Counter(point.step for point in sent)
        for value, time, step in history:
            steps[step] -= 1
            if steps[step] < 0:
                points.append(Metric(name, value, time, step))
    client.log_batch(run_id, points, params, tags, synchronous=True)


def _free_name(key: str, ours: Collection[str], allowed: Callable[[str], str]) -> str:
    return allowed(f"own.{key}" if key in ours or allowed(key) in ours else key)
