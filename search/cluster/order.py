"""An order: all that a submitted job needs besides the code, as one archive.

It may hold passwords. So it stays out of the job's command line and runtime environment, which
Ray logs and shows, and out of the working folder, which Ray copies to every node.
"""

from __future__ import annotations

import io
import json
import os
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from cptree.catalogue import Model
from cptree.data.request import DataRequest
from cptree.data.store import load_task, save_task
from cptree.task import Task
from search import config_file
from search.api import parse_options
from search.cluster.bundle import zipped
from search.options import Options

_PLACES = ("out", "tracking_uri", "study", "workers", "trials_per_gpu")  # not in a study.toml
_CREDENTIALS = (
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "PGPASSWORD",
)


@dataclass(frozen=True)
class Order:
    options: Options
    command: str  # as its user gave it, without credentials
    dry_run: bool
    as_json: bool
    environment: Mapping[str, str]

    def pack(self) -> bytes:
        options = self.options
        description = {
            "order": [self.command, self.dry_run, self.as_json, dict(self.environment)],
            "flags": {"parser": options.data.get("parser")}  # with its password, if it has one
            | {key: getattr(options, key) for key in _PLACES},
            "cells": [asdict(options.cells[name]) for name in options.models],
            "tasks": [[r.built_in, task.name, r.vectors] for r, task in options.tasks.items()],
        }
        files = {
            "order.json": json.dumps(description, default=Path.as_posix).encode(),
            "study.toml": config_file.write(options).encode(),
        }
        for task in options.tasks.values():
            files |= _task_files(task)
        return zipped(files)

    @classmethod
    def unpack(cls, content: bytes, folder: Path) -> Order:
        """`folder` must last as long as the order is used. No credential is written there."""
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            description = json.loads(archive.read("order.json"))
            archive.extractall(folder, [n for n in archive.namelist() if n != "order.json"])
        options = parse_options(description["flags"], folder / "study.toml")
        models = (Model(**cell) for cell in description["cells"])
        options = replace(
            options,
            cells=dict(zip(options.models, models, strict=True)),
            tasks=dict(_load(folder, *entry) for entry in description["tasks"]),
        )
        return cls(options, *description["order"])


def credentials(options: Options) -> dict[str, str]:
    """Those in this process's environment that the job will need for MLflow."""
    needed = _CREDENTIALS if options.tracking_uri else ()
    return {name: os.environ[name] for name in needed if name in os.environ}


def _task_files(task: Task) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        save_task(task, Path(folder))
        return {f"tasks/{task.name}/{f.name}": f.read_bytes() for f in Path(folder).iterdir()}


def _load(folder: Path, built_in: bool, name: str, vectors: str | None) -> tuple[DataRequest, Task]:
    """The request gives the task its name and its grid. It is never prepared."""
    place = folder / "tasks" / name
    return DataRequest(name if built_in else str(place), vectors=vectors), load_task(place)
