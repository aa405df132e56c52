"""Vector files: GloVe and word2vec text, fastText .vec and word2vec binary; plain, gz or zip.

A file is streamed, and only the rows that are asked for become numbers.
"""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cptree.data import cache
from cptree.data.limits import MAX_LINE
from cptree.data.messages import at, cause, progress
from cptree.data.own.content import DAMAGE, unpacked
from cptree.data.vectors.lookup import Vector
from cptree.errors import InputError

Rows = Iterator[tuple[bytes, Vector]]

MAX_DIMENSION = 20_000
_BUFFER = 1 << 20
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,12})\s*")
_FASTTEXT_MODEL = b"\xba\x16\x4f\x2f"


def read_vectors(path: Path, tokens: Collection[str]) -> tuple[dict[str, Vector], int]:
    """The vectors that the file has for these tokens, and its dimension. A first row wins."""
    wanted = {token.encode(errors="replace"): token for token in tokens}
    table: dict[str, Vector] = {}
    with _opened(path, watched=True) as stream:
        dimension, rows = _rows(stream, wanted)
        for token, row in rows:
            table.setdefault(wanted[token], row)
    return table, dimension


def check_vectors(path: Path) -> None:
    """Refuse a file whose first lines are not vectors."""
    with _opened(path, watched=False) as stream:
        _rows(stream, ())


class _Watched(io.FileIO):
    """A file that reports how far it has been read, under any layers of decompression."""

    report: Callable[[int], None] | None = None

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        if self.report:
            self.report(self.tell())
        return count


@contextmanager
def _opened(path: Path, watched: bool) -> Iterator[io.BufferedReader]:
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(_Watched(path))
            if watched and (size := path.stat().st_size) >= cache.LARGE_FILE:
                title = f"Reading vectors from {path.name}"
                raw.report = stack.enter_context(progress(title, size, in_bytes=True))
            with at(str(path)):
                yield _as_utf8(io.BufferedReader(unpacked(io.BufferedReader(raw)), _BUFFER))
    except (*DAMAGE, UnicodeError) as error:
        raise InputError(f"{path} is corrupt or unreadable: {cause(error)}") from None


def _as_utf8(stream: Any) -> io.BufferedReader:
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        stream = io.BufferedReader(io.BytesIO(stream.read().decode("utf-16").encode()), _BUFFER)
    if b"\r" in (ahead := stream.peek(_BUFFER)) and b"\n" not in ahead:
        stream = io.BufferedReader(io.BytesIO(stream.read().replace(b"\r", b"\n")), _BUFFER)
    if stream.peek(3).startswith(codecs.BOM_UTF8):
        stream.read(3)
    return stream


def _rows(stream: io.BufferedReader, wanted: Collection[bytes]) -> tuple[int, Rows]:
    if stream.peek(4).startswith(_FASTTEXT_MODEL):
        raise InputError("this is a fastText model; give its .vec file")
    lines = _lines(stream)
    first = next(lines, (1, b""))
    header = _HEADER.fullmatch(first[1])
    ahead = stream.peek(_BUFFER)
    count, dimension = map(int, header.groups()) if header else (None, _dimension(first[1], ahead))
    if not 0 < dimension <= MAX_DIMENSION:
        raise InputError(f"line {first[0]}: expected a word and 1 to {MAX_DIMENSION:,} numbers")
    if count is not None and _is_binary(ahead, dimension):
        return dimension, _binary_rows(stream, wanted, count, dimension)
    return dimension, _text_rows(
        lines if header else chain([first], lines), wanted, count, dimension
    )


def _lines(stream: io.BufferedReader) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE + 1), b""), 1):
        if len(line) > MAX_LINE:
            raise InputError(f"line {number}: longer than the limit of {MAX_LINE:,} characters")
        if not line.isspace():
            yield number, line


def _dimension(first: bytes, ahead: bytes) -> int:
    """The commonest count of final numbers, since a token such as "route 66" may end in one."""
    counts = [
        _final_numbers(line) for line in (first, *ahead.split(b"\n", 20)[:-1]) if line.strip()
    ]
    return max(sorted(counts), key=counts.count, default=0)


def _final_numbers(line: bytes) -> int:
    fields = line.split()[1:]
    for count, field in enumerate(reversed(fields)):
        try:
            float(field)
        except ValueError:
            return count
    return len(fields)


def _is_binary(ahead: bytes, dimension: int) -> bool:
    if _final_numbers(ahead.lstrip().partition(b"\n")[0]) >= dimension:
        return False
    floats = ahead.partition(b" ")[2][: 16 * dimension]
    return bool(re.search(rb"[^\t\n\r -~]", floats))


def _text_rows(
    lines: Iterator[tuple[int, bytes]], wanted: Collection[bytes], count: int | None, dimension: int
) -> Rows:
    beginnings = {token.partition(b" ")[0] for token in wanted}
    seen, number, line = 0, 0, b""
    for seen, (number, line) in enumerate(lines, 1):  # noqa: B007
        if line.split(None, 1)[0] in beginnings:
            token, row = _text_row(line, number, dimension)
            if token in wanted:
                yield token, row
    # A file that was cut short shows it in its last line, or in its count.
    if seen:
        _text_row(line, number, dimension)
    if count is not None and seen < count:
        raise InputError(f"the file is cut short: it has {seen:,} of its {count:,} vectors")


def _text_row(line: bytes, number: int, dimension: int) -> tuple[bytes, Vector]:
    fields = line.split()
    token, numbers = fields[:-dimension], fields[-dimension:]
    blank_token = line[:1].isspace() and len(numbers) == dimension
    try:
        with np.errstate(over="ignore"):
            row = np.array([float(field) for field in numbers], np.float32)
    except ValueError:
        row = np.array([np.nan], np.float32)
    if not (token or blank_token) or not np.isfinite(row).all():
        raise InputError(f"line {number}: expected a word and {dimension} finite numbers")
    return b" ".join(token), row


def _binary_rows(
    stream: io.BufferedReader, wanted: Collection[bytes], count: int, dimension: int
) -> Rows:
    size = 4 * dimension
    buffer, start = b"", 0
    for seen in range(count):
        while (space := buffer.find(b" ", start)) < 0 or len(buffer) < space + 1 + size:
            more = stream.read(_BUFFER)
            if not more or len(buffer) - start > MAX_LINE:
                raise InputError(f"the file is cut short: it has {seen:,} of its {count:,} vectors")
            buffer, start = buffer[start:] + more, 0
        token, start = buffer[start:space].lstrip(b"\n"), space + 1 + size
        if token in wanted:
            row = np.frombuffer(buffer, "<f4", dimension, space + 1).astype(np.float32)
            if not np.isfinite(row).all():
                raise InputError(f"vector {seen + 1:,} holds a number that is not finite")
            yield token, row
