"""The driver's writes: each outcome goes to the study first, and then to MLflow."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any, Protocol

from cptree.settings import PROTOCOL
from search.cell_search import CellSearch, Work
from search.jobs import Outcome
from search.preflight import code_version
from tracking.records import Plan, Snapshot, TrialRecord
from tracking.study import Study

_PAUSED_KEPT = 6


class Mirror(Protocol):
    def add_plan(self, plan: Plan) -> None: ...
    def add_record(self, record: TrialRecord) -> None: ...


class Ledger:
    def __init__(
        self, study: Study, mirror: Mirror, snapshot: Snapshot, toml: str, **about: Any
    ) -> None:
        """`about` holds the fields that all plans of this launch share."""
        self.study = study
        self.records = dict(snapshot.records)
        self._toml = toml
        self._hardware = {plan.key: plan.hardware for plan in snapshot.plans}
        self.about = about
        self._mirror = mirror
        self._saved: dict[CellSearch, object] = {}
        self._paused: dict[tuple[CellSearch, int, int], list[TrialRecord]] = defaultdict(list)

    def save_outcome(self, work: Work, outcome: Outcome) -> None:
        record, before = _record(work, outcome), self.records.get(work.id)
        if outcome.checkpoint:
            self.study.save_checkpoint(work.id, outcome.checkpoint)
        # A trial that lost its checkpoint starts again, and may pause short of its record.
        if before and record.status == "stopped" and len(record.history) <= len(before.history):
            return
        self.study.save_record(record, outcome.files)
        self.records[work.id] = record
        self._mirror.add_record(record)
        work.cell.note(work.need.point, record, before)
        if record.status == "stopped" and len(record.history) == work.need.epochs:
            self._thin_checkpoints(work, record)

    def save_plan(self, cell: CellSearch) -> None:
        """If it has changed since this launch last saved it."""
        state = len(cell.points), cell.winner, self.about.get("hardware")
        if not self._saved:
            self.study.save_config(self._toml)
        if self._saved.get(cell) != state:
            self._saved[cell] = state
            plan = self._plan(cell)
            self.study.save_plan(plan)
            self._mirror.add_plan(plan)
            if cell.winner and not cell.cut_short:
                self._drop_checkpoints(cell)

    def _plan(self, cell: CellSearch) -> Plan:
        design, task = cell.design, cell.task
        # A launch that trains nothing has no hardware of its own.
        earlier = self._hardware.get((design.dataset, design.model.name), "")
        plan = Plan(
            dataset=design.dataset,
            model=design.model.name,
            data_hash=task.data_hash,
            protocol=PROTOCOL,
            metric=task.metric,
            configs={id_: point.config for point, id_ in cell.points.items()},
            seeds=design.seeds,
            final_seeds=design.final_seeds,
            fingerprint=design.model.fingerprint,
            task={
                "own": design.own_data,
                "source": task.source,
                "pair": task.pair,
                "labels": task.labels,
                "score_range": task.score_range,
                "splits": {name: len(split) for name, split in task.splits.items()},
            },
            settings=design.space.point({}).settings.as_dict(),
            samples=design.configs if design.configs > len(cell.points) else None,
            code_version=code_version(),
            **{"hardware": earlier, **self.about},
        )
        return replace(plan, winner=cell.points[cell.winner]) if cell.winner else plan

    def _thin_checkpoints(self, work: Work, record: TrialRecord) -> None:
        """Keep only those likely to go on: SST's weigh 100 MB, and a seed can give any again."""
        peers = self._paused[work.cell, work.need.point.settings.bs, len(record.history)]
        peers.append(record)
        peers.sort(key=lambda peer: -(peer.validation or 0.0))
        for peer in peers[max(_PAUSED_KEPT, math.ceil(len(peers) / 4)) :]:
            if self.records[peer.id] is peer and peer.id not in work.cell.running:
                self.study.drop_checkpoint(peer.id)

    def _drop_checkpoints(self, cell: CellSearch) -> None:
        for point in cell.points:
            for seed in cell.design.seeds:
                if (record := cell.record(point, seed)) and record.status == "stopped":
                    self.study.drop_checkpoint(record.id)


def _record(work: Work, outcome: Outcome) -> TrialRecord:
    cell, point = work.cell, work.need.point
    return TrialRecord(
        id=work.id,
        config_id=cell.points[point],
        dataset=cell.design.dataset,
        model=cell.design.model.name,
        data_hash=cell.task.data_hash,
        protocol=PROTOCOL,
        code_version=code_version(),
        config=point.config,
        settings=point.settings.as_dict(),
        seed=work.need.seed,
        final=work.final,
        status=outcome.status,
        history=outcome.history,
        test=outcome.test,
        parameters=outcome.parameters,
        seconds=outcome.seconds,
        host=outcome.host,
        device=outcome.device,
        error=outcome.error,
    )
