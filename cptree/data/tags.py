"""Whether brackets open with a tag, as in `(NP the cat)`, or with a word, as in `(the big cat)`.

One tree often cannot tell, so the trees of a file decide together.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate

from cptree.data.brackets import WRAPPERS, bracket_pattern, looks_like_tree, read_tree
from cptree.data.evidence import most, sample
from cptree.data.messages import listed, quoted
from cptree.errors import InputError
from cptree.trees.tree import Tree

_HEAD = re.compile(r"(?<!\\)\(\s*+([^\s()]++)")
_NO_HEAD = re.compile(r"(?<!\\)\(\s*+(?:\(|[^\s()]++\s*+\))")
_BRANCHES = re.compile(r"(?<!\\)\)\s*+[^\s)]")  # Something follows a closed bracket.
_TAG = re.compile(r"(?![IA]$)[!-`{-~]+|[!-~]*\w[_:]\w[!-~]*")
_CATEGORY = re.compile(
    r"(S|SBARQ?|SINV|SQ|FRAG|(WH)?(NP|PP|ADJP|ADVP)|VP|QP|PRN|PRT|INTJ|UCP|NML|XX?|_"
    r"|DT|NNP?S?|VB[DGNPZ]?|JJ[RS]?|RB[RS]?|IN|CC|CD|PRP\$?|UH|NOUN|VERB|DET)([-=]\d+)*"
)


@dataclass(frozen=True)
class Style:
    tagged: bool
    capitals: bool = False  # Its tags look like a parser's, so a tree without any stands out.
    doubt: str = ""
    chosen: bool = False  # by the user

    def has_tags(self, text: str) -> bool:
        """The file's way, but for a tree that was plainly written in the other."""
        if self.chosen or (self.tagged and not self.capitals):
            return self.tagged
        heads, branches = _HEAD.findall(text), bool(_BRANCHES.search(text))
        if self.tagged:
            return branches or any(map(_TAG.fullmatch, heads))
        like_a_parse = len(heads) > 2 and all(map(_TAG.fullmatch, heads)) and branches
        return like_a_parse and most(heads, is_category) and not _NO_HEAD.search(text, 1)

    def read(self, text: str) -> Tree:
        """A tree of one word may come without brackets, or without a tag."""
        if text.startswith("("):
            return read_tree(text, bool(opened(text)[1]) and self.has_tags(text))
        if " " in text:
            raise InputError(f"{quoted(text)} is not a bracketed tree, as most beside it are")
        return read_tree(f"( {text.replace('(', '-LRB-').replace(')', '-RRB-')} )", tagged=False)


def style_among(
    texts: Sequence[str], tags: bool | None = None, known: Collection[str] = ()
) -> Style:
    """That of the texts that open with a bracket."""
    return style_of([text for text in texts if text.startswith("(")], tags, known)


def style_of(texts: Sequence[str], tags: bool | None = None, known: Collection[str] = ()) -> Style:
    """`tags` is the user's word on it, and `known` are labels that may stand as tags."""
    if tags is not None:
        return Style(tags, chosen=True)
    trees = [unwrapped(text) for text in sample(texts)]
    heads = [head for tree in trees for head in _HEAD.findall(tree)]
    words = [word for tree in trees for word in re.findall(r"[^\s()]+", _HEAD.sub(" ", tree))]
    if most(heads, is_category) or (
        most(heads, _TAG.fullmatch) and not most(words, _TAG.fullmatch)
    ):
        return Style(True, capitals=True)
    if 10 * sum(bool(_NO_HEAD.search(tree)) for tree in trees) > len(trees):
        return Style(False)
    if most(heads, lambda head: head in known or is_category(head.upper())):
        return Style(True)
    # With tags, a tree that branches only to the right would have lost nearly all its words.
    if not any(map(_BRANCHES.search, trees)) or 2 * len(heads) < 3 * len(set(heads)):
        return Style(False)
    if not set(heads).isdisjoint(known):
        return Style(True)
    doubt = (
        f"took the first word in each bracket, such as {listed(heads, 3)}, for a tag; "
        "if it is part of the sentence, give --tags no"
    )
    return Style(True, doubt=doubt)


def unwrapped(text: str) -> str:
    """The tree within a `ROOT`, or within brackets that hold nothing else."""
    text = text.strip()
    head, body = opened(text)
    return body if head in WRAPPERS and is_one_bracket(body) else text


def opened(text: str) -> tuple[str, str]:
    """The first word of a bracket, if it opens with one, and the rest of its content."""
    found = re.fullmatch(r"\(\s*+([^\s()]*+)(.*)\)", text, re.DOTALL)
    return (found[1], found[2].strip()) if found else ("", "")


def are_trees(texts: Sequence[str]) -> bool:
    """Single words count for neither side."""
    return most((t for t in sample(texts) if " " in t or t.startswith("(")), is_bracketed)


def is_bracketed(text: str) -> bool:
    return looks_like_tree(text) or is_one_bracket(text)


def is_one_bracket(text: str) -> bool:
    if not (text.startswith("(") and text.endswith(")")):
        return False
    marks = bracket_pattern(text).findall(text)
    depths = list(accumulate({"(": 1, ")": -1}.get(mark, 0) for mark in marks))
    return depths[-1] == 0 and 0 not in depths[:-1]


def is_category(label: str) -> bool:
    """Whether this is a parser's category or a placeholder, rather than a class."""
    return bool(_CATEGORY.fullmatch(label))
