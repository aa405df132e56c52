"""Text from bytes, whichever program saved them."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from cptree.data.cache import reading
from cptree.data.limits import MAX_LINE
from cptree.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_BLOCK = 4 * MAX_LINE + 4  # No encoding takes more bytes for a line within the limit.
_UTF8_LETTER = re.compile(rb"[\xc2-\xc5][\xa0-\xbf]|\xe2\x80[\x90-\xa6]")


def read_text(path: Path) -> str:
    """The file's text, with "\\n" for every kind of line end."""
    data = _read(path)
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = _windows_text(path, data, encoding, error)
    # Old DOS programs end a file with Ctrl-Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: this is binary data, not text")
    for number, content in enumerate(text.split("\n"), 1):
        if len(content) > MAX_LINE:
            raise _too_long(path, number)
    return _unfenced(text.lstrip("\ufeff"))


def _unfenced(text: str) -> str:
    """Text that was copied from a web page may come with its Markdown fence."""
    fence = re.match(r"```\w*(?=\n)", text)
    return text[fence.end() :].rstrip().removesuffix("```") if fence else text


def _read(path: Path) -> bytes:
    """Read by blocks, to refuse an endless line before it fills the memory."""
    blocks: list[bytes] = []
    with reading(path), path.open("rb") as file:
        while block := file.read(_BLOCK):
            if len(block) == _BLOCK and b"\n" not in block and b"\r" not in block:
                raise _too_long(path, 1 + sum(read.count(b"\n") for read in blocks))
            blocks.append(block)
    return b"".join(blocks)


def _too_long(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: longer than the limit of {MAX_LINE:,} characters")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 without its mark shows in the zero half of every Latin letter.
    even, odd = data[0:400:2], data[1:400:2]
    if odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 else "utf-8"


def _windows_text(path: Path, data: bytes, encoding: str, error: UnicodeDecodeError) -> str:
    """Windows-1252, unless the file shows that it is something else, or a mixture."""
    position = error.start
    if encoding == "utf-8" and not _UTF8_LETTER.search(data):
        try:
            return data.decode("cp1252")
        except UnicodeDecodeError as second:
            position = second.start
    line = data.count(b"\n", 0, position) + 1
    raise InputError(
        f"{path}, line {line}: the file is not all UTF-8, UTF-16 or Windows-1252; save it as UTF-8"
    )
