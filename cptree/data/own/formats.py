"""Tell a file's format from its content, since names such as `.txt` tell little."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from cptree.data.limits import MAX_LINE
from cptree.data.own.content import ZIP, decoded, read_unpacked, too_long
from cptree.data.own.delimited import read_delimited
from cptree.data.own.lines import (
    fasttext_lines,
    labelled_lines,
    plain_lines,
    refuse_arff,
    refuse_conll,
)
from cptree.data.own.names import Wanted, roles_named
from cptree.data.own.records import read_arrow, read_json, read_workbook
from cptree.data.own.table import TextTable
from cptree.data.own.treebank import is_treebank, read_treebank
from cptree.data.request import unpacked_name
from cptree.errors import InputError

_TREEBANKS = (".mrg", ".ptb", ".penn", ".tree", ".trees")
_JSON = (".jsonl", ".ndjson", ".json")
TABLES = (".csv", ".tsv", ".tab", ".parquet", ".pq", ".xlsx", *_JSON)
SUFFIXES = ("", ".txt", *TABLES, *_TREEBANKS)


def read_file(path: Path, wanted: Wanted, labelled: bool = True) -> TextTable:
    """Unless it is meant to be `labelled`, text is taken for lines wherever it can be."""
    data, suffix = read_unpacked(path), unpacked_name(path).suffix.lower()
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or encrypted Excel file; save it as xlsx or CSV")
    if data.startswith((b"PAR1", b"ARROW1", b"\xff" * 4)) or suffix in (".parquet", ".pq"):
        return read_arrow(path, data, wanted)
    if data.startswith(ZIP) or suffix == ".xlsx":
        return read_workbook(path, data, wanted)
    text, notes = decoded(path, data, wanted.encoding)
    found = _from_text(path, text, suffix, wanted, labelled)
    return replace(found, notes=notes + found.notes)


def _from_text(path: Path, text: str, suffix: str, wanted: Wanted, labelled: bool) -> TextTable:
    if suffix in _JSON or re.match(r'\s*+((\[\s*)?\{\s*["}]|\[\s*\[\s*")', text):
        return read_json(path, text, wanted)
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > MAX_LINE:
            raise too_long(path, number)
    refuse_arff(path, text)
    refuse_conll(path, text)
    has_header = roles_named(re.split("[\t,;|]", text.lstrip().partition("\n")[0]), wanted) == 2
    if suffix in _TREEBANKS or (not has_header and is_treebank(text)):
        return read_treebank(path, text)
    if not has_header and (table := fasttext_lines(path, text)):
        return table
    table = read_delimited(path, text, wanted)
    if roles_named(table.names, wanted) or wanted.text_column or wanted.target or wanted.header:
        return table
    is_table = table.separator == "\t" or _has_labels(table)
    if not is_table and (lines := labelled_lines(path, text, labelled)):
        return lines
    return table if labelled or _has_columns(table, suffix) else plain_lines(path, text)


def _has_labels(table: TextTable) -> bool:
    return table.width > 1 and any(
        column.full and not column.wordy and (column.distinct > 1 or len(table.rows) < 10)
        for column in table.columns
    )


def _has_columns(table: TextTable, suffix: str) -> bool:
    """Whether a file whose first row has no known name is a table. Lines may hold commas too."""
    if suffix == ".csv" and len({len(row.cells) for row in table.rows}) == 1:
        return True
    return table.separator == "\t" or (suffix == ".csv" and _has_labels(table))
