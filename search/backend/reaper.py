"""Ends what a launch has started, even after `kill -9`.

Ray's main processes die with the driver, but its agents spend a minute trying to report that.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator

import psutil

_MARK = "CPTREE_STARTED_BY"
_PATIENCE = 10.0


@contextlib.contextmanager
def reaping() -> Iterator[dict[str, str]]:
    """Processes started with the yielded variables end with this block, or with this process."""
    mark = uuid.uuid4().hex
    command = [sys.executable, "-P", __file__, mark]
    # In a session of its own, out of reach of Ctrl-C. Leaving closes its input and waits for it.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ):
        # Without the second, Ray's processes write their titles over their environment.
        yield {_MARK: mark, "SPT_NOENV": "1"}


def _kill_marked(mark: str) -> bool:
    found = False
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(_MARK) == mark:
                process.kill()
                found = True
    return found


if __name__ == "__main__":
    sys.stdin.read()
    deadline = time.monotonic() + _PATIENCE
    while _kill_marked(sys.argv[1]) and time.monotonic() < deadline:
        time.sleep(0.05)
