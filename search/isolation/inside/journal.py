"""The file in which all of a trial's processes note what they ask for. It outlasts a crash."""

from __future__ import annotations

import json
import os
import sys
from types import FrameType

from .places import is_installed, library, outside, under

SETTINGS = "CPTREE_WATCH"  # the variable that holds a journal's arguments
_STANDARD = (os.path.dirname(os.__file__), "<frozen", os.path.dirname(__file__))


class Journal:
    def __init__(self, path: str, view: str, sources: str, project: list[str], opens: bool) -> None:
        """`opens`: whether to note files too, because the system does not show them."""
        self.path, self.view, self.sources = path, view, sources
        self.project, self.opens = project, opens
        self._noted: set[tuple[object, ...]] = set()

    def copy_of(self, path: str) -> str:
        """Where the user's module lies as it was when the launch began."""
        return under(self.sources, outside(self.view, path))

    def note(self, *entry: object) -> None:
        if entry not in self._noted:
            self._noted.add(entry)
            file = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(file, json.dumps(entry).encode() + b"\n")
            finally:
                os.close(file)


def asker() -> FrameType | None:
    """The innermost frame that is neither in the standard library nor in this package."""
    return _outside_standard(sys._getframe(1))


def is_users(frame: FrameType | None) -> bool:
    return frame is not None and not is_installed(frame.f_code.co_filename)


def serves_user(frame: FrameType | None) -> bool:
    """Whether the user's code called this frame, and did not merely import its library."""
    while frame and not is_users(frame) and frame.f_code.co_name != "<module>":
        frame = _outside_standard(frame.f_back)
    return is_users(frame)


def _outside_standard(frame: FrameType | None) -> FrameType | None:
    while frame and _is_standard(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def _is_standard(file: str) -> bool:
    return file.startswith(_STANDARD[2]) or (file.startswith(_STANDARD) and not library(file))
