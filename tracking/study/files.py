"""Writing a file so that a crash or a full disk leaves the old one or the new one."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from tracking.errors import StudyError

PARTIAL = ".partial"
GAP = b"\n[The middle of this log is left out.]\n"
_IN_USE = (5, 32)  # Windows' "access is denied" and "sharing violation"
_PAUSES = (0.01,) * 20 + (0.1,) * 50


def write_atomically(
    path: Path, data: bytes, inside: Path | None = None, durable: bool = True
) -> None:
    """Missing folders are made, but not `inside`. What is `durable` survives a power cut."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    with _writing(path, inside):
        try:
            with partial.open("wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            patiently(lambda: partial.replace(path))
        finally:
            partial.unlink(missing_ok=True)
    if durable:
        _sync_folder(path.parent)


def append(path: Path, data: bytes, inside: Path, most: int) -> None:
    """Beyond `most` bytes, the file keeps its start and its end."""
    with _writing(path, inside):
        with path.open("ab") as file:
            if file.tell() + len(data) <= most:
                file.write(data)
                return
        whole = path.read_bytes() + data
    # With room to spare, so that it is not rewritten for every line.
    write_atomically(path, whole[: most // 4] + GAP + whole[-most // 2 :], inside, durable=False)


def write_at(path: Path, data: bytes, inside: Path, offset: int) -> None:
    with _writing(path, inside), path.open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def move_folder(folder: Path, to: Path) -> None:
    """In place of what is there. One that does not exist leaves an empty folder."""
    with _writing(to, inside=to.parent.parent):
        shutil.rmtree(to, ignore_errors=True)
        patiently(lambda: folder.rename(to) if folder.exists() else to.mkdir())
    _sync_folder(to.parent)


def patiently(change: Callable[[], object]) -> None:
    """Windows cannot replace, move or delete a file while `status` or a virus scanner reads it."""
    for pause in _PAUSES:
        try:
            change()
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
        time.sleep(pause)
    change()


def write_failure(path: Path, error: OSError) -> StudyError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StudyError(
            f"the disk is full, so {path} was not written. Finished trials are intact: "
            "free some space and run the same command again",
            exit_code=1,
        )
    return StudyError(f"cannot write {path}: {error.strerror or error}")


def slug(text: str) -> str:
    """A user's name for something, as part of a file name."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", text).strip("_")[:40] or "_"


@contextlib.contextmanager
def _writing(path: Path, inside: Path | None) -> Iterator[None]:
    try:
        _make_folder(path.parent, inside)
        yield
    except OSError as error:
        raise write_failure(path, error) from error


def _make_folder(folder: Path, inside: Path | None) -> None:
    if folder != inside and not folder.is_dir():
        _make_folder(folder.parent, inside)
        folder.mkdir(exist_ok=True)


def _sync_folder(folder: Path) -> None:
    # Makes the rename survive a power cut. Windows and some network file systems cannot.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
