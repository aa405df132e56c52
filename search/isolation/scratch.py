"""Temporary folders that do not outlast their owner for long, even if it is killed."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from search.isolation.files import remove

OF_TRIALS = "cptree-trials-"


@contextlib.contextmanager
def scratch(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    parent = parent or Path(tempfile.gettempdir())
    sweep(prefix, parent)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    try:
        with FileLock(folder / "lock"):
            (folder / "in-use").touch()
            yield folder
    finally:
        remove(folder)


def sweep(prefix: str, parent: Path) -> None:
    """Remove those whose owner has died."""
    for mark in parent.glob(f"{prefix}*/in-use"):
        with contextlib.suppress(OSError), FileLock(mark.with_name("lock"), timeout=0):
            remove(mark.parent)
