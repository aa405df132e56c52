"""Cells or lines of sentences, as text or as trees."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cptree.data.brackets import looks_like_tree, read_tree
from cptree.data.corpus import Sentence
from cptree.data.evidence import most, sample
from cptree.data.messages import quoted
from cptree.data.own.names import Wanted
from cptree.data.own.table import is_bracketed
from cptree.data.tags import Style, opened, style_of
from cptree.data.tokens import checked_text
from cptree.errors import InputError
from cptree.trees.tree import Tree


@dataclass(frozen=True)
class TreeReader:
    style: Style

    def __call__(self, text: str) -> Tree:
        """A tree of one word may come without brackets, or without a tag."""
        if not text.startswith("("):
            if " " in text:
                raise InputError(f"{quoted(text)} is not a bracketed tree, as most beside it are")
            return read_tree(
                f"( {text.replace('(', '-LRB-').replace(')', '-RRB-')} )", tagged=False
            )
        return read_tree(text, bool(opened(text)[1]) and self.style.has_tags(text))


def tree_reader(texts: Sequence[str], wanted: Wanted, known: Collection[str] = ()) -> TreeReader:
    return TreeReader(style_of([text for text in texts if text[:1] == "("], wanted.has_tags, known))


def are_trees(texts: Sequence[str]) -> bool:
    """Single words count for neither side."""
    return most((t for t in sample(texts) if " " in t or t.startswith("(")), is_bracketed)


def sentence_reader(
    texts: Sequence[str], wanted: Wanted
) -> tuple[Callable[[str], Sentence], Style]:
    """How to read each of these. Together they show whether they are trees, and their style."""
    if are_trees(texts):
        reader = tree_reader(texts, wanted)
        return reader, reader.style
    trees = tree_reader(list(filter(looks_like_tree, texts)), wanted)

    def read(text: str) -> Sentence:
        # Among text, "(I agree)" is text, and so is "(I (really) agree)".
        with suppress(InputError):
            if looks_like_tree(text) and len(read_tree(text).words) > 1:
                return trees(text)
        return checked_text(text)

    return read, Style(trees.style.tagged)
