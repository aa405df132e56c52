"""Parses that are already made: a `parses.tsv`, and the journal of what a parser has done."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from cptree.data.cache import cache_dir, digest, key_of, read_bytes, replacing, writing
from cptree.data.corpus import single_spaced
from cptree.data.evidence import spells
from cptree.data.messages import at, notice_once
from cptree.data.own.content import read_text
from cptree.data.own.table import Location, few_places
from cptree.data.request import without_password
from cptree.data.tags import Style, style_among
from cptree.data.tokens import fixed_tokens, tidy
from cptree.errors import InputError
from cptree.trees.tree import WORD, Tree

_JOURNAL_FORMAT = 2  # Raise it also when the same text comes to give other tokens.


def read_parses(path: Path, texts: Collection[str], tokenized: bool) -> dict[str, Tree]:
    """The trees that a file of `sentence<TAB>tree` lines has for these sentences."""
    text = re.sub(r"(?m)(\t.*\))\t[^()\n]*$", r"\1", read_text(path)[0])  # any further columns
    lines = [line.partition("\t") for line in text.split("\n")]
    style = style_among([bracketed.strip() for _, _, bracketed in lines])
    trees, unlike = {}, []
    for number, (sentence, tab, bracketed) in enumerate(lines, 1):
        if sentence.strip() and not tab:
            raise InputError(f"{path}, line {number}: expected a sentence, a tab and its tree")
        sentence = single_spaced(sentence) if tokenized else tidy(sentence)
        if sentence in texts:
            with at(f"{path}, line {number}"):
                tree = style.read(bracketed.strip())
                if not spells(tree.words, sentence):  # The sentence shows whether there are tags.
                    whole = Style(False, chosen=True).read(bracketed.strip())
                    if spells(whole.words, sentence):
                        tree = whole
                    else:
                        unlike.append(Location(path, "line", number))
                trees[sentence] = with_tokens(tree, sentence) if tokenized else tree
    if unlike and not tokenized:  # Fixed tokens were put back.
        notice_once(f"Warning: a tree's words are not its sentence's at {few_places(unlike)}")
    return trees


def with_tokens(tree: Tree, sentence: str) -> Tree:
    """Put the corpus's tokens back by position, whatever a parser has made of their spelling."""
    tokens = fixed_tokens(sentence)
    if len(tokens) != len(tree.words):
        raise InputError(f"the tree has {len(tree.words)} words and its sentence {len(tokens)}")
    return Tree(tuple(tokens), tree.arity)


def kept_parses(sha256: str) -> Path:
    return cache_dir() / "parses" / f"{key_of(sha256)}.tsv"


def keep_parses(path: Path) -> str:
    """Copy a `parses.tsv` to the cache, where prediction finds it by the digest returned."""
    sha256 = digest(path)
    if not kept_parses(sha256).exists():
        with replacing(kept_parses(sha256)) as file:
            file.write(read_bytes(path))
    return sha256


class ParseJournal:
    """One line for each sentence that a parser has done, so that none is parsed twice."""

    def __init__(self, parser: str, tokenized: bool) -> None:
        name = key_of([_JOURNAL_FORMAT, without_password(parser), tokenized])
        self.path = cache_dir() / "parses" / f"{name}.jsonl"

    def read(self, texts: Collection[str]) -> dict[str, Tree]:
        from pydantic import TypeAdapter  # Slow to import.

        trees, shape = {}, TypeAdapter(tuple[str, tuple[str, ...], tuple[int, ...]])
        for line in read_bytes(self.path).splitlines() if self.path.exists() else ():
            try:
                text, words, arity = shape.validate_json(line)
            except ValueError:
                continue  # An interrupted write: its sentence is parsed again.
            if text in texts and arity.count(WORD) == len(words) and sum(arity) == len(arity) - 1:
                trees[text] = Tree(words, arity)
        return trees

    def add(self, trees: Mapping[str, Tree]) -> None:
        # Each line begins with its newline, which closes one that an interruption left open.
        lines = ("\n" + json.dumps([text, tree.words, tree.arity]) for text, tree in trees.items())
        with writing(self.path), self.path.open("a") as file:
            file.write("".join(lines))
