"""A column of sentences, as text or as trees."""

from __future__ import annotations

from contextlib import suppress

from cptree.data.brackets import looks_like_tree, read_tree
from cptree.data.corpus import Sentence
from cptree.data.messages import at, quoted
from cptree.data.own.columns import cell
from cptree.data.own.table import Table
from cptree.data.parsers.tokens import checked_text
from cptree.errors import InputError


def read_sentences(table: Table, column: int) -> list[Sentence]:
    texts = [cell(table, row, column) for row in table.rows]
    read = _tree if 2 * sum(map(looks_like_tree, texts)) > len(texts) else _text
    sentences = []
    for row, text in zip(table.rows, texts, strict=True):
        with at(table.place(row)):
            sentences.append(read(text))
    return sentences


def _tree(text: str) -> Sentence:
    if not text.startswith("("):
        raise InputError(f"{quoted(text)} is not a bracketed tree, as most in its column are")
    return read_tree(text)


def _text(text: str) -> Sentence:
    """Among text, "(I agree)" is text, and only a tree of several words is a tree."""
    if looks_like_tree(text):
        with suppress(InputError):
            if len((tree := read_tree(text)).words) > 1:
                return tree
    return checked_text(text)
