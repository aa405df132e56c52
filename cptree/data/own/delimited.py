"""Tables with a separator between fields.

Python's csv module is not used: at a stray quote it either stops or swallows the rows that follow.
Here a field is quoted only if its quotes are well formed, and is otherwise taken as it stands.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, takewhile
from pathlib import Path

from cptree.data.own.header import TITLE_ROWS, as_table, first_row, title_note
from cptree.data.own.names import Wanted, roles_named
from cptree.data.own.table import TextRow, TextTable, few_places

_SEPARATORS = "\t;|,"  # The comma is last, since sentences and decimals have commas too.
_NONE = "\0"
_QUOTED = re.compile(r' *"((?:[^"]++|"")*+)" *')
_DECLARED = re.compile(r'\s*"?sep=(.)"?[ \t;,]*\n', re.IGNORECASE)


def read_delimited(path: Path, text: str, wanted: Wanted) -> TextTable:
    separator = _separator(text, wanted)
    if declared := _DECLARED.match(text):  # Excel's own hint
        separator, text = declared[1], "\n" * declared[0].count("\n") + text[declared.end() :]
    top = _top(text, separator)
    if not top:
        return TextTable(path, None, [])
    start = first_row(top, wanted)
    widths = Counter(len(row.cells) for row in top[start:])
    first = _whole_row(top[start], text, separator, wanted)
    least = min(first.width, widths.most_common(1)[0][0])
    # The title is cut off first, so that a quote in it cannot reach into the table.
    body = text.split("\n", first.number - 1)[-1]
    rows = list(_records(body, separator, first.number))
    if separator == "\t":
        rows = _without_stray_quotes(rows, body.split("\n"), least)
    table = as_table(path, rows, wanted, separator=separator.strip(_NONE))
    above = [row for row in top if row.number < first.number]
    title = title_note(path, above, sure=table.header is not None)
    return replace(table, notes=title + table.notes + _spanning_note(table))


def _whole_row(line: TextRow, text: str, separator: str, wanted: Wanted) -> TextRow:
    """The row that this line ends or continues, if a quoted line break began it further up."""
    *_, row = takewhile(lambda row: row.number <= line.number, _records(text, separator, 1))
    is_header = roles_named(line.cells, wanted) == 2
    return row if row.number < line.number and row.filled > 1 and not is_header else line


def _separator(text: str, wanted: Wanted) -> str:
    """The one that gives known names; failing that, the one that cuts most lines alike."""

    def fit(separator: str) -> tuple[int, bool, float]:
        rows = _top(text, separator)
        first = rows[first_row(rows, wanted)] if rows else TextRow(0, [])
        if roles := roles_named(first.cells, wanted):
            return roles, first.filled > 1, 0.0
        widths = Counter(len(row.cells) for row in rows if row.filled > 1)
        share = max(widths.values(), default=0) / max(len(rows), 1)
        cut = widths.total() / max(len(rows), 1)
        # However ragged the rows, no sentence has a tab by chance.
        regular = share > 0.8 or (separator == "\t" and cut > 0.8)
        return 0, share > 0.5 or cut > 0.9 or regular, 1.0 if regular else share

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][1] else _NONE


def _top(text: str, separator: str) -> list[TextRow]:
    """The first lines that hold anything, each read on its own."""
    lines = enumerate(text.split("\n", 20 * TITLE_ROWS)[: 20 * TITLE_ROWS], 1)
    rows = (row for number, line in lines for row in _records(line, separator, number))
    return list(islice((row for row in rows if row.filled), TITLE_ROWS))


@cache
def _field(separator: str) -> re.Pattern[str]:
    mark = re.escape(separator)
    space = "" if separator == " " else " *"
    return re.compile(
        rf'(?:{space}"((?:[^"]++|"")*+)"{space}|{space}"((?:[^"\\]++|\\.)*+)"{space}|([^{mark}\n]*+))'
        rf"({mark}|\n|\Z)"
    )


def _records(text: str, separator: str, number: int) -> Iterator[TextRow]:
    cells: list[str] = []
    line = number
    for field in _field(separator).finditer(text):
        doubled, slashed, bare, end = field.groups()
        if doubled is not None:
            cells.append(doubled.replace('""', '"'))
        else:
            cells.append(bare if slashed is None else re.sub(r'\\(["\\])', r"\1", slashed))
        line += field[0].count("\n")
        if end != separator:
            yield TextRow(number, cells)
            cells, number = [], line
        if not end:
            return


def _without_stray_quotes(
    records: Sequence[TextRow], lines: Sequence[str], width: int
) -> list[TextRow]:
    """Most TSV files quote nothing. Where lines are whole rows as they stand, quotes are text."""
    top = records[0].number
    raw = [TextRow(number, line.split("\t")) for number, line in enumerate(lines, top)]
    ends = [*(record.number for record in records[1:]), top + len(lines)]
    rows: list[TextRow] = []
    needs_quotes = False
    for record, end in zip(records, ends, strict=True):
        own = raw[record.number - top : end - top]
        whole = min(len(own[0].cells), len(own[-1].cells)) >= width
        if len(own) == 1 and len(own[0].cells) == len(record.cells):
            rows.append(record)
        elif whole and (len(own) > 1 or len(record.cells) < width):
            rows += own
        else:
            rows.append(record)
            needs_quotes = True
    return rows if needs_quotes else _unquoted([row for row in raw if row.filled])


def _unquoted(rows: Sequence[TextRow]) -> list[TextRow]:
    """Take off the quotes that a program put around fields, and keep those that the text has."""
    marked = [cell for row in rows for cell in row.cells if '"' in cell]
    inner = [found[1] for found in map(_QUOTED.fullmatch, marked) if found]
    by_program = len(inner) == len(marked) and (
        any('""' in text for text in inner)
        or all("," in text or ";" in text for text in inner)
        or all(any('"' in cell for cell in row.cells) for row in rows[1:])
    )

    def text_of(cell: str) -> str:
        found = _QUOTED.fullmatch(cell)
        return found[1].replace('""', '"') if found and (by_program or '""' in found[1]) else cell

    return [TextRow(row.number, [text_of(cell) for cell in row.cells]) for row in rows]


def _spanning_note(table: TextTable) -> tuple[str, ...]:
    """Two stray quotes can look like one field over several lines. Only the user can tell."""
    spanning = [table.place(row) for row in table.rows if any("\n" in cell for cell in row.cells)]
    warning = f"Warning: quotes join several lines into one row at {few_places(spanning)}"
    return (warning,) if spanning else ()
