"""Rows with more fields than their table: notes at the end, or text that a separator has cut."""

from __future__ import annotations

from dataclasses import replace

from cptree.data.evidence import most, sample
from cptree.data.own.columns import ColumnRoles
from cptree.data.own.numbers import readings
from cptree.data.own.table import TextRow, TextTable, few_places


def evened(table: TextTable, choice: ColumnRoles) -> tuple[TextTable, set[int]]:
    """The table with its rows mended, and the numbers of the rows whose cells have moved for good.

    Fields beyond the last column are left out, unless they show that the others have moved.
    """
    last = max(*choice.text_columns, choice.target or 0)
    width = max(table.width, last + 1)
    wide = [row for row in table.rows if row.width > width]
    if not wide:
        return table, set()
    judge = _Judge(table, choice, width)
    moved = [row for row in wide if table.separator and judge.has_moved(row, last)]
    joined = {row.number: whole for row in moved if (whole := judge.joined(row))}
    shifted, notes = {row.number for row in moved}, table.notes
    if joined:
        notes += (
            f"Warning: took {table.separator!r} for part of the text, though it has no quotes "
            f"around it, at {few_places(list(map(table.place, joined.values())))}",
        )
    if spilt := [table.place(row) for row in wide if row.number not in shifted]:
        notes += (f"Warning: left out text in a column without a name at {few_places(spilt)}",)
    rows = [joined.get(row.number, row) for row in table.rows]
    return replace(table, rows=rows, notes=notes), shifted - joined.keys()


class _Judge:
    """Compares a wide row with the regular ones."""

    def __init__(self, table: TextTable, choice: ColumnRoles, width: int) -> None:
        self._table, self._choice, self._width = table, choice, width
        regular = [row for row in table.rows if row.width <= width]
        self._targets = {row[choice.target] for row in regular if choice.target is not None} - {""}
        self._numbers = most(self._targets, readings)
        shown = sample(regular) or ([table.header] if table.header else [])
        self._padded = table.separator == "\t" or most(shown, lambda row: self._runs_on(row, 1))

    @staticmethod
    def _runs_on(row: TextRow, column: int) -> bool:
        """A sentence has a space after its comma, and a table seldom."""
        return bool(row[column]) and row.cells[column].startswith(" ")

    def _is_target(self, cell: str) -> bool:
        return cell in self._targets or (self._numbers and bool(readings(cell)))

    def has_moved(self, row: TextRow, last: int) -> bool:
        if not self._padded and any(self._runs_on(row, k) for k in range(1, last + 2)):
            return True
        if (target := self._choice.target) is None:
            return False
        if self._is_target(row[target]):
            cut_number = self._table.separator == "," and row[target + 1].isdecimal()
            return bool(self._table.header and cut_number and target == self._width - 1)
        return any(self._is_target(row[k]) for k in range(target + 1, row.width))

    def joined(self, row: TextRow) -> TextRow | None:
        """The row with its one text whole again, if that is all that was wrong."""
        (text, *others), target = self._choice.text_columns, self._choice.target
        end = text + 1 + row.width - self._width
        whole = self._table.separator.join(row.cells[text:end])
        mended = TextRow(row.number, [*row.cells[:text], whole, *row.cells[end:]])
        runs_on = not self._padded and all(self._runs_on(row, k) for k in range(text + 1, end))
        if target is not None and target > text:
            sound = self._is_target(mended[target]) and (
                runs_on or not self._is_target(row[target])
            )
        else:
            sound = text == self._width - 1 or runs_on
        return mended if sound and not others else None
