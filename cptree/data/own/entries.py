"""The rows or trees of one file, with their targets still as text."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from cptree.data.brackets import WRAPPERS, looks_like_tree, read_labelled, read_tree
from cptree.data.corpus import Sentence
from cptree.data.evidence import most, sample
from cptree.data.messages import at, listed
from cptree.data.own import columns
from cptree.data.own.columns import ColumnRoles, NoTargets
from cptree.data.own.formats import read_file
from cptree.data.own.names import SCORES, TARGETS, Wanted, may_be_labels, plain
from cptree.data.own.numbers import readings
from cptree.data.own.ragged import evened
from cptree.data.own.split_column import find_split_column, split_reader, unused_note
from cptree.data.own.table import Location, TextRow, TextTable
from cptree.data.own.treebank import bare_label
from cptree.data.tags import Style, are_trees, is_category, opened, style_among, style_of, unwrapped
from cptree.data.tokens import checked_text, tidy
from cptree.errors import InputError
from cptree.trees.tree import Span

NO_TEXT = "without a sentence"
_TOTALS = ("total", "totals", "grandtotal", "sum")
_OTHER_ROOTS = ("IP", "CP", "SENT", "VROOT", "SMAIN", "sentence")  # of treebanks beside Penn's


@dataclass(frozen=True)
class RawExample:
    place: Location
    sentences: tuple[Sentence, ...]
    target: str
    split: str | None = None
    spans: Mapping[Span, str] = field(default_factory=dict)  # of the nodes below the root
    fault: str = ""  # why it cannot be used, as in "3 rows without a sentence"


@dataclass(frozen=True)
class Content:
    entries: list[RawExample]
    notes: tuple[str, ...]
    names: Sequence[str] = ()  # of its columns, in their plain form
    target: str = ""  # the one among them
    width: int = 0

    @property
    def named_as_score(self) -> bool:
        return self.target in SCORES


def read_content(path: Path, wanted: Wanted, training: Content | None = None) -> Content:
    """A file with targets. Beside a `training` file, it is expected to have the same columns."""
    found = read_file(path, wanted)
    if not found.rows:
        raise InputError(f"{path} has no rows of data")
    if found.treebank:
        return _from_trees(found, wanted)
    names = list(map(plain, found.names))
    if training and training.target and {*names} & {*training.names} and not {*names} & TARGETS:
        if training.target not in names:
            raise NoTargets(f"{path} has no column of targets")
        if not wanted.target:
            wanted = replace(wanted, label_column=training.target)
    split, suspects = find_split_column(found, wanted)
    aside = suspects if split is None else [split]
    try:
        choice = columns.choose(found, wanted, aside, labelled=True)
    except InputError as error:
        # The flags count the training file's columns, of which this one lacks some.
        if training and wanted.target and found.width < training.width:
            raise NoTargets(str(error)) from None
        raise
    unused = [k for k in suspects if k not in (choice.target, *choice.text_columns)]
    choice = replace(choice, notes=(*choice.notes, *(unused_note(found, k) for k in unused)))
    return from_table(found, choice, wanted, split)


def from_table(
    table: TextTable, choice: ColumnRoles, wanted: Wanted, split: int | None = None
) -> Content:
    (table, unclear), target = evened(table, choice), choice.target
    texts = [choice.texts(table, row) for row in table.rows]
    readers = [_sentence_reader(column, wanted) for column in zip(*texts, strict=True)]
    clear = replace(table, rows=[row for row in table.rows if row.number not in unclear])
    splits = {} if split is None else split_reader(clear, split, wanted)
    entries = []
    for row, own in zip(table.rows, texts, strict=True):
        place, name = table.place(row), None if split is None else splits.get(row[split])
        fault = fault_of(table, unclear, row, own)
        if split is not None and name is None:
            fault = fault or "without a split"
        label = "" if target is None else table.cell(row, target)
        if row is table.rows[-1] and plain(own[0]) in _TOTALS and readings(label):
            fault = "of totals"
        with at(place):
            both = () if fault else tuple(r(x) for (r, _), x in zip(readers, own, strict=True))
        entries.append(RawExample(place, both, label, name, fault=fault))
    notes = (
        f"{table.path.name}: {described(table, choice)}"
        + ("" if split is None else f", splits from {table.title(split)}"),
        *table.notes,
        *choice.notes,
        *_doubts(table.path, [style for _, style in readers]),
    )
    target_name = "" if target is None else plain(table.name(target))
    return Content(entries, notes, list(map(plain, table.names)), target_name, table.width)


def _sentence_reader(
    texts: Sequence[str], wanted: Wanted
) -> tuple[Callable[[str], Sentence], Style]:
    """How to read each of these. Together they show whether they are trees, and their style."""
    if are_trees(texts):
        style = style_among(texts, wanted.has_tags)
        return style.read, style
    style = style_among(list(filter(looks_like_tree, texts)), wanted.has_tags)

    def read(text: str) -> Sentence:
        # Among text, "(I agree)" is text, and so is "(I (really) agree)".
        with suppress(InputError):
            if looks_like_tree(text) and len(read_tree(text).words) > 1:
                return style.read(text)
        return checked_text(text)

    return read, Style(style.tagged)


def fault_of(table: TextTable, unclear: set[int], row: TextRow, texts: Sequence[str]) -> str:
    if row.number in unclear:
        return f"with more fields than the others, as from a {table.separator!r} without quotes"
    return "" if all(map(tidy, texts)) else NO_TEXT


def described(table: TextTable, choice: ColumnRoles) -> str:
    sentences = " and ".join(table.title(*joined) for joined in choice.sentences)
    targets = "" if choice.target is None else f", targets from {table.title(choice.target)}"
    return f"sentences from {sentences}{targets}"


def _doubts(path: Path, styles: Sequence[Style]) -> list[str]:
    return [f"Warning: {path.name}: {style.doubt}" for style in styles if style.doubt][:1]


def _from_trees(treebank: TextTable, wanted: Wanted) -> Content:
    style = _style_below_roots(treebank, wanted)
    entries = []
    for row in treebank.rows:
        place, text = treebank.place(row), row[0]
        with at(place):
            if style.tagged:
                tree, labels = read_labelled(text)
            else:
                head, body = opened(unwrapped(text))
                tree = read_tree(f"( {body} )", tagged=False)
                labels = {(0, len(tree.words)): head}
        spans = {span: bare_label(label) for span, label in labels.items()}
        root = spans.pop((0, len(tree.words)), "")
        entries.append(RawExample(place, (tree,), root, spans=spans))
    _refuse_parses(treebank.path, entries)
    notes = *treebank.notes, *_doubts(treebank.path, [style])
    return Content(entries, (f"{treebank.path.name}: labelled trees", *notes))


def _style_below_roots(treebank: TextTable, wanted: Wanted) -> Style:
    """A root's first word is the target. Those of the brackets below may be tags or words."""
    roots, bodies = zip(*(opened(unwrapped(r[0])) for r in sample(treebank.rows)), strict=True)
    inner = [body for body in bodies if "(" in body]
    style = style_of(inner, wanted.has_tags, set(roots) if may_be_labels(roots) else ())
    if style.chosen or style.tagged:
        return style
    if most(roots, lambda root: root in WRAPPERS) or not (
        may_be_labels(roots) or most(roots, readings) or len(roots) < 10
    ):
        raise _no_targets(treebank.path, "these trees have no targets")
    return style if inner else Style(True)


def _refuse_parses(path: Path, entries: Sequence[RawExample]) -> None:
    roots = [entry.target for entry in entries]
    if not any(roots):
        raise _no_targets(path, "these trees have no targets")
    inner = [label for entry in sample(entries) for label in entry.spans.values()]
    syntax = any(is_category(label.upper()) and label not in roots for label in set(inner))
    if syntax and most(roots, lambda root: is_category(root.upper()) or root in _OTHER_ROOTS):
        what = f"these are parses with no targets: tags such as {listed(roots, 3)} are no classes"
        raise _no_targets(path, what)


def _no_targets(path: Path, what: str) -> NoTargets:
    return NoTargets(
        f"{path}: {what}. Put each tree's label around it, as in (positive (S …)), "
        "or beside it in a table"
    )
