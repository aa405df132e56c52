"""A prepared task on disk: `task.json` and `arrays.npz`, which numpy alone can read."""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from cptree.data.cache import cache_dir, key_of, replacing
from cptree.data.messages import cause
from cptree.data.stored import TaskSource, read_json
from cptree.data.task import Split, Task
from cptree.errors import InputError
from cptree.trees.forest import Forest
from cptree.trees.tree import SHAPES

FORMAT = 1
_FOREST = [field.name for field in fields(Forest)]
_DESCRIBED = ("name", "data_hash", "pair", "labels", "score_range", "source", "words")


@dataclass(frozen=True)
class _TaskFile:
    __pydantic_config__: ClassVar = {"extra": "allow"}  # A source keeps its other keys.

    name: str
    data_hash: str
    pair: bool
    labels: tuple[str, ...]
    score_range: tuple[float, float] | None
    source: TaskSource
    words: tuple[str, ...]
    splits: list[Literal["train", "validation", "test"]]

    def __post_init__(self) -> None:
        if bool(self.labels) == bool(self.score_range):
            raise ValueError("it must have either labels or a score range")
        if not {"name", "dimension"} <= self.source["vectors"].keys() or "trees" not in self.source:
            raise ValueError("its source does not say where its trees and vectors are from")


def task_folder(reading: int, inputs: Mapping[str, Any]) -> Path:
    """Where the cache has the task that this version of the readers makes of these inputs."""
    return cache_dir() / "tasks" / key_of({"versions": [FORMAT, reading], **inputs})


def task_arrays(task: Task) -> dict[str, Any]:
    arrays: dict[str, Any] = {"vectors": task.vectors}
    for name, split in task.splits.items():
        arrays |= {f"{name}.targets": split.targets, f"{name}.lengths": split.lengths}
        for shape, forest in split.forests.items():
            arrays |= {f"{name}.{shape}.{field}": getattr(forest, field) for field in _FOREST}
    return arrays


def data_hash(task: Task) -> str:
    labels = [label.casefold() for label in task.labels]
    content = hashlib.sha256(json.dumps([task.pair, labels, task.words]).encode())
    scores = [float(end(s.targets)) for s in task.splits.values() for end in (np.min, np.max)]
    if task.score_range and task.score_range != (min(scores), max(scores)):
        content.update(repr(task.score_range).encode())  # Else the targets say it.
    for name, array in sorted(task_arrays(task).items()):
        content.update(f"{name}{array.shape}".encode())
        content.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return content.hexdigest()[:16]


def save_task(task: Task, folder: Path) -> None:
    """Write the description last: a folder that has one is complete."""
    with replacing(folder / "arrays.npz") as file:
        np.savez(file, **task_arrays(task))
    description = {"format": FORMAT, "splits": list(task.splits), **_described(task)}
    with replacing(folder / "task.json") as file:
        file.write(json.dumps(description).encode())


def load_task(folder: Path) -> Task:
    described = read_json(folder / "task.json", _TaskFile, FORMAT)
    try:
        with (folder / "arrays.npz").open("rb") as file, np.load(file) as arrays:
            vectors = arrays["vectors"]
            splits = {str(name): _split(name, arrays) for name in described.splits}
        if len(vectors) != len(described.words):
            raise ValueError("arrays.npz does not belong to task.json")
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"the prepared task in {folder} is damaged: {cause(error)}") from None
    return Task(**_described(described), vectors=vectors, splits=splits)


def intact_task(folder: Path) -> Task | None:
    """None if it is absent or damaged: either way it can be made again."""
    with suppress(InputError):
        task = load_task(folder)
        if data_hash(task) == task.data_hash:
            return task
    return None


def _described(task: Task | _TaskFile) -> dict[str, Any]:
    return {key: getattr(task, key) for key in _DESCRIBED}


def _split(name: str, arrays: Any) -> Split:
    forests = {
        shape: Forest(**{field: arrays[f"{name}.{shape}.{field}"] for field in _FOREST})
        for shape in SHAPES
    }
    return Split(forests, arrays[f"{name}.targets"], arrays[f"{name}.lengths"])
