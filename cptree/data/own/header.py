"""Where a table begins, and whether its first row names the columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cptree.data.messages import counted, listed
from cptree.data.own.names import (
    OTHER_NAMES,
    SENTENCES,
    TARGETS,
    Wanted,
    flagged_names,
    plain,
    roles_named,
    words_in,
)
from cptree.data.own.numbers import readings
from cptree.data.own.table import TextColumn, TextRow, TextTable
from cptree.data.own.targets import MARKS

TITLE_ROWS = 50
"""How far down a header may stand."""

_SURE = 2  # votes, for or against a header
_NAME_WORDS = {*SENTENCES, *TARGETS, *OTHER_NAMES} - {"s", "y", "first", "second", "left", "right"}


def first_row(rows: Sequence[TextRow], wanted: Wanted) -> int:
    """The index of the first row below any title, among rows that are not empty."""
    top = rows[:TITLE_ROWS]
    named = [roles_named(row.cells, wanted) for row in top]
    if 2 in named and wanted.has_header is not False:
        return named.index(2)
    full = next((k for k, row in enumerate(top) if row.filled > 1), 0)
    # A name alone may head one column of sentences, whose commas are no separators.
    return 0 if named[:1] == [1] and named[full] == 0 else full


def as_table(
    path: Path, all_rows: Iterable[TextRow], wanted: Wanted, unit: str = "line", separator: str = ""
) -> TextTable:
    """Set aside empty rows, a title, the header and its repeats, and say so."""
    rows = [row for row in all_rows if row.filled]
    if not rows:
        return TextTable(path, None, [], unit)
    start = first_row(rows, wanted)
    first, names = rows[start], [plain(cell) for cell in rows[start].cells[: rows[start].width]]
    rest = [row for row in rows[start + 1 :] if not _repeats(row, names)]
    votes = _votes(first, rest, wanted)
    notes = title_note(path, rows[:start], unit, sure=votes > 0)
    if abs(votes) < _SURE:
        taken, other = ("a header", "no") if votes > 0 else ("data", "yes")
        notes += (
            f"Warning: {path.name}: took {unit} {first.number} ({listed(first.cells, 4)}) for "
            f"{taken}; if it is not, give --header {other}",
        )
    if votes <= 0:
        return TextTable(path, None, rows[start:], unit, notes, separator)
    if repeats := len(rows) - start - 1 - len(rest):
        notes += (f"{path.name}: skipped {counted(repeats, 'repeat')} of the header",)
    # R's write.table gives the rows names, and that column none.
    if (
        rest
        and all(len(row.cells) == len(first.cells) + 1 for row in rest)
        and TextColumn(rest, 0).ids
    ):
        first = TextRow(first.number, ["", *first.cells])
    return TextTable(path, first, rest, unit, notes, separator)


def title_note(
    path: Path, rows: Sequence[TextRow], unit: str = "line", sure: bool = True
) -> tuple[str, ...]:
    """With no header below it, a title may be a row that lacks its label."""
    if not rows:
        return ()
    first, last = rows[0].number, rows[-1].number
    span = f"{unit} {first}" if first == last else f"{unit}s {first} to {last}"
    return (f"{'' if sure else 'Warning: '}{path.name}: took {span} for a title",)


def _repeats(row: TextRow, names: Sequence[str]) -> bool:
    return len(names) > 1 and all(plain(row[k]) == name for k, name in enumerate(names))


def _votes(first: TextRow, rest: Sequence[TextRow], wanted: Wanted) -> int:
    """Above 0 if the first row is a header. Each cell votes by how unlike its column it is."""
    if wanted.has_header is not None:
        return _SURE if wanted.has_header else -_SURE
    cells = [first[k] for k in range(first.width)]
    flagged = flagged_names(wanted.text_column, wanted.second_column, wanted.target)
    roles = roles_named(cells, wanted)
    numbered = list(filter(None, cells)) == [str(k) for k in range(first.filled)]  # by pandas
    if roles == 2 or flagged & set(map(plain, cells)) or (numbered and first.filled > 1):
        return _SURE
    if first.filled == 1 or not rest:
        word = cells[-1]
        is_name = word.isidentifier() and len(words_in(word)) > 1 and first.filled == 1
        return _SURE if roles or (is_name and _NAME_WORDS & {*words_in(word)}) else -_SURE
    return sum(_vote(cell, TextColumn(rest, k)) for k, cell in enumerate(cells) if cell)


def _vote(cell: str, column: TextColumn) -> int:
    if not column.cells or cell.casefold() in MARKS:
        return 0
    if column.numbers:
        return -3 if readings(cell) else 3
    if cell.casefold() in map(str.casefold, column.cells):
        return -2
    if column.trees and cell.startswith("("):
        return -2
    if column.unspaced or (column.wordy and not column.repeats):
        return _text_vote(cell, column)
    # A label may be a word such as "question", which is rare as the name of a column of labels.
    if plain(cell) in TARGETS or (plain(cell) in SENTENCES and not column.repeats):
        return 3
    if _shape(cell) in map(_shape, column.cells):
        return bool(_NAME_WORDS.intersection(words_in(cell))) - _shape(cell)[0]
    return 1 + bool(_NAME_WORDS.intersection(words_in(cell)))


def _shape(cell: str) -> tuple[bool, ...]:
    return any(map(str.isdigit, cell)), cell[0].isupper(), " " in cell or "_" in cell


def _text_vote(cell: str, column: TextColumn) -> int:
    words, ended = words_in(cell), cell.endswith((".", "!", "?", "。"))
    vocabulary = {word for text in column.cells for word in words_in(text)}
    familiar = sum(word in vocabulary for word in words)
    named = _NAME_WORDS.intersection(words)
    if plain(cell) in SENTENCES or (named and " " not in cell and not ended):
        return 3
    if (
        named
        and len(words) < 5
        and not ended
        and (familiar < len(words) or _is_short(cell, column))
    ):
        return 2
    if " " not in cell and (column.wordy or cell.isascii()):
        return 0 if ended else 1 + bool(re.search(r"[_\d]|[a-z][A-Z]", cell))
    if 2 * familiar > len(words) or len(words) > 7:
        return -2
    return -1 if ended else int(_is_short(cell, column))


def _is_short(cell: str, column: TextColumn) -> bool:
    """Clearly shorter than nine in ten of the column's texts."""
    return 5 * len(cell) < 4 * sorted(map(len, column.cells))[len(column.cells) // 10]
