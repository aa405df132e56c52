"""Running a program as if in a terminal, where it prints each line at once."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_COLUMNS = 400  # A progress bar cuts off what does not fit.
_ROWS = 50
_VARIABLES = {
    "TERM": "dumb",  # Programs then redraw one line at most.
    "PYTHONUNBUFFERED": "1",
    "COLUMNS": str(_COLUMNS),  # Rich would break a line between a name and its score.
    "LINES": str(_ROWS),
    "PAGER": "cat",  # Or `git log` waits for a key.
    "GIT_PAGER": "cat",
}
_LINGERING_SECONDS = 2.0  # for a child such as tee, after the program's end
_LINGERING_READS = 1000
_LONGEST_LINE = 2**16
_BREAK = re.compile(r"(\r*\n|\r|\x08+)")
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[(@-_]B?)")


class Line(NamedTuple):
    text: str  # without colours
    stays: bool  # or the next one is drawn over it


class Terminal:
    """Both streams share it, so their lines keep their order."""

    def __init__(self, words: Sequence[str]) -> None:
        self._output, theirs = _ends()
        variables = {**os.environ, **_VARIABLES}
        try:
            self.process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=variables
            )
        finally:
            os.close(theirs)

    def lines(self, waiting: Callable[[], None] = lambda: None) -> Iterator[Line]:
        """Until the program ends. `waiting` is called several times a second meanwhile."""
        decoder, rest = codecs.getincrementaldecoder("utf-8")("replace"), ""
        for chunk in self._chunks(waiting):
            *parts, rest = _BREAK.split(rest[-_LONGEST_LINE:] + decoder.decode(chunk))
            for text, end in zip(parts[::2], parts[1::2], strict=True):
                yield Line(_ESCAPE.sub("", text), "\n" in end)
        yield Line(_ESCAPE.sub("", rest), True)
        self.process.wait()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._output)

    def _chunks(self, waiting: Callable[[], None]) -> Iterator[bytes]:
        while self.process.poll() is None:
            waiting()
            if self._has_output(0.2):
                if not (chunk := self._read()):
                    return
                yield chunk
        # A child that it leaves behind may hold the terminal open, and print for ever.
        rest, end = list[bytes](), time.monotonic() + _LINGERING_SECONDS
        while len(rest) < _LINGERING_READS and self._has_output(max(end - time.monotonic(), 0)):
            if not (chunk := self._read()):
                break
            rest.append(chunk)
        yield from rest

    def _has_output(self, seconds: float) -> bool:
        return sys.platform == "win32" or bool(select.select([self._output], [], [], seconds)[0])

    def _read(self) -> bytes:
        with contextlib.suppress(OSError):  # Linux says so when the other end is closed.
            return os.read(self._output, 2**16)
        return b""


def _ends() -> tuple[int, int]:
    if sys.platform == "win32":
        return os.pipe()
    import termios
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, (_ROWS, _COLUMNS))
    return ours, theirs
