"""What a process and its children do to files, and which of that makes an input."""

from __future__ import annotations

import copy
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from search.isolation import hashes
from search.isolation.hashes import ABSENT, Stamp
from search.isolation.inside import places
from search.isolation.project import CHANGING
from tracking.study.traces import Write

_MANY_FILES = 64  # of one suffix in one folder, from which on they are one input
_NUMBERS = re.compile(r"\d+(\.\d+)?")
_TEMPORARY_MODE = 0o700  # of a folder from mkdtemp


class Place(NamedTuple):
    path: str  # absolute, as the user knows it
    relative: bool  # whether it was reached from the working folder, and so through the view

    @classmethod
    def of(cls, path: str, view: str) -> Place:
        return cls(places.outside(view, path), places.beneath(path, view))


class Input(NamedTuple):
    kind: str
    place: Place
    value: str
    detail: str = ""


class _Read(NamedTuple):
    source: str
    stamp: Stamp | None
    value: str


class Accesses:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self.time = 0  # of the access that is being noted: the length that the journal had then
        self.replayed = 0  # how many of the journal's opened files have been noted here
        self.libraries: set[tuple[str, str]] = set()
        self.texts: dict[Place, bytes] = {}  # of Python files, as they were read
        self.listings: dict[Place, list[str]] = {}
        self.filled: dict[Place, tuple[int, int]] = {}  # when each was missed, and when written
        self.opened_gpu = False
        self.loading = True  # Top-level code does the same for every trial.
        self._read: dict[Place, _Read] = {}
        self._opened: set[Place] = set()  # Of the others, it is only possible that they were read.
        self._counts: Counter[tuple[Place, str]] = Counter()
        self._groups: dict[tuple[Place, str], str] = {}
        self._seen: dict[Place, str] = {}  # whether each existed, when first looked for
        self._missed: dict[str, int] = {}  # when, by absolute path
        self._links: dict[Place, str] = {}
        self._written: dict[Place, Write] = {}
        self._reread: set[Place] = set()
        self._updated: dict[Place, _Read] = {}  # opened for reading and writing
        self._touched: set[Place] = set()  # the folders in which it wrote, and those above
        self._temporary: set[str] = set()
        self._inherited: set[str] = set()  # the temporary folders of top-level code

    def for_a_trial(self) -> Accesses:
        """It begins with all that top-level code has read."""
        own = Accesses(self._scratch)
        vars(own).update({name: copy.copy(value) for name, value in vars(self).items()})
        own.loading, own._inherited = False, set(self._temporary)
        own._touched = {p for p in self._touched if not self.is_temporary(p.path)}
        return own

    @property
    def left_traces(self) -> bool:
        """Whether the trial wrote where the next fork of the same process would find it."""
        return any(Place(folder, False) in self._touched for folder in self._inherited)

    def used_library(self, path: str) -> None:
        self.opened_gpu |= path.startswith(("/dev/nvidia", "/dev/kfd", "/dev/dxg"))
        if (found := places.library(path)) and path.endswith((".py", ".pyc", ".so", ".pyd")):
            self.libraries.add(found)

    def read(self, place: Place, source: str, changed: int | None = None) -> None:
        """`changed` is its change time when it was read, if that was earlier than now."""
        self._opened.add(place)
        self.may_read(place, source, changed)

    def may_read(self, place: Place, source: str, changed: int | None = None) -> None:
        if place in self._read or self._is_ignored(place.path):
            return
        if not (stamp := hashes.stamp(source)):
            self.looked(place)
        elif place in self._written and not place.relative:
            self._reread.add(place)
        elif place.path.endswith(".py"):
            with open(source, "rb") as file:
                self.texts.setdefault(place, file.read())
        elif (group := _group(place)) not in self._groups:
            same = changed in (None, stamp[2])
            self._read[place] = _Read(source, stamp, hashes.of_file(source) if same else CHANGING)
            self._counts[group] += 1
            if self._counts[group] >= _MANY_FILES and group[0] not in self._touched:
                self._groups[group] = hashes.of_files(group[0].path, group[1])

    def looked(self, place: Place) -> None:
        if place not in self._seen and not self._is_ignored(place.path):
            self._seen[place] = hashes.of_existence(place.path)
            if self._seen[place] == ABSENT and not place.relative:
                self._missed[place.path] = self.time

    def listed(self, place: Place) -> None:
        if place not in self.listings and not self._is_ignored(place.path):
            self.listings[place] = hashes.names_in(place.path)

    def followed(self, link: Place) -> None:
        if link not in self._links and not self._is_ignored(link.path):
            self._links[link] = hashes.of_link(link.path)

    def wrote(self, place: Place, flags: int, existed: bool) -> None:
        self._touch(place)
        if place.relative:
            self._written[place] = "replaced"
            if flags & os.O_TRUNC and place not in self._opened:  # as HDF5 tries a file first
                self._read.pop(place, None)
        elif self._is_ignored(place.path) or not (existed or flags & (os.O_CREAT | os.O_TRUNC)):
            return
        elif flags & os.O_APPEND:
            self._written.setdefault(place, "appended")
        elif flags & os.O_EXCL and self._seen.get(place) != ABSENT:
            self._temporary.add(place.path)
        elif existed and flags & os.O_RDWR and not flags & os.O_TRUNC:
            if place not in self._written and (stamp := hashes.stamp(place.path)):
                value = hashes.of_file(place.path)
                self._updated.setdefault(place, _Read(place.path, stamp, value))
        elif self.loading or places.is_cache(place.path):
            self._written[place] = "made"
        elif (missed := self._since_missing(place, existed)) is not None:
            self._written[place], self.filled[place] = "made", (missed, self.time)
        else:
            self._written[place] = "replaced"

    def is_no_cache(self, place: Place) -> None:
        self._written[place] = "replaced"

    def made_folder(self, place: Place, mode: int) -> None:
        self._touch(place)
        self._touched.add(place)
        if mode == _TEMPORARY_MODE and not (place.relative or os.path.exists(place.path)):
            self._temporary.add(place.path)

    def removed(self, place: Place) -> None:
        self._touch(place)
        if self._written.get(place) == "made" and not self.loading:
            self._written[place] = "replaced"
        self._seen.pop(place, None)

    def has_written(self, place: Place) -> bool:
        return place in self._written

    def is_temporary(self, path: str) -> bool:
        return not self._temporary.isdisjoint(_upwards(path)) or places.beneath(path, self._scratch)

    def touched(self, folder: Place) -> bool:
        return folder in self._touched

    def leftovers(self) -> list[str]:
        """The user's files that it read, which bear the name of one that it wrote itself.

        The numbers in a name may differ, as for epochs, if it listed their folder.
        """
        written = {place.path for place in self._written if place.relative}
        series = {_NUMBERS.sub("0", path) for path in written}
        return sorted(
            place.path
            for place in self._read.keys() & self._opened
            if place.path in written
            or (_group(place)[0] in self.listings and _NUMBERS.sub("0", place.path) in series)
        )

    def inputs(self) -> Iterator[Input]:
        """But for code, libraries and listings."""
        for (folder, suffix), value in self._groups.items():
            same = hashes.of_files(folder.path, suffix) == value
            yield Input("files", folder, value if same else CHANGING, suffix)
        for place, (source, stamp, value) in self._read.items():
            if _group(place) not in self._groups and (place.relative or place not in self._written):
                same = hashes.stamp(source) == stamp or hashes.of_file(source) == value
                yield Input("file", place, value if same else CHANGING)
        for place, (_, stamp, value) in self._updated.items():
            if hashes.stamp(place.path) == stamp:
                yield Input("file", place, value)
        for place in self._reread | {p for p in self._read if p in self._written}:
            if self._written[place] == "made" and hashes.stamp(place.path):
                yield Input("made", place, hashes.of_file(place.path))
        for place, value in self._seen.items():
            # An answer that changed was waited for, or was the trial's own doing.
            if self._decides(place) and hashes.of_existence(place.path) == value:
                yield Input("exists", place, value)
        yield from (Input("link", link, value) for link, value in self._links.items())

    def writes(self, queries: bool) -> Iterator[tuple[str, Write]]:
        """Those that other trials can see. `queries`: whether its code reads from databases."""
        for place, how in self._written.items():
            read = place in self._reread or place in self._read
            if not place.relative and (read or os.path.exists(place.path)):
                yield place.path, "reread" if how != "made" and read else how
        for place, (_, stamp, _) in self._updated.items():
            if hashes.stamp(place.path) != stamp:
                log = not queries if hashes.is_database(place.path) else _is_lock(place.path)
                yield place.path, "appended" if log else "reread"

    def read_beneath(self, folder: Place) -> list[str]:
        """The names in it that lead to files that were read."""
        paths = (place.path for place in self._read if places.beneath(place.path, folder.path))
        return [os.path.relpath(path, folder.path).partition(os.sep)[0] for path in paths]

    def temporary_of_top_level(self) -> list[str]:
        """Its atexit handlers, which would remove these folders, never run."""
        made = self._temporary if self.loading else self._inherited
        return [path for path in made if os.path.dirname(path) == tempfile.gettempdir()]

    def _since_missing(self, place: Place, existed: bool) -> int | None:
        """None unless it may be a cache, which is written once, and only because it is missing."""
        if place in self._written:
            return None
        # Another trial may be filling the same cache at this moment.
        missed = [self._missed[path] for path in _upwards(place.path) if path in self._missed]
        folder = os.path.dirname(place.path)
        for other, (time, _) in self.filled.items():
            if other.path in self._missed and os.path.dirname(other.path) == folder:
                missed.append(time)
        return max(missed, default=None if existed else self.time)

    def _decides(self, place: Place) -> bool:
        """Whether it can matter that this exists."""
        read = place in self._read or place in self.texts or _group(place) in self._groups
        if read or place in self._written or place in self._touched:
            return False
        searched = os.environ.get("PATH", "").split(os.pathsep)
        of_programs = os.path.dirname(place.path) in searched or ".so" in place.path
        on_the_way = self._seen[place] == "folder"  # as to Python itself
        return place.relative or not (of_programs or on_the_way or places.is_cache(place.path))

    def _touch(self, place: Place) -> None:
        folders = _upwards(os.path.dirname(place.path))
        self._touched.update(Place(folder, place.relative) for folder in folders)

    def _is_ignored(self, path: str) -> bool:
        store = places.tracker(path)
        if store and {Place(store, True), Place(store, False)} & self._touched:  # It logs there.
            return True
        return places.is_bookkeeping(path) or places.is_installed(path) or self.is_temporary(path)


def _upwards(path: str) -> Iterator[str]:
    yield path
    while (above := os.path.dirname(path)) != path:
        yield (path := above)


def _group(place: Place) -> tuple[Place, str]:
    return Place(os.path.dirname(place.path), place.relative), os.path.splitext(place.path)[1]


def _is_lock(path: str) -> bool:
    return path.endswith((".lock", "-shm", "-wal")) or not os.path.exists(path)
