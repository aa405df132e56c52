"""`cptree report`: a study's tables and figures, from its folder or from MLflow."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from tracking.errors import StudyError
from tracking.files import write_atomically
from tracking.mirror.reader import MlflowStudy
from tracking.report import export, latex, text
from tracking.report.assembly import Report, Source, assemble
from tracking.study import Study
from tracking.writer import catch_up

_TABLES = {
    "text": text.as_text,
    "markdown": text.as_markdown,
    "latex": latex.as_latex,
    "csv": export.as_csv,
    "json": export.as_json,
}
_ENDINGS = {
    ".txt": "text",
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".json": "json",
    ".html": "html",
}

_say = partial(click.echo, err=True)


@click.command("report")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The study's folder.  [default: study]",
)
@click.option("--tracking-uri", metavar="URI", help="Read from this MLflow, not from the folder.")
@click.option(
    "--study", "name", metavar="NAME", help="The MLflow experiment, if there are several."
)
@click.option(
    "--format",
    "form",
    type=click.Choice([*_TABLES, "html"]),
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
@click.option(
    "--paper", is_flag=True, help="Add the published scores, and how our setting differs."
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def command(
    out: Path | None,
    tracking_uri: str | None,
    name: str | None,
    form: str | None,
    output: Path | None,
    figures: Path | None,
    paper: bool,
    as_json: bool,
) -> None:
    """Write a study's tables and figures. An unfinished study gives a partial report."""
    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other")
    form = "json" if as_json else form or _format_of(output)
    source = _source(out, tracking_uri, name)
    report = assemble(source, paper)
    if not report.results:
        raise StudyError(" ".join(["the study has no search to report on yet.", *report.notes]), 1)
    document = _render(report, form, figures)
    if output:
        _write(output, document)
    if as_json or not output:
        click.echo(document, nl=False)
    if isinstance(source, Study):
        catch_up(source, _say)


def _format_of(output: Path | None) -> str:
    ending = output.suffix.lower() if output else ""
    if ending and ending not in _ENDINGS:
        raise click.UsageError(f"--output must end in {', '.join(_ENDINGS)}, or come with --format")
    return _ENDINGS.get(ending, "text")


def _source(out: Path | None, tracking_uri: str | None, name: str | None) -> Source:
    if name and not tracking_uri:
        raise click.UsageError("--study names an experiment of --tracking-uri; a folder is --out")
    if not tracking_uri:
        return Study.existing(out or "study")
    if out:
        catch_up(Study.existing(out), _say)
    return MlflowStudy(tracking_uri, name)


def _render(report: Report, form: str, folder: Path | None) -> str:
    if form in _TABLES and not folder:
        return _TABLES[form](report)
    from tracking.report import figures, page  # matplotlib is slow to import

    pictures = figures.pictures(report)
    if folder:
        page.save_pictures(pictures, folder)
        _say(f"Wrote {len(pictures)} figures to {folder}, as PDF and PNG.")
    return page.as_html(report, pictures) if form == "html" else _TABLES[form](report)


def _write(output: Path, document: str) -> None:
    if output.is_symlink() or (output.exists() and not output.is_file()):
        output.write_bytes(document.encode())  # such as /dev/stdout, which must not be replaced
    else:
        write_atomically(output, document.encode())
    _say(f"Wrote {output}.")
