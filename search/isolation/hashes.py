"""The present value of a file, a folder, a library or a variable, as a short text."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import re
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

from platformdirs import user_cache_path

from tracking.errors import StudyError
from tracking.study.files import write_atomically
from tracking.study.records import digest

ABSENT = "absent"
_LARGE = 2**20  # bytes, from which a hash is kept between launches
_SETTLED_SECONDS = 2.0  # A file system's clock may be too coarse to show a second change sooner.
LOGS = (".log", ".out", ".err")

Stamp = tuple[int, int, int]


def stamp(path: str) -> Stamp | None:
    """Of a regular file. Unlike the modification time, the change time cannot be set back."""
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISREG((found := os.stat(path)).st_mode):
            return found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None


def of_file(path: str) -> str:
    if not (now := stamp(path)):
        return ABSENT
    try:
        found = _remembered(path, now) if _settled(now) else _content(path)
    except OSError:
        found = "unreadable"
    pending = stamp(f"{path}-wal")  # SQLite keeps the latest changes beside its file.
    return digest([found, of_file(f"{path}-wal")]) if pending and pending[0] else found


def of_files(folder: str, suffix: str) -> str:
    """Of all that end so, for a data set of many files."""
    paths = sorted(glob.glob(os.path.join(glob.escape(folder), "*"), include_hidden=True))
    stamps = {path: stamp(path) for path in paths if os.path.splitext(path)[1] == suffix}
    return _kept("files", stamps, lambda: digest({os.path.basename(p): of_file(p) for p in stamps}))


def of_listing(names: list[str], suffixes: str = "") -> str:
    """`suffixes`, as in "*.csv *", leave out the names with other endings. None leaves out logs."""
    wanted = suffixes.split()
    return digest(
        [name for name in names if (pattern(name) in wanted if wanted else not name.endswith(LOGS))]
    )


def pattern(name: str) -> str:
    return "*" + os.path.splitext(name)[1]


def names_in(folder: str) -> list[str]:
    """Without what comes and goes beside a search: hidden files and studies."""
    try:
        with os.scandir(folder) as entries:
            listed = [entry for entry in entries if not entry.name.startswith((".", "__pycache__"))]
    except OSError:
        return []
    return sorted(entry.name for entry in listed if not (entry.is_dir() and is_study(entry.path)))


def is_study(folder: str) -> bool:
    return all(os.path.exists(os.path.join(folder, name)) for name in ("study.json", "study.toml"))


def is_database(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(15) == b"SQLite format 3"
    return False


def of_existence(path: str) -> str:
    return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else ABSENT


def of_link(path: str) -> str:
    return digest(os.readlink(path)) if os.path.islink(path) else ABSENT


@cache
def of_variable(name: str, value: str | None) -> str:
    """Slow and short, so that a stored hash does not give a password away."""
    if value is None:
        return ABSENT
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), 10_000)[:5].hex()


def of_library(name: str, site: str | None = None) -> str:
    """The versions of what provides this top-level name: in `site`, or else in this Python."""
    for folder in [site] if site else sys.path:
        with contextlib.suppress(OSError):
            if found := _versions(folder, os.stat(folder).st_mtime_ns).get(name):
                return ", ".join(sorted(found))
    return ABSENT


@lru_cache(maxsize=64)
def _versions(site: str, changed: int) -> dict[str, set[str]]:
    """`importlib.metadata` takes a second for this."""
    found = defaultdict(set)
    for info in Path(site).glob("*.*-info"):
        # A build's own suffix, as in 2.13.0+cpu, differs among the nodes of one cluster.
        release = " ".join(info.stem.partition("+")[0].lower().split("-")[:2])
        for listing in ("top_level.txt", "RECORD"):
            with contextlib.suppress(OSError):
                text = (info / listing).read_text(errors="replace")
                for name in set(re.findall(r"^\w+", text, re.M)):
                    found[name].add(release)
                break
    return found


def _settled(now: Stamp) -> bool:
    return time.time() - now[2] / 1e9 > _SETTLED_SECONDS


@lru_cache(maxsize=2**16)
def _remembered(path: str, now: Stamp) -> str:
    if now[0] < _LARGE:
        return _content(path)
    return _kept("file", {os.path.realpath(path): now}, lambda: _content(path))


def _content(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def _kept(kind: str, stamps: dict[str, Stamp | None], compute: Callable[[], str]) -> str:
    """Later launches find it in the cache, for as long as these files do not change."""
    folder = Path(os.environ.get("CPTREE_CACHE") or user_cache_path("cptree")).expanduser()
    memo = folder / "digests" / digest([kind, stamps])
    with contextlib.suppress(OSError):
        return memo.read_text()
    found = compute()
    if all(map(_settled, filter(None, stamps.values()))):
        with contextlib.suppress(StudyError):
            write_atomically(memo, found.encode())
    return found
