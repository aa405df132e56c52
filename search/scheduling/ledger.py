"""The driver's writes: each outcome goes to the study first, and then to MLflow."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from search.experiment.rows import Row
from search.isolation.hashes import ABSENT, of_library
from search.models.messages import Report, Request
from search.scheduling.folds import joined
from search.scheduling.reuse import Reuse
from search.scheduling.row_search import RowSearch, Running
from search.source import code_version
from search.spec.axes import write_axis
from search.spec.conditions import write_when
from search.spec.options import Spec
from search.spec.values import write_start
from tracking.mlflow.writer import MlflowWriter
from tracking.study import selection
from tracking.study.folder import Study
from tracking.study.records import Plan, Snapshot, TrialRecord, digest
from tracking.study.traces import Trace

_PAUSED_BYTES = 2e9  # of checkpoints. SST's weigh 100 MB each, and a seed can give any again.


class Ledger:
    def __init__(
        self, study: Study, mirror: MlflowWriter, snapshot: Snapshot, spec: Spec, command: str = ""
    ) -> None:
        self.study, self.mirror = study, mirror
        self.records, self.keeps_all = dict(snapshot.records), spec.keep == "all"
        self._traces: dict[str, Trace] = {}  # that this launch has saved
        # The fields that all plans of this launch share.
        self._about: dict[str, Any] = {"budget": spec.budget, "baseline": spec.baseline}
        self._about |= {"strategy": spec.search, "code_version": code_version(), "command": command}
        self._hardware = {plan.key: plan.hardware for plan in snapshot.plans}
        self._libraries = {plan.key: plan.libraries for plan in snapshot.plans}
        self._crashes: dict[RowSearch, list[TrialRecord]] = {}
        self._saved: dict[RowSearch, object] = {}
        self._parts: dict[RowSearch, Plan] = {}
        self._paused: dict[str, tuple[Running, int]] = {}  # with the size of its checkpoint

    def set_hardware(self, words: str) -> None:
        self._about["hardware"] = words

    def set_tasks(self, names: Iterable[str]) -> None:
        self._about["tasks"] = tuple(dict.fromkeys(names))

    def note_crash(self, trial: Running, report: Report) -> None:
        """It goes with the plan, where no later launch takes it for an outcome."""
        record = replace(trial.record(report), test=None, trace="")
        self._crashes.setdefault(trial.search, []).append(record)
        if not report.traceback:
            self._log_error(record)

    def _log_error(self, record: TrialRecord) -> None:
        """So that every failure has a log."""
        self.study.append_log(record.id, f"{record.error}\n".encode(errors="replace"))

    def completed(self, request: Request) -> Request:
        """With what the study has of its trial, and wants of it."""
        checkpoint = self.study.checkpoint(request.id)
        return replace(request, checkpoint=checkpoint, keep=request.final or self.keeps_all)

    def save_files(self, trial: Running, report: Report) -> None:
        if report.parts:
            self.study.save_parts(trial.id, report.parts)
        if report.checkpoint is not None:
            self.study.save_checkpoint(trial.id, report.checkpoint)
        self._paused.pop(trial.id, None)
        if report.status == "stopped":
            trial.search.note_pause(self.study.has_checkpoint(trial.id))
            self._paused[trial.id] = trial, len(report.checkpoint or b"")
            self._thin_checkpoints(trial.search)

    def save_record(self, record: TrialRecord, report: Report) -> bool:
        """A trial that lost its checkpoint starts again, and may pause short of its record."""
        before = self.records.get(record.id)
        if before and record.status == "stopped" and len(record.history) <= len(before.history):
            self.drop_running(record.id, ended=False)
            return False
        if report.trace and record.trace not in self._traces:
            self.study.save_trace(self._traces.setdefault(record.trace, report.trace))
        if report.trace and (record.final or self.keeps_all):
            record = replace(record, files=self.study.keep_parts(record.id, record.final))
        if record.failed:
            self._log_error(record)
        if report.own_log:
            self.study.save_own_log(record.id, report.own_log)
        self.study.save_record(record, report.files)
        self.records[record.id] = record
        self.mirror.add_record(record)
        return True

    def drop_running(self, trial: str, ended: bool) -> None:
        """It leaves no record."""
        self.mirror.drop_running(trial)
        if ended and self.keeps_all:
            self.study.keep_parts(trial, final=False)
        self.study.drop_parts(trial)

    def withdraw(self, trials: Iterable[str], cause: str) -> None:
        """Their scores may be wrong. A record without any takes their place, in MLflow too."""
        for record in filter(None, map(self.records.get, trials)):
            blank: Any = {"history": (), "logged": {}, "test": None, "files": (), "trace": ""}
            record = replace(record, status="stopped", error=cause, **blank)
            self.study.save_record(record)
            self.study.drop_results(record.id)
            self.mirror.add_record(record)

    def save_plan(self, folds: Sequence[RowSearch], place: int, reuse: Reuse) -> None:
        """Of a row, if it has changed since this launch last saved it."""
        if not (changed := list(filter(self._has_changed, folds))):
            return
        self._parts |= {fold: self._plan(fold, place) for fold in changed}
        plan = joined([self._parts[fold] for fold in folds])
        if folds[0].row.model.project:
            plan = self._with_inputs(plan, folds[0].row, reuse)
        self.study.save_plan(plan)
        self.mirror.add_plan(plan)
        if any(fold.phase == "done" for fold in changed):
            self.study.update_winners(self.records)
        for fold in (fold for fold in changed if fold.winner and not fold.cut_short):
            for record in (r for config in fold.configs for r in fold.records(config)):
                if record.status == "stopped":
                    self._drop_checkpoint(record.id)

    def _has_changed(self, search: RowSearch) -> bool:
        """Since this was last asked."""
        # A plan is dear to make, so it names the trials that stand for others in growing steps.
        shape = len(search.configs), search.unread, search.recorded.revision.bit_length()
        state = shape, search.phase, search.winner, len(search.errors)
        old, new = self._saved.get(search), (state, {**self._about}, search.strategy.memory)
        self._saved[search] = new
        return old != new

    def _plan(self, search: RowSearch, place: int) -> Plan:
        row, configs = search.row, search.strategy.configs() or 0
        distinct, renamed = search.planned()
        return Plan(
            dataset=row.dataset.name,
            model=row.model.name,
            row=row.name,
            place=place,
            held=row.held,
            fingerprint=row.model.fingerprint,
            data_hash=row.dataset.hash,
            task=row.dataset.describe(),
            protocol=row.objective.protocol,
            metric=row.objective.metric,
            minimize=row.objective.minimize,
            **row.objective.facts,
            details={**row.objective.details, "max_parameters": row.max_parameters},
            lists_grid=search.strategy.lists_grid,
            stops_early=search.strategy.stops_early,
            settings=dict(row.space.nearest({}).settings),
            space={key: write_axis(axis) for key, axis in row.space.axes.items()},
            space_size=None if row.space.size == math.inf else int(row.space.size),
            when=tuple(write_when(row.space.conditions)),
            starts=tuple(map(write_start, row.starts)),
            requirements=row.requirements,
            configs=distinct,
            trials=renamed,
            unread=search.unread,
            samples=configs if configs > len(search.configs) else None,
            seeds=row.seeds,
            final_seeds=row.final_seeds,
            folds=row.folds,
            winner=search.configs[search.winner] if search.winner else None,
            errors=tuple(search.errors),
            crashes=tuple(self._crashes.get(search, ())),
            libraries=self._libraries_of(row),
            findings=search.findings,
            memory=search.strategy.memory,
            # A launch that trains nothing has no hardware of its own.
            **{"hardware": self._hardware.get(row.key, ""), **self._about},
        )

    def _libraries_of(self, row: Row) -> tuple[str, ...]:
        """Of the last launch that trained. Those of watched code come from its traces."""
        if "hardware" not in self._about or row.model.project:
            return self._libraries.get(row.key, ())
        return _releases(of_library(name.partition(".")[0]) for name in row.model.libraries)

    def _with_inputs(self, plan: Plan, row: Row, reuse: Reuse) -> Plan:
        project = row.model.project
        assert project
        if reuse.accepted:
            causes = {
                cause for id_ in selection.trials(plan) for cause in reuse.accepted.get(id_, ())
            }
            plan = replace(plan, reused=tuple(sorted(causes)))
        if not plan.winner:
            return plan
        groups = filter(
            None, (selection.winner(plan, self.records, final) for final in (False, True))
        )
        ids = {record.trace for group in groups for record in group.records}
        traces = filter(None, (self._traces.get(id_) or reuse.traces.get(id_) for id_ in ids))
        read = {k: v for trace in traces for k, v in trace.read.items()}
        files = {k: v for k, v in read.items() if k.startswith("file") and not plan.reused}
        return replace(
            plan,
            libraries=_releases(v for k, v in read.items() if k.startswith("library")),
            data_files={
                digest([k.partition(":")[0], project.locate(k)]): v for k, v in files.items()
            },
        )

    def _thin_checkpoints(self, search: RowSearch) -> None:
        """Beyond a limit, keep only those of this row's trials that are likely to go on."""

        def merit(trial: Running) -> float:
            return max(search.curve(trial.config, trial.suggestion.repeat).scores, default=math.inf)

        if sum(size for _, size in self._paused.values()) > _PAUSED_BYTES:
            own = [trial for trial, _ in self._paused.values() if trial.search is search]
            if idle := [trial for trial in own if trial.id not in search.running]:
                self._drop_checkpoint(min(idle, key=merit).id)

    def _drop_checkpoint(self, trial: str) -> None:
        self._paused.pop(trial, None)
        self.study.drop_checkpoint(trial)


def _releases(found: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({release for own in found for release in own.split(", ")} - {ABSENT}))
