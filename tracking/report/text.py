"""The report for a terminal, and as Markdown."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable

from rich.cells import cell_len

from tracking.report import appendix
from tracking.report.assembly import StudyReport
from tracking.report.tables import Entry, Table, remarks, tables
from tracking.terminal import one_line, padded, text_grid, text_list

_WIDTH = 100


def as_text(report: StudyReport) -> str:
    blocks = [_text_table(table) for table in tables(report)]
    blocks += [text_list(heading, lines) for heading, lines in remarks(report).items()]
    if "appendix" in report.layout.tables:  # It is too long to follow every launch.
        blocks.append(text_list(appendix.HEADING, appendix.lines(report)))
        blocks += map(_text_table, appendix.tables(report))
    return "\n\n".join(blocks) + "\n"


def as_markdown(report: StudyReport) -> str:
    blocks = [_markdown_table(table) for table in tables(report)]
    for heading, lines in remarks(report, advise=False).items():
        blocks.append(_markdown_list(heading, lines))
    if report.layout.shows("appendix"):
        blocks.append(_markdown_list(appendix.HEADING, appendix.lines(report)))
        blocks += map(_markdown_table, appendix.tables(report))
    return "\n\n".join(blocks) + "\n"


def _markdown_list(heading: str, lines: list[str]) -> str:
    return "\n".join([f"### {heading}\n", *(f"- {_escape(line)}" for line in lines)])


def _text_table(table: Table) -> str:
    rows = _written(table, lambda text: f"* {text}")
    starred = any(entry.best for row in table.entries for entry in row)
    caption = one_line(f"{table.caption} * Best." if starred else table.caption)
    grid = text_grid(table.header, table.align, rows)
    return f"{table.title}\n\n{grid}\n\n{textwrap.fill(caption, _WIDTH, break_on_hyphens=False)}"


def _markdown_table(table: Table) -> str:
    rows = _written(table, lambda text: f"**{text}**", _escape)
    head, *body = padded([list(map(_escape, table.header)), *rows], table.align)
    rule = [
        "-" * max(cell_len(entry) - 1, 2) + (":" if side == "r" else "-")
        for entry, side in zip(head, table.align, strict=True)
    ]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body])
    return f"### {table.title}\n\n{grid}\n\n{_escape(table.caption)}"


def _written(
    table: Table, bold: Callable[[str], str], escape: Callable[[str], str] = str
) -> list[list[str]]:
    """Entries without a mark leave room for the others', so that the digits line up."""

    def written(entry: Entry, room: int) -> str:
        text = bold(escape(entry.text)) if entry.best else escape(entry.text)
        return f"{text} {entry.marks:{room}}" if room else text

    return [list(map(written, row, table.room)) for row in table.entries]


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(text))
