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
from itertools import islice
from pathlib import Path

from cptree.data.own.names import Wanted, roles_named
from cptree.data.own.table import (
    TITLE_ROWS,
    Row,
    Table,
    as_table,
    find_header,
    first_full,
    title_note,
)
from cptree.errors import InputError

_SEPARATORS = "\t;|,"  # The comma is last, since sentences and decimals have commas too.
_NONE = "\0"
_QUOTED = re.compile(r' *"((?:[^"]++|"")*+)" *')
_DECLARED = re.compile(r'\s*"?sep=(.)"?[ \t;,]*\n', re.IGNORECASE)


def read_delimited(path: Path, text: str, wanted: Wanted) -> Table:
    separator = _separator(text, wanted)
    if declared := _DECLARED.match(text):  # Excel's own hint
        separator, text = declared[1], "\n" * declared[0].count("\n") + text[declared.end() :]
    top = _top(text, separator)
    if not top:
        return Table(path, None, [])
    found = find_header(top, wanted)
    start = first_full(top) if found is None else found
    # The title is cut off first, so that a quote in it cannot reach into the table.
    body = text.split("\n", top[start].number - 1)[-1]
    rows = _rows(body, separator, top[start])
    table = as_table(path, rows, wanted)
    _check_widths(table, separator)
    notes = title_note(path, top[:start]) + table.notes + _spanning_note(table)
    return replace(table, notes=notes)


def _separator(text: str, wanted: Wanted) -> str:
    """The one that gives a header; failing that, the one that gives most lines the same width."""

    def fit(separator: str) -> tuple[int, bool, float]:
        rows = _top(text, separator)
        found = find_header(rows, wanted)
        if found is not None:
            return roles_named(rows[found].cells, wanted), rows[found].filled > 1, 0.0
        widths = Counter(len(row.cells) for row in rows if row.filled > 1)
        share = max(widths.values(), default=0) / max(len(rows), 1)
        return 0, share > 0.5, 1.0 if share > 0.8 else share

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][1] else _NONE


def _top(text: str, separator: str) -> list[Row]:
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


def _records(text: str, separator: str, number: int) -> Iterator[Row]:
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
            yield Row(number, cells)
            cells, number = [], line
        if not end:
            return


def _rows(body: str, separator: str, first: Row) -> list[Row]:
    """Most TSV files quote nothing. Where each line is a whole row, a quote may be text."""
    if separator == "\t":
        lines = enumerate(body.split("\n"), first.number)
        rows = [Row(number, line.split("\t")) for number, line in lines if line.strip()]
        if all(row.width <= first.width <= len(row.cells) for row in rows):
            return _unquoted(rows)
    return list(_records(body, separator, first.number))


def _unquoted(rows: Sequence[Row]) -> list[Row]:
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

    return [Row(row.number, [text_of(cell) for cell in row.cells]) for row in rows]


def _check_widths(table: Table, separator: str) -> None:
    if table.header is None:
        return
    width = table.header.width
    for row in table.rows:
        if row.width > width:
            raise InputError(
                f"{table.place(row)}: {row.width} fields, but the header has {width}; "
                f"a field that holds {separator!r} needs double quotes around it"
            )


def _spanning_note(table: Table) -> tuple[str, ...]:
    """Two stray quotes can look like one field over several lines. Only the user can tell."""
    spanning = [row for row in table.rows if any("\n" in cell for cell in row.cells)]
    if not spanning:
        return ()
    return (
        f"Warning: {table.place(spanning[0])}: quotes join several lines into one row "
        f"(rows like it: {len(spanning):,})",
    )
