"""Whether a process that has run a user's top-level code can be forked for each trial.

A fork has none of its parent's threads, and shares its connections, children and shared memory.
"""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import threading
from pathlib import Path

from search.isolation.inside.places import beneath

_FORK_UNSAFE = ("jax", "tensorflow", "polars", "duckdb", "grpc")  # Their threads do not come back.


def descriptors() -> dict[int, str]:
    """What each of this process's leads to."""
    found = {}
    for link in list(Path("/proc/self/fd").glob("*")):
        with contextlib.suppress(OSError):
            found[int(link.name)] = str(link.readlink())
    return found


def positions(before: dict[int, str], view: str) -> dict[int, int] | None:
    """In the files that were opened since, which each fork must go back to. None if unsafe."""
    if sys.platform != "linux" or _has_threads() or _has_children() or _shares_memory():
        return None
    import fcntl

    found = {}
    for number, target in descriptors().items():
        if number in before or target in before.values() or target == os.devnull:
            continue
        reading = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        appending = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_APPEND and not beneath(target, view)
        if not (stat.S_ISREG(os.fstat(number).st_mode) and (reading or appending)):
            return None  # such as a socket, a GPU, or a log of the trial's own
        found[number] = os.lseek(number, 0, os.SEEK_CUR)
    return found


def _has_threads() -> bool:
    others = [t for t in threading.enumerate() if t is not threading.main_thread()]
    if any(type(thread).__name__ != "TMonitor" for thread in others):  # tqdm does without it.
        return True
    names = [(task / "comm").read_text() for task in Path("/proc/self/task").iterdir()]
    native = sum(not name.startswith("jemalloc") for name in names) - 1 - len(others)
    torch, arrow = sys.modules.get("torch"), sys.modules.get("pyarrow")
    if (
        not arrow
        or any(map(sys.modules.get, _FORK_UNSAFE))
        or (torch and torch.get_num_threads() > 1)
    ):
        return native > 0
    return native > arrow.cpu_count() + arrow.io_thread_count()  # Arrow starts its pools again.


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _shares_memory() -> bool:
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return any(line.split()[1] == "rw-s" and "/dev/shm/sem." not in line for line in lines)
