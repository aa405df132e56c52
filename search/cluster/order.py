"""An order: all that a submitted job needs besides our own code.

It may hold passwords. So it stays out of the job's command line and runtime environment, which
Ray logs and shows, and out of the working folder, which Ray copies to every node. It is pickled,
as Ray's own messages are, and lasts only until the job has read it.
"""

from __future__ import annotations

import os
import pickle
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from search.cluster import portable
from search.experiment.finding import find_models
from search.experiment.inputs import Inputs
from search.models.trees import plugin
from search.spec.options import Spec

_CREDENTIALS = (
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "PGPASSWORD",
)


def part_name(job: str, part: int) -> str:
    return f"_ray_pkg_{job}-{part}.zip"


@dataclass(frozen=True)
class Order:
    spec: Spec
    inputs: Inputs  # without tasks, if the head is to find them
    command: str  # as its user gave it, without credentials
    dry_run: bool
    as_json: bool
    environment: Mapping[str, str]

    def pack(self) -> bytes:
        return zlib.compress(portable.dumps(self), 1)

    @classmethod
    def unpack(cls, content: bytes) -> Order:
        order: Order = pickle.loads(zlib.decompress(content))
        if order.inputs.datasets:
            return order
        return replace(order, inputs=Inputs.find(order.spec, order.inputs.models))


def credentials(spec: Spec) -> dict[str, str]:
    """Those in this process's environment that the job will need for MLflow."""
    needed = _CREDENTIALS if spec.tracking_uri else ()
    return {name: os.environ[name] for name in needed if name in os.environ}


def inputs_here(spec: Spec, dry_run: bool, say: Callable[[str], None]) -> Inputs:
    """This machine's code and data, after every check that can be made here."""
    models, paths = find_models(spec), plugin.paths(spec)
    if absent := [p for p in paths if p.startswith("/") and not os.path.exists(p)]:  # noqa: PTH110
        say(f"{absent[0]} is not on this machine, so the head looks for the data on its own disk.")
        return Inputs(models, ())
    check = plugin.for_any_machine(spec)
    inputs = Inputs.find(spec, models, check, any(model.may_want_data for *_, model in models))
    cached = all(dataset.ready for dataset in inputs.prepared(only_cached=True).datasets)
    # All or none, so that one machine prepares the whole table's data.
    if cached or any(Path(path).expanduser().exists() for path in paths):
        if dry_run and not cached:
            say("The head cannot read this machine's files, so even a dry run prepares them.")
        return inputs.prepared()
    return inputs
