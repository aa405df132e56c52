"""This release's source as an archive, which Ray unpacks on every node that a search uses."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from search.preflight import CODE_ROOT, PACKAGES

_SUFFIXES = (".py", ".j2", ".css", ".json")


def code_archive() -> bytes:
    """Only our three packages, whether they lie in a checkout or among installed ones."""
    paths = (path for package in PACKAGES for path in (CODE_ROOT / package).rglob("*"))
    return zipped({_name(path): path.read_bytes() for path in paths if path.suffix in _SUFFIXES})


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Equal files give equal bytes, so nodes keep their copy and the kernels compiled in it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _name(path: Path) -> str:
    return path.relative_to(CODE_ROOT).as_posix()
