"""The report for a terminal, and as Markdown."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from tracking.report.assembly import Report
from tracking.report.tables import Best, Table, remarks, tables
from tracking.report.wording import one_line

_WIDTH = 100


def as_text(report: Report) -> str:
    blocks = [_text_table(table) for table in tables(report)]
    blocks += [text_list(heading, lines) for heading, lines in remarks(report).items()]
    return "\n\n".join(blocks) + "\n"


def as_markdown(report: Report) -> str:
    blocks = [_markdown_table(table) for table in tables(report)]
    for heading, lines in remarks(report).items():
        blocks += [f"### {heading}", "\n".join(f"- {_escape(line)}" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def text_grid(header: Sequence[str], align: str, rows: Sequence[Sequence[str]]) -> str:
    head, *body = _padded([[one_line(entry) for entry in row] for row in [header, *rows]], align)
    rule = ["-" * cell_len(entry) for entry in head]
    return "\n".join("  ".join(row).rstrip() for row in [head, rule, *body])


def text_list(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([heading, *(f"- {one_line(line)}" for line in lines)])


def _text_table(table: Table) -> str:
    rows = [[f"* {e}" if isinstance(e, Best) else e for e in row] for row in table.rows]
    caption = one_line(table.caption) + " * Best." * (rows != table.rows)
    grid = text_grid(table.header, table.align, rows)
    return f"{table.title}\n\n{grid}\n\n{textwrap.fill(caption, _WIDTH, break_on_hyphens=False)}"


def _markdown_table(table: Table) -> str:
    rows = [
        [f"**{_escape(entry)}**" if isinstance(entry, Best) else _escape(entry) for entry in row]
        for row in [table.header, *table.rows]
    ]
    head, *body = _padded(rows, table.align)
    rule = [
        "-" * max(cell_len(entry) - 1, 2) + (":" if side == "r" else "-")
        for entry, side in zip(head, table.align, strict=True)
    ]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body])
    return f"### {table.title}\n\n{grid}\n\n{_escape(table.caption)}"


def _padded(rows: Sequence[Sequence[str]], align: str) -> list[list[str]]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(entry: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(entry))
        return entry + gap if side == "l" else gap + entry

    return [list(map(pad, row, widths, align)) for row in rows]


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(text))
