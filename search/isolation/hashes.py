"""The present value of a file, a folder, a library or a variable, as a short text."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import math
import os
import re
import stat
import sys
import time
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

from cptree.data import cache as kept
from cptree.errors import InputError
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
    found = _remembered(path, now) if _settled(now) else _content(path, math.inf)
    pending = stamp(f"{path}-wal")  # SQLite keeps the latest changes beside its file.
    return digest([found, of_file(f"{path}-wal")]) if pending and pending[0] else found


def of_files(folder: str, suffix: str) -> str:
    """Of all that end so, for a data set of many files."""
    paths = sorted(glob.glob(os.path.join(glob.escape(folder), "*"), include_hidden=True))
    stamps = {path: stamp(path) for path in paths if os.path.splitext(path)[1] == suffix}
    memo = kept.cache_dir() / "digests" / kept.key_of(stamps)
    with contextlib.suppress(OSError):
        return memo.read_text()
    found = digest({os.path.basename(path): of_file(path) for path in stamps})
    if all(map(_settled, filter(None, stamps.values()))):
        with contextlib.suppress(InputError), kept.replacing(memo) as file:
            file.write(found.encode())
    return found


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


def top_level(entry: str) -> str:
    return entry.partition(".")[0]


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
    return _content(path, _LARGE)


def _content(path: str, large: float) -> str:
    try:
        return kept.digest(Path(path), large)[:20]
    except InputError:
        return "unreadable"
