"""What a trial may have read, on a system that shows only what Python itself opens."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from search.isolation import hashes
from search.isolation.accesses import Accesses, Place
from search.isolation.inside.places import beneath, is_environment, is_installed, under
from search.isolation.project import Project
from search.isolation.tracing import Notes
from search.isolation.view import View

# Native code has no use for these, and people edit them while a search runs.
_NO_DATA = re.compile(r".*\.(py|ipynb|md|rst|tex|bib|pdf|html)")


def before(accesses: Accesses, folders: list[str]) -> None:
    """Native code and other programs may read any file of the project, so all of them count."""
    for top in folders:
        for path in _files(top):
            accesses.may_read(Place(path, True), path)


def after(accesses: Accesses, notes: Notes, view: View) -> None:
    """Note what the journal has gained since the last call, which each checkpoint makes."""
    for time, (path, flags, changed) in notes.timed("opened")[accesses.replayed :]:
        accesses.time = time
        accesses.replayed += 1
        entry = os.path.realpath(path)  # A linked folder leads out of the view.
        own = beneath(entry, view.root)
        place = notes.place(path) if own or not beneath(path, view.root) else Place(entry, False)
        written = accesses.has_written(place) or os.path.exists(under(view.loaded, place.path))
        if flags & (os.O_WRONLY | os.O_RDWR):
            accesses.wrote(place, flags, changed is not None)
        elif not (own and written):
            accesses.used_library(path)
            accesses.read(place, place.path, None if own else changed)
    for place in notes.places("listed"):
        accesses.listed(place)


def named(accesses: Accesses, words: Iterable[str], project: Project) -> None:
    """Native code may also read whatever path the code, its variables or its config spell out."""
    for word in {word for word in words if re.match(r"(~|\.\.|[A-Z]:|)[/\\][^\0]+$", word)}:
        for start in {project.folder, project.home}:
            path = os.path.normpath(os.path.join(start, os.path.expanduser(word)))
            around = any(beneath(top, path) for top in (project.folder, project.home))
            if not (around or is_installed(path) or accesses.touched(Place(path, False))):
                for file in _files(path) if os.path.isdir(path) else filter(os.path.isfile, [path]):
                    accesses.may_read(Place(file, False), file)


def _files(top: str) -> Iterator[str]:
    waiting, seen = [top], set()
    for folder in waiting:
        if (real := os.path.realpath(folder)) in seen or is_environment(folder):
            continue
        seen.add(real)
        for path in (os.path.join(folder, name) for name in hashes.names_in(folder)):
            if os.path.isdir(path):
                waiting.append(path)
            elif not (_NO_DATA.fullmatch(path) or path.endswith(hashes.LOGS)):
                yield path
