"""Sizes past which input is refused. Real sentences are far below them."""

from cptree.data.messages import at
from cptree.errors import InputError
from cptree.trees import Tree

MAX_WORDS = 2_000
MAX_DEPTH = 400  # NLTK stops at 500.
MAX_LINE = 1_000_000  # characters in a line, a cell or a bracketed tree


def check_words(count: int) -> None:
    if count > MAX_WORDS:
        raise InputError(f"a sentence has {count:,} words; the limit is {MAX_WORDS:,}")


def check_size(text: str) -> None:
    if len(text) > MAX_LINE:
        raise InputError(f"the text is longer than the limit of {MAX_LINE:,} characters")


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"a tree is nested {depth:,} deep; the limit is {MAX_DEPTH}")


def check_tree(tree: Tree) -> Tree:
    """Depth is counted as after binarising, where n children may take n - 1 levels."""
    check_words(len(tree.words))
    if len(tree.words) > MAX_DEPTH:
        depths: list[int] = []
        for children, _ in tree.nodes():
            depths.append(max((depths[k] + len(children) - 1 for k in children), default=0))
        with at("once binarised"):
            check_depth(depths[-1])
    return tree
