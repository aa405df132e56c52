"""Running a program as if in a terminal, where it prints each line at once."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import select
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_COLUMNS = 400  # A progress bar cuts off what does not fit.
_ROWS = 50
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
        # On a dumb terminal, programs redraw one line at most.
        variables = {**os.environ, "TERM": "dumb", "PYTHONUNBUFFERED": "1"}
        variables |= {"COLUMNS": str(_COLUMNS), "LINES": str(_ROWS)}  # or Rich wraps at 80
        try:
            self.process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=variables
            )
        finally:
            os.close(theirs)

    def lines(self) -> Iterator[Line]:
        """Until the program ends."""
        decoder, rest = codecs.getincrementaldecoder("utf-8")("replace"), ""
        while chunk := self._read():
            *parts, rest = _BREAK.split(rest[-_LONGEST_LINE:] + decoder.decode(chunk))
            for text, end in zip(parts[::2], parts[1::2], strict=True):
                yield Line(_ESCAPE.sub("", text), "\n" in end)
        yield Line(_ESCAPE.sub("", rest), True)
        self.process.wait()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._output)

    def _read(self) -> bytes:
        """A child that the program leaves behind may hold the terminal open."""
        while sys.platform != "win32":
            ended = self.process.poll() is not None
            if select.select([self._output], [], [], 0.2)[0]:
                break
            if ended:
                return b""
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
