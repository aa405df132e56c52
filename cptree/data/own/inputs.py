"""A file of sentences to predict for: any format that a task may have, or plain lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cptree.data.cache import reading
from cptree.data.messages import notice
from cptree.data.own import columns
from cptree.data.own.encoding import read_text
from cptree.data.own.formats import read_file
from cptree.data.own.names import Wanted
from cptree.data.own.numbers import readings
from cptree.data.own.table import Row, Table
from cptree.data.own.treebank import Treebank
from cptree.errors import InputError


def read_inputs(
    path: Path | str, pair: bool, text_column: str | None = None, second_column: str | None = None
) -> list[tuple[str, ...]]:
    """Each row's sentence or pair, as text or bracketed trees. Other columns are ignored."""
    path, wanted = Path(path), Wanted(text_column, second_column)
    with reading(path):
        if path.is_fifo():
            # A pipe can be read once, and telling a format takes several looks.
            with TemporaryDirectory() as folder, path.open("rb") as stream:
                copy = Path(folder, path.name)
                copy.write_bytes(stream.read())
                return _read(copy, wanted, pair)
    return _read(path, wanted, pair)


def _read(path: Path, wanted: Wanted, pair: bool) -> list[tuple[str, ...]]:
    found = read_file(path, wanted)
    if isinstance(found, Treebank):
        inputs = _from_lines(path, found.trees, pair=False)
        inputs = _paired(path, inputs) if pair else inputs
    elif found.unit == "line" and not (
        found.header or wanted.text_column or _has_columns(found, pair)
    ):
        inputs = _from_lines(path, list(enumerate(read_text(path).split("\n"), 1)), pair)
    else:
        inputs = _from_table(found, wanted, pair) if found.rows else []
    if not inputs:
        raise InputError(f"{path} has no sentences")
    return inputs


def _has_columns(table: Table, pair: bool) -> bool:
    """Whether a file without a header is a table. A plain line may hold commas too."""
    if not table.rows or any(len(row.cells) != len(table.rows[0].cells) for row in table.rows):
        return False
    if table.path.suffix.lower() == ".csv":
        return True
    return len(table.rows[0].cells) > 1 + pair and "\t" in read_text(table.path)


def _from_lines(path: Path, lines: Sequence[tuple[int, str]], pair: bool) -> list[tuple[str, ...]]:
    inputs = []
    for number, line in lines:
        if line.strip():
            inputs.append(tuple(map(str.strip, line.strip().split("\t") if pair else [line])))
            if pair and len(inputs[-1]) != 2:
                raise InputError(
                    f"{path}, line {number}: expected two sentences with a tab between"
                )
    return inputs


def _paired(path: Path, trees: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    if len(trees) % 2:
        raise InputError(f"{path} has an odd number of trees, and the model reads pairs")
    return [first + second for first, second in zip(trees[::2], trees[1::2], strict=True)]


def _from_table(table: Table, wanted: Wanted, pair: bool) -> list[tuple[str, ...]]:
    named = any(
        flag and not flag.isdecimal() for flag in (wanted.text_column, wanted.second_column)
    )
    if table.header is None and table.rows[0].width > 1 and (named or _is_header(*table.rows)):
        table = replace(table, header=table.rows[0], rows=table.rows[1:])
    if table.header is None and table.rows[0].width == 1 + pair and not wanted.text_column:
        chosen = tuple(range(1 + pair))
    else:
        chosen = columns.sentence_columns(table, wanted, None)
    found = " and ".join(columns.title(table, column) for column in chosen)
    if len(chosen) != 1 + pair:
        expected = "pairs" if pair else "single sentences"
        raise InputError(f"{table.path}: the model reads {expected}, and the file has {found}")
    hint = "" if table.header else "; if the first is a header, give --text-column its name"
    notice(f"Reading {found} in {len(table.rows):,} rows of {table.path.name}{hint}.")
    return [tuple(columns.cell(table, row, column) for column in chosen) for row in table.rows]


def _is_header(first: Row, *rest: Row) -> bool:
    """It has no cell of several words where the next row has, or a name above numbers."""
    wordy = [any(" " in cell.strip() for cell in row.cells) for row in (first, *rest[:1])]
    return wordy == [False, True] or any(
        first[k] and not readings(first[k]) and rest and all(readings(row[k]) for row in rest)
        for k in range(first.width)
    )
