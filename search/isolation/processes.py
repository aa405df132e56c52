"""Making sure that no process outlives the one that answers for it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys

import psutil

_DEATH_SIGNAL, _ADOPT_ORPHANS = 1, 36  # for Linux's prctl


def adopt_orphans() -> None:
    """So that a daemon among our descendants stays one of them."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, ctypes.c_ulong(1))


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))


def end_descendants(spared: int | None = None) -> None:
    while left := [p for p in psutil.Process().children(recursive=True) if p.pid != spared]:
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if psutil.wait_procs(left, timeout=5)[1]:  # as in a call that cannot be interrupted
            return


def guard() -> None:
    """Go on as a child. If either of the two is killed, the other ends the descendants.

    Ray kills a worker's own children when it ends that worker.
    """
    if sys.platform != "win32":  # It also blocks signals, which its children would inherit.
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if sys.platform == "linux":
        adopt_orphans()
        if child := os.fork():
            os.close(0)
            os.close(1)
            os.waitpid(child, 0)
            end_descendants()
            os._exit(0)
