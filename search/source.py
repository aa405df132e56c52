"""This release's own source: its hash, and an archive that Ray unpacks on every node."""

from __future__ import annotations

import functools
import hashlib
import io
import zipfile
from pathlib import Path

from search import __version__

CODE_ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("cptree", "tracking", "search")


@functools.cache
def code_version() -> str:
    """The release and a hash of the source, which needs neither git nor package metadata."""
    source = hashlib.sha256()
    for path in _files(".py"):
        source.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__}+{source.hexdigest()[:10]}"


def code_archive() -> bytes:
    """Equal files give equal bytes, so nodes keep their copy and the kernels compiled in it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in _files(".py", ".j2", ".css", ".json"):
            entry = zipfile.ZipInfo(path.relative_to(CODE_ROOT).as_posix())
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _files(*suffixes: str) -> list[Path]:
    """Only our three packages', whether they lie in a checkout or among installed ones."""
    paths = (path for package in PACKAGES for path in sorted((CODE_ROOT / package).rglob("*")))
    return [path for path in paths if path.suffix in suffixes]
