"""A file of bracketed trees, with the targets on their nodes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from cptree.data.brackets import bracket_pattern, opens_tree
from cptree.data.messages import quoted
from cptree.data.own.header import TITLE_ROWS, title_note
from cptree.data.own.table import TextRow, TextTable
from cptree.errors import InputError

_COMMENT = re.compile(r"\s*(#|//|%|;;|\*x\*|$)")
_FUNCTION_TAGS = re.compile(
    r"(?<=[^-=])(-(SBJ|OBJ|PRD|TMP|LOC|ADV|NOM|DTV|LGS|PUT|TPC|VOC|BNF|DIR|EXT|MNR|PRP|CLR|CLF|HLN|TTL))+"
    r"([-=]\d+)*$"
)


def is_treebank(text: str) -> bool:
    """Whether trees stand alone here, rather than in the cells of a table."""
    lines = [line.strip() for line in text.split("\n", 20 * TITLE_ROWS)[: 20 * TITLE_ROWS]]
    lines = [line for line in lines if not _COMMENT.match(line)][:TITLE_ROWS]
    start = next((k for k, line in enumerate(lines[:5]) if line.startswith("(")), None)
    if start is None:
        return False
    one_each = all(
        (line.startswith("(") and line.endswith(")")) or len(line.split()) == 1
        for line in lines[start:]
    ) and 2 * sum(line.startswith("(") for line in lines) > len(lines)
    if not (one_each and len(lines) > 2 * start + 1) and not any(
        opens_tree(" ".join(lines[start : start + count])) for count in (1, 5)
    ):
        return False
    return not _has_other_cells(lines[start])


def _has_other_cells(line: str) -> bool:
    """Whether anything but trees stands on a line."""
    try:
        return any(piece[:1] not in "()" for _, piece in _pieces(Path(), line))
    except InputError:  # The tree goes on below.
        return False


def read_treebank(path: Path, text: str) -> TextTable:
    trees: list[TextRow] = []
    title: list[TextRow] = []
    for line, piece in _pieces(path, text):
        if piece.startswith("("):
            trees.append(TextRow(line, [piece]))
        elif _COMMENT.match(piece):
            continue
        elif trees:
            raise InputError(f"{path}, line {line}: {quoted(piece)} stands outside any tree")
        else:
            title.append(TextRow(line, [piece]))
    return TextTable(path, None, trees, notes=title_note(path, title), treebank=True)


def _pieces(path: Path, text: str) -> Iterator[tuple[int, str]]:
    """Each tree, over however many lines, and the text between trees."""
    marks = bracket_pattern(text)
    depth = first = 0
    parts: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        start = 0
        for mark in marks.finditer(line):
            if not depth:
                if mark[0] != "(" or line[start : mark.start()].strip():
                    break
                first, start = number, mark.start()
            depth += {"(": 1, ")": -1}.get(mark[0], 0)
            if not depth:
                yield first, "\n".join([*parts, line[start : mark.end()]])
                parts, start = [], mark.end()
        if depth:
            parts.append(line[start:])
        else:
            yield number, line[start:].strip()
    if depth:
        raise InputError(f"{path}, line {first}: the tree that begins here lacks a closing bracket")


def bare_label(label: str) -> str:
    """NP-SBJ-1 is NP."""
    return _FUNCTION_TAGS.sub("", label)
