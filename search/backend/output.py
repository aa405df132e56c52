"""What a worker's trials print."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from tracking.study.files import GAP
from tracking.study.folder import LARGEST_LOG


class Output:
    """Takes the place of both streams. Not of `sys.stdout` alone: C and children print too."""

    def __init__(self) -> None:
        descriptor, name = tempfile.mkstemp()
        os.close(descriptor)
        self._file = (path := Path(name)).open("r+b", buffering=0)
        with path.open("ab") as writing:
            for stream in (1, 2):
                os.dup2(writing.fileno(), stream)
        with contextlib.suppress(OSError):  # It goes with the worker, where the system allows.
            path.unlink()

    def take(self) -> bytes:
        """What is new. Of more than a log can hold, its start and its end."""
        sys.stdout.flush()
        printed, half = self._file.read(LARGEST_LOG), LARGEST_LOG // 2
        if len(printed) == LARGEST_LOG:
            end = os.fstat(self._file.fileno()).st_size
            if end - half > self._file.tell():
                printed += GAP
                self._file.seek(end - half)
            printed += self._file.read(half)
        if self._file.tell() > 32 * LARGEST_LOG:  # A flood must not fill the disk.
            printed += self._file.read(half)
            self._file.truncate(self._file.seek(0))
        return printed
