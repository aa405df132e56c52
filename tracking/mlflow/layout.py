"""Which MLflow runs stand for a study. Pure: nothing here talks to MLflow.

Runs are flat, and the tag `kind` tells them apart: trial, final, summary, winner and study.
Metrics lose order and precision in places, so a run also carries what it was made from, whole.
"""

from __future__ import annotations

import base64
import json
import statistics
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracking.mlflow import names
from tracking.mlflow.internals import HIDDEN
from tracking.study import selection
from tracking.study.records import Plan, TrialRecord, Values, digest
from tracking.terminal import one_line
from tracking.wording import deviation

STUDY_TAG = "cptree.study"
KEY_TAG = f"{HIDDEN}cptree.key"
OWNER_TAG = f"{HIDDEN}cptree.owner"
REVISION_TAG = f"{HIDDEN}cptree.revision"
LINEAGE_TAG = f"{HIDDEN}cptree.lineage"
CURVE_TAG = f"{HIDDEN}cptree.curve"
STORED_TAG = f"{HIDDEN}cptree.data.stored"
CRASH, VIOLATES = "crash", "violates"
_TEXT_LENGTH = 4900  # older servers take 5,000 characters


@dataclass(frozen=True, kw_only=True)
class Run:
    """What one MLflow run should hold."""

    key: str  # at most one run has it
    name: str
    status: str = "FINISHED"
    started_at: float
    ended_at: float
    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    curves: Mapping[str, Sequence[float | None]] = field(default_factory=dict)  # by epoch
    lineage: str = ""  # MLflow cannot take back a param: a new lineage is a new run
    stored: Any = None  # JSON

    @property
    def revision(self) -> str:
        return digest([self.name, self.status, self.tags, self.metrics, self.stored])

    @property
    def epochs(self) -> int:
        return len(self.curves.get("validation", ()))

    def beginning(self, epochs: int) -> str:
        """Names the curve's first epochs. MLflow cannot take those back either."""
        return digest(self.curves.get("validation", [])[:epochs])


class RunBuilder:
    """The runs of trials and configs, which are named after the plans that they are part of."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        """Where several plans have a config, the first names its trials."""
        self._labels: dict[int, dict[str, str]] = {}  # by a plan's id(), once they are needed
        self._plans = {config: plan for plan in reversed(plans) for config in plan.configs}
        # A function's trial may stand for another config than the one that it was run with.
        renaming = (plan for plan in reversed(plans) if plan.trials)
        self._trials = {t: (p, c) for p in renaming for t, c in selection.trials(p).items()}
        self._axes = {key for plan in plans for config in plan.configs.values() for key in config}

    def trial(self, record: TrialRecord) -> Run:
        own = self._plans.get(record.config_id), record.config_id
        plan, config = self._trials.get(record.id, own)
        row = plan.row if plan else record.model
        label = self._label(plan, config) if plan else names.label(record.config)
        repeat = {"seed": record.seed} | ({} if record.fold is None else {"fold": record.fold})
        which = " ".join(f"{k} {n}" for k, n in repeat.items())
        params = _params(record, {**record.settings, **record.config}) | repeat
        tags = {"outcome": record.status, "trial_id": record.id, "device": record.device}
        tags |= {"host": record.host, "error": record.error, "attempt": str(record.attempt or "")}
        tags |= measure(plan) if plan else {}
        crashed = record.status == "crashed"
        logged = {names.metric(name): curve for name, curve in record.logged.items()}
        return Run(
            # A trial that crashed as it went on still has its earlier record, and that one's run.
            key=f"{CRASH}/{record.id}" if crashed else trial_key(record.id),
            name=names.run(label, f"final {which}" if record.final else which, row, record.dataset),
            status="FAILED" if record.failed else "FINISHED",  # The UI marks KILLED as a failure.
            started_at=record.ended_at - record.seconds,
            ended_at=record.ended_at,
            params=_texts(params),
            tags=_texts(
                _tags("final" if record.final else "trial", record, row)
                | {key: value for key, value in tags.items() if value}
            ),
            metrics={
                "best_validation": record.validation,
                "best_epoch": record.best_epoch,
                "test": record.test,
                "seconds": record.seconds,
                **_parameters(record),
            },
            curves={**logged, "loss": [e.loss for e in record.history], "validation": record.curve},
            lineage=digest(params),
            stored=None if crashed else _plain(record.to_json()),
        )

    def running(self, record: TrialRecord) -> Run:
        """Stores no record, so that no report counts it."""
        run = self.trial(record)
        return replace(run, status="RUNNING", tags={**run.tags, "outcome": "running"}, stored=None)

    def summary(self, plan: Plan, group: selection.Group) -> Run:
        """One config of one row, over its seeds."""
        key = group.config_id if plan.row == plan.model else f"{group.config_id}/{digest(plan.key)}"
        # A setting that only other rows search would put this one in their charts.
        settings = {k: v for k, v in group.finished[0].settings.items() if k not in self._axes}
        run = self._group(
            "summary", key, plan, group, settings, _spread("validation", group.scores)
        )
        outcome = "finished" if group.whole else "partial"
        tags = {"outcome": outcome if group.complies(plan.requirements) else VIOLATES}
        status = run.status if any(record.failed for record in group.records) else "FINISHED"
        return replace(run, status=status, tags={**run.tags, **tags})

    def winner(self, plan: Plan, search: selection.Group, finals: selection.Group) -> Run:
        tests = [run.test for run in finals.finished if run.test is not None]
        scores = {**_spread("validation", search.scores), **_spread("test", tests)}
        settings = finals.finished[0].settings
        return self._group("winner", digest(plan.key), plan, finals, settings, scores)

    def _group(
        self,
        kind: str,
        key: str,
        plan: Plan,
        group: selection.Group,
        settings: Values,
        scores: Mapping[str, float | None],
    ) -> Run:
        runs, label = group.finished, self._label(plan, group.config_id)
        params = _params(plan, {**settings, **plan.held, **group.config})
        # The curves end with the shortest seed's, so that every point is a mean of n.
        epochs = list(zip(*(run.history for run in runs), strict=False))
        curves = {
            name: [_mean([getattr(seed, name) for seed in epoch]) for epoch in epochs]
            for name in ("loss", "validation")
        }
        values = {
            f"{names.metric(k)}_mean": _mean(v)
            for k, v in group.values.items()
            if k in runs[0].logged
        }
        return Run(
            key=f"{kind}/{key}",
            name=names.run(label, "winner" if kind == "winner" else "", plan.row, plan.dataset),
            status="FINISHED" if group.whole else "KILLED",
            started_at=min(run.ended_at - run.seconds for run in runs),
            ended_at=max(run.ended_at for run in runs),
            params=_texts({**params, "row": plan.row}),
            tags=_texts(
                {**_tags(kind, runs[0], plan.row), "dataset": plan.dataset, **measure(plan)}
            ),
            metrics={**values, **scores, "n": len(runs), **_parameters(runs[0])},
            curves=curves,
            lineage=digest([params, [run.id for run in runs]]),
        )

    def _label(self, plan: Plan, config: str) -> str:
        if id(plan) not in self._labels:
            self._labels[id(plan)] = names.labels(plan)
        return self._labels[id(plan)][config]


def measure(plan: Plan) -> dict[str, str]:
    """The tags that say what its scores are. They are safe within a search filter."""
    return {
        "metric": names.allowed(plan.metric),
        "direction": "minimize" if plan.minimize else "maximize",
    }


def as_text(value: object) -> str:
    """As a param or a tag can hold it."""
    return one_line(str(value)[:_TEXT_LENGTH])


def trial_key(trial: str) -> str:
    return f"trial/{trial}"


def study_run(study_id: str, plans: Sequence[Plan], page: str) -> Run:
    """Holds the plans, each after those that it replaced, and the report whose digest is `page`."""
    times = [plan.created_at for plan in plans]
    return Run(
        key=f"study/{study_id}",
        name="report",
        started_at=min(times),
        ended_at=max(times),
        tags={"kind": "study", f"{HIDDEN}cptree.page": page},
        stored=_plain([plan.to_json() for plan in plans]),
    )


def pack(stored: Any) -> dict[str, str]:
    """JSON as tags. The first says how many there are, since a shorter one leaves old ones."""
    text = base64.b64encode(zlib.compress(json.dumps(stored).encode())).decode()
    parts = [text[start : start + _TEXT_LENGTH] for start in range(0, len(text), _TEXT_LENGTH)]
    parts[0] = f"{len(parts)}:{parts[0]}"
    return {f"{STORED_TAG}.{index}": part for index, part in enumerate(parts)}


def unpack(tags: Mapping[str, str]) -> Any:
    count, first = tags[f"{STORED_TAG}.0"].split(":")
    text = first + "".join(tags[f"{STORED_TAG}.{index}"] for index in range(1, int(count)))
    try:
        return json.loads(zlib.decompress(base64.b64decode(text)))
    except zlib.error as error:
        raise ValueError(error) from error


def _mean(values: Sequence[Any]) -> float | None:
    return statistics.fmean(values) if values and None not in values else None


def _spread(split: str, scores: Sequence[float]) -> dict[str, float | None]:
    return {f"{split}_mean": _mean(scores), f"{split}_std": deviation(scores)}


def _params(source: Plan | TrialRecord, values: Values) -> dict[str, Any]:
    own = {"dataset": source.dataset, "model": source.model}
    return own | {names.param(key): value for key, value in values.items()}


def _parameters(record: TrialRecord) -> dict[str, float]:
    return {f"{name}_parameters": count for name, count in record.parameters.items()}


def _tags(kind: str, record: TrialRecord, row: str) -> dict[str, str]:
    copied = ("dataset", "model", "config_id", "data_hash", "code_version")
    return {"kind": kind, "row": row, **{name: getattr(record, name) for name in copied}}


def _texts(values: Values) -> dict[str, str]:
    return {key: as_text(value) for key, value in values.items()}


def _plain(data: Any) -> Any:
    return json.loads(json.dumps(data, default=dict))
