"""A trial's own view of the file system, in which its working folder lies.

The view starts empty. A name appears in it when the trial first uses it: a folder as a folder, and
a file as an empty stand-in, for which the original is opened. Only a file that the trial changes
is copied. So what it writes by a relative path is its own, and data costs nothing.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from search.isolation import files, hashes
from search.isolation.inside.places import beneath, is_environment, is_installed, outside, under
from tracking.study.records import digest

_MOST_LINKS = 40
_SECOND = 10**9


class Original(NamedTuple):
    path: str  # as the user knows it
    source: str  # where its content lies


class View:
    def __init__(self, scratch: str, sources: str) -> None:
        """`sources` holds the user's modules as they were when the launch began."""
        self.root, self.loaded = os.path.join(scratch, "view"), os.path.join(scratch, "loaded")
        self.sources = sources
        self._deleted: set[str] = set()  # by top-level code, which wrote what is in `loaded`
        self._databases: dict[str, tuple[Original, str]] = {}  # copied, each with its spare place
        self._spare = os.path.join(scratch, "databases")
        files.remove(self.loaded)  # by an earlier run of top-level code
        self.clear()

    def clear(self) -> None:
        self._keep_databases()
        files.remove(self.root)
        os.makedirs(self.root, exist_ok=True)
        self._shown: dict[str, bool] = {}  # the names looked up so far, and whether they existed
        self._originals: list[Original] = []  # A stand-in's time is its place here, in seconds.
        self._copies: dict[int, tuple[Original, int]] = {}  # by inode, with the copy's time

    def enter(self, folder: str) -> str:
        """The working folder, which a node of a cluster may lack."""
        return self.make_folder(folder)

    def make_folder(self, folder: str) -> str:
        os.makedirs(path := self.resolve(under(self.root, folder)), exist_ok=True)
        return path

    def resolve(
        self, path: str, follow: bool = True, linked: Callable[[str], None] = lambda link: None
    ) -> str:
        """Where the system will find it, once every name on the way there has appeared."""
        at, rest, links = "", path.split(os.sep)[::-1], 0
        if beneath(path, self.root):
            at, rest = self.root, path[len(self.root) :].split(os.sep)[::-1]
        while rest:
            if (name := rest.pop()) in ("", "."):
                continue
            if name == "..":
                at = at.rpartition(os.sep)[0]
                continue
            entry = at + os.sep + name
            if within := beneath(at, self.root):
                self._show(entry)
            passing = (follow or any(rest)) and links < _MOST_LINKS
            if passing and (within or ".." in rest) and os.path.islink(entry):
                target, links = os.readlink(entry), links + 1
                if self._shown.get(entry):
                    linked(outside(self.root, entry))
                at = "" if os.path.isabs(target) else at
                rest += target.split(os.sep)[::-1]
            else:
                at = entry
        return at or os.sep

    def show_all(self, folder: str, deep: bool = False) -> None:
        """Before a folder is listed, removed or moved."""
        if os.path.islink(folder) or not os.path.isdir(folder):
            return
        for layer in self._layers(outside(self.root, folder)):
            with contextlib.suppress(OSError):
                for name in os.listdir(layer):
                    self._show(os.path.join(folder, name))
        for name in os.listdir(folder) if deep else ():
            self.show_all(os.path.join(folder, name), deep)

    def stands_for(self, entry: str) -> Original | None:
        with contextlib.suppress(OSError):
            found = os.lstat(entry)
            place, rest = divmod(found.st_mtime_ns, _SECOND)
            if stat.S_ISREG(found.st_mode) and not (found.st_size or rest):
                return self._originals[place - 1] if 0 < place <= len(self._originals) else None
        return None

    def copied_from(self, entry: str) -> Original | None:
        with contextlib.suppress(OSError, KeyError):
            return self._copies[os.lstat(entry).st_ino][0]
        return None

    def own(self, entry: str, content: bool = True) -> None:
        """Before the trial changes a file. Without `content` it is about to replace it all."""
        original = self.stands_for(entry)
        if not content:
            with contextlib.suppress(OSError):
                self._copies.pop(os.lstat(entry).st_ino, None)
            if original:
                os.utime(entry)
        elif original:
            if os.path.exists(spare := self._spare_of(original)):
                os.replace(spare, entry)
            elif not files.clone(original.source, entry):
                shutil.copyfile(original.source, entry)
            self._mark_copy(entry, original)
            if hashes.is_database(entry):
                self._databases[entry] = original, spare

    def written(self) -> Iterator[str]:
        """The files that the trial has made or changed, and its links to those."""
        for entry in files.inside(self.root):
            with contextlib.suppress(OSError):
                file = os.path.realpath(entry) if os.path.islink(entry) else entry
                own = beneath(file, self.root) and os.path.isfile(file)
                if own and not (self._is_unchanged_copy(file) or self.stands_for(file)):
                    yield entry

    def made_folders(self) -> list[str]:
        return [folder for folder, _, _ in os.walk(self.root) if self._shown.get(folder) is False]

    def settle(self) -> None:
        """After top-level code: every trial will start from what that has left."""
        there = (e for e, existed in self._shown.items() if existed and not os.path.lexists(e))
        self._deleted = {outside(self.root, entry) for entry in there}
        kept = set(self.written())
        for folder, folders, names in os.walk(self.root):
            os.makedirs(there_ := under(self.loaded, outside(self.root, folder)), exist_ok=True)
            for name in (*folders, *names):
                entry = os.path.join(folder, name)
                original = self.stands_for(entry) or self.copied_from(entry)
                if moved := bool(original and original.path != outside(self.root, entry)):
                    self.own(entry)
                if moved or entry in kept or (os.path.islink(entry) and not self._shown.get(entry)):
                    os.rename(entry, os.path.join(there_, name))

    def _keep_databases(self) -> None:
        """SQLite opens a file for writing even to read it, so its copy serves many trials."""
        while self._databases:
            entry, (original, spare) = self._databases.popitem()
            with contextlib.suppress(OSError):
                if self.copied_from(entry) == original and self._is_unchanged_copy(entry):
                    os.makedirs(self._spare, exist_ok=True)
                    os.rename(entry, spare)

    def _is_unchanged_copy(self, entry: str) -> bool:
        found = os.lstat(entry)
        return found.st_ino in self._copies and self._copies[found.st_ino][1] == found.st_mtime_ns

    def _spare_of(self, original: Original) -> str:
        return os.path.join(self._spare, digest([original.source, hashes.stamp(original.source)]))

    def _layers(self, path: str) -> list[str]:
        if path in self._deleted:
            return [under(self.loaded, path)]
        return [under(self.loaded, path), under(self.sources, path), path]

    def _show(self, entry: str) -> None:
        if self._shown.get(entry):
            return
        path = outside(self.root, entry)
        source = next(filter(os.path.lexists, self._layers(path)), None)
        self._shown[entry] = source is not None
        if source is None or os.path.lexists(entry) or not os.path.isdir(os.path.dirname(entry)):
            return
        mode = os.lstat(source).st_mode
        if stat.S_ISLNK(mode):
            target = os.readlink(source)
            plain = not os.path.isabs(target) or is_installed(target) or source != path
            os.symlink(target if plain else under(self.root, target), entry)
        elif stat.S_ISREG(mode):
            self._show_file(entry, Original(path, source), stat.S_IMODE(mode) | 0o600)
        elif stat.S_ISDIR(mode) and not self._is_foreign(path):
            os.mkdir(entry)
        else:
            os.symlink(path, entry)

    def _is_foreign(self, folder: str) -> bool:
        """A Python environment's programs must find themselves where they were installed."""
        if os.path.isdir(under(self.sources, folder)):
            return False
        return folder == os.path.dirname(self.root) or is_environment(folder)

    def _show_file(self, entry: str, original: Original, mode: int) -> None:
        os.close(os.open(entry, os.O_CREAT | os.O_WRONLY, mode))
        self._originals.append(original)
        os.utime(entry, (len(self._originals),) * 2)

    def _mark_copy(self, entry: str, original: Original) -> None:
        times = os.stat(original.source)
        os.utime(entry, ns=(times.st_atime_ns, times.st_mtime_ns))
        found = os.lstat(entry)
        self._copies[found.st_ino] = original, found.st_mtime_ns
