"""The cache folder, and the locks, atomic writes and digests that keep it right."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from cptree.data.messages import cause, notice
from cptree.errors import InputError

LARGE_FILE = 50_000_000
"""From this size on, what was learned from reading a file is worth keeping."""


def cache_dir() -> Path:
    chosen = os.environ.get("CPTREE_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("cptree")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of `path`, and turn a failure to write there into a message."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {cause(error)}; CPTREE_CACHE chooses another cache folder"
        ) from None


@contextmanager
def locked(path: Path, work: str) -> Iterator[None]:
    """Let one command at a time make `path`. The system frees the lock of one that dies."""
    lock = FileLock(f"{path}.lock")
    with writing(path):
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            notice(f"Waiting for another command that is {work}")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all."""
    partial = path.with_name(f"{path.name}.{uuid4().hex}.tmp")
    with writing(path):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def key_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {cause(error)}") from None


def digest(path: Path, large: float = LARGE_FILE) -> str:
    """A file's SHA-256. That of a large file is remembered until the file changes."""
    with reading(path):
        stat = path.stat()
        if stat.st_size < large:
            return _sha256(path)
        # Unlike the modification time, the change time cannot be set back by a copy.
        state = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        memo = cache_dir() / "digests" / key_of(state)
        with suppress(OSError):
            return memo.read_text()
        found = _sha256(path)
    with suppress(InputError), replacing(memo) as file:
        file.write(found.encode())
    return found


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
