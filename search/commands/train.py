"""`cptree train`: one trial in this process, without Ray or MLflow."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cptree import devices
from cptree.data.prepare import prepare
from cptree.errors import InputError
from cptree.models.settings import Settings
from search.commands.search_options import to_spec, trial_options
from search.errors import DataWanted, SearchError
from search.experiment.notices import notices
from search.experiment.rows import Inputs, Row, plan_rows
from search.models.job import Job
from search.models.messages import Request
from search.scheduling.ledger import record_of
from search.spec.options import Spec
from search.spec.space import Config, Range
from tracking import wording
from tracking.study.records import TrialRecord, trial_id_of

if TYPE_CHECKING:
    from search.models.trees.reported import Reported

DEFAULT_MODEL = "invariant-cp"


@click.command("train")
@trial_options
@click.option(
    "--report",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Train a winner of this JSON report again. --dataset and --models say which.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    help="Default 0, or the first in the report.",
)
@click.option("--test", is_flag=True, help="Also score the best epoch on the test set.")
@click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), help="Default: a GPU if there is one."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(
    report: Path | None,
    seed: int | None,
    test: bool,
    device: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Run one trial in this process, exactly as a search would.

    It trains one model (by default invariant-cp) on one task. Give one value with each --set.
    """
    if report and given["recipe"]:
        raise InputError("--report gives every setting, so drop --recipe; --set changes one")
    asked = to_spec(given)
    winner = _winner(report, asked)
    if seed is None:
        seed = next(iter(winner.scores)) if winner else 0
    with _printing_to_stderr(), devices.keeping_off_gpus(device == "cpu"):
        row = _row(asked, winner, wanted=False)
        config, function = _typical(row), row.model.function
        device = "cpu" if function and not device else _device(device)
        shown = replace(
            config, shown={**config.shown, **({} if function else dict(config.identity))}
        )
        click.echo(f"Training {row} with {shown}, seed {seed}, on {device}.", err=True)
        if winner and device != "cpu":
            click.echo("Warning: on a GPU the same seed can give another score.", err=True)
        try:
            record = _train(row, config, seed, test, device)
        except DataWanted:
            record = _train(_row(asked, winner, wanted=True), config, seed, test, device)
    result = {
        "validation": record.validation,
        **({"test": record.test} if test else {}),
        "best_epoch": record.best_epoch,
        "epoch_seconds": [epoch.seconds for epoch in record.history],
        "curve": record.curve,
        "parameters": record.parameters,
        "config": config.shown,
        "seed": seed,
    }
    if winner and seed in winner.scores:
        result["reported"] = {winner.split: winner.scores[seed]}
    click.echo(json.dumps(result) if as_json else _in_words(result, row.model.function))


def _winner(report: Path | None, spec: Spec) -> Reported | None:
    if not report:
        return None
    from search.models.trees.reported import find_winner

    return find_winner(report, spec)


def _row(asked: Spec, winner: Reported | None, wanted: bool) -> Row:
    spec = winner.beneath(asked) if winner else asked
    spec = replace(spec, models=spec.models or (DEFAULT_MODEL,))
    for key, axis in spec.axes.items():
        if isinstance(axis, Range) or len(axis) > 1:
            raise InputError(f"train takes one value for {key}; `cptree launch` tries several")
    inputs = Inputs.find(spec, wanted=wanted)
    if len(inputs.datasets) > 1 or len(inputs.models) > 1:
        raise InputError("train takes one task and one model; `cptree launch` compares several")
    [row] = plan_rows(spec, inputs.prepared(prepare))
    for line in notices(asked, [row]):
        click.echo(line, err=True)
    for what in winner.changes(row.dataset.hash, row.model) if winner else ():
        click.echo(f"Warning: the score may differ from the report's, as {what} changed.", err=True)
    return row


@contextlib.contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """What users' code and its subprocesses print must stay out of --json too."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _train(row: Row, config: Config, seed: int, test: bool, device: str) -> TrialRecord:
    id_, dataset = trial_id_of(row.config_id(config), seed, test), row.dataset
    which = dataset.name, config.settings, seed, None, test
    request = Request(id_, *which, config.profile.max_epochs, unread_data=dataset.readable)
    job = Job(lambda: row.model, lambda: dataset.part(None, None, test), (request,), by_hand=True)
    shown: list[Any] = []

    def show_epochs() -> bool:
        for loss, score, seconds, _ in job.reports()[0].history[len(shown) :]:
            shown.append(score)
            words = f"validation {score:#.4g}  {seconds:.1f} s"
            click.echo(
                f"epoch {len(shown):3}  {f'loss {loss:.4f}  ' if loss else ''}{words}", err=True
            )
        return False

    job.run(device, show_epochs)
    show_epochs()
    if (report := job.reports()[0]).status == "refused":
        raise InputError(report.error)
    if report.status == "wants_data":
        raise DataWanted
    for folder in job.folders():
        click.echo(f"trial.folder is {folder}", err=True)
    if report.status != "finished":
        if os.environ.get("CPTREE_TRACEBACK"):
            click.echo(report.traceback, err=True)
        raise SearchError(f"the trial {wording.outcome(report.status)}: {report.error}")
    return record_of(row, config, request, report)


def _device(wanted: str | None) -> str:
    if wanted == "cuda" and (problem := devices.problem("cuda")):
        raise InputError(f"--device cuda needs a GPU that torch can use: {problem}")
    return wanted or devices.best_device()


def _typical(row: Row) -> Config:
    """On each axis the setting's default if the grid has it, and otherwise the middle value."""
    values = {}
    for key, axis in row.space.levels.items():
        default: Any = getattr(Settings, key, None)
        values[key] = default if default in axis else axis[len(axis) // 2]
    return row.space.config(values)


def _in_words(result: dict[str, Any], any_scale: bool) -> str:
    digits = ".4g" if any_scale else ".1f"
    test = f", test {result['test']:{digits}}" if "test" in result else ""
    counts = " and ".join(f"{number:,} {kind}" for kind, number in result["parameters"].items())
    reported = "".join(
        f"\nThe report has {split} {score:{digits}} for this seed."
        for split, score in result.get("reported", {}).items()
    )
    return (
        f"validation {result['validation']:{digits}} at epoch {result['best_epoch']}{test}"
        f"{f' ({counts} parameters)' * bool(counts)}{reported}"
    )
