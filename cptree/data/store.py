"""A prepared task on disk: `task.json` and `arrays.npz`, which numpy alone can read."""

from __future__ import annotations

import json
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from cptree.data.cache import replacing
from cptree.data.messages import cause
from cptree.data.stored import read_json
from cptree.data.task import Split, Task
from cptree.errors import InputError
from cptree.trees.forest import Forest
from cptree.trees.tree import SHAPES

FORMAT = 1
_FOREST = [field.name for field in fields(Forest)]


def task_arrays(task: Task) -> dict[str, Any]:
    arrays: dict[str, Any] = {"vectors": task.vectors}
    for name, split in task.splits.items():
        arrays |= {f"{name}.targets": split.targets, f"{name}.lengths": split.lengths}
        for shape, forest in split.forests.items():
            arrays |= {f"{name}.{shape}.{field}": getattr(forest, field) for field in _FOREST}
    return arrays


def save_task(task: Task, folder: Path) -> None:
    """Write the description last: a folder that has one is complete."""
    with replacing(folder / "arrays.npz") as file:
        np.savez(file, **task_arrays(task))
    description = {
        "format": FORMAT,
        "name": task.name,
        "data_hash": task.data_hash,
        "pair": task.pair,
        "labels": task.labels,
        "score_range": task.score_range,
        "splits": list(task.splits),
        "source": dict(task.source),
        "words": task.words,
    }
    with replacing(folder / "task.json") as file:
        file.write(json.dumps(description).encode())


def load_task(folder: Path) -> Task:
    from cptree.data.description import Description

    described = read_json(folder / "task.json", Description, FORMAT)
    try:
        with (folder / "arrays.npz").open("rb") as file, np.load(file) as arrays:
            vectors = arrays["vectors"]
            splits = {str(name): _split(name, arrays) for name in described.splits}
        if len(vectors) != len(described.words):
            raise ValueError("arrays.npz does not belong to task.json")
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"the prepared task in {folder} is damaged: {cause(error)}") from None
    return Task(
        name=described.name,
        data_hash=described.data_hash,
        pair=described.pair,
        labels=described.labels,
        score_range=described.score_range,
        words=described.words,
        vectors=vectors,
        splits=splits,
        source=described.source,
    )


def _split(name: str, arrays: Any) -> Split:
    forests = {
        shape: Forest(**{field: arrays[f"{name}.{shape}.{field}"] for field in _FOREST})
        for shape in SHAPES
    }
    return Split(forests, arrays[f"{name}.targets"], arrays[f"{name}.lengths"])
