"""The report as one HTML file that needs no other, no script and no network."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tracking import wording
from tracking.report import appendix
from tracking.report.assembly import StudyReport
from tracking.report.canvas import Picture
from tracking.report.mistakes import mistakes
from tracking.report.results import Result
from tracking.report.setting import facts
from tracking.report.tables import Table, remarks, tables
from tracking.terminal import one_line


def as_html(report: StudyReport, pictures: list[Picture]) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: Markup(base64.b64encode(data).decode())
    records = {record.id: record for result in report.results for record in result.records}
    return environment.get_template("page.html.j2").render(
        report=report,
        tables=tables(report),
        remarks=remarks(report),
        pictures=pictures,
        appendix=appendix,
        facts=facts,
        mistakes=mistakes,
        best_configs=_best_configs,
        wording=wording,
        trials=len(records),
        seconds=sum(record.seconds for record in records.values()),
    )


def _printable(value: Any) -> Any:
    """Everything that the template prints passes here."""
    return value if isinstance(value, Markup) else one_line(str(value))


def _best_configs(result: Result) -> Table:
    rows = [
        [
            wording.axes(group.config),
            wording.spread(group.scores, result.digits),
            " ".join(wording.number(score, result.digits) for score in group.scores),
        ]
        for group in result.whole[:10]
    ] + [
        [
            wording.axes(run.config),
            wording.outcome(run.status),
            f"seed {run.seed}: {run.error:.120} (trial {run.id})",
        ]
        for run in result.failures[:20]
    ]
    return Table("configs", "", "", ["config", "validation", "each run"], "lrl", rows)
