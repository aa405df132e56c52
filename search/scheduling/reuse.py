"""Which of a study's trials still stand: those whose inputs are as they were."""

from __future__ import annotations

import socket
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from search.experiment import migration
from search.experiment.rows import Row
from search.isolation.project import Project, describe, is_inherited
from search.scheduling.consistency import is_trials_own
from search.spec.options import Spec
from tracking.study import selection
from tracking.study.records import Snapshot, TrialRecord
from tracking.study.traces import Trace
from tracking.wording import count

Changes = Mapping[str, Sequence[str]]
"""For each trace, the inputs that have changed."""

Check = Callable[[Project, Mapping[str, Trace]], Mapping[str, Changes]]
"""What each host that runs trials finds."""

UNKNOWN = "inputs that were not recorded"
_DEVICE = "the kind of device"
_NAMED = 4  # changes in one line


def check_here(project: Project, traces: Mapping[str, Trace]) -> dict[str, Changes]:
    known: dict[str, str] = {}
    return {socket.gethostname(): {k: project.changes(t, known) for k, t in traces.items()}}


class Reuse:
    def __init__(
        self,
        spec: Spec,
        rows: Sequence[Row] = (),
        snapshot: Snapshot | None = None,
        stored: Callable[[str], Trace | None] = lambda trace: None,
        check: Check = check_here,
    ) -> None:
        self.outdated: set[str] = set()  # records that no longer count
        self.accepted: dict[str, list[str]] = {}  # by --reuse, with what changed
        self.keys: dict[str, tuple[str, ...]] = {}  # for records that lack them
        self.lines: list[str] = []  # for the user
        snapshot = snapshot or Snapshot.of([], [])
        own = {row: row.among(snapshot.records.values()) for row in rows if row.model.project}
        wanted = {record.trace for records in own.values() for record in records}
        self.traces = {id_: trace for id_ in wanted - {""} if (trace := stored(id_))}
        for row, records in own.items():
            changed = self._changes(row, records, check)
            standing = [record for record in records if not changed[record.id]]
            kind = _device(row, standing or records)
            others = (r for r in records if r.device != kind and not r.any_device)
            changed |= {record.id: [*changed[record.id], _DEVICE] for record in others}
            self._decide(spec, records, changed)
            self._tell(row, snapshot, changed)
            self.keys |= migration.keys_read(row, snapshot.records.values())

    def _changes(self, row: Row, records: list[TrialRecord], check: Check) -> dict[str, list[str]]:
        project = row.model.project
        assert project
        traces = {r.trace: self.traces[r.trace] for r in records if r.trace in self.traces}
        hosts = check(project, traces) if traces else {}
        written = {path: how for t in self.traces.values() for path, how in t.wrote.items()}

        @cache
        def changes(trace: str, host: str) -> list[str]:
            if trace not in traces:
                return [UNKNOWN]
            # Its own host knows best. Nodes differ in many variables that nobody reads.
            judges = [hosts[host]] if host in hosts else hosts.values()
            found = [judge[trace] for judge in judges]
            keys = {k for some in found for k in some}
            keys -= {k for k in keys if is_inherited(k) and not all(k in some for some in found)}
            named = (describe(k) for k in keys if not is_trials_own(project, k, written))
            return sorted(set(named))

        return {record.id: changes(record.trace, record.host) for record in records}

    def _decide(
        self, spec: Spec, records: list[TrialRecord], changed: dict[str, list[str]]
    ) -> None:
        """Under --reuse, a trial's latest record counts unless one of its others is unchanged."""
        attempts = defaultdict(list)
        for record in sorted(records, key=lambda record: record.attempt):
            attempts[record.config_id, record.seed, record.fold, record.final].append(record)
        for tried in attempts.values():
            stale = [record for record in tried if changed[record.id]]
            finished = [record for record in stale if record.finished]
            if spec.reuse and finished and not any(r.finished and r not in stale for r in tried):
                self.accepted[finished[-1].id] = changed[finished[-1].id]
            self.outdated |= {record.id for record in stale} - self.accepted.keys()

    def _tell(self, row: Row, snapshot: Snapshot, changed: dict[str, list[str]]) -> None:
        """Of the trials that the row's last launch counted."""
        plans = [plan for plan in snapshot.plans if plan.key == row.key]
        counted = {id_ for plan in plans for id_ in selection.trials(plan)}
        finished = [id_ for id_ in changed if id_ in counted and snapshot.records[id_].finished]
        for ids, kept in ((self.outdated, False), (self.accepted, True)):
            if stale := [id_ for id_ in finished if id_ in ids]:
                causes = {cause for id_ in stale for cause in changed[id_]}
                why = "the study did not record what they read" if UNKNOWN in causes else ""
                why = why or f"{in_words(causes)} changed"
                trials = count(len(stale), "trial")
                self.lines.append(
                    f"{row}: keeping {trials} by --reuse, although {why}."
                    if kept
                    else f"{row}: training {trials} again, since {why}. --reuse would keep them."
                )


def in_words(causes: Iterable[str]) -> str:
    named = sorted(causes, key=lambda cause: (cause.startswith("the "), cause))
    if len(named) > _NAMED:
        named[_NAMED - 1 :] = [f"{len(named) - _NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))


def _device(row: Row, records: list[TrialRecord]) -> str:
    latest = max((r for r in records if not r.any_device), key=lambda r: r.ended_at, default=None)
    return latest.device if latest and row.device == "auto" else row.device
