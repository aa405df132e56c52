"""`cptree evaluate`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from cptree.errors import InputError
from search.commands.flags import flag
from search.commands.trees.winner_options import (
    file_options,
    open_winner,
    pop_file_flags,
    winner_options,
)


@click.command("evaluate")
@winner_options
@file_options
@click.option("--label-column", "--score-column", metavar="COLUMN", help="That of the answers.")
@flag("split_column")
@flag("split_values")
@flag("no_label")
@flag("tags")
@click.option(
    "--split",
    type=click.Choice(["train", "validation", "test"]),
    help="Only these rows of --file or, without one, this split of the task itself.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(file: Path | None, split: str | None, as_json: bool, **chosen: Any) -> None:
    """Score a winner on a labelled file, by every metric that fits its task."""
    if not (file or split):
        raise InputError("give a labelled --file, or a --split of the task itself")
    wanted = pop_file_flags(chosen)
    model, result = open_winner("evaluate", chosen)
    import numpy as np

    from cptree.inference import evaluation
    from tracking.statistics.metrics import METRICS

    if file:
        answers = evaluation.on_file(model, file, wanted, split)
    else:
        answers = evaluation.on_split(model, str(split))
    target, truth = model.saved.target, answers.targets
    predictions = target.predictions(answers.probabilities)
    metrics = {
        name: metric.score(predictions, truth)
        for name, metric in METRICS.items()
        if metric.for_classes == bool(target.labels)
    }
    result |= {"examples": len(truth), "metrics": metrics}
    lines = {"examples": f"{len(truth):,}"} | {
        METRICS[name].label: f"{score:.4g}" if METRICS[name].minimize else f"{score:.2f}"
        for name, score in metrics.items()
    }
    if target.labels:
        result["majority"] = 100 * int(np.bincount(truth.astype(int)).max()) / len(truth)
        lines["accuracy of the commonest label"] = f"{result['majority']:.2f}"
    width = max(map(len, lines))
    text = "\n".join(f"{name:{width}}  {value:>7}" for name, value in lines.items())
    click.echo(json.dumps(result, indent=2) if as_json else text)
