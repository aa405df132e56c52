"""A snapshot of a user's modules. It reaches every node, and an edit meanwhile changes nothing."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from search.isolation.hashes import is_study
from search.isolation.inside.places import is_bookkeeping, is_environment, is_installed, under
from search.isolation.project import Project

# The nearest come first. A module beyond these limits is read where it lies.
_MOST_FOLDERS, _MOST_ENTRIES, _MOST_FILES, _LARGEST_FILE = 2000, 1000, 2000, 2**20
_CHECKOUT = str(Path(__file__).resolve().parents[2])


def snapshot(home: Path, entry: str, also: Path | None = None) -> Project:
    """Of the code's folder, the working folder, Python's path and the repository around them."""
    folder = str(Path.cwd())
    listed = dict.fromkeys(os.path.abspath(item) for item in sys.path)
    usual = (folder, str(home), _CHECKOUT)
    path = [item for item in listed if item not in usual and not is_installed(item)]
    repository = [str(above) for above in home.parents if (above / ".git").exists()][:1]
    files = [*([str(also)] if also else []), *_modules([str(home), folder, *path, *repository])]
    sources = {}
    for file in files:
        with contextlib.suppress(OSError):
            sources[file] = Path(file).read_bytes()
    return Project(folder, str(home), path, sources, entry)


def unpack(project: Project, root: str) -> None:
    os.makedirs(under(root, project.folder))
    for path, text in project.sources.items():
        (copy := Path(under(root, path))).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(text)
        with contextlib.suppress(OSError):  # A script may be run by its name.
            shutil.copystat(path, copy)


def _modules(tops: list[str]) -> Iterator[str]:
    waiting, seen, found = list(dict.fromkeys(tops)), set[str](), 0
    for folder in waiting:
        if (real := os.path.realpath(folder)) in seen or len(seen) >= _MOST_FOLDERS:
            continue
        seen.add(real)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, _MOST_ENTRIES):
                if entry.is_dir() and _may_hold_modules(entry):
                    waiting.append(entry.path)
                elif entry.name.endswith(".py") and entry.is_file() and found < _MOST_FILES:
                    found += 1
                    if entry.stat().st_size <= _LARGEST_FILE:
                        yield entry.path


def _may_hold_modules(folder: os.DirEntry[str]) -> bool:
    others = (is_installed, is_bookkeeping, is_study, is_environment)
    return not (folder.name.startswith(".") or any(is_other(folder.path) for is_other in others))
