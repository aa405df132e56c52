"""Prepare a task once, and find it again by the content of everything that went into it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cptree.data.build import build_task
from cptree.data.cache import cache_dir, digest, locked
from cptree.data.corpora import listops, sick, sst, trec
from cptree.data.corpus import Corpus
from cptree.data.messages import notice, show_warnings
from cptree.data.migration import carried_over, earlier_task
from cptree.data.own import folders
from cptree.data.own.dataset import read_dataset
from cptree.data.own.names import Wanted
from cptree.data.request import DataRequest
from cptree.data.store import intact_task, load_task, save_task, task_folder
from cptree.data.task import Task
from cptree.data.vectors import sources
from cptree.errors import InputError

READING = 8
"""Raise this when some files come to give another task, and list the old value in `migration`."""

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
    inputs = _inputs(request)
    folder = task_folder(READING, inputs)
    task = intact_task(folder)
    if task is None:
        with locked(folder, f"preparing {request.name}"):
            task = intact_task(folder)
            if task is None:
                return _prepare_anew(request, inputs)
    task = replace(task, name=request.name)
    show_warnings(task.source["notes"])
    _warn_of_coverage(task)
    return task


def prepared(request: DataRequest) -> Task | None:
    """The task if the cache has it. Never downloads or parses."""
    inputs = _inputs(request)
    task = intact_task(task_folder(READING, inputs))
    files = _CORPORA[request.dataset].FILES if request.built_in else ()
    at_hand = all(file.at_hand(request.data_dir) or file.cached.exists() for file in files)
    if task is None and at_hand and (earlier := earlier_task(inputs)):
        task = carried_over(earlier, _read(request), _parses(request))
    return replace(task, name=request.name) if task else None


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


def _prepare_anew(request: DataRequest, inputs: Mapping[str, Any]) -> Task:
    corpus, parses = _read(request), _parses(request)
    show_warnings(corpus.notes)  # before an hour of parsing, which they may spare
    earlier = earlier_task(inputs)
    task = carried_over(replace(earlier, name=request.name), corpus, parses) if earlier else None
    if task is None:
        sources.fetch(request)
        notice(f"Preparing {request.name}")
        task = build_task(request, corpus, parses)
    if _inputs(request) != inputs:
        raise InputError(f"a file of {request.name} changed while it was being read; try again")
    save_task(task, task_folder(READING, inputs))
    _warn_of_coverage(task)
    return task


def _inputs(request: DataRequest) -> dict[str, Any]:
    request.check()
    parses = _parses(request)
    return {
        **_corpus_inputs(request),
        "parser": request.parser,
        "parses": digest(parses) if parses else None,
        "vectors": sources.identity(request),
    }


def _corpus_inputs(request: DataRequest) -> dict[str, Any]:
    if request.built_in:
        files = _CORPORA[request.dataset].FILES
        return {"corpus": [request.dataset, *(file.identity(request.data_dir) for file in files)]}
    splits: dict[str, list[str]] = {}
    for source in folders.sources(request.path):
        named = splits.setdefault(source.split or "all", [])
        for path in filter(None, (source.path, source.labels)):
            named += [f"{source.label}/{path.name}" if source.label else path.name, digest(path)]
    flags = {flag.name: getattr(request, flag.name) for flag in fields(Wanted)}
    return {"corpus": splits, "flags": {k: x for k, x in flags.items() if x is not None}}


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
        places = [request.data_dir / Path(f.place).parent for f in files if request.data_dir]
    else:
        places = [request.path]
        places += [request.data_dir / request.name, request.data_dir] if request.data_dir else []
    return next((f / "parses.tsv" for f in places if (f / "parses.tsv").is_file()), None)


def _warn_of_coverage(task: Task) -> None:
    if task.source["coverage"] < POOR_COVERAGE:
        notice(
            f"Warning: poor vector coverage: {task.source['vectors']['name']} has only "
            f"{task.source['coverage']:.0%} of the words of {task.name}, and the others get random "
            "vectors. Consider other --vectors, such as hf:sentence-transformers/all-MiniLM-L6-v2"
        )
