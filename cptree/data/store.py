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
from cptree.errors import InputError
from cptree.forest import Forest
from cptree.task import Split, Task
from cptree.trees import SHAPES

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
    try:
        description = json.loads((folder / "task.json").read_bytes())
        if description["format"] <= FORMAT:
            with (folder / "arrays.npz").open("rb") as file, np.load(file) as arrays:
                return _task(description, arrays)
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"the prepared task in {folder} is damaged: {cause(error)}") from None
    raise InputError(
        f"the prepared task in {folder} has format {description['format']}, and this release "
        f"reads up to {FORMAT}; upgrade cptree-search"
    )


def _task(description: dict[str, Any], arrays: Any) -> Task:
    bounds = description["score_range"]
    return Task(
        name=description["name"],
        data_hash=description["data_hash"],
        pair=description["pair"],
        labels=tuple(description["labels"]),
        score_range=(bounds[0], bounds[1]) if bounds else None,
        words=tuple(description["words"]),
        vectors=arrays["vectors"],
        splits={name: _split(name, arrays) for name in description["splits"]},
        source=description["source"],
    )


def _split(name: str, arrays: Any) -> Split:
    forests = {
        shape: Forest(**{field: arrays[f"{name}.{shape}.{field}"] for field in _FOREST})
        for shape in SHAPES
    }
    return Split(forests, arrays[f"{name}.targets"], arrays[f"{name}.lengths"])
