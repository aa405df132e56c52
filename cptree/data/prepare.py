"""Prepare a task once, and find it again by the content of everything that went into it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cptree.data.build import build_task
from cptree.data.cache import cache_dir, digest, key_of, locked
from cptree.data.corpora import listops, sick, sst, trec
from cptree.data.corpus import Corpus
from cptree.data.messages import notice
from cptree.data.own.dataset import read_dataset, split_files
from cptree.data.request import DataRequest
from cptree.data.store import FORMAT, load_task, save_task
from cptree.data.vectors import sources
from cptree.errors import InputError
from cptree.task import Task

RECIPE = 5
"""Raise this when the same files come to give another task. Everything is then prepared anew."""

POOR_COVERAGE = 0.8

_CORPORA = {
    "sst5": sst,
    "sst2": sst,
    "sick-e": sick,
    "sick-r": sick,
    "trec": trec,
    "listops": listops,
}


def prepare(request: DataRequest) -> Task:
    """Download, read, parse and index a task, unless the cache has it."""
    folder = _folder(request)
    task = _cached(request, folder)
    if task is None:
        with locked(folder, f"preparing {request.name}"):
            task = _cached(request, folder) or _prepare_anew(request, folder)
    _warn(task)
    return task


def prepared(request: DataRequest) -> Task | None:
    """The task if the cache has it. Never downloads or parses."""
    return _cached(request, _folder(request))


def prepared_with(data_hash: str) -> Task | None:
    """The cached task that a study or a saved model names by its data hash."""
    for description in sorted(cache_dir().glob("tasks/*/task.json")):
        # Searching the text spares loading every task's arrays.
        with suppress(OSError, InputError):
            if data_hash.encode() in description.read_bytes():
                task = load_task(description.parent)
                if task.data_hash == data_hash:
                    return task
    return None


def _cached(request: DataRequest, folder: Path) -> Task | None:
    try:
        return replace(load_task(folder), name=request.name)
    except InputError:
        return None  # Absent or damaged: either way it can be made again.


def _prepare_anew(request: DataRequest, folder: Path) -> Task:
    corpus = _read(request)
    sources.fetch(request)
    notice(f"Preparing {request.name}")
    task = build_task(request, corpus, _parses(request))
    if _folder(request) != folder:
        raise InputError(f"a file of {request.name} changed while it was being read; try again")
    save_task(task, folder)
    return task


def _folder(request: DataRequest) -> Path:
    request.check()
    parses = _parses(request)
    inputs = {
        "versions": [FORMAT, RECIPE],
        "corpus": _corpus_identity(request),
        "parser": request.parser,
        "parses": digest(parses) if parses else None,
        "vectors": sources.identity(request),
    }
    return cache_dir() / "tasks" / key_of(inputs)


def _corpus_identity(request: DataRequest) -> list[Any]:
    if request.built_in:
        files = _CORPORA[request.dataset].FILES
        return [request.dataset, *(file.identity(request.data_dir) for file in files)]
    columns = request.text_column, request.second_column, request.label_column, request.score_column
    return [*columns, {s: [p.name, digest(p)] for s, p in split_files(request.path).items()}]


def _read(request: DataRequest) -> Corpus:
    if not request.built_in:
        return read_dataset(request)
    module = _CORPORA[request.dataset]
    paths = [file.fetch(request.data_dir) for file in module.FILES]
    corpus: Corpus = module.read(request.dataset, paths)
    if empty := [name for name, examples in corpus.splits.items() if not examples]:
        raise InputError(f"the files in {paths[0].parent} leave the {empty[0]} split empty")
    changed = [f.name for f in module.FILES if f.identity(request.data_dir) != f.sha256]
    warning = (
        "Warning: {} is not the published file (its checksum differs): it is changed or corrupt"
    )
    return replace(corpus, notes=tuple(map(warning.format, changed)))


def _parses(request: DataRequest) -> Path | None:
    """The `parses.tsv` that spares parsing. Balanced trees are asked for instead of syntax."""
    if request.parser == "balanced":
        return None
    if request.built_in:
        files = _CORPORA[request.dataset].FILES
        folders = [request.data_dir / Path(f.place).parent for f in files if request.data_dir]
    else:
        folders = [request.path]
        folders += [request.data_dir / request.name, request.data_dir] if request.data_dir else []
    return next((f / "parses.tsv" for f in folders if (f / "parses.tsv").is_file()), None)


def _warn(task: Task) -> None:
    for note in task.source["notes"]:
        if note.startswith("Warning"):
            notice(note)
    if task.source["coverage"] < POOR_COVERAGE:
        notice(
            f"Warning: poor vector coverage: {task.source['vectors']['name']} has only "
            f"{task.source['coverage']:.0%} of the words of {task.name}, and the others get random "
            "vectors. Consider other --vectors, such as hf:sentence-transformers/all-MiniLM-L6-v2"
        )
