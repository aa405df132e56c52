"""Which of a launch's inputs travel with the job, and which the head prepares itself."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cptree.catalogue import find_model
from cptree.data.prepare import prepare, prepared
from cptree.data.request import BUILT_IN_TASKS, DataRequest
from cptree.task import Task
from search.design import check_options
from search.options import Options


def with_inputs(options: Options, dry_run: bool, say: Callable[[str], None]) -> Options:
    """With this machine's cells and data inside, after every check that can be made here."""
    options = replace(options, cells={name: find_model(name) for name in options.models})
    paths = _data_paths(options)
    if absent := [p for p in paths if p.startswith("/") and not os.path.exists(p)]:  # noqa: PTH110
        say(f"{absent[0]} is not on this machine, so the head looks for the data on its own disk.")
        return options
    requests, _ = check_options(replace(options, engine=None))  # DGL need not be installed here.
    tasks = _at_hand(requests)
    if paths and not tasks:
        if dry_run:
            say("The head cannot read this machine's files, so even a dry run prepares them.")
        tasks = {request: prepare(request) for request in requests}
    return replace(options, tasks=tasks)


def _at_hand(requests: list[DataRequest]) -> dict[DataRequest, Task]:
    """All or none, so that one machine's parser gives the whole table."""
    tasks = {request: task for request in requests if (task := prepared(request))}
    return tasks if len(tasks) == len(requests) else {}


def _data_paths(options: Options) -> list[str]:
    dataset, vectors = (str(options.data.get(key) or "") for key in ("dataset", "vectors"))
    names = [dataset] if "," in dataset and Path(dataset).exists() else dataset.split(",")
    paths = [name for name in map(str.strip, names) if name not in ("", "all", *BUILT_IN_TASKS)]
    if vectors not in ("", "glove", "learned") and not vectors.startswith("hf:"):
        paths.append(vectors)
    if data_dir := options.data.get("data_dir"):
        paths.append(Path(data_dir).as_posix())
    return paths
