"""The rows or trees of one file, with their targets still as text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cptree.data.brackets import read_labelled
from cptree.data.corpus import Sentence
from cptree.data.messages import at, quoted
from cptree.data.own import columns
from cptree.data.own.formats import read_file
from cptree.data.own.names import SCORES, SPLIT_NAMES, Wanted, plain
from cptree.data.own.sentences import read_sentences
from cptree.data.own.table import Row, Table
from cptree.data.own.treebank import Treebank, bare_label
from cptree.errors import InputError
from cptree.trees import Span


@dataclass(frozen=True)
class Entry:
    place: str
    sentences: tuple[Sentence, ...]
    target: str
    split: str | None = None
    spans: Mapping[Span, str] = field(default_factory=dict)  # of the nodes below the root


@dataclass(frozen=True)
class Content:
    entries: list[Entry]
    notes: tuple[str, ...]
    named_as_score: bool = False


def read_content(path: Path, wanted: Wanted) -> Content:
    found = read_file(path, wanted)
    if isinstance(found, Treebank):
        if found.trees:
            return _from_trees(found)
    elif (table := columns.with_header(found, wanted)).rows:
        return _from_table(table, wanted)
    raise InputError(f"{path} has no rows of data")


def _from_trees(treebank: Treebank) -> Content:
    entries = []
    for line, text in treebank.trees:
        place = f"{treebank.path}, line {line}"
        with at(place):
            tree, labels = read_labelled(text)
        spans = {span: bare_label(label) for span, label in labels.items()}
        root = spans.pop((0, len(tree.words)), None)
        if root is None:
            raise InputError(f"{place}: the tree's root has no label, as in (positive (good film))")
        entries.append(Entry(place, (tree,), root, spans=spans))
    return Content(entries, (f"{treebank.path.name}: labelled trees", *treebank.notes))


def _from_table(table: Table, wanted: Wanted) -> Content:
    target = columns.target_column(table, wanted)
    texts = columns.sentence_columns(table, wanted, target)
    split = columns.split_column(table)
    _check_shape(table)
    sentences = zip(*(read_sentences(table, column) for column in texts), strict=True)
    entries = [
        Entry(table.place(row), both, columns.cell(table, row, target), _split(table, row, split))
        for row, both in zip(table.rows, sentences, strict=True)
    ]
    names = " and ".join(columns.title(table, k) for k in texts)
    note = f"{table.path.name}: sentences from {names}, targets from {columns.title(table, target)}"
    named_as_score = table.header is not None and plain(table.header[target]) in SCORES
    return Content(entries, (note, *table.notes), named_as_score)


def _check_shape(table: Table) -> None:
    """Without a header, only the first row tells how many fields a row should have."""
    if table.header is None:
        first = table.rows[0]
        for row in table.rows:
            if row.width > max(first.width, len(first.cells)):
                raise InputError(
                    f"{table.place(row)}: {row.width} fields, but the first row has {first.width}"
                )


def _split(table: Table, row: Row, column: int | None) -> str | None:
    if column is None:
        return None
    if name := SPLIT_NAMES.get(plain(columns.cell(table, row, column))):
        return name
    raise InputError(
        f"{table.place(row)}: the split {quoted(row[column])} is not train, dev or test"
    )
