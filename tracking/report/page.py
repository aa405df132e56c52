"""The report as one HTML file that needs no other, no script and no network."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tracking.files import write_atomically
from tracking.report import wording
from tracking.report.assembly import Column, Report
from tracking.report.canvas import Picture
from tracking.report.tables import Best, remarks, tables


def as_html(report: Report, pictures: list[Picture]) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.tests["best"] = lambda entry: isinstance(entry, Best)
    records = [record for result in report.results for record in result.records]
    return environment.get_template("page.html.j2").render(
        report=report,
        tables=tables(report),
        remarks=remarks(report),
        pictures=pictures,
        facts=_facts,
        wording=wording,
        trials=len(records),
        seconds=sum(record.seconds for record in records),
    )


def save_pictures(pictures: list[Picture], folder: Path) -> None:
    for picture in pictures:
        write_atomically(folder / f"{picture.name}.png", picture.png)
        write_atomically(folder / f"{picture.name}.pdf", picture.pdf)


def _facts(column: Column) -> dict[str, str]:
    """What a methods section needs."""
    plans = [result.plan for result in column.results]
    task = plans[0].task
    source = task.get("source", {})
    vectors = source.get("vectors", {})
    covered = source.get("coverage") if vectors.get("kind") != "learned" else None
    facts = {
        "Examples": ", ".join(f"{size:,} {name}" for name, size in task.get("splits", {}).items()),
        "Labels": ", ".join(task.get("labels") or ()),
        "Scores": " to ".join(map(wording.value, task.get("score_range") or ())),
        "Trees": source.get("trees") or source.get("parser", ""),
        "Vectors": vectors.get("name", "") + (f", for {covered:.1%} of words" if covered else ""),
        "Search": _distinct(
            f"{plan.strategy}, {wording.count(len(plan.seeds), 'seed')} a config, "
            f"{plan.recipe} recipe"
            + (f", within {wording.duration(plan.budget)}" if plan.budget else "")
            for plan in plans
        ),
        "Hardware": _distinct(plan.hardware for plan in plans),
        "Code": _distinct(r.code_version for result in column.results for r in result.records),
        "Data hash": plans[0].data_hash,
    }
    return {name: fact for name, fact in facts.items() if fact}


def _distinct(facts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, facts)))
