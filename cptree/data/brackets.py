"""Penn-bracketed trees, as parsers and treebanks write them."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from itertools import accumulate
from typing import Any
from unicodedata import normalize
from urllib.parse import quote, unquote

from cptree.data.limits import check_depth, check_size, check_words
from cptree.errors import InputError
from cptree.trees.tree import WORD, Span, Tree

WRAPPERS = ("", "ROOT", "TOP", "S1", "root")
_BRACKETS = {"LRB": "(", "RRB": ")", "LSB": "[", "RSB": "]", "LCB": "{", "RCB": "}"}
_ESCAPE = re.compile(r"-([LR][RSC]B)-|\\([/*()])", re.IGNORECASE)
# A non-breaking space within a word is part of it.
_HIDDEN = r"[%\\]|(?<=[^\s()])[^\S \t\r\n](?=[^\s()])"
_OPENS_TREE = re.compile(
    r"""\s*+ \( \s*+ (?: [^\s()]*+ \s*+ \(
    | (?:[A-Z$.,:-]++|\d) \s++ [^\s()]++ \s*+ \) \s*+ $
    | (?:[A-Z]++|\d) \s [^()]++ \( [^\s()]++ \s )""",
    re.VERBOSE,
)


def unescape(token: str) -> str:
    r"""The word that a treebank's token stands for: -LRB- is ( and \/ is /."""
    if "-" not in token and "\\" not in token:
        return token
    return _ESCAPE.sub(lambda found: found[2] or _BRACKETS[found[1].upper()], token)


def opens_tree(text: str) -> bool:
    return bool(_OPENS_TREE.match(text))


def looks_like_tree(text: str) -> bool:
    """True for `(S (NP …))` and `(UH Hi)`; false for a sentence that opens with an aside."""
    return opens_tree(text) and text.rstrip().endswith(")")


def read_tree(text: str, tagged: bool = True) -> Tree:
    return read_labelled(text, tagged)[0]


def read_labelled(text: str, tagged: bool = True) -> tuple[Tree, dict[Span, str]]:
    """A tree without traces, binarisation marks or one-child nodes, and its spans' labels.

    Unless it is `tagged`, the first word in a bracket is a word like the others.
    """
    check_size(text)
    hidden = _hide(text if " " in text else text.replace("\xa0", " "))
    if not tagged or _has_no_labels(root := _parse(hidden)):
        root = _parse(hidden.replace("(", "(ROOT "))
    tree, labels = _flatten(root)
    if not tree.words:
        raise InputError("the tree has no words")
    check_words(len(tree.words))
    return tree, labels


def bracket_pattern(text: str) -> re.Pattern[str]:
    """Finds the text's brackets. One that belongs to a word comes with its backslash."""
    return re.compile(_escaped_brackets(text) + "[()]")


def _escaped_brackets(text: str) -> str:
    r"""`\)` is a bracket within a word, unless the text reads well with it as in `(SYM \)`."""
    if r"\(" in text or text.count("(") != text.count(")"):
        return r"\\\(|\\\)(?=[^\s()]|\s*\))|"
    return ""


def _hide(text: str) -> str:
    """Percent-encode the characters of words that NLTK would take for something else."""
    return re.sub(_escaped_brackets(text) + _HIDDEN, lambda found: quote(found[0]), text)


def _parse(text: str) -> Any:
    depths = list(accumulate(1 if mark == "(" else -1 for mark in re.findall(r"[()]", text)))
    check_depth(max(depths, default=0))
    if depths and depths[-1]:
        excess = "opens" if depths[-1] > 0 else "closes"
        raise InputError(
            f"the tree's brackets do not match: it {excess} {abs(depths[-1])} too many"
        )
    nltk: Any = import_module("nltk.tree.tree")  # Slow to import, and training never needs it.
    # Its limit of 500 levels guards recursive methods, which are never called here.
    limit, nltk.MAX_TREE_DEPTH = getattr(nltk, "MAX_TREE_DEPTH", None), sys.maxsize
    try:
        return nltk.Tree.fromstring(text)
    except ValueError:
        raise InputError("this is not one bracketed tree") from None
    finally:
        nltk.MAX_TREE_DEPTH = limit


def _has_no_labels(root: Any) -> bool:
    """Whether this is `((the cat) sat)`, where a bracket's first word is no label."""
    pending = [root]
    while pending:
        node = pending.pop()
        below = [child for child in node if not isinstance(child, str)]
        if not node.label() and (len(below) < len(node) or (node is not root and len(node) > 1)):
            return True
        pending += below
    return False


@dataclass
class _Phrase:
    label: str
    start: int
    unread: Iterator[Any] = field(repr=False)
    children: int = 0


def _flatten(root: Any) -> tuple[Tree, dict[Span, str]]:
    words: list[str] = []
    arity: list[int] = []
    labels: dict[Span, str] = {}
    path = [_Phrase("", 0, iter([root]))]
    while path:
        phrase = path[-1]
        node = next(phrase.unread, None)
        if isinstance(node, str):
            words.append(normalize("NFC", unescape(unquote(node))))
            arity.append(WORD)
            phrase.children += 1
        elif node is not None:
            if not len(node) and node.label() != node.label().upper():
                raise InputError(
                    f"({unquote(node.label())[:50]}) has a label or a word, and needs both"
                )
            if node.label() != "-NONE-":
                path.append(_Phrase(unquote(node.label()), len(words), iter(node)))
        elif path.pop().children and path:
            spliced = _is_mark(phrase.label) and len(path) > 1
            path[-1].children += phrase.children if spliced else 1
            if phrase.children > 1 and not spliced:
                arity.append(phrase.children)
            if phrase.label not in WRAPPERS and not spliced:
                labels[phrase.start, len(words)] = phrase.label
    return Tree(tuple(words), tuple(arity)), labels


def _is_mark(label: str) -> bool:
    """Nodes that only binarisation made: Stanford's and Berkeley's @NP, NLTK's NP|<JJ-NN>."""
    return label.startswith("@") or "|<" in label
