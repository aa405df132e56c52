"""From what the system and the journal showed of a trial to its trace."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from search.isolation import project as inputs
from search.isolation.accesses import Accesses, Input, Place
from search.isolation.hashes import names_in, of_listing, pattern
from search.isolation.inside.places import beneath, is_cache
from search.isolation.modules import code_hash
from search.isolation.project import Project, key
from tracking.study.traces import Trace

_CHECKPOINT = re.compile(r"(?i)model|best|last|epoch|c(hec)?kp(oin)?t|\.(pt|pth|keras)$")
_QUERY = re.compile(rb"(?is)[\"']\s*select\b.*\bfrom\b|read_sql")
_FETCHED = re.compile(r"(?i)cache|download|pretrained")


class Notes:
    """A journal's entries by kind, each in the order of its first appearance."""

    def __init__(self, journal: bytes, view: str) -> None:
        self._view = view
        self._entries: defaultdict[str, list[tuple[int, list]]] = defaultdict(list)
        time = 0
        for line in journal.split(b"\n")[:-1]:
            kind, *details = json.loads(line)
            self._entries[kind].append((time, details))
            time += len(line) + 1

    def timed(self, kind: str) -> list[tuple[int, list]]:
        """Each with the length that the journal had before it."""
        return self._entries[kind]

    def __getitem__(self, kind: str) -> list[list]:
        return [details for _, details in self._entries[kind]]

    def place(self, path: str) -> Place:
        return Place.of(path, self._view)

    def places(self, kind: str) -> set[Place]:
        return {self.place(path) for path, *_ in self[kind]}


def trace_of(project: Project, accesses: Accesses, notes: Notes) -> Trace:
    for place, (missed, written) in accesses.filled.items():
        if _is_a_result(place.path, missed, written, notes):
            accesses.is_no_cache(place)
    for place in notes.places("measured"):  # as to tell whether a cache is up to date
        if not accesses.has_written(place):
            accesses.may_read(place, place.path)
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
    further = [folder for folder in project.path if not beneath(project.home, folder)]
    if notes["missing"] or any(beneath(module, folder) for module in modules for folder in further):
        keys.append(key("path"))
    read = {name: project.value(name) for name in keys}
    found = [*_code(project, accesses, notes), *_listings(project, accesses, notes)]
    passed = _passed(project, notes)
    for kind, place, value, detail in [*found, *accesses.inputs()]:
        if kind != "exists" or place.path not in passed:
            read[key(kind, project.name(*place, asked), detail)] = value
    queries = any(map(_QUERY.search, code_of(project, notes)))
    wrote = {os.path.realpath(path): how for path, how in accesses.writes(queries)}
    return Trace(read, wrote, project.home)


def code_of(project: Project, notes: Notes) -> list[bytes]:
    """Of the user's modules that have run."""
    places = notes.places("module") | notes.places("script")
    return list(filter(None, (project.text(place.path) for place in places)))


def _is_a_result(path: str, missed: int, written: int, notes: Notes) -> bool:
    """Whether what it wrote in place of a missing file may depend on which trial it is."""
    if any(time < written for time, _ in notes.timed("scored")):
        return True
    if any(time < written for time, _ in notes.timed("download")):
        return False
    if is_checkpoint(os.path.basename(path)) and not _FETCHED.search(path):
        missed = 0
    given = (text for time, (text,) in notes.timed("given") if missed <= time < written)
    name = os.path.basename(os.path.dirname(path)) + os.path.basename(path)
    return any(text not in name for text in given)


def is_checkpoint(name: str) -> bool:
    return bool(_CHECKPOINT.search(name))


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
    patterns = defaultdict(set)
    for path, found in notes["listed"]:
        patterns[notes.place(path)].add(found)
    for place, names in accesses.listings.items():
        if place in searched or (is_cache(place.path) and not place.relative):
            continue
        wanted = patterns[place] if all(patterns[place]) else set()
        if accesses.touched(place) and place != Place(project.folder, True):
            if not (read := accesses.read_beneath(place)):  # It holds only output.
                continue
            wanted = set(map(pattern, read))
            names = names if place.relative else names_in(place.path)  # with what it has added
        suffixes = " ".join(sorted(wanted))
        yield Input("listing", place, of_listing(names, suffixes), suffixes)


def _passed(project: Project, notes: Notes) -> set[str]:
    """The folders that were only looked at on the way to a module, or to the project."""
    tops = [project.folder, project.home, *(place.path for place in notes.places("module"))]
    above = {str(folder) for top in tops for folder in (Path(top), *Path(top).parents)}
    return above | {place.path for place in notes.places("searched")}
