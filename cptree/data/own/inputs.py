"""Files of sentences without targets: in any format that a task may have, or as plain lines."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from cptree.data.corpus import Sentence
from cptree.data.messages import at, counted, notice, show_warnings
from cptree.data.own import columns
from cptree.data.own.columns import ColumnRoles
from cptree.data.own.content import read_text
from cptree.data.own.entries import NO_TEXT, Content, RawExample, described, fault_of, from_table
from cptree.data.own.folders import DataFile
from cptree.data.own.formats import read_file
from cptree.data.own.names import TARGETS, Wanted
from cptree.data.own.ragged import evened
from cptree.data.own.table import Location, TextRow, TextTable
from cptree.data.own.unusable import check_share, set_aside
from cptree.data.tokens import checked_text, tidy
from cptree.errors import InputError


def read_inputs(
    path: Path | str, pair: bool, wanted: Wanted | None = None
) -> list[tuple[str, ...]]:
    """Each row's sentence or pair, as text or bracketed trees. Other columns are ignored."""
    path, wanted = Path(path), wanted or Wanted()
    table = _table(path, wanted, pair)
    choice = _choice(table, wanted, pair)
    if len(choice.sentences) != 1 + pair:
        expected = "pairs" if pair else "single sentences"
        raise InputError(
            f"{path}: the model reads {expected}, and the file has {described(table, choice)}"
            + ("; a pair is two columns, or two sentences with a tab between" if pair else "")
            + ("" if pair else "; --text-column names one column, or joins two as in 1+2")
        )
    even, unclear = evened(table, choice)
    entries = []
    for row in even.rows:
        texts = choice.texts(table, row)
        entries.append(
            RawExample(table.place(row), texts, "", fault=fault_of(even, unclear, row, texts))
        )
    check_share(entries, wanted)
    inputs = [tuple(map(str, entry.sentences)) for entry in entries if not entry.fault]
    if table.header or table.width > 1 + pair:
        notice(
            f"Reading {described(table, choice)} in {counted(len(inputs), 'row')} of {path.name}."
        )
    show_warnings([*even.notes, *set_aside(entries)])
    return inputs


def _table(path: Path, wanted: Wanted, pair: bool) -> TextTable:
    found = read_file(path, wanted, labelled=False)
    if pair and found.treebank:
        if len(found.rows) % 2:
            raise InputError(f"{path} has an odd number of trees, and the model reads pairs")
        pairs = zip(found.rows[::2], found.rows[1::2], strict=True)
        found = replace(found, rows=[TextRow(a.number, [a[0], b[0]]) for a, b in pairs])
    elif pair and found.header is None and found.unit == "line" and not found.separator:
        found = replace(found, rows=[TextRow(row.number, row[0].split("\t")) for row in found.rows])
    if not found.rows:
        raise InputError(f"{path} has no sentences")
    return found


def _choice(table: TextTable, wanted: Wanted, pair: bool) -> ColumnRoles:
    if table.width <= 1 + pair and not (table.header or wanted.text_column):
        widest = max(row.width for row in table.rows) if pair else 1
        return ColumnRoles(tuple((k,) for k in range(min(widest, 2))), None, ())
    if table.width == 1 and not (wanted.text_column or columns.called(table, TARGETS)):
        return ColumnRoles(((0,),), None, ())
    return columns.choose(table, wanted, columns.called(table, TARGETS), labelled=False)


def class_content(source: DataFile, wanted: Wanted) -> Content:
    """A file whose name, or whose folder's, is the class of all that it holds."""
    path, label = source.path, str(source.label)
    if source.whole:
        text, notes = read_text(path, wanted.encoding)
        with at(path):
            sentences: tuple[Sentence, ...] = (checked_text(text),) if tidy(text) else ()
        fault = "" if sentences else NO_TEXT
        return Content([RawExample(Location(path), sentences, label, fault=fault)], notes)
    table = _table(path, wanted, pair=False)
    if columns.called(table, TARGETS) or any(
        c.repeats and c.distinct > 1 and not c.wordy for c in table.columns
    ):
        raise InputError(
            f"{path.parent} has no training file, and {path.name} has targets of its own, so its "
            "name is no class; give one file, or name the files train, dev and test"
        )
    content = from_table(table, _choice(table, wanted, pair=False), wanted)
    notes = (f"{path.name}: the class {label}", *content.notes[1:])
    return Content([replace(entry, target=label) for entry in content.entries], notes)


def aligned_content(source: DataFile, wanted: Wanted) -> Content:
    """A file of sentences, and one that has their labels on the same lines."""
    path, beside = source.path, Path(source.labels or "")
    (text, notes), (labels, more) = (read_text(p, wanted.encoding) for p in (path, beside))
    lines, targets = text.rstrip().split("\n"), labels.rstrip().split("\n")
    if len(lines) != len(targets):
        raise InputError(
            f"{path} has {counted(len(lines), 'line')} and {beside.name} {len(targets):,}; "
            "each sentence needs its label on the same line"
        )
    rows = [TextRow(n, both) for n, both in enumerate(zip(lines, targets, strict=True), 1)]
    table = TextTable(path, None, [row for row in rows if row.filled])
    content = from_table(table, ColumnRoles(((0,),), 1, ()), wanted)
    note = f"{path.name}: a sentence on each line, targets from {beside.name}"
    return Content(content.entries, (note, *notes, *more, *content.notes[1:]))
