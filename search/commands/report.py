"""`cptree report`: a study's tables and figures, from its folder or from MLflow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from search.models.trees.reporting import TreeDescriber
from tracking.mlflow.reader import MlflowStudy
from tracking.mlflow.writer import catch_up
from tracking.report.assembly import Source, assemble
from tracking.report.formats import ENDINGS, FORMATS, render, studies_in
from tracking.report.layout import STYLES, TABLES, Layout
from tracking.study.files import write_atomically
from tracking.study.folder import Study

_say = partial(click.echo, err=True)


@click.command("report")
@click.option(
    "--out",
    "folders",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The study's folder. Repeat it for one table of several.  [default: study]",
)
@click.option("--tracking-uri", metavar="URI", help="Read from this MLflow, not from the folder.")
@click.option(
    "--study", "names", multiple=True, metavar="NAME", help="The MLflow experiment; repeatable."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(FORMATS),
    help="By default the one that --output's ending names, or text.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write here, not to standard output.",
)
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also write every figure here, as PDF and PNG.",
)
@click.option("--baseline", metavar="ROW", help="Compare the others with this row, or with best.")
@click.option("--metric", metavar="NAME", help="Show this metric. The winners stay as they are.")
@click.option(
    "--show", multiple=True, metavar="NAME", help="Add a reported value as a column; repeatable."
)
@click.option("--order", default="", metavar="ROW,ROW", help="Put these rows first, in this order.")
@click.option(
    "--rename", nargs=2, multiple=True, metavar="ROW NAME", help="Rename a row; repeatable."
)
@click.option(
    "--style",
    type=click.Choice(STYLES),
    default=STYLES[0],
    help="Write mean (std), the default, or mean ± std.",
)
@click.option("--tables", default="", metavar="NAMES", help=f"Only these: {', '.join(TABLES)}.")
@click.option("--digits", type=int, metavar="N", help="Decimals of a score.")
@click.option(
    "--paper", is_flag=True, help="Add the published scores, and how our setting differs."
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def command(
    folders: Sequence[Path],
    tracking_uri: str | None,
    names: Sequence[str],
    form: str | None,
    output: Path | None,
    figures: Path | None,
    as_json: bool,
    paper: bool,
    **layout: Any,
) -> None:
    """Write a study's tables and figures. An unfinished study gives a partial report."""
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other")
    form = "json" if as_json else form or _format_of(output)
    sources = _sources(folders, tracking_uri, names)
    report = assemble(sources, Layout.of(**layout), describer=TreeDescriber(paper))
    document = render(report, form, figures)
    if figures:
        _say(f"Wrote the figures to {figures}, as PDF and PNG.")
    if output:
        _write(output, document)
    if as_json or not output:
        click.echo(document, nl=False)
    for source in sources.values():
        if isinstance(source, Study):
            catch_up(source, _say)


def _format_of(output: Path | None) -> str:
    ending = output.suffix.lower() if output else ""
    if ending and ending not in ENDINGS:
        raise click.UsageError(f"--output must end in {', '.join(ENDINGS)}, or come with --format")
    return ENDINGS.get(ending, "text")


def _sources(
    folders: Sequence[Path], tracking_uri: str | None, names: Sequence[str]
) -> Mapping[str, Source]:
    if names and not tracking_uri:
        raise click.UsageError("--study names an experiment of --tracking-uri; a folder is --out")
    if not tracking_uri:
        return studies_in(folders or ["study"])
    for folder in folders:
        catch_up(Study.existing(folder), _say)
    if len(set(names)) > 1:
        return {name: MlflowStudy(tracking_uri, name) for name in names}
    return {"": MlflowStudy(tracking_uri, *names[:1])}


def _write(output: Path, document: str) -> None:
    if output.is_symlink() or (output.exists() and not output.is_file()):
        output.write_bytes(document.encode())  # such as /dev/stdout, which must not be replaced
    else:
        write_atomically(output, document.encode())
    _say(f"Wrote {output}.")
