"""One launch's hold on a study folder. It keeps others out, and follows the folder if it moves."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from tracking.errors import StudyError
from tracking.study.files import write_atomically, write_failure
from tracking.study.stored import validated

_LOCK, _HOLDER = "launch.lock", "launch.json"


@dataclass(frozen=True)
class _Holder:
    pid: int
    host: str


class Hold:
    """Making one takes the folder. A process that dies frees it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._made = [path for path in (folder, *folder.parents) if not os.access(path, os.F_OK)]
        self._unwanted: set[str] = set()
        # The short wait outlasts a reader that is only checking whether a launch is running.
        self._lock = FileLock(folder / _LOCK, timeout=0.5, thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._found = {path.name for path in folder.iterdir()}
            self._lock.acquire()
        except Timeout:
            raise StudyError(
                f"the study in {folder} is busy with {_named_holder(folder) or 'another launch'}: "
                "wait for it, or choose another --out"
            ) from None
        except FileExistsError:
            raise StudyError(f"cannot write {folder}: it is a file, not a folder") from None
        except OSError as error:
            raise write_failure(folder, error) from error
        self._identity = folder.stat()

    def announce(self) -> None:
        """From now on `holder` names this process."""
        text = json.dumps(asdict(_Holder(os.getpid(), socket.gethostname())))
        write_atomically(self.folder / _HOLDER, text.encode())

    def follow(self) -> bool:
        """Bring `folder` up to date. False if it is gone."""
        if self._is_ours(self.folder):
            return True
        # The lock's file is open, so the system knows its present path.
        for file in psutil.Process().open_files():
            if self._is_ours(folder := Path(file.path).parent):
                self.folder = folder
                return True
        return False

    def undo_if_only(self, *names: str) -> None:
        """If no other files were added, `release` leaves things as they were found."""
        ours = {*names, _LOCK, _HOLDER}
        with contextlib.suppress(OSError):
            if {path.name for path in self.folder.iterdir()} <= self._found | ours:
                self._unwanted = ours

    def release(self) -> None:
        if self.follow():
            with contextlib.suppress(OSError):
                (self.folder / _HOLDER).unlink()
        self._lock.release()
        with contextlib.suppress(OSError):
            for name in self._unwanted:
                (self.folder / name).unlink(missing_ok=True)
            for folder in self._made if self._unwanted else ():
                folder.rmdir()

    def _is_ours(self, folder: Path) -> bool:
        try:
            return os.path.samestat(folder.stat(), self._identity)
        except OSError:
            return False


def holder(folder: Path) -> str | None:
    """Who is writing the folder now, in words."""
    named = _named_holder(folder)
    if named is None:
        return None
    try:
        with FileLock(folder / _LOCK, timeout=0):
            return None
    except Timeout:
        return named
    except OSError:
        return None


def _named_holder(folder: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        found = validated(_Holder, json.loads((folder / _HOLDER).read_bytes()))
        return f"a launch (process {found.pid} on {found.host})"
    return None
