"""Sets up the watch on a Python process."""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from typing import Any

from . import variables
from .imports import Finder, Loader
from .journal import SETTINGS, Journal
from .places import beneath, is_installed, under

_WRITING = os.O_WRONLY | os.O_RDWR
_SEARCHERS = ("importlib", "_frozen_importlib", "zipimport", "pkg_resources")


def install() -> Journal | None:
    if SETTINGS not in os.environ:
        return None
    journal = Journal(**json.loads(os.environ[SETTINGS]))
    for entry in sys.path:
        journal.note("searched", os.path.abspath(entry))
    finders: list[Any] = sys.meta_path
    finders.insert(finders.index(PathFinder), Finder(journal))
    variables.watch(journal)
    _keep_in_view(journal)
    sys.addaudithook(_Audit(journal).hear)
    return journal


def _keep_in_view(journal: Journal) -> None:
    """After `os.chdir(Path(__file__).parent)`, a relative path must still be the trial's own."""
    chdir, popen = os.chdir, subprocess.Popen.__init__

    def own(folder: Any) -> Any:
        if not isinstance(folder, (str, os.PathLike)) or beneath(str(folder), journal.view):
            return folder
        path = os.path.abspath(folder)
        near = any(beneath(path, top) or os.path.dirname(top) == path for top in journal.project)
        ours = beneath(path, os.path.dirname(journal.view))
        return under(journal.view, path) if near and not ours else folder

    @functools.wraps(popen)
    def start(self: Any, *given: Any, **named: Any) -> None:
        popen(self, *given, **{k: own(v) if k == "cwd" else v for k, v in named.items()})

    os.chdir = functools.wraps(chdir)(lambda path: chdir(own(path)))
    subprocess.Popen.__init__ = start  # type: ignore[method-assign]


class _Audit:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._handlers: dict[str, Any] = {
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "exec": self._executed,
            "os.system": lambda line: variables.note_child(journal, line),
            "subprocess.Popen": lambda _, words, *more: variables.note_child(journal, words),
        }
        if journal.opens:
            self._handlers["open"] = self._opened
            self._handlers["sqlite3.connect"] = lambda path: self._opened(path, "", os.O_RDWR)
            self._handlers["os.rename"] = lambda _, to, *more: self._opened(to, "", os.O_WRONLY)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._handlers:
            self._handlers[event](*arguments)

    def _listed(self, folder: Any) -> None:
        """An import lists the script's folder, and must not depend on all that is there."""
        if not isinstance(folder, int):
            path, frame = os.path.abspath(os.fsdecode(folder or ".")), sys._getframe(2)
            callers = (f.f_globals.get("__name__") or "" for f in (frame, frame.f_back) if f)
            searching = any(caller.startswith(_SEARCHERS) for caller in callers)
            if not is_installed(path):
                self._journal.note("searched" if searching else "listed", path)

    def _executed(self, code: Any) -> None:
        file = getattr(code, "co_filename", "")
        if file.endswith(".py") and not is_installed(path := os.path.abspath(file)):
            caller = getattr(sys._getframe().f_back, "f_back", None)
            if not (caller and caller.f_code is Loader.exec_module.__code__):
                self._journal.note("script", path)

    def _opened(self, file: Any, mode: Any, flags: int) -> None:
        if isinstance(file, int) or file == self._journal.path:
            return
        path = os.path.abspath(os.fsdecode(file))
        if flags & _WRITING and beneath(path, self._journal.view) and os.path.islink(path):
            original = os.path.realpath(path)  # a large file, which only now needs a copy
            os.unlink(path)
            if not flags & os.O_TRUNC:
                shutil.copyfile(original, path)
        self._journal.note("opened", path, flags, os.path.exists(path))
