"""Plain text for a terminal or a log. Users' text cannot act on either."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len


def one_line(text: str) -> str:
    """A user's name for something, without the control characters that would act on a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def text_grid(header: Sequence[str], align: str, rows: Sequence[Sequence[str]]) -> str:
    """`align` has an "l" or an "r" for each column."""
    head, *body = padded([[one_line(entry) for entry in row] for row in [header, *rows]], align)
    rule = ["-" * cell_len(entry) for entry in head]
    return "\n".join("  ".join(row).rstrip() for row in [head, rule, *body])


def text_list(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([heading, *(f"- {one_line(line)}" for line in lines)])


def padded(rows: Sequence[Sequence[str]], align: str) -> list[list[str]]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(entry: str, width: int, side: str) -> str:
        gap = " " * (width - cell_len(entry))
        return entry + gap if side == "l" else gap + entry

    return [list(map(pad, row, widths, align)) for row in rows]
