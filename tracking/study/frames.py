"""A study's trials as a table, for one's own analysis."""

from __future__ import annotations

import math
from typing import Any

import pandas

from tracking.study import selection
from tracking.study.records import Plan, Snapshot, TrialRecord, Values
from tracking.study.standing import Standing

_BEFORE = ("task", "model", "row")
_AFTER = (
    *("seed", "fold", "final", "status", "validation", "test", "epochs", "best_epoch", "seconds"),
    *("parameters", "current", "error", "id"),
)


def trials(snapshot: Snapshot) -> pandas.DataFrame:
    """A line for each trial, in the order they ended.

    Its axes stand between `row` and `seed`, and the values that it reported come last.
    """
    shown = Standing.of(snapshot).shown
    # Where several plans name a config, the last one here gives its row.
    plans = [*snapshot.replaced, *snapshot.plans, *shown]
    owners = {config: plan for plan in plans for config in plan.configs}
    owners |= {trial: plan for plan in plans for trial in plan.trials.values()}
    current = {trial for plan in shown for trial in selection.trials(plan)}
    current |= {config for plan in shown if plan.standard_protocol for config in plan.configs}
    crashes = {record.id: (record, plan) for plan in snapshot.plans for record in plan.crashes}
    owners |= {id_: plan for id_, (_, plan) in crashes.items()}
    current |= crashes.keys()
    latest = {**snapshot.records, **{id_: record for id_, (record, _) in crashes.items()}}
    records = sorted(latest.values(), key=lambda record: (record.ended_at, record.id))
    keys = {key for r in records for key in r.config} | {key for p in plans for key in p.held}
    lines = [_line(r, owners.get(r.id, owners.get(r.config_id)), current, keys) for r in records]
    axes = sorted({name for line in lines for name in line} - {*_BEFORE, *_AFTER})
    frame = pandas.DataFrame(lines, columns=[*_BEFORE, *axes, *_AFTER])
    for axis in axes:
        values = [line.get(axis, math.nan) for line in lines]
        if None in values:  # It would become NaN, which stands for an axis that a trial lacks.
            frame[axis] = pandas.Series(values, dtype=object)
    reported = pandas.DataFrame([record.values for record in records], index=frame.index)
    reported = reported.drop(columns="parameters", errors="ignore")
    frame = frame.join(reported.rename(columns={name: f"values.{name}" for name in frame}))
    counts = dict.fromkeys(("fold", "best_epoch", "parameters"), "Int64")
    return frame.astype({**counts, "validation": float, "test": float})


def _line(record: TrialRecord, plan: Plan | None, current: set[str], keys: set[str]) -> Values:
    own = {
        "task": record.dataset,
        "row": plan.row if plan else record.model,
        "epochs": len(record.history),
        "parameters": record.parameters.get("trainable"),
        "current": record.id in current or record.config_id in current,
    }
    own |= {name: getattr(record, name) for name in (*_BEFORE, *_AFTER) if name not in own}
    # A row that leaves another row's axis alone still has a value for it.
    read = {k: v for k, v in record.settings.items() if record.keys is None or k in record.keys}
    values = {**read, **(plan.held if plan else {}), **record.config}
    axes = {key: _hashable(value) for key, value in values.items() if key in keys}
    # A function's axis may bear any name, such as `epochs` or `model`.
    return {f"config.{key}" if key in own else key: value for key, value in axes.items()} | own


def _hashable(value: Any) -> Any:
    """So that one can group by it."""
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
