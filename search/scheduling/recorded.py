"""Which record stands for each of a row's trials.

Mostly it is the one that bears the trial's name. But a function's trial takes a new name for each
attempt, so that outdated records stay, and configs that differ only in keys that a finished trial
never read are all that trial.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace

from search.experiment.rows import Row
from search.scheduling.reuse import Reuse
from search.spec.space import Config, Values
from search.spec.values import canonical
from tracking.study.records import TrialRecord, attempt_id, trial_id_of

Repeat = tuple[int, int | None, bool]  # seed, fold, and whether it is a final run
Keys = tuple[str, ...] | None  # that a trial read. None: all


class Recorded:
    def __init__(self, row: Row, records: Mapping[str, TrialRecord], reuse: Reuse) -> None:
        self._reuse = reuse
        self._names: dict[tuple[Config, Repeat], str] = {}
        self._standing: dict[tuple[Config, Repeat], str] = {}  # Once found, it stays.
        self._ended: dict[Keys, dict[tuple[str, Repeat], tuple[int, str]]] = {}
        self._order = itertools.count()
        self._row, self._watched = row, row.model.project is not None
        self._read: set[str] | None = set()  # by any search trial
        self._knows_keys = False
        self.device: str | None = None  # of watched trials, which all run on one kind
        self.needs_no_gpu = False  # as far as they have shown
        self._ran_on: str | None = None
        self.revision = 0  # It rises with each trial that stands for another.
        own = row.among(records.values()) if self._watched else []
        self.current = [record for record in own if record.id not in reuse.outdated]
        for record in sorted(
            self.current, key=lambda r: (r.id in reuse.accepted, r.ended_at, r.id)
        ):
            self.add(record)

    @property
    def unread(self) -> tuple[str, ...]:
        """The axes that no search trial has read, once one has finished."""
        read = self._read if self._knows_keys else None
        return () if read is None else tuple(k for k in self._row.space.axes if k not in read)

    def add(self, record: TrialRecord) -> None:
        if not (self._watched and self._row.among([record])):
            return
        keys = self.keys(record)
        if not record.any_device:
            self._ran_on = self._ran_on or record.device
        self.needs_no_gpu = not self._ran_on and (self.needs_no_gpu or record.any_device)
        self.device = self._ran_on or (None if self.needs_no_gpu else self.device)
        if not record.final and (record.trace or record.finished):
            self.saw(keys)
            self._knows_keys |= record.finished
        if record.status in ("finished", "diverged", "skipped"):
            which = _values(record.settings, keys), (record.seed, record.fold, record.final)
            self._ended.setdefault(keys, {}).setdefault(which, (next(self._order), record.id))

    def saw(self, keys: Iterable[str] | None) -> None:
        self._read = None if keys is None or self._read is None else self._read.union(keys)

    def keep_to(self, device: str) -> None:
        self.device = device if self._watched and not self.needs_no_gpu else None

    def needs_gpu(self) -> None:
        self.device, self._ran_on, self.needs_no_gpu = "cuda", "cuda", False

    def labelled(self, config: Config, record: TrialRecord, sought_gpu: bool) -> TrialRecord:
        """With its attempt, its need for a GPU, and only those axes that it read."""
        if not self._watched:
            return record
        attempt = self.attempt(self.name(config, (record.seed, record.fold, record.final)))
        shown = self.shown(config.settings, [record]) if record.finished else config.shown
        offered = self._row.device == "auto" and (record.device == "cuda" or self.needs_no_gpu)
        if offered and not sought_gpu:
            record = replace(record, device="cpu", any_device=True)
        return replace(record, attempt=attempt, config=shown)

    def keys(self, record: TrialRecord) -> Keys:
        return self._reuse.keys.get(record.id, record.keys)

    def id(self, config: Config, repeat: Repeat) -> str:
        trial = config, repeat
        if self._ended and (id_ := self._standing.get(trial) or self._find(config, repeat)):
            return id_
        if trial not in self._names:
            name = self.name(config, repeat)
            self._names[trial] = attempt_id(name, self.attempt(name))
        return self._names[trial]

    def name(self, config: Config, repeat: Repeat) -> str:
        seed, fold, final = repeat
        return trial_id_of(self._row.config_id(config), seed, final, fold)

    def attempt(self, name: str) -> int:
        return next(k for k in itertools.count() if attempt_id(name, k) not in self._reuse.outdated)

    def shown(self, config: Values, records: Iterable[TrialRecord]) -> Values:
        """Without the keys that none of these read."""
        read = [self.keys(record) for record in records]
        return {k: v for k, v in config.items() if any(keys is None or k in keys for keys in read)}

    def _find(self, config: Config, repeat: Repeat) -> str | None:
        """The earliest that would have trained alike, so that every launch finds the same."""
        found = (
            ended.get((_values(config.settings, k), repeat)) for k, ended in self._ended.items()
        )
        if earliest := min(filter(None, found), default=None):
            self._standing[config, repeat] = earliest[1]
            self.revision += earliest[1] != self._names.get((config, repeat))
        return earliest and earliest[1]


def _values(config: Values, keys: Keys) -> str:
    """A key that it asked for in vain counts too, and 1 is not 1.0."""
    return canonical([(key, config.get(key)) for key in (sorted(config) if keys is None else keys)])
