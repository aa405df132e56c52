"""Rows of text, which is what every table format comes to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cptree.data.own.names import Wanted, plain, roles_named

TITLE_ROWS = 50
"""How far down a header may stand."""

NESTED = "\0nested"
"""Stands for a list or an object, which is harmless unless its column is used."""


@dataclass(frozen=True)
class Row:
    number: int
    cells: Sequence[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def width(self) -> int:
        """Up to the last cell that is not empty."""
        return next((k + 1 for k in reversed(range(len(self.cells))) if self[k]), 0)

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Table:
    path: Path
    header: Row | None  # None if no row has a name that is known
    rows: Sequence[Row]  # never an empty one
    unit: str = "line"
    notes: tuple[str, ...] = ()

    def place(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.number}"


def find_header(rows: Sequence[Row], wanted: Wanted) -> int | None:
    """The index of the row that names the columns, among rows that are not empty."""
    named = [roles_named(row.cells, wanted) for row in rows[:TITLE_ROWS]]
    if 2 in named:
        return named.index(2)
    # One known name proves little, since a sentence may be the word "question".
    return next((k for k in (first_full(rows), 0) if named[k : k + 1] == [1]), None)


def first_full(rows: Sequence[Row]) -> int:
    """The index of the first row that is more than a title."""
    return next((k for k, row in enumerate(rows[:TITLE_ROWS]) if row.filled > 1), 0)


def as_table(path: Path, all_rows: Iterable[Row], wanted: Wanted, unit: str = "line") -> Table:
    """Set aside empty rows, a title, the header and its repeats, and say so."""
    rows = [row for row in all_rows if row.filled]
    found = find_header(rows, wanted)
    start = first_full(rows) if found is None else found
    notes = title_note(path, rows[:start], unit)
    if found is None:
        return Table(path, None, rows[start:], unit, notes)
    header = rows[start]
    names = [plain(cell) for cell in header.cells[: header.width]]
    body = [row for row in rows[start + 1 :] if not _repeats(row, names)]
    if repeats := len(rows) - start - 1 - len(body):
        notes += (f"{path.name}: skipped {repeats:,} repeats of the header",)
    return Table(path, header, body, unit, notes)


def title_note(path: Path, rows: Sequence[Row], unit: str = "line") -> tuple[str, ...]:
    if not rows:
        return ()
    first, last = rows[0].number, rows[-1].number
    span = f"{unit} {first}" if first == last else f"{unit}s {first} to {last}"
    return (f"{path.name}: took {span} for a title",)


def _repeats(row: Row, names: Sequence[str]) -> bool:
    return len(names) > 1 and all(plain(row[k]) == name for k, name in enumerate(names))
