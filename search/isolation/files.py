"""Copying and removing what a trial has used."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

_CLONE = 0x40049409  # Linux's FICLONE


def clone(source: str, copy: str) -> bool:
    """A copy that takes no room until it is changed, if the file system has those."""
    if sys.platform == "darwin":
        return not ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(copy), 0)
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError), open(source, "rb") as old, open(copy, "wb") as new:
            return not fcntl.ioctl(new, _CLONE, old.fileno())
    return False


def inside(top: str) -> Iterator[str]:
    """The files at any depth."""
    return (os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)


def by_name(folder: Path) -> dict[str, str]:
    """The paths of its files at any depth, by their names within it."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): str(path) for path in paths}


def remove(folder: str | os.PathLike[str]) -> None:
    """Also where it holds read-only folders, as a copy of read-only data does."""
    shutil.rmtree(folder, ignore_errors=True)
    for above, folders, _ in os.walk(folder):
        for path in (os.path.join(above, name) for name in folders):
            with contextlib.suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
