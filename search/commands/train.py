"""`cptree train`: one trial in this process, without Ray or MLflow."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cptree.errors import InputError
from search.commands.flags import Sectioned, to_spec, trial_flags
from search.errors import DataWanted, SearchError
from search.experiment.inputs import Inputs
from search.experiment.notices import notices
from search.experiment.rows import Row
from search.models.job import Job
from search.models.trees import plugin
from search.spec.options import Spec
from search.spec.space import Config, Range
from tracking import wording
from tracking.study.records import TrialRecord, trial_id_of


@click.command("train", cls=Sectioned)
@trial_flags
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
    "--device", type=click.Choice(["cpu", "cuda"]), help="Default: a GPU for a built-in model."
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

    It trains one model on one task. Give one value with each --set.
    """
    asked = to_spec(given | {"device": device})
    winner = plugin.find_winner(report, asked) if report else None
    if seed is None:
        seed = next(iter(winner.scores)) if winner else 0
    with _printing_to_stderr():
        row = _row(asked, winner, wanted=False)
        config, device = _typical(row), row.model.device(device)
        named = {key: value for key, value in config.identity if not key.startswith("--")}
        shown = replace(config, shown={**config.shown, **named})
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
    click.echo(json.dumps(result) if as_json else _in_words(result, row.objective.percentages))


def _row(asked: Spec, winner: plugin.Reported | None, wanted: bool) -> Row:
    spec = winner.beneath(asked) if winner else asked
    spec = replace(spec, models=spec.models or (() if spec.command else (plugin.DEFAULT_MODEL,)))
    for key, axis in spec.axes.items():
        if isinstance(axis, Range) or len(axis) > 1:
            raise InputError(f"train takes one value for {key}; `cptree launch` tries several")
    inputs = Inputs.find(spec, wanted=wanted)
    if len(inputs.datasets) > 1 or len(inputs.models) > 1:
        raise InputError("train takes one task and one model; `cptree launch` compares several")
    [row] = inputs.prepared().rows(spec)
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
    request = row.request(trial_id_of(row.config_id(config), seed, test), config, seed, None, test)
    request = replace(request, will_be_tested=test)
    data = row.dataset.part(None, None, test)
    job = Job(lambda: row.model, lambda: data, (request,), device, by_hand=True)
    shown: list[Any] = []

    def show_epochs() -> bool:
        for loss, score, seconds, _ in job.reports()[0].history[len(shown) :]:
            shown.append(score)
            words = f"validation {score:#.4g}  {seconds:.1f} s"
            click.echo(
                f"epoch {len(shown):3}  {f'loss {loss:.4f}  ' if loss else ''}{words}", err=True
            )
        return False

    job.run(show_epochs)
    show_epochs()
    if (report := job.reports()[0]).status == "refused":
        raise InputError(report.error)
    if report.status == "wants_data":
        raise DataWanted
    for folder in job.folders():
        click.echo(f"trial.folder is {folder}", err=True)
    if report.warning:
        click.echo(report.warning, err=True)
    if report.status != "finished":
        if os.environ.get("CPTREE_TRACEBACK"):
            click.echo(report.traceback, err=True)
        outcome = "failed" if report.status == "unmatched" else wording.outcome(report.status)
        raise SearchError(f"the trial {outcome}: {report.error}")
    return row.record(config, request, report)


def _typical(row: Row) -> Config:
    """On each axis the setting's default if the grid has it, and otherwise the middle value."""
    values: dict[str, Any] = {}
    for key, axis in row.space.levels.items():
        default = row.objective.defaults.get(key, ...)
        values[key] = default if default in axis else axis[len(axis) // 2]
    return row.space.config(values)


def _in_words(result: dict[str, Any], percentages: bool) -> str:
    digits = ".1f" if percentages else ".4g"
    test = f", test {result['test']:{digits}}" if "test" in result else ""
    counts = " and ".join(f"{number:,} {kind}" for kind, number in result["parameters"].items())
    reported = "".join(
        f"\nThe report has {split} {score:{digits}} for this seed."
        for split, score in result.get("reported", {}).items()
    )
    return (
        f"validation {result['validation']:{digits}} at epoch {result['best_epoch']}{test}"
        f"{f' ({counts} parameters)' if counts else ''}{reported}"
    )
