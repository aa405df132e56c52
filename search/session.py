"""A launch from top to bottom: check, prepare, search, retrain the winners, report."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass
from functools import partial

from search.backend.connection import Connection
from search.backend.gpus import usable_gpus
from search.backend.placement import Capacity
from search.backend.runtime import check_address, local_cores
from search.backend.signals import Signals
from search.cluster.lasting import with_lasting_study
from search.errors import DataWanted, SearchError
from search.experiment.inputs import Inputs
from search.models.trees.reporting import TreeDescriber
from search.scheduling import planning
from search.scheduling.driver import Driver
from search.scheduling.ledger import Ledger
from search.scheduling.progress import Display
from search.scheduling.reuse import Reuse
from search.scheduling.schedule import Schedule
from search.spec.options import Spec
from tracking.mlflow.writer import MlflowWriter
from tracking.redaction import redact
from tracking.report.closing import Closing, closing_report
from tracking.study.folder import Study
from tracking.study.live import Live
from tracking.study.records import Snapshot

_LONGEST_CHARGED_PREPARATION = 0.1  # of a budget, which is for the search and not for a download


@dataclass(frozen=True)
class Ending:
    closing: Closing
    failure: str | None  # why the search is incomplete, if it is


def launch(spec: Spec, command: str, started: float, inputs: Inputs | None = None) -> Ending:
    """`command` is the launch as its user gave it. A budget counts from the time `started`."""
    spec = with_lasting_study(spec)
    study = Study(spec.out)
    display = Display(spec.search, save=study.save_live)
    hint = f"Interrupted. {study.folder} keeps every finished trial: run the same command to go on."
    with Signals(hint) as signals, study.writing():
        study.save_live(Live("loading the models", time.time() - started))
        inputs = inputs or _find_inputs(spec, display, started)
        check_address(spec.address)
        mlflow = MlflowWriter(
            study, spec.tracking_uri, spec.study, notify=display.say, examples=spec.send_examples
        )
        models = [model for *_, model in inputs.models]
        with usable_gpus(spec, models, display.say), mlflow as writer:
            study.save_live(Live("preparing the data", time.time() - started))
            writer.preflight()
            snapshot = study.read()
            for line in snapshot.damaged:
                display.say(line)
            inputs = inputs.continuing(spec, snapshot.plans)
            command = redact(command, spec.tracking_uri)
            search = partial(_search, spec, study, writer, display, signals, command)
            try:
                schedule = search(snapshot, *_prepare(spec, inputs, started))
            except DataWanted:
                display.say("A function uses trial.data, so the search starts again with it.")
                for key in {p.key for p in study.read().plans} - {p.key for p in snapshot.plans}:
                    study.drop_plan(key)
                inputs = Inputs.find(spec, inputs.models, wanted=True)
                schedule = search(study.read(), *_prepare(spec, inputs, started))
            study.save_live(Live("writing the report", schedule.elapsed()))
            launched = [s.row.key for s, *_ in schedule.rows]
            closing = closing_report(study, writer, launched, TreeDescriber())
            display.say(f"Report: {closing.page}")
    return Ending(closing, _failure(schedule, closing))


def _find_inputs(spec: Spec, display: Display, started: float) -> Inputs:
    """A quick refusal stays one line, and a slow import is not silent."""
    notice = threading.Timer(started + 1 - time.time(), display.say, ["Loading the models."])
    notice.start()
    try:
        return Inputs.find(spec)
    finally:
        notice.cancel()


def _prepare(spec: Spec, inputs: Inputs, started: float) -> tuple[Inputs, float]:
    before = time.time()
    inputs = inputs.prepared()
    for dataset in inputs.datasets if spec.folds else ():
        dataset.part(0, spec.folds, final=False)  # It refuses too many folds.
    preparing = time.time() - before
    free = spec.budget and preparing > _LONGEST_CHARGED_PREPARATION * spec.budget
    return inputs, started + (preparing if free else 0.0)


def _start(spec: Spec, schedule: Schedule, local: bool) -> None:
    """A budget is refused before Ray starts. A cluster may grow, so it is taken to be large."""
    if local:
        capacity = Capacity.local(spec, local_cores())
        for row in (search.row for search in schedule.searches):
            if row.cpus > local_cores():
                raise SearchError(capacity.too_small_for(row))
        schedule.set_workers(capacity.total, lambda row, _: capacity.at_once(row, "cpu"))
    else:
        schedule.set_workers((spec.workers or 1000) * max(s.row.cpus for s in schedule.searches))
    if spec.budget:
        planning.probe(schedule)
    schedule.start()
    if not spec.continued:
        schedule.require_time()


def _search(
    spec: Spec,
    study: Study,
    writer: MlflowWriter,
    display: Display,
    signals: Signals,
    command: str,
    snapshot: Snapshot,
    inputs: Inputs,
    started: float,
) -> Schedule:
    ledger, rows = Ledger(study, writer, snapshot, spec, command), inputs.rows(spec)
    with Connection(spec) as ray:
        reuse = Reuse(spec, rows, snapshot, study.trace, ray.check)
        elapsed = time.time() - started
        schedule = Schedule(spec, rows, ledger.records, snapshot.plans, elapsed, reuse=reuse)
        display.say(*reuse.lines, *planning.describe(spec, schedule))
        _start(spec, schedule, ray.local)
        # Only now, so that a launch that is refused leaves the study as it was.
        driver = Driver(schedule, ledger, display)
        study.save_config(inputs.toml)
        driver.save_plans()
        if schedule.done:
            display.say("Nothing is left to train.")
        else:
            study.save_live(Live("starting the workers", schedule.elapsed()))
            ray.run(driver, signals)
        driver.save_plans()
    return schedule


def _failure(schedule: Schedule, closing: Closing) -> str | None:
    if errors := [error for search in schedule.searches for error in search.errors]:
        others = f" ({len(errors) - 1} more failed)" if len(errors) > 1 else ""
        return f"{errors[0]}{others}; the same command tries again"
    for search in schedule.searches:
        if search.row.requirements and search.finished and not search.winner:
            wanted = " and ".join(search.row.requirements)
            return f"no config of {search.row} that finished has {wanted}: see `cptree status`"
    if empty := [str(folds[0].row) for folds in schedule.rows if not all(s.winner for s in folds)]:
        return f"no config finished all its seeds for {', '.join(empty)}: see `cptree status`"
    return None if closing.complete else "some final runs failed: see `cptree status`"
