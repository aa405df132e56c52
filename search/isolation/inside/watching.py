"""Sets up the watch on a Python process."""

from __future__ import annotations

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from typing import Any

from .imports import Finder, Loader
from .journal import SETTINGS, Journal, asker, is_users
from .mlflow_stores import redirect
from .places import beneath, is_installed, under
from .progress_bars import prefer_tqdm
from .variables import note_child, watch

_WRITING = os.O_WRONLY | os.O_RDWR
_MEASURING = ("getmtime", "getctime", "getsize", "stat")
_SEARCHERS = ("importlib", "_frozen_importlib", "zipimport", "pkg_resources")


def install() -> Journal | None:
    if SETTINGS not in os.environ:
        return None
    journal = Journal(**json.loads(os.environ[SETTINGS]))
    for entry in sys.path:
        journal.note("searched", os.path.abspath(entry))
    finders: list[Any] = sys.meta_path
    finders.insert(finders.index(PathFinder), Finder(journal))
    redirect()
    prefer_tqdm()
    watch(journal)
    _keep_in_view(journal)
    _watch_sizes_and_times(journal)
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


def _watch_sizes_and_times(journal: Journal) -> None:
    """The system cannot tell these from asking whether a file exists."""
    stat = os.stat

    @functools.wraps(stat)
    def measured(path: Any, *given: Any, **named: Any) -> Any:
        frame: Any = sys._getframe(1)
        frame = frame.f_back if frame.f_code.co_name in _MEASURING else frame
        if isinstance(path, (str, os.PathLike)) and frame is asker() and is_users(frame):
            journal.note("measured", os.path.abspath(path))
        return stat(path, *given, **named)

    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able.update([measured] if stat in able else [])
    if sys.version_info >= (3, 11):  # An earlier pathlib would take it for a method.
        os.stat = measured


def _pattern(frame: Any) -> str:
    """Such as "*.csv", if a glob for such names is what lists the folder."""
    while frame and frame.f_globals.get("__name__") in ("glob", "pathlib"):
        if frame.f_code.co_name in ("glob", "_glob1"):
            found = re.fullmatch(r"[^/\\]+(\.\w+)", str(frame.f_locals.get("pattern")))
            return f"*{found[1]}" if found else ""
        if frame.f_code.co_name == "select_wildcard":  # From 3.13 it has only the compiled pattern.
            match: Any = None if frame.f_locals.get("dir_only") else frame.f_locals.get("match")
            exact = match and not match.__self__.flags & re.IGNORECASE
            found = re.search(r"\\(\.\w+)\)\\[zZ]$", match.__self__.pattern) if exact else None
            return f"*{found[1]}" if found else ""
        frame = frame.f_back
    return ""


class _Audit:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._handlers: dict[str, Any] = {
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "exec": self._executed,
            "socket.connect": self._connected,
            "os.system": lambda line: note_child(journal, line),
            "subprocess.Popen": lambda _, words, *more: note_child(journal, words),
        }
        if journal.opens:
            self._handlers["open"] = self._opened
            self._handlers["sqlite3.connect"] = lambda path: self._opened(path, "", os.O_RDWR)
            self._handlers["os.rename"] = self._renamed
            for event in ("os.mkdir", "os.remove", "os.rmdir", "shutil.rmtree"):
                self._handlers[event] = lambda path, *more: self._unlink_folders(path)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in self._handlers:
            self._handlers[event](*arguments)

    def _connected(self, socket: Any, address: Any) -> None:
        if type(address) is tuple:  # and not the path of a local socket
            self._journal.note("download")

    def _listed(self, folder: Any) -> None:
        """An import lists the script's folder, and must not depend on all that is there."""
        if not isinstance(folder, int):
            path, frame = os.path.abspath(os.fsdecode(folder or ".")), sys._getframe(2)
            callers = (f.f_globals.get("__name__") or "" for f in (frame, frame.f_back) if f)
            searching = any(caller.startswith(_SEARCHERS) for caller in callers)
            entry = ("searched", path) if searching else ("listed", path, _pattern(frame))
            if not is_installed(path):
                self._journal.note(*entry)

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
        if flags & _WRITING and beneath(path, self._journal.view):
            self._unlink_folders(path)
            if os.path.islink(path):  # a large file, which only now needs a copy
                original = os.path.realpath(path)
                os.unlink(path)
                if not flags & os.O_TRUNC:
                    shutil.copyfile(original, path)
        changed = os.stat(path).st_ctime_ns if os.path.exists(path) else None
        self._journal.note("opened", path, flags, changed)

    def _renamed(self, old: Any, new: Any, *more: Any) -> None:
        self._unlink_folders(old)
        self._opened(new, "", os.O_WRONLY | os.O_TRUNC)

    def _unlink_folders(self, file: Any) -> None:
        """Each link to a real folder on its way becomes a folder of links."""
        folder = os.path.dirname(os.path.abspath(os.fsdecode(file)))
        if folder != self._journal.view and beneath(folder, self._journal.view):
            self._unlink_folders(folder)
            if os.path.islink(folder) and os.path.isdir(real := os.path.realpath(folder)):
                os.unlink(folder)
                os.mkdir(folder)
                for name in os.listdir(real):
                    os.symlink(os.path.join(real, name), os.path.join(folder, name))
