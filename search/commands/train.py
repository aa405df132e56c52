"""`cptree train`: one trial in this process, without Ray or MLflow."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from cptree.data.prepare import prepare
from cptree.errors import Diverged, InputError
from cptree.settings import Settings
from search.commands.search_options import to_options, trial_options
from search.design import check_options, designs, ignored, unread_keys
from search.errors import SearchError
from search.options import Options
from search.space import Point, Range, Space

if TYPE_CHECKING:
    from cptree.training import Trainer
    from search.reported import Reported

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
@click.pass_context
def command(
    context: click.Context,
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
    if report and context.get_parameter_source("recipe") is not ParameterSource.DEFAULT:
        raise InputError("--report gives every setting, so drop --recipe; --set changes one")
    options = to_options(context, given)
    winner = _winner(report, options)
    if seed is None:
        seed = next(iter(winner.scores)) if winner else 0
    try:
        trainer, point = _trainer(options, winner, seed, test, device)
        while not trainer.finished:
            epoch = trainer.run_epoch()
            click.echo(
                f"epoch {len(trainer.history):3}  loss {epoch.loss:.4f}  "
                f"validation {epoch.validation:5.1f}  {epoch.seconds:.1f} s",
                err=True,
            )
    except Diverged as error:
        raise SearchError(f"the trial diverged: {error}") from None
    except MemoryError:
        raise SearchError("the trial ran out of memory: try a smaller d, r or bs") from None
    result = {
        "validation": trainer.validation,
        **({"test": trainer.test().score} if test else {}),
        "best_epoch": trainer.best_epoch,
        "epoch_seconds": [epoch.seconds for epoch in trainer.history],
        "curve": [epoch.validation for epoch in trainer.history],
        "parameters": dict(trainer.parameters),
        "config": point.config,
        "seed": seed,
    }
    if winner and seed in winner.scores:
        result["reported"] = {winner.split: winner.scores[seed]}
    click.echo(json.dumps(result) if as_json else _in_words(result))


def _winner(report: Path | None, options: Options) -> Reported | None:
    if not report:
        return None
    from search.reported import find_winner

    return find_winner(report, options)


def _trainer(
    asked: Options, winner: Reported | None, seed: int, test: bool, device: str | None
) -> tuple[Trainer, Point]:
    options = winner.beneath(asked) if winner else asked
    options = replace(options, models=options.models or (DEFAULT_MODEL,))
    for key, axis in options.axes.items():
        if isinstance(axis, Range) or len(axis) > 1:
            raise InputError(f"train takes one value for {key}; `cptree launch` tries several")
    requests, models = check_options(options)
    if len(requests) > 1 or len(models) > 1:
        raise InputError("train takes one task and one model; `cptree launch` compares several")
    device = _device(device)
    task = prepare(requests[0])
    [design] = designs(options, requests[0], task, models)
    for key in unread_keys(asked, [design]):
        click.echo(ignored(key), err=True)
    for what in winner.changes(task, design.model) if winner else ():
        click.echo(f"Warning: the score may differ from the report's, as {what} changed.", err=True)
    point = _typical(design.space)
    shown = replace(point, config={**point.config, **dict(point.identity)})
    click.echo(f"Training {design} with {shown}, seed {seed}, on {device}.", err=True)

    from cptree.training import Trainer, use_one_thread

    use_one_thread()
    task = task if test else task.without_test()
    return Trainer(task, design.model, point.settings, seed, device), point


def _device(wanted: str | None) -> str:
    import torch

    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: torch sees no GPU")
    return wanted or ("cuda" if torch.cuda.is_available() else "cpu")


def _typical(space: Space) -> Point:
    """On each axis the setting's default if the grid has it, and otherwise the middle value."""
    values = {}
    for key, axis in space.axes.items():
        assert not isinstance(axis, Range)
        default = getattr(Settings, key)
        values[key] = default if default in axis else axis[len(axis) // 2]
    return space.point(values)


def _in_words(result: dict[str, Any]) -> str:
    test = f", test {result['test']:.1f}" if "test" in result else ""
    counts = result["parameters"]
    reported = "".join(
        f"\nThe report has {split} {score:.1f} for this seed."
        for split, score in result.get("reported", {}).items()
    )
    return (
        f"validation {result['validation']:.1f} at epoch {result['best_epoch']}{test} "
        f"({counts['composition']:,} composition and {counts['trainable']:,} trainable parameters)"
        f"{reported}"
    )
