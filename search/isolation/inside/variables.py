"""Which environment variables the user's code asks for."""

from __future__ import annotations

import os
import re
import sys
from typing import Any, Iterator

from .journal import Journal, asker, is_users, serves_user

# These take the whole environment on the user's behalf. Other libraries only pass it on.
_SETTINGS_LIBRARIES = ("pydantic", "pydantic_settings", "dynaconf")
_PASSING_ON = (__name__, "os", "collections.abc", "_collections_abc", "posixpath", "ntpath")
# A Python is watched from within, and what the others read of the environment changes no score.
_PLAIN_PROGRAM = re.compile(
    r"(python[\d.]*|torchrun|git|nvidia-smi|hostname|uname|sleep|echo|cat|ls|cp|mv|rm|mkdir|tar|unzip"
    r"|curl|wget)(\.exe)?"
)


def watch(journal: Journal) -> None:
    given: set[str] = set()  # by the process itself
    listing: list[object] = [None]  # the instruction that last took all the names

    def ask(name: str) -> None:
        frame = asker()
        listed = frame and listing[0] == (id(frame), frame.f_lasti)
        if name not in given and not listed and serves_user(frame):
            journal.note("variable", name, is_users(frame) and not _by_the_way())

    def ask_all() -> None:
        if frame := asker():
            listing[0] = id(frame), frame.f_lasti
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if is_users(frame) or (package in _SETTINGS_LIBRARIES and serves_user(frame)):
                journal.note("environment")

    class Copy(dict):
        """Most copies only go to a child, which is watched itself."""

        def __getitem__(self, name: str) -> str:
            ask(name)
            return super().__getitem__(name)

        def __contains__(self, name: Any) -> bool:
            ask(name)
            return super().__contains__(name)

        def get(self, name: str, default: Any = None) -> Any:
            ask(name)
            return super().get(name, default)

        def items(self) -> Any:
            if sys._getframe(1).f_globals.get("__name__") != "subprocess":
                ask_all()
            return super().items()

        def __reduce__(self) -> Any:
            return dict, (dict(self),)

    class Environ(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> str:
            if isinstance(name, str) and sys._getframe(1).f_code.co_name != "__iter__":
                ask(name)
            return super().__getitem__(name)

        def __setitem__(self, name: str, value: str) -> None:
            given.add(name)
            super().__setitem__(name, value)

        def __iter__(self) -> Iterator[str]:
            ask_all()
            return super().__iter__()

        def copy(self) -> dict[str, str]:
            pairs = self._data.items()
            return Copy({self.decodekey(name): self.decodevalue(value) for name, value in pairs})

    os.environ.__class__ = Environ


def note_child(journal: Journal, command: Any) -> None:
    """Nobody sees which variables another program reads, so then all of them count."""
    if not is_users(asker()):
        return
    words = list(map(os.fsdecode, command if isinstance(command, (list, tuple)) else [command]))
    if len(words) == 1 or (words[1:2] == ["-c"] and words[0].endswith("sh")):
        line = words[-1]
        for name in re.findall(r"\$\{?([A-Za-z_]\w*)", line):
            journal.note("variable", name, True)
        commands = re.split(r"(?<!>)&+|[;|`\n]|\$\(", line)
        words = [part.split()[0] for part in commands if part.split()]
    else:
        words = words[:1]
    for word in words:
        note_program(journal, word.strip("'\""))


def note_program(journal: Journal, path: str) -> None:
    if os.path.basename(path) in ("curl", "wget"):
        journal.note("download")
    if not _PLAIN_PROGRAM.fullmatch(os.path.basename(path)):
        journal.note("environment")


def _by_the_way() -> bool:
    """Whether the standard library asks for its own ends, as tempfile does for TEMP."""
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") in _PASSING_ON:
        frame = frame.f_back
    return not is_users(frame) or frame is not asker()
