"""Which columns of a table hold the sentences, the target and the split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cptree.data.messages import quoted
from cptree.data.own import names
from cptree.data.own.names import Wanted, plain
from cptree.data.own.numbers import readings
from cptree.data.own.table import NESTED, Row, Table
from cptree.errors import InputError


def with_header(table: Table, wanted: Wanted) -> Table:
    """Where no name is known, the first row is a header unless it reads like the others."""
    if table.header or not table.rows:
        return table
    columns = range(table.rows[0].width)
    if wanted.target and wanted.target.isdecimal():
        columns = range(_named(table, wanted.target), _named(table, wanted.target) + 1)
    if any(_is_like_the_rest(table.rows, column) for column in columns):
        return table
    return replace(table, header=table.rows[0], rows=table.rows[1:])


def _is_like_the_rest(rows: Sequence[Row], column: int) -> bool:
    first = rows[0][column].casefold()
    return bool(first and (readings(first) or any(r[column].casefold() == first for r in rows[1:])))


def sentence_columns(table: Table, wanted: Wanted, target: int | None) -> tuple[int, ...]:
    flags = [flag for flag in (wanted.text_column, wanted.second_column) if flag]
    named = tuple(_named(table, flag) for flag in flags)
    if len({*named, target}) <= len(named):
        raise InputError(f"{table.path}: the column flags name one column twice")
    if wanted.text_column:
        return named
    taken = {*named, target}
    found = _usual_sentences(table, taken) if table.header else _wordy(table, taken)
    if not 1 <= len(found) <= 2 - len(named):
        raise _missing(table, "sentence", "--text-column (and --second-column for a pair)")
    return found + named


def _usual_sentences(table: Table, taken: set[int | None]) -> tuple[int, ...]:
    def called(choices: Sequence[str]) -> tuple[int, ...]:
        return _one(table, [k for k in _called(table, choices) if k not in taken], "--text-column")

    for first, second in names.PAIRS:
        if called([first]) and called([second]):
            return called([first]) + called([second])
    return called(names.TREES) or called(names.TEXTS)


def _wordy(table: Table, taken: set[int | None]) -> tuple[int, ...]:
    """In a table without a header, the columns in which most cells have several words."""
    columns = (k for k in range(table.rows[0].width) if k not in taken)
    return tuple(
        k for k in columns if 2 * sum(" " in row[k] for row in table.rows) > len(table.rows)
    )


def target_column(table: Table, wanted: Wanted) -> int:
    if wanted.target:
        return _named(table, wanted.target)
    if table.header:
        flags = {plain(flag or "") for flag in (wanted.text_column, wanted.second_column)}
        found = _called(table, [n for n in (*names.LABELS, *names.SCORES) if n not in flags])
    else:
        columns = range(table.rows[0].width)
        found = [k for k in columns if k not in _wordy(table, set()) and table.rows[0][k]]
    if not found:
        raise _missing(table, "label", "--label-column or --score-column")
    return _one(table, found, "--label-column or --score-column")[0]


def split_column(table: Table) -> int | None:
    """A column such as `split`, if it is used for the names of splits."""
    for column in _called(table, names.SPLIT_COLUMNS):
        if any(plain(row[column]) in names.SPLIT_NAMES for row in table.rows):
            return column
    return None


def title(table: Table, column: int) -> str:
    name = table.header[column] if table.header else ""
    return f"column {quoted(name) if name else column + 1}"


def cell(table: Table, row: Row, column: int) -> str:
    if row[column] == NESTED:
        raise InputError(f"{table.place(row)}: {title(table, column)} holds a list or an object")
    if not row[column]:
        others = sum(not other[column] for other in table.rows) - 1
        raise InputError(
            f"{table.place(row)}: {title(table, column)} is empty"
            + (f", as in {others:,} more {table.unit}s" if others else "")
            + "; fill it in or remove the row"
        )
    return row[column]


def _called(table: Table, choices: Sequence[str]) -> list[int]:
    return [
        k
        for k, name in enumerate(table.header.cells if table.header else ())
        if plain(name) in choices
    ]


def _named(table: Table, flag: str) -> int:
    if found := _one(table, _called(table, [plain(flag)]), "its number"):
        return found[0]
    if flag.isdecimal() and 1 <= int(flag) <= (table.header or table.rows[0]).width:
        return int(flag) - 1
    raise InputError(f"{table.path} has no column {quoted(flag)}; {_listing(table)}")


def _one(table: Table, columns: Sequence[int], remedy: str) -> tuple[int, ...]:
    if len(columns) > 1:
        both = " and ".join(title(table, column) for column in columns[:5])
        raise InputError(f"{_top(table)}: {both} could each be meant; choose one with {remedy}")
    return tuple(columns)


def _missing(table: Table, what: str, flags: str) -> InputError:
    return InputError(
        f"{_top(table)}: found no {what} column; {_listing(table)}. Name it with {flags}"
    )


def _top(table: Table) -> str:
    first = table.header or table.rows[0]
    return table.place(first) if first.number else str(table.path)


def _listing(table: Table) -> str:
    first = table.header or table.rows[0]
    cells = ", ".join(quoted(first[k], 30) for k in range(min(first.width, 20)))
    return (
        f"the columns are {cells}"
        if table.header
        else f"there is no header, and the first row is {cells}"
    )
