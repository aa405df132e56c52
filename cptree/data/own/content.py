"""A file's bytes, unpacked, and their text."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from cptree.data.cache import reading
from cptree.data.limits import MAX_LINE
from cptree.data.messages import at, cause, listed
from cptree.errors import InputError

ZIP = b"PK\x03\x04"
DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_PACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_BLOCK = 4 * MAX_LINE + 4  # No encoding takes more bytes for a line within the limit.
_NO_LINES = re.compile(rb"\s*[\[{]|PAR1|ARROW1|\xff{4}|PK")
_EXTRAS = re.compile(r"/$|__MACOSX|(^|/)(\.|readme|licen[cs]e|meta\.json)", re.IGNORECASE)


def read_unpacked(path: Path) -> bytes:
    """The file is read once, so it may be a pipe."""
    with reading(path), path.open("rb") as file:
        data = _read(path, file)
    try:
        with at(path):  # A workbook is a zip too.
            stream = unpacked(io.BufferedReader(io.BytesIO(data)), path.suffix.lower() == ".zip")
        data = _read(path, stream)
    except DAMAGE as error:
        raise InputError(f"{path} cannot be unpacked: {cause(error)}") from None
    if data[257:262] == b"ustar" and b"\0" in data[:257]:
        raise InputError(f"{path} is an archive of files; unpack it and give its folder")
    return data


def unpacked(stream: Any, unzip: bool = True) -> Any:
    """What a compressed stream holds, or a zip's one file. Any other stream stays as it is."""
    if unzip and stream.peek(4).startswith(ZIP):
        archive = zipfile.ZipFile(stream)
        names = [name for name in archive.namelist() if not _EXTRAS.search(name)]
        if len(names) != 1:
            raise InputError(
                f"the zip holds {len(names)} files ({listed(names, 6)}); "
                "unpack it and give its folder, or the one file that you want"
            )
        stream = archive.open(names[0])
    for magic, packer in _PACKERS.items():
        if re.match(magic, stream.peek(8)):
            return packer.open(stream)
    return stream


def _read(path: Path, file: IO[bytes]) -> bytes:
    """Read by blocks, to refuse an endless line before it fills the memory."""
    blocks: list[bytes] = []
    while block := file.read(_BLOCK):
        endless = len(block) == _BLOCK and b"\n" not in block and b"\r" not in block
        if endless and not _NO_LINES.match(blocks[0] if blocks else block):
            raise too_long(path, 1 + sum(read.count(b"\n") for read in blocks))
        blocks.append(block)
    return b"".join(blocks)


def too_long(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: longer than the limit of {MAX_LINE:,} characters")


def read_text(path: Path, encoding: str | None = None) -> tuple[str, tuple[str, ...]]:
    return decoded(path, read_unpacked(path), encoding)


def decoded(path: Path, data: bytes, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    """The text, with "\\n" for every kind of line end, and a warning if it may be misread."""
    text, notes = _as_named(path, data, encoding) if encoding else _as_usual(path, data)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: this is binary data, not text")
    return text.lstrip("\ufeff"), notes


def _as_named(path: Path, data: bytes, encoding: str) -> tuple[str, tuple[str, ...]]:
    try:
        return data.decode(encoding), ()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{path}, line {line}: this is not {encoding}; check --encoding") from None


def _as_usual(path: Path, data: bytes) -> tuple[str, tuple[str, ...]]:
    # The library takes some UTF-8 that is rich in symbols or Chinese for another encoding.
    if b"\0" not in data:
        with suppress(UnicodeError):
            return data.decode(), ()
    wide = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"] if b"\0" in data else []
    found = from_bytes(data, cp_isolation=["utf_8", "cp1252", *wide]).best()
    if found is None:
        raise InputError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text; name its encoding with "
            "--encoding, such as cp1251, gbk or latin-1, or save it as UTF-8"
        )
    text = str(found)
    odd = (
        [word for word in text.split() if not word.isascii()] if found.encoding == "cp1252" else []
    )
    warning = (
        f"Warning: read {path.name} as Windows-1252; if {listed(odd, 5)} is misspelt, give "
        "--encoding, or save all of the file as UTF-8"
    )
    return text, (warning,) if odd else ()
