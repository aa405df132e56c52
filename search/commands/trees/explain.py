"""`cptree explain`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from cptree.errors import InputError
from search.commands.trees.winner_options import open_winners, winner_options

_FORMATS = (".png", ".pdf", ".svg")


@click.command("explain")
@click.argument("texts", nargs=-1, required=True, metavar="SENTENCE [SECOND]")
@winner_options
@click.option("--output", type=click.Path(path_type=Path), help="Also draw a .png, .pdf or .svg.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(texts: tuple[str, ...], output: Path | None, as_json: bool, **chosen: Any) -> None:
    """Draw a tree with the prediction at each node, for one model or several side by side.

    For a pair, it follows the path from where the sentences differ up to the root.
    """
    if output and output.suffix.lower() not in _FORMATS:
        raise InputError(f"--output must end in one of {', '.join(_FORMATS)}")
    models = open_winners(**chosen)
    pair = models[0].saved.target.pair
    if len(texts) != 1 + pair:
        wanted = "two sentences, each" if pair else "one sentence,"
        raise InputError(f"give this model {wanted} in quotes; there are {len(texts)}")
    from cptree.inference.explanation import nodes, text

    explanation = nodes.explain(models, texts)
    if output:
        from cptree.inference.explanation.figure import draw

        picture = draw(explanation, output.suffix[1:].lower())
        try:
            output.write_bytes(picture)
        except OSError as error:
            raise InputError(f"cannot write {output}: {error.strerror}") from None
    click.echo(
        json.dumps(text.as_json(explanation), indent=2) if as_json else text.as_text(explanation)
    )
