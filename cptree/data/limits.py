"""Sizes past which input is refused. Real sentences are far below them."""

from cptree.errors import InputError

MAX_WORDS = 10_000
MAX_DEPTH = 5_000
MAX_LINE = 1_000_000  # characters in a line, a cell or a bracketed tree


def check_words(count: int) -> None:
    if count > MAX_WORDS:
        raise InputError(f"a sentence has {count:,} words; the limit is {MAX_WORDS:,}")


def check_size(text: str) -> None:
    if len(text) > MAX_LINE:
        raise InputError(f"the text is longer than the limit of {MAX_LINE:,} characters")


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"a tree is nested {depth:,} deep; the limit is {MAX_DEPTH:,}")
