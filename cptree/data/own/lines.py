"""Text files without columns: lines that carry their label, and lines of one word each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from cptree.data.evidence import most, sample
from cptree.data.messages import listed
from cptree.data.own.names import may_be_labels
from cptree.data.own.numbers import readings
from cptree.data.own.table import TextRow, TextTable
from cptree.data.tokens import tidy
from cptree.errors import InputError

_HEADER = TextRow(0, ["label", "text"])
_FASTTEXT = re.compile(r"(?<!\S)__label__([^\s,]*(?:,[^\s,]+)*)(?:\s*,(?=\s))?")
_FORMS = {
    "the word after the last @": re.compile(r"(?P<text>.* .*)@(?P<label>\w+)"),
    "the first word": re.compile(
        r"(?P<label>\d+(?:,\d+)+|[^\s,;|\"]*[^\s,;|\":]):?(?: +(?P<text>.*))?"
    ),
    "the last number": re.compile(r"(?P<text>.*[^\s,;|]) +(?P<label>[+-]?\d+(?:\.\d+)?)"),
}
_CONLL = re.compile(r"\d+(?:[-.]\d+)?\t(?:[^\t]+\t){5}(?:\d+|_)(?:\t[^\t]+){3}")
_ARFF_TO_CSV = (
    "import arff, csv, sys; d = arff.load(sys.stdin); "
    "csv.writer(sys.stdout).writerows([dict(d['attributes']), *d['data']])"
)


def plain_lines(path: Path, text: str) -> TextTable:
    rows = (TextRow(number, [line]) for number, line in enumerate(text.split("\n"), 1))
    return TextTable(path, None, [row for row in rows if row.filled])


def refuse_conll(path: Path, text: str) -> None:
    lines = [line for line in text.split("\n", 200)[:200] if line.strip() and line[0] != "#"]
    words = [line.split("\t") for line in lines if _CONLL.fullmatch(line)]
    if 10 * len(words) > 9 * len(lines) and not most(words, lambda cells: " " in "".join(cells)):
        raise InputError(
            f"{path} is CoNLL-U: it has no targets, and its dependency trees are not read. "
            "Give a table of sentences or constituency trees, each with a label"
        )


def refuse_arff(path: Path, text: str) -> None:
    # Weka's own CSV is no remedy: it keeps ARFF's single quotes.
    if all(re.search(rf"(?im)^[ \t]*@{line}", text) for line in (r"attribute\s", r"data\s*$")):
        raise InputError(
            f"{path} is ARFF, which is not read. To make a CSV of it, install liac-arff with pip "
            f'and run: python -c "{_ARFF_TO_CSV}" < data.arff > data.csv'
        )


def fasttext_lines(path: Path, text: str) -> TextTable | None:
    """`__label__good a fine kettle`, with the label at either end."""
    lines = plain_lines(path, text).rows if "__label__" in text else []
    if not most(sample(lines), lambda line: _FASTTEXT.search(line[0])):
        return None
    rows = []
    for line in lines:
        labels = set(_FASTTEXT.findall(whole := tidy(line[0])))
        if len(labels) > 1:
            raise InputError(
                f"{path}, line {line.number}: it has the labels {listed(sorted(labels))}, and a "
                "task gives each sentence one"
            )
        rows.append(TextRow(line.number, ["".join(labels), _FASTTEXT.sub("", whole)]))
    return TextTable(path, _HEADER, rows)


def labelled_lines(path: Path, text: str, labelled: bool) -> TextTable | None:
    """`1 a fine kettle`, `a fine kettle 1` or `a fine kettle@good`.

    Lines that need not be `labelled` lose nothing but a number before each.
    """
    lines = [TextRow(line.number, [tidy(line[0])]) for line in plain_lines(path, text).rows]
    if lines and re.fullmatch("(?i)(label|class) +(text|sentence)", lines[0][0]):
        lines = lines[1:]
    for part, form in _FORMS.items():
        found = [form.fullmatch(line[0]) for line in sample(lines)]
        labels = [match["label"] for match in found if match and match["text"]]
        if 10 * len(labels) <= 9 * len(found) or not _are_labels(labels):
            continue
        numbers, first = most(labels, readings), part == "the first word"
        if not labelled and not (numbers and first and len(lines) > 4):
            continue
        rows = [TextRow(line.number, _cells(form, line[0], numbers)) for line in lines]
        note = f"{path.name}: took {part} of each line, such as {listed(labels, 3)}, for its label"
        sure = labelled and numbers and first
        return TextTable(path, _HEADER, rows, notes=(note if sure else f"Warning: {note}",))
    return None


def _are_labels(words: Sequence[str]) -> bool:
    scores = len(words) < 10 or any("." in word.rstrip(".") for word in words)
    return len(set(words)) > 1 and (may_be_labels(words) or (scores and most(words, readings)))


def _cells(form: re.Pattern[str], line: str, numbers: bool) -> list[str]:
    """Among numbers, a word is no label but the first of a sentence that lacks one."""
    found = form.fullmatch(line)
    if not found or (numbers and not readings(found["label"])):
        return ["", line]
    return [found["label"], found["text"] or ""]
