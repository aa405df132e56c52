"""Rows of text, which is what every table format comes to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cptree.data.evidence import most, sample
from cptree.data.messages import quoted
from cptree.data.own.numbers import readings
from cptree.data.tags import is_bracketed
from cptree.errors import InputError

NESTED = "\0nested"
"""Stands for a list or an object, which is harmless unless its column is used.

After it stand the items of a list of tokens, which may be a sentence.
"""

_FEW = 20  # cells, which may all differ by chance


class Location(NamedTuple):
    path: Path
    unit: str = ""  # none for a file that is one text
    number: int = 0

    def __str__(self) -> str:
        return f"{self.path}, {self.unit} {self.number}" if self.number else str(self.path)


def few_places(places: Sequence[Location]) -> str:
    """The first ones, without their folder: `a.csv, lines 3, 8, 9`."""
    shown: dict[Path, list[Location]] = {}
    for place in places[:5]:
        shown.setdefault(place.path, []).append(place)
    parts = []
    for path, own in shown.items():
        unit = own[0].unit if len(own) == 1 else f"{own[0].unit}s"
        numbers = ", ".join(str(place.number) for place in own)
        whole = f"{path.parent.name}/{path.name}"
        parts.append(f"{path.name}, {unit} {numbers}" if own[0].number else whole)
    return "; ".join(parts) + (f" and {len(places) - 5:,} more" if len(places) > 5 else "")


@dataclass(frozen=True)
class TextRow:
    number: int
    cells: Sequence[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @cached_property
    def width(self) -> int:
        """Up to the last cell that is not empty."""
        return next((k + 1 for k in reversed(range(len(self.cells))) if self[k]), 0)

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class TextColumn:
    """What a column holds, to judge by a sample of its cells."""

    def __init__(self, rows: Sequence[TextRow], index: int) -> None:
        every = [row[index] for row in sample(rows)]
        self.cells = [cell for cell in every if cell and not cell.startswith(NESTED)]
        self.full = 2 * len(self.cells) > len(every)
        self.wordy = most(every, lambda cell: " " in cell)
        self.distinct = len({cell.casefold() for cell in self.cells})
        self.repeats = 2 * self.distinct <= len(self.cells)

    @cached_property
    def numbers(self) -> bool:
        return most(self.cells, readings)

    @cached_property
    def trees(self) -> bool:
        return most(self.cells, is_bracketed)

    @property
    def unspaced(self) -> bool:
        """Whether this is text in a script without spaces, such as Chinese."""
        return not self.repeats and most(self.cells, re.compile(r"[^\0-\u0dff]{4}").search)

    @property
    def ids(self) -> bool:
        """Whether it tells rows apart, as neither classes nor scores do."""
        if self.repeats or (self.numbers and not all(map(str.isdecimal, self.cells))):
            return False
        numbers = [int(cell) for cell in self.cells if cell.isdecimal() and len(cell) < 20]
        counts_up = len(numbers) > 4 and all(b == a + 1 for a, b in pairwise(numbers))
        return counts_up or (len(self.cells) > _FEW and 10 * self.distinct > 9 * len(self.cells))


@dataclass(frozen=True)
class TextTable:
    path: Path
    header: TextRow | None
    rows: Sequence[TextRow]  # never an empty one
    unit: str = "line"
    notes: tuple[str, ...] = ()
    separator: str = ""  # where one that stands in a text can have moved the cells after it
    treebank: bool = False  # Each row is a tree, with any targets on its nodes.

    @cached_property
    def width(self) -> int:
        """That of the header, or of the usual row. Some rows may have more."""
        widths = Counter(row.width for row in sample(self.rows))
        usual = max(widths, key=lambda width: (widths[width], -width), default=0)
        return self.header.width if self.header else usual

    @cached_property
    def columns(self) -> list[TextColumn]:
        widest = max((row.width for row in sample(self.rows)), default=0)
        return [
            TextColumn(self.rows, k) for k in range(max(self.width, min(widest, self.width + 5)))
        ]

    @property
    def names(self) -> list[str]:
        return [self.header[k] for k in range(self.width)] if self.header else []

    def name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def place(self, row: TextRow) -> Location:
        return Location(self.path, self.unit, row.number)

    def title(self, *columns: int) -> str:
        names = (quoted(self.name(k)) if self.name(k) else str(k + 1) for k in columns)
        return "column " + " + ".join(names)

    def flag(self, column: int) -> str:
        """How to name this column on a command line."""
        name = self.name(column)
        return name if name.isidentifier() else str(column + 1)

    def text(self, row: TextRow, column: int) -> str:
        return row[column].removeprefix(NESTED).strip() or self.cell(row, column)

    def cell(self, row: TextRow, column: int) -> str:
        if row[column].startswith(NESTED):
            raise InputError(f"{self.place(row)}: {self.title(column)} holds a list or an object")
        return row[column]
