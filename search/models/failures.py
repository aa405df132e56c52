"""What it means that a trial has raised."""

from __future__ import annotations

import os
import traceback
from pathlib import Path
from typing import Any

from cptree.errors import DeviceFailed, Diverged, InputError, meaning
from search.errors import DataWanted, SearchError
from search.isolation.inside.places import is_installed, library
from search.models.gpu_memory import held_by_others

_PYTHON = (str(Path(os.__file__).parent), "<frozen")


def failure(error: BaseException) -> dict[str, Any]:
    """The fields of the report of a trial that raised."""
    if isinstance(error, KeyboardInterrupt):
        raise error
    if isinstance(error, DataWanted):
        return {"status": "wants_data"}
    meant = meaning(error)
    message = " ".join(str(meant).split())
    if isinstance(error, Diverged):
        return {"status": "diverged", "error": message}
    if isinstance(meant, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return {
            "status": "out_of_memory",
            "error": message or "out of memory",
            "held": held_by_others(),
        }
    if not isinstance(error, SearchError | InputError):
        # The innermost line that is not in a library: in the user's code, or in ours.
        frames = traceback.extract_tb(error.__traceback__)
        called = [f for f in reversed(frames) if not f.filename.startswith(_PYTHON)]
        users = (f for f in called if not is_installed(f.filename))
        at = next(users, next((f for f in called if not library(f.filename)), frames[-1]))
        message = f"{type(error).__name__}: {message} ({Path(at.filename).name}, line {at.lineno})"
    trace = "".join(traceback.format_exception(error))
    status = "device_failed" if isinstance(meant, DeviceFailed) else "crashed"
    return {"status": status, "error": message, "traceback": trace}
