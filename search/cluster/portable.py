"""A pickle that any Python reads, on any system: plain data, arrays and our own classes."""

from __future__ import annotations

import io
import os
import pickle
from dataclasses import replace
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from search.isolation.project import Project
from search.models.function.program import Program


def dumps(value: Any) -> bytes:
    # Under later protocols, how numpy pickles an array depends on its version.
    _Pickler(buffer := io.BytesIO(), protocol=4).dump(value)
    return buffer.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, PurePath):  # Its class depends on the system and on Python's version.
            return _path, (str(value) if value.drive else value.as_posix(),)
        if isinstance(value, Project | Program):
            return _with_own_paths, (type(value), vars(value))
        return NotImplemented


def _path(text: str) -> Path:
    return Path(_own(text))


def _with_own_paths(kind: Any, fields: dict[str, Any]) -> Project | Program:
    sent = kind(**fields | {"path": list(map(_own, fields["path"]))})
    if isinstance(sent, Program):
        return replace(sent, file=_own(sent.file))
    sources = {_own(path): text for path, text in sent.sources.items()}
    return replace(sent, folder=_own(sent.folder), home=_own(sent.home), sources=sources)


def _own(path: str) -> str:
    """Other systems would take a whole path from Windows for one relative name."""
    foreign = os.name != "nt" and not path.startswith("/") and PureWindowsPath(path).drive
    return "/" + "/".join(PureWindowsPath(path).parts[1:]) if foreign else path
