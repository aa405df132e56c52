"""A table's trials must all have read the same inputs, and none of them another's output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from search.isolation.inside.places import beneath
from search.isolation.project import CHANGING, Project, describe, is_inherited
from tracking.study.records import TrialRecord
from tracking.study.traces import Trace, Write


class Conflict(NamedTuple):
    cause: str
    spoilt: frozenset[str] = frozenset()  # the trials whose scores may be wrong


def is_trials_own(project: Project, key: str, written: Mapping[str, Write]) -> bool:
    """Whether the trials' outputs exist yet is no input."""
    if not (written and key.startswith("exists:") and (path := project.locate(key))):
        return False
    return path in written or any(beneath(other, path) for other in written)


class Consistency:
    def __init__(self) -> None:
        self._values: dict[tuple[object, ...], tuple[str, str]] = {}  # each with its host
        self._written: dict[str, Write] = {}
        self._writers: defaultdict[str, set[str]] = defaultdict(set)  # trials, by path
        self._readers: defaultdict[str, set[str]] = defaultdict(set)  # traces, by path
        self._trials: defaultdict[str, set[str]] = defaultdict(set)  # by trace
        self._compared: set[tuple[Project, str]] = set()

    def add(self, project: Project, record: TrialRecord, trace: Trace) -> Conflict | None:
        self._written |= trace.wrote
        self._trials[trace.id].add(record.id)
        for path, how in trace.wrote.items():
            if how != "made":
                self._writers[path].add(record.id)
            if how == "reread":
                self._readers[path].add(trace.id)
        new = (project, trace.id) not in self._compared
        self._compared.add((project, trace.id))
        for key in trace.read if new else ():
            if key.startswith(("file:", "made:")):
                self._readers[str(project.locate(key))].add(trace.id)
        return self._shared_file() or (self._mixture(project, record, trace) if new else None)

    def _shared_file(self) -> Conflict | None:
        for path in self._writers.keys() & self._readers.keys():
            readers = frozenset().union(*(self._trials[trace] for trace in self._readers[path]))
            if len(readers | self._writers[path]) > 1:
                cause = (
                    f"several trials write and read {path}, so one may get another's result. "
                    "Give it a relative path or put it in trial.folder, which are each trial's own"
                )
                return Conflict(cause, readers)
        return None

    def _mixture(self, project: Project, record: TrialRecord, trace: Trace) -> Conflict | None:
        for key, value in trace.read.items():
            if is_inherited(key):
                continue
            then, host = self._values.setdefault(_identity(project, key), (value, record.host))
            if (value != then or value == CHANGING) and not is_trials_own(
                project, key, self._written
            ):
                if host != record.host:
                    cause = f"is not the same on {host} and on {record.host}, or has changed"
                else:
                    cause = "changed during the search"
                return Conflict(
                    f"{describe(key)} {cause}. Once it stays as it is, run the same command: "
                    "the trials that read another version will train again"
                )
        return None


def _identity(project: Project, key: str) -> tuple[object, ...]:
    """Two functions may name one file in different ways, or different files alike."""
    kind = key.partition(":")[0]
    if path := project.locate(key):
        return "file" if kind == "made" else kind, path
    return (key, project) if kind in ("entry", "path") else (key,)
