"""What studies of format 2 need, so that the trials of their functions can be reused."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from search.experiment.rows import Row
from search.models.dataset import Dataset
from search.models.model import Model
from tracking.study.records import Plan, TrialRecord


def restore_names(
    models: Mapping[str, Model], datasets: Sequence[Dataset], plans: Sequence[Plan]
) -> list[Dataset]:
    """Hashes of the code and of the data's file were part of a trial's name."""
    plans = sorted(plans, key=lambda plan: plan.created_at)
    for plan in plans:
        models[plan.model].fingerprint = plan.fingerprint
    hashes = {plan.dataset: plan.data_hash for plan in plans if "splits" not in plan.task}
    return [replace(dataset, stored_hash=hashes.get(dataset.name, "")) for dataset in datasets]


def keys_read(row: Row, records: Iterable[TrialRecord]) -> dict[str, tuple[str, ...]]:
    """A trial was given only the axes that it seemed to read, of those that were searched."""
    untraced = [record for record in records if not record.trace]
    unsearched = row.space.axes.keys() - {key for record in untraced for key in record.config}
    return {r.id: tuple(sorted({*r.settings, *unsearched})) for r in row.among(untraced)}
