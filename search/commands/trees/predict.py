"""`cptree predict`."""

from __future__ import annotations

import csv
import io
import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from cptree.errors import InputError, printable
from search.commands.trees.winner_options import (
    file_options,
    open_winner,
    pop_file_flags,
    winner_options,
)

if TYPE_CHECKING:
    from cptree.inference.running import Prediction


class PredictedRow(NamedTuple):
    texts: tuple[str, ...]
    prediction: Prediction
    known: Mapping[str, str | float]  # The `target`, where the task has one.


@click.command("predict")
@click.argument("texts", nargs=-1, metavar="[SENTENCE]...")
@winner_options
@file_options
@click.option(
    "--split",
    type=click.Choice(["train", "validation", "test"]),
    help="Predict a split of the task itself, and score it.",
)
@click.option("--format", "form", type=click.Choice(["text", "csv", "json"]), default="text")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def command(
    texts: tuple[str, ...],
    file: Path | None,
    split: str | None,
    form: str,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Give a winner's labels or scores, with probabilities.

    A SENTENCE is text or a bracketed tree. A model of pairs takes them two at a time. --file
    may also hold plain lines.
    """
    if sum(map(bool, (texts, file, split))) != 1:
        raise InputError("give sentences, --file or --split, and only one of them")
    wanted = pop_file_flags(chosen)
    model, summary = open_winner("predict", chosen)
    target = model.saved.target
    if split:
        from cptree.inference.evaluation import on_split

        truths, probabilities, sentences = on_split(model, split)
        score = target.score(target.predictions(probabilities), truths)
        summary |= {"split": split, "score": score}
        click.echo(f"It scores {score:.2f} on the {split} split.", err=True)
        inputs, predictions = _group(sentences, target.pair), model.describe(probabilities)
        known = [{"target": target.labels[int(x)] if target.labels else x} for x in truths.tolist()]
    else:
        from cptree.data.own.inputs import read_inputs

        for text in filter(os.path.isfile, texts):
            click.echo(f"{text!r} is read as a sentence; to read that file, use --file.", err=True)
        inputs = read_inputs(file, target.pair, wanted) if file else _group(texts, target.pair)
        predictions = model.predict([text for item in inputs for text in item])
        known = [{}] * len(inputs)
    rows = [PredictedRow(*row) for row in zip(inputs, predictions, known, strict=True)]
    if as_json or form == "json":
        listed = [{"input": row.texts, **row.known, **asdict(row.prediction)} for row in rows]
        click.echo(json.dumps({**summary, "predictions": listed}, indent=2))
    else:
        click.echo(_as_csv(rows) if form == "csv" else _as_text(rows), nl=False)


def _group(texts: Sequence[str], pair: bool) -> list[tuple[str, ...]]:
    if not pair:
        return [(text,) for text in texts]
    if len(texts) % 2:
        raise InputError("this model reads pairs: give two sentences for each, both in quotes")
    return list(zip(texts[::2], texts[1::2], strict=True))


def _as_text(rows: Sequence[PredictedRow]) -> str:
    from cptree.inference.explanation.text import verdict

    verdicts = [
        verdict(row.prediction) + "".join(printable(f" ({k} {v})") for k, v in row.known.items())
        for row in rows
    ]
    width = max(map(len, verdicts))
    lines = (
        f"{answer:{width}}  {printable(' | '.join(row.texts))}"
        for answer, row in zip(verdicts, rows, strict=True)
    )
    return "\n".join(lines) + "\n"


def _as_csv(rows: Sequence[PredictedRow]) -> str:
    from tracking.report.export import inert

    texts, first, known = rows[0]
    key = "score" if first.label is None else "label"
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(
        [*("text", "second")[: len(texts)], *known, key, *map("p({})".format, first.probabilities)]
    )
    for texts, prediction, known in rows:
        answer = getattr(prediction, key), *prediction.probabilities.values()
        writer.writerow(map(inert, [*texts, *known.values(), *answer]))
    table = buffer.getvalue()
    # A file gets the text as it was. A terminal would obey its control characters.
    return "\n".join(map(printable, table.split("\n"))) if sys.stdout.isatty() else table
