"""A launch from start to end: check, prepare, search, retrain the winners, report."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cptree.data.prepare import prepare
from cptree.data.request import DataRequest
from search import config_file
from search.cell_search import CellSearch
from search.cluster.survey import Survey
from search.design import check_options, designs
from search.driver import Driver
from search.ledger import Ledger
from search.options import Options
from search.planning import cached_trials, describe_plan
from search.progress import Display, console
from search.reaper import reaping
from search.runtime import check_address, connected, environment
from search.schedule import Schedule
from search.signals import Signals
from tracking.closing import Closing, closing_report
from tracking.records import TrialRecord
from tracking.redaction import redact
from tracking.study import Study
from tracking.writer import MlflowWriter

if TYPE_CHECKING:
    from cptree.catalogue import Model

_LONGEST_CHARGED_PREPARATION = 0.1  # of a budget, which is for the search and not for a download


@dataclass(frozen=True)
class Result:
    closing: Closing
    failure: str | None  # why the search is incomplete, if it is


def launch(options: Options, command: str, started: float | None = None) -> Result:
    """`command` is the launch as its user gave it. A budget counts from the time `started`."""
    started = started or time.time()
    study, output = Study(options.out), console()
    hint = f"Interrupted. {study.folder} keeps every finished trial: run the same command to go on."
    with Signals(hint) as signals:
        requests, models = check_options(options)
        check_address(options.address)
        mlflow = MlflowWriter(
            study,
            options.tracking_uri,
            options.study,
            model_loader="search.mlflow_model",
            notify=output.print,
        )
        with study.writing(), mlflow as writer:
            writer.preflight()
            snapshot = study.read()
            for line in snapshot.damaged:
                output.print(line)
            ledger = Ledger(
                study,
                writer,
                snapshot,
                config_file.write(options),
                strategy=options.search,
                budget=options.budget,
                recipe=options.recipe,
                command=redact(command, options.tracking_uri),
            )
            schedule = _schedule(options, requests, models, ledger.records, started)
            cells = schedule.cells
            output.print(describe_plan(options, [c.design for c in cells], cached_trials(cells)))
            if schedule.done:
                output.print("Nothing is left to train.")
                problems = []
            else:
                problems = _search(options, schedule, ledger, signals)
            for cell in cells:
                ledger.save_plan(cell)
            keys = [(cell.design.dataset, cell.design.model.name) for cell in cells]
            closing = closing_report(study, writer, keys)
            output.print(f"Report: {closing.page}")
    return Result(closing, _failure(cells, problems, closing))


def _schedule(
    options: Options,
    requests: Sequence[DataRequest],
    models: Sequence[Model],
    records: dict[str, TrialRecord],
    started: float,
) -> Schedule:
    before = time.time()
    tasks = [options.tasks.get(request) or prepare(request) for request in requests]
    preparing = time.time() - before
    if options.budget and preparing > _LONGEST_CHARGED_PREPARATION * options.budget:
        started += preparing
    cells = [
        CellSearch(design, task, records)
        for request, task in zip(requests, tasks, strict=True)
        for design in designs(options, request, task, models)
    ]
    return Schedule(cells, options.budget, time.time() - started)


def _search(options: Options, schedule: Schedule, ledger: Ledger, signals: Signals) -> list[str]:
    tasks = {cell.design.dataset: cell.task for cell in schedule.cells}
    shared = sum(task.vectors.nbytes for task in tasks.values())
    display = Display(schedule, options.search, console())
    unfinished = [cell.design for cell in schedule.cells if cell.phase != "done"]
    useful = sum(max(d.configs * len(d.seeds), len(d.final_seeds)) for d in unfinished)
    most = min(useful, options.workers or useful)
    with reaping() as marks, contextlib.ExitStack() as stack:
        with environment(marks):
            scratch = stack.enter_context(connected(options.address, most, shared))
        from search.tuning import run_on_tune
        from search.worker import Shared

        survey = Survey(options.trials_per_gpu, most)
        signals.install()
        survey.require_resources(display.say)
        driver = Driver(schedule, ledger, display, Shared.put)
        try:
            run_on_tune(driver, survey, scratch, signals.check)
        finally:
            display.close()
    return driver.problems


def _failure(cells: Sequence[CellSearch], problems: Sequence[str], closing: Closing) -> str | None:
    if problems:
        others = f" ({len(problems) - 1} more failed)" if len(problems) > 1 else ""
        return f"{problems[0]}{others}; the same command tries again"
    if empty := [str(cell.design) for cell in cells if not cell.winner]:
        return f"no config finished all its seeds for {', '.join(empty)}: see `cptree status`"
    return None if closing.complete else "some final runs failed: see `cptree status`"
