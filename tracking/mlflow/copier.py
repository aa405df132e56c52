"""Which runs MLflow still lacks, and writing them.

Its methods that return an iterator yield after each run, with the number of trials left.
Runs may wait to be written together, but not beyond the end of the iterator.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from tracking.mlflow import database, examples, layout
from tracking.mlflow.artifacts import Artifacts
from tracking.mlflow.calls import Calls
from tracking.mlflow.experiment import Experiment
from tracking.mlflow.internals import Tables
from tracking.mlflow.names import varying
from tracking.mlflow.target import Target
from tracking.mlflow.view import views
from tracking.mlflow.writer import Bookmark
from tracking.study import selection
from tracking.study.folder import Study
from tracking.study.records import Plan, TrialRecord
from tracking.study.standing import Standing, current


class Copier:
    """After a failure, `probe` and `open` again: what MLflow holds is then learnt from MLflow."""

    def __init__(self, study: Study, target: Target) -> None:
        self._study, self._target = study, target
        # The study's own MLflow lies in its folder, so nothing leaves with it.
        self._with_examples = target.uri is None or Bookmark.of(study).examples
        self._records: dict[str, TrialRecord] = {}
        self._waiting: dict[str, None] = {}  # in order, so that runs arrive as their trials did
        self._running: dict[str, TrialRecord] = {}
        self._varying: dict[tuple[str, str], set[str]] = {}
        self._plans_changed = self._study_changed = False

    def probe(self) -> None:
        """Make a real call that writes."""
        self._client, self._id = self._target.open(self._study)
        self._artifacts = Artifacts(self._client, self._study, self._with_examples)

    def open(self) -> None:
        file = database.path_of(self._target.uri_for(self._study))
        writes = Tables(file, self._id) if file else Calls(self._client, self._id)
        self._experiment = Experiment(self._client, self._id, self._study.id, writes)
        self._records = dict(self._study.read().records)
        self._waiting = dict.fromkeys(sorted(self._records, key=self._ended_at))
        self.note_plans()

    def note_plans(self) -> None:
        """The study's plans or its page have changed."""
        self._plans_changed = self._study_changed = True

    def note_records(self, trials: Iterable[str]) -> None:
        for trial in trials:
            if record := self._study.record(trial):
                self._records[trial], self._waiting[trial] = record, None

    def note_running(self, trials: Iterable[str], changed: Iterable[TrialRecord]) -> None:
        """All the `trials` that are running now, and those of them that have news."""
        known = self._running | {record.id: record for record in changed}
        self._running = {trial: known[trial] for trial in trials}
        self._waiting |= {t: None for t in known if t not in self._running and t in self._records}

    def records(self) -> Iterator[int]:
        """Write the trials that have ended, and the groups of seeds that they complete."""
        self._read_plans()
        while self._waiting:
            record = self._records[next(iter(self._waiting))]
            del self._waiting[record.id]
            if not self._is_running(record.id):
                self._put_trial(record)
                self._summarise(record)
            yield len(self._waiting)
        self._experiment.flush()

    def progress(self) -> Iterator[int]:
        """Write what changes all the time: the plans, and the trials that are running."""
        self._read_plans()
        if self._study_changed and self._snapshot.plans:
            self._study_changed = False
            self._put_study()
            yield 0
            yield from self._put_crashes()
        for record in self._running.values():
            if self._is_running(record.id):
                self._experiment.put(self._runs.running(record))
                yield 0
        yield from self._end_runs()

    def last_steps(self) -> Iterator[int]:
        """Also summarise the groups that will get no more seeds now."""
        self.note_running([], [])
        yield from self.records()
        yield from self.progress()
        for plan in self._snapshot.plans:
            for group in selection.groups(plan, self._records):
                if group.scores:
                    self._experiment.put(self._runs.summary(plan, group))
                    yield 0
        standing = Standing.of(replace(self._snapshot, records=self._records))
        for plan in (*standing.shown, *standing.left_out):
            self._put_winner(plan)
            yield 0
        self._experiment.flush()
        if self._experiment.artifact_failure:
            raise self._experiment.artifact_failure

    def abandon(self) -> Iterator[int]:
        """The launch was cut off: leave nothing RUNNING."""
        self._running = {}
        self._read_plans()
        yield from self._end_runs()

    def _end_runs(self) -> Iterator[int]:
        """A trial that no longer runs is in MLflow as it is in the study, or not at all."""
        running = {layout.trial_key(trial) for trial in self._running if self._is_running(trial)}
        for key in self._experiment.keys("RUNNING"):
            kind, _, trial = key.partition("/")
            if key in running:
                continue
            if kind == "trial" and (record := self._study.record(trial)):
                self._put_trial(record)
            else:
                self._experiment.remove(key)
            yield 0
        self._experiment.flush()

    def _is_running(self, trial: str) -> bool:
        """The study may already hold a later state than the launch has told of."""
        return trial in self._running and self._running[trial].ended_at > self._ended_at(trial)

    def _ended_at(self, trial: str) -> float:
        return self._records[trial].ended_at if trial in self._records else 0.0

    def _read_plans(self) -> None:
        if not self._plans_changed:
            return
        self._snapshot = self._study.read(records=False)
        self._runs = layout.RunBuilder([*self._snapshot.plans, *self._snapshot.replaced[::-1]])
        self._plans_changed = False
        for plan in self._snapshot.plans:
            # Runs are named by the axes that vary, which a strategy may find as it goes.
            if (axes := varying(plan.configs.values())) != self._varying.get(plan.key):
                self._varying[plan.key] = axes
                own = (id_ for id_, r in self._records.items() if r.config_id in plan.configs)
                self._waiting |= dict.fromkeys(own)

    def _put_trial(self, record: TrialRecord) -> None:
        attach = partial(self._artifacts.of_trial, record.id)
        self._experiment.put(self._runs.trial(record), attach)

    def _put_crashes(self) -> Iterator[int]:
        """Those of the latest launch, which has tried the earlier ones again."""
        crashes = {record.id: record for plan in self._snapshot.plans for record in plan.crashes}
        for key in self._experiment.keys("FAILED"):
            kind, _, trial = key.partition("/")
            if kind == layout.CRASH and trial not in crashes:
                self._experiment.remove(key)
        for record in crashes.values():
            self._put_trial(record)
            yield 0

    def _summarise(self, record: TrialRecord) -> None:
        for plan in self._snapshot.plans:
            if record.config_id not in plan.configs:
                continue
            if record.final:
                finals = selection.winner(plan, self._records, final=True)
                if finals and finals.whole and record in finals.records:
                    self._put_winner(plan)
            elif (group := selection.group(plan, record.config_id, self._records)).whole:
                self._experiment.put(self._runs.summary(plan, group))

    def _put_winner(self, plan: Plan) -> None:
        search, finals = (selection.winner(plan, self._records, final) for final in (False, True))
        best = selection.best_final_run(plan, self._records)
        if search and finals and best:
            if plan.by_fold:  # The first run gives the settings, and other folds may have others.
                runs = sorted(finals.records, key=lambda run: run is not best)
                finals = replace(finals, records=tuple(runs))
            run = self._runs.winner(plan, search, finals)
            self._experiment.put(run, partial(self._artifacts.of_winner, best.id))

    def _put_study(self) -> None:
        page, snapshot = self._study.page, self._snapshot
        mark = hashlib.sha256(page.read_bytes()).hexdigest() if page.is_file() else ""
        plans = [*snapshot.replaced, *snapshot.plans]
        if not self._with_examples:
            plans = list(map(examples.plan_without, plans))
        run = layout.study_run(self._study.id, plans, mark)
        self._experiment.put(run, self._artifacts.of_study)
        for view in views(current(snapshot.plans)):
            self._client.set_experiment_tag(self._id, *view.as_tag())
