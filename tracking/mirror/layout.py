"""Which MLflow runs stand for a study. Pure: nothing here talks to MLflow.

Runs are flat, and the tag `kind` tells them apart: trial, final, summary, winner and study.
Metrics lose order and precision in places, so a run also carries what it was made from, whole.
"""

from __future__ import annotations

import base64
import json
import statistics
import textwrap
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracking import selection
from tracking.records import Config, Plan, TrialRecord, digest

STUDY_TAG = "cptree.study"
# The UI hides tags that begin with "mlflow.", and these are of no use to a reader.
KEY_TAG = "mlflow.cptree.key"
REVISION_TAG = "mlflow.cptree.revision"
LINEAGE_TAG = "mlflow.cptree.lineage"
STORED_TAG = "mlflow.cptree.stored"
_TAG_LENGTH = 4900  # older servers take 5,000 characters
_STATUS = {"finished": "FINISHED", "stopped": "KILLED"}


@dataclass(frozen=True, kw_only=True)
class Run:
    """What one MLflow run should hold."""

    key: str  # at most one run has it
    name: str
    status: str = "FINISHED"
    started_at: float
    ended_at: float
    params: Mapping[str, Any] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    curves: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # by epoch
    lineage: str = ""  # MLflow cannot take back a param or a curve: a new lineage is a new run
    stored: Any = None  # JSON

    @property
    def revision(self) -> str:
        return digest([self.name, self.status, self.tags, self.metrics, self.stored])


def trial_run(record: TrialRecord) -> Run:
    params = {**record.settings, **_params(record, record.config), "seed": record.seed}
    kind = "final" if record.final else "trial"
    tags = {"outcome": record.status, "trial_id": record.id, "device": record.device}
    tags |= {"host": record.host, "error": record.error[:_TAG_LENGTH]}
    return Run(
        key=f"trial/{record.id}",
        name=_name(record, record.config, f"{'final ' * record.final}seed {record.seed}"),
        status=_STATUS.get(record.status, "FAILED"),
        started_at=record.ended_at - record.seconds,
        ended_at=record.ended_at,
        params=params,
        tags={**_tags(kind, record), **{key: value for key, value in tags.items() if value}},
        metrics={
            "best_validation": record.validation,
            "best_epoch": record.best_epoch,
            "test": record.test,
            "seconds": record.seconds,
            **_parameters(record),
        },
        curves={"loss": [epoch.loss for epoch in record.history], "validation": record.curve},
        lineage=digest(params),
        stored=json.loads(json.dumps(record.to_json(), default=dict)),
    )


def summary_run(plan: Plan, group: selection.Group) -> Run:
    """One config over its seeds. It ends as FINISHED only if it has them all."""
    scores = _spread("validation", group.scores)
    status = "FINISHED" if group.whole else "KILLED"
    return _group_run("summary", group.config_id, plan, group, scores, status)


def winner_run(plan: Plan, search: selection.Group, finals: selection.Group) -> Run:
    tests = [run.test for run in finals.finished if run.test is not None]
    scores = {**_spread("validation", search.scores), **_spread("test", tests)}
    status = "FINISHED" if finals.whole else "KILLED"
    return _group_run("winner", digest(plan.key), plan, finals, scores, status)


def study_run(study_id: str, plans: Sequence[Plan], page: str) -> Run:
    """Holds the plans, and the report whose digest is `page`."""
    times = [plan.created_at for plan in plans]
    return Run(
        key=f"study/{study_id}",
        name="report",
        started_at=min(times),
        ended_at=max(times),
        tags={"kind": "study", "mlflow.cptree.page": page},
        stored=json.loads(json.dumps([plan.to_json() for plan in plans], default=dict)),
    )


def pack(stored: Any) -> dict[str, str]:
    """JSON as tags. The first says how many there are, since a shorter one leaves old ones."""
    text = base64.b64encode(zlib.compress(json.dumps(stored).encode())).decode()
    parts = [text[start : start + _TAG_LENGTH] for start in range(0, len(text), _TAG_LENGTH)]
    parts[0] = f"{len(parts)}:{parts[0]}"
    return {f"{STORED_TAG}.{index}": part for index, part in enumerate(parts)}


def unpack(tags: Mapping[str, str]) -> Any:
    count, first = tags[f"{STORED_TAG}.0"].split(":")
    text = first + "".join(tags[f"{STORED_TAG}.{index}"] for index in range(1, int(count)))
    try:
        return json.loads(zlib.decompress(base64.b64decode(text)))
    except zlib.error as error:
        raise ValueError(error) from error


def _group_run(
    kind: str,
    key: str,
    plan: Plan,
    group: selection.Group,
    scores: Mapping[str, float | None],
    status: str,
) -> Run:
    runs = group.finished
    params = {**runs[0].settings, **_params(plan, group.config)}
    # The curves end with the shortest seed's, so that every point is a mean of n.
    epochs = list(zip(*(run.history for run in runs), strict=False))
    curves = {
        name: [statistics.fmean(getattr(seed, name) for seed in epoch) for epoch in epochs]
        for name in ("loss", "validation")
    }
    return Run(
        key=f"{kind}/{key}",
        name=_name(plan, group.config, "winner" if kind == "winner" else ""),
        status=status,
        started_at=min(run.ended_at - run.seconds for run in runs),
        ended_at=max(run.ended_at for run in runs),
        params=params,
        tags={**_tags(kind, runs[0]), "dataset": plan.dataset},
        metrics={**scores, "n": len(runs), **_parameters(runs[0])},
        curves=curves,
        lineage=digest([params, [run.id for run in runs]]),
    )


def _spread(split: str, scores: Sequence[float]) -> dict[str, float | None]:
    mean = statistics.fmean(scores) if scores else None
    return {f"{split}_mean": mean, f"{split}_std": selection.deviation(scores)}


def _name(cell: Plan | TrialRecord, config: Config, suffix: str) -> str:
    axes = " ".join(f"{key}={_short(value)}" for key, value in sorted(config.items()))
    name = f"{cell.dataset} {cell.model} {axes}"
    return f"{textwrap.shorten(name, 220)} {suffix}".strip()


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _params(cell: Plan | TrialRecord, config: Config) -> dict[str, Any]:
    return {"dataset": cell.dataset, "model": cell.model, **config}


def _parameters(record: TrialRecord) -> dict[str, float]:
    return {f"{name}_parameters": count for name, count in record.parameters.items()}


def _tags(kind: str, record: TrialRecord) -> dict[str, str]:
    names = ("dataset", "model", "config_id", "data_hash", "code_version")
    return {"kind": kind, **{name: getattr(record, name) for name in names}}
