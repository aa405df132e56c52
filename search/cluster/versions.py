"""The versions that may differ between the head and the machine that submits a job."""

from __future__ import annotations

import contextlib
import platform
from collections.abc import Sequence
from importlib import metadata

_LIBRARIES = ("numpy", "torch", "ray", "mlflow")


def versions() -> list[str]:
    """As words for a command line, such as Python=3.11."""
    found = {"Python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return [f"{name}={'.'.join(version.split('.')[:2])}" for name, version in found.items()]


def differences(senders: Sequence[str]) -> str:
    """From this machine's, in words. Empty if there are none."""
    here, there = (dict(word.split("=") for word in words) for words in (versions(), senders))
    other = (name for name in here if there.get(name, here[name]) != here[name])
    return ", ".join(f"{name} {here[name]} (not {there[name]})" for name in other)
