"""What it means that a trial has raised."""

from __future__ import annotations

import os
import re
import traceback
from pathlib import Path
from typing import Any

from cptree.errors import DeviceFailed, Diverged, InputError, meaning
from search.errors import DataWanted, Ended, SearchError
from search.isolation.inside.places import is_installed, library
from search.models.gpu_memory import held_by_others

_PYTHON = (str(Path(os.__file__).parent), "<frozen")
FROM_OUTSIDE = (-15, -9)  # exit codes after a scheduler's signal, or one for lack of memory
# As Python, torch, CuPy, TensorFlow, JAX and XGBoost say it.
_NO_MEMORY = re.compile(
    r"\b(OutOf|_Array)?MemoryError\b|(?i:\bout of memory)|\bOOM when allocating|bad_alloc"
    r"|cudaErrorMemoryAllocation|RESOURCE_EXHAUSTED.*(?i:allocat)|can't allocate memory"
)


def lacks_memory(text: str) -> bool:
    return bool(_NO_MEMORY.search(text))


def failure(error: BaseException) -> dict[str, Any]:
    """The fields of the report of a trial that raised."""
    if isinstance(error, KeyboardInterrupt):
        raise error
    if isinstance(error, DataWanted):
        return {"status": "wants_data"}
    if isinstance(error, Ended):
        return dict(zip(("status", "error"), error.args, strict=True))
    meant = meaning(error)
    message = " ".join(str(meant).split())
    if isinstance(error, Diverged):
        return {"status": "diverged", "error": message}
    trace = "".join(traceback.format_exception(error))
    if isinstance(meant, MemoryError) or lacks_memory(f"{type(error).__name__}: {error}"):
        found = {"error": message[:300] or "out of memory", "traceback": trace}
        return {"status": "out_of_memory", **found, "held": held_by_others()}
    if not isinstance(error, SearchError | InputError):
        # The innermost line that is not in a library: in the user's code, or in ours.
        frames = traceback.extract_tb(error.__traceback__)
        called = [f for f in reversed(frames) if not f.filename.startswith(_PYTHON)]
        users = (f for f in called if not is_installed(f.filename))
        at = next(users, next((f for f in called if not library(f.filename)), frames[-1]))
        message = f"{type(error).__name__}: {message} ({Path(at.filename).name}, line {at.lineno})"
    status = "device_failed" if isinstance(meant, DeviceFailed) else "crashed"
    return {"status": status, "error": message, "traceback": trace}
