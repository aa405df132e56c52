"""From what the system and the journal showed of a trial to its trace."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterator

from search.isolation import project as inputs
from search.isolation.accesses import Accesses, Input, Place
from search.isolation.hashes import of_listing
from search.isolation.inside.places import beneath, is_cache, is_installed, outside
from search.isolation.modules import code_hash
from search.isolation.project import Project, key
from tracking.traces import Trace


class Notes:
    """A journal's entries by kind, each in the order of its first appearance."""

    def __init__(self, journal: bytes, view: str) -> None:
        self._view = view
        self._entries: defaultdict[str, list[list]] = defaultdict(list)
        for line in journal.split(b"\n")[:-1]:
            kind, *details = json.loads(line)
            self._entries[kind].append(details)

    def __getitem__(self, kind: str) -> list[list]:
        return self._entries[kind]

    def place(self, path: str) -> Place:
        return Place(outside(self._view, path), beneath(path, self._view))

    def places(self, kind: str) -> set[Place]:
        return {self.place(path) for path, *_ in self[kind]}


def trace_of(project: Project, accesses: Accesses, notes: Notes) -> Trace:
    asked = {name for name, _ in notes["variable"]}
    keys = [key("entry"), *(inputs.library_key(*found) for found in accesses.libraries)]
    keys += [key("variable", name) for name, own in notes["variable"] if inputs.counts(name, own)]
    if notes["environment"]:
        keys += [key("environment"), *(key("inherited", name) for name in inputs.inherited())]
    for name, *folders in notes["missing"]:
        keys += [] if "." in name else [key("library", "", name)]
        for place in (notes.place(os.path.join(f, name.rpartition(".")[2])) for f in folders):
            keys += [key("exists", project.name(*place) + ending) for ending in ("", ".py")]
    modules = [place.path for place in notes.places("module") if not place.relative]
    if notes["missing"] or any(beneath(m, folder) for m in modules for folder in project.path):
        keys.append(key("path"))
    read = {name: project.value(name) for name in keys}
    found = [*_code(project, accesses, notes), *_listings(project, accesses, notes)]
    for kind, place, value, detail in [*found, *accesses.inputs()]:
        if kind != "exists" or _was_asked_for(place, project, notes):
            read[key(kind, project.name(*place, asked), detail)] = value
    return Trace(read, {os.path.realpath(p): how for p, how in accesses.writes()}, project.home)


def _code(project: Project, accesses: Accesses, notes: Notes) -> Iterator[Input]:
    modules = notes.places("module")
    imported = {place.path for place in modules}
    # A traceback or a warning reads an imported file too, and that changes no score.
    scripts = notes.places("script") | {p for p in accesses.texts if p.path not in imported}
    wanted = [("module", place, "") for place in modules] + [("script", p, "") for p in scripts]
    wanted += [("name", notes.place(path), name) for path, name in notes["name"]]
    for kind, place, name in wanted:
        own = accesses.has_written(place) or accesses.is_temporary(place.path)
        text = project.sources.get(place.path) or accesses.texts.get(place)
        if not own and (text := text or project.text(place.path)) is not None:
            yield Input(kind, place, code_hash(text, kind, name), name)


def _listings(project: Project, accesses: Accesses, notes: Notes) -> Iterator[Input]:
    searched = notes.places("searched") - notes.places("listed")
    for place, value in accesses.listings.items():
        if place in searched or (is_cache(place.path) and not place.relative):
            continue
        if not accesses.touched(place):
            yield Input("listing", place, value)
        elif accesses.read_beneath(place) or place.path == project.folder:  # not only its output
            yield Input("listing", place, of_listing(place.path))


def _was_asked_for(place: Place, project: Project, notes: Notes) -> bool:
    """And not just passed on the way to a module, or to the project."""
    on_the_way = any(beneath(top, place.path) for top in (project.folder, project.home))
    if on_the_way or is_installed(place.path) or place in notes.places("searched"):
        return False
    return not any(beneath(module.path, place.path) for module in notes.places("module"))
