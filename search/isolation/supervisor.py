"""Answers a watched process's system calls from its view, and notes what they reach."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from search.isolation import files, seccomp
from search.isolation.accesses import Accesses, Place
from search.isolation.inside.places import beneath, is_installed, under
from search.isolation.seccomp import Call
from search.isolation.view import Original, View

_KINDS = {
    "_open": "open creat openat",
    "_stat": "stat lstat newfstatat statx",
    "_look": "access faccessat faccessat2",
    "_execute": "execve",
    "_make_folder": "mkdir mkdirat",
    "_remove": "rmdir unlink unlinkat",
    "_move": "rename renameat renameat2 link linkat",
    "_alter": "truncate chmod fchmodat chown fchownat utimensat",
}
_HANDLERS = {name: handler for handler, names in _KINDS.items() for name in names.split()}
_OF_THE_LINK = ("lstat", "readlink", "mk", "symlink", "rm", "unlink", "rename", "link")

_BY_US: dict[str, Callable[..., object]] = {
    "access": os.stat,
    "faccessat": os.stat,
    "mkdir": os.mkdir,
    "rmdir": os.rmdir,
    "unlink": lambda path: os.rmdir(path) if os.path.isdir(path) else os.unlink(path),
    "rename": os.rename,
    "link": os.link,
}


class Supervisor:
    def __init__(self, view: View, journal: Path) -> None:
        self._view, self._journal, self._scratch = view, journal, os.path.dirname(view.root)
        self.accesses = Accesses(self._scratch)
        self._git: set[int] = set()  # It looks at every file, only to log a commit.
        self.lock = threading.Lock()

    def serve(self, listener: int) -> None:
        try:
            for call in seccomp.calls(listener):
                with self.lock:
                    self._answer(call)
        except Exception:  # Without its supervisor a process could open nothing.
            traceback.print_exc()
            os._exit(1)
        os.close(listener)

    def put(self, path: str, content: bytes) -> None:
        """As if the process had written it through its view."""
        self._view.make_folder(os.path.dirname(path))
        entry = self._view.resolve(under(self._view.root, path), follow=False)
        if os.path.lexists(entry):
            os.unlink(entry)
        with open(entry, "wb") as file:
            file.write(content)
        self.accesses.wrote(Place(path, True), os.O_WRONLY, False)

    def _answer(self, call: Call) -> None:
        first = call.paths[0]
        if call.name == "execve" and first.endswith("/git"):
            self._git.add(call.thread)
        plain = os.path.normpath(first) if "/../" in first else first
        if len(call.paths) == 1 and not beneath(first, self._scratch) and is_installed(plain):
            if "open" in call.name:
                self.accesses.used_library(plain)
            return
        self._notes: Any = _Nothing() if self._is_git(call.thread) else self.accesses
        refusal = os.O_NOFOLLOW if "open" in call.name else seccomp.NOFOLLOW
        follow = not (call.name.startswith(_OF_THE_LINK) or call.flags & refusal)
        try:
            self.accesses.time = os.path.getsize(self._journal)
            entries = [self._view.resolve(path, follow, self._linked) for path in call.paths]
            own = [self._own_version(call, *pair) for pair in zip(call.paths, entries, strict=True)]
            if call.name in _HANDLERS:
                getattr(self, _HANDLERS[call.name])(call, *own)
            if own != entries and not call.answered:
                self._carry_out(call, own)
        except OSError as error:
            call.fail(error.errno or errno.EIO)

    def _is_git(self, thread: int) -> bool:
        """Its number may have gone to another process since."""
        if thread in self._git:
            with contextlib.suppress(OSError):
                return os.path.basename(os.readlink(f"/proc/{thread}/exe")) == "git"
        return False

    def _own_version(self, call: Call, path: str, entry: str) -> str:
        """A trial that saves `best.pt` may come back to it by its absolute path."""
        climbs_out = not beneath(os.path.normpath(path), self._scratch)  # as relpath(__file__) does
        if beneath(path, self._view.root) and climbs_out and not is_installed(entry):
            return self._view.resolve(under(self._view.root, entry))
        own, above = Place(entry, True), os.path.dirname(entry)
        if beneath(entry, self._scratch) or not self.accesses.touched(Place(above, True)):
            return entry
        listing = "open" in call.name and call.flags & os.O_DIRECTORY
        folder = self.accesses.touched(own) and (listing or not os.path.exists(entry))
        if folder or self.accesses.has_written(own) or not os.path.isdir(above):
            return self._view.resolve(under(self._view.root, entry))
        return entry

    def _carry_out(self, call: Call, entries: list[str]) -> None:
        """On other paths than those that it names."""
        if _HANDLERS.get(call.name) == "_open":
            call.open_instead(*entries)
        elif _HANDLERS.get(call.name) == "_stat":
            call.stat_instead(*entries)
        elif work := next((_BY_US[name] for name in _BY_US if call.name.startswith(name)), None):
            work(*entries)
            call.succeed()

    def _open(self, call: Call, entry: str) -> None:
        if call.name == "creat":
            call.flags = os.O_CREAT | os.O_WRONLY | os.O_TRUNC
        place, writing = self._place(entry), call.flags & (os.O_WRONLY | os.O_RDWR)
        if "/__pycache__/" in entry and ".pyc" in entry and not is_installed(place.path):
            call.fail(errno.ENOENT)  # Its source is the input.
        elif os.path.isdir(entry):
            if place.relative:
                self._view.show_all(entry)
            if call.flags & os.O_DIRECTORY and not call.flags & os.O_PATH:
                self._notes.listed(place)
        elif not place.relative:
            self._open_absolute(call, place)
        elif writing or call.flags & os.O_CREAT:
            if not call.flags & os.O_EXCL:
                self._view.own(entry, content=not call.flags & os.O_TRUNC)
            if not call.flags & os.O_WRONLY:
                self._read(self._view.copied_from(entry), surely=False)
            self._notes.wrote(place, call.flags, os.path.exists(entry))
        elif original := self._view.stands_for(entry):
            self._read(original)
            call.open_instead(original.source)
        elif os.path.exists(entry):
            self._read(self._view.copied_from(entry))
        else:
            self._notes.looked(place)

    def _open_absolute(self, call: Call, place: Place) -> None:
        if call.flags & (os.O_WRONLY | os.O_RDWR):
            self._notes.wrote(place, call.flags, os.path.exists(place.path))
        elif copy := self._source_copy(place):
            self._notes.read(place, copy)
            call.open_instead(copy)
        else:
            self._notes.read(place, place.path)

    def _stat(self, call: Call, entry: str) -> None:
        self._notes.looked(place := self._place(entry))
        if place.relative and (original := self._view.stands_for(entry)):
            call.stat_instead(original.source)
        elif not place.relative and (copy := self._source_copy(place)):
            call.stat_instead(copy)

    def _look(self, call: Call, entry: str) -> None:
        self._notes.looked(self._place(entry))

    def _execute(self, call: Call, entry: str) -> None:
        if (place := self._place(entry)).relative:
            self._view.own(entry)
            self._read(self._view.copied_from(entry))
        else:
            self._notes.read(place, entry)

    def _make_folder(self, call: Call, entry: str) -> None:
        self._notes.made_folder(self._place(entry), call.mode)

    def _remove(self, call: Call, entry: str) -> None:
        if (place := self._place(entry)).relative:
            self._view.show_all(entry)
            self._view.own(entry, content=False)
        self._notes.removed(place)

    def _move(self, call: Call, start: str, end: str) -> None:
        origin, goal = self._place(start), self._place(end)
        if origin.relative:
            self._view.show_all(start, deep=True)
            self._read(self._view.stands_for(start) if self.accesses.loading else None)
            if not goal.relative or call.name.startswith("link"):  # A stand-in cannot leave.
                for entry in (start, *files.inside(start)):
                    self._read(self._view.stands_for(entry))
                    self._view.own(entry)
        elif os.path.isfile(start) and goal.relative:
            self._notes.read(origin, start)
        if goal.relative:
            self._view.show_all(end)
        self._notes.wrote(goal, os.O_WRONLY | os.O_TRUNC, os.path.exists(end))

    def _alter(self, call: Call, entry: str) -> None:
        if beneath(entry, self._view.root):
            self._view.own(entry)

    def _place(self, entry: str) -> Place:
        return Place.of(entry, self._view.root)

    def _linked(self, link: str) -> None:
        self._notes.followed(Place(link, True))

    def _read(self, original: Original | None, surely: bool = True) -> None:
        if original and not beneath(original.source, self._view.loaded):
            note = self._notes.read if surely else self._notes.may_read
            note(Place(original.path, True), original.source)

    def _source_copy(self, place: Place) -> str | None:
        copy = under(self._view.sources, place.path)
        wanted = place.path.endswith(".py") and not self.accesses.has_written(place)
        return copy if wanted and os.path.isfile(copy) else None


class _Nothing:
    def __getattr__(self, name: str) -> Any:
        return lambda *arguments: None
