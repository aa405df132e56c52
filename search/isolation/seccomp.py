"""Linux's seccomp notifications: each system call that names a file waits for our answer.

A process sets the filter on itself, needs no privilege for it, and hands it down to its children.
So it shows what native code and other programs open, and before they do.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import platform
import re
import select
import socket
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass

if sys.platform != "win32":
    import fcntl

AT_FDCWD, NOFOLLOW, _EMPTY_PATH = -100, 0x100, 0x1000

# Each call's numbers on x86-64 and on ARM64, and its arguments: d a folder's descriptor, p a path,
# f flags, m a mode, b a buffer for the answer, and . any other.
_CALLS = {
    "open": (2, None, "pfm"),
    "creat": (85, None, "pm"),
    "openat": (257, 56, "dpfm"),
    "stat": (4, None, "pb"),
    "lstat": (6, None, "pb"),
    "newfstatat": (262, 79, "dpbf"),
    "statx": (332, 291, "dpfmb"),
    "access": (21, None, "p"),
    "faccessat": (269, 48, "dp"),
    "faccessat2": (439, 439, "dp.f"),
    "readlink": (89, None, "p"),
    "readlinkat": (267, 78, "dp"),
    "chdir": (80, 49, "p"),
    "statfs": (137, 43, "p"),
    "getxattr": (191, 8, "p"),
    "listxattr": (194, 11, "p"),
    "execve": (59, 221, "p"),
    "mkdir": (83, None, "pm"),
    "mkdirat": (258, 34, "dpm"),
    "mknod": (133, None, "p"),
    "mknodat": (259, 33, "dp"),
    "symlink": (88, None, ".p"),
    "symlinkat": (266, 36, ".dp"),
    "rmdir": (84, None, "p"),
    "unlink": (87, None, "p"),
    "unlinkat": (263, 35, "dp"),
    "rename": (82, None, "pp"),
    "renameat": (264, 38, "dpdp"),
    "renameat2": (316, 276, "dpdp"),
    "link": (86, None, "pp"),
    "linkat": (265, 37, "dpdp"),
    "truncate": (76, 45, "p"),
    "chmod": (90, None, "p"),
    "fchmodat": (268, 53, "dp"),
    "chown": (92, None, "p"),
    "fchownat": (260, 54, "dp"),
    "utimensat": (280, 88, "dp.f"),
}
# The column above, the audit architecture, the number of seccomp(), and the size of a stat.
_MACHINES = {"x86_64": (0, 0xC000003E, 317, 144), "aarch64": (1, 0xC00000B7, 277, 128)}
_COLUMN, _ARCHITECTURE, _SECCOMP, _STAT_BYTES = _MACHINES.get(platform.machine(), (0, 0, 0, 0))
_NUMBERS: dict[str, int] = {n: c[_COLUMN] for n, c in _CALLS.items() if c[_COLUMN]}  # type: ignore[misc]
_NAMES = {number: name for name, number in _NUMBERS.items()}
_OPENAT2 = 437  # Its callers fall back on openat.
_LOAD, _IF_EQUAL, _IF_ANY, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
_RECEIVE, _SEND, _ADD_FILE, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_LISTENER, _ONLY_KILLABLE, _KEEP_SPECULATION = 8, 32, 4
_NO_NEW_PRIVILEGES = 38  # for prctl


def can_watch(process: int) -> bool:
    """Linux 5.14 was the first to hand a file over and answer in one step."""
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if sys.platform != "linux" or not _ARCHITECTURE or release < (5, 14):
        return False
    try:
        os.close(os.open(f"/proc/{process}/mem", os.O_RDWR))
    except OSError:
        return False
    return True


def submit(descriptor: int) -> None:
    """Put this process under the watch of the one at this socket's other end, if it wants that."""
    with socket.socket(fileno=descriptor) as watcher:
        watcher.send(b"?")
        if watcher.recv(1) == b"\1" and (listener := _install()) is not None:
            # Nobody answers a call yet, and from Python 3.14 `socket.send_fds` imports a module.
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener)
            watcher.sendmsg([b"!"], [rights])
            os.close(listener)


def _install() -> int | None:
    """On this thread and all that it starts. Gives the listener's descriptor, unless refused."""
    allow, unknown = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), allow]
    program += [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 1, _OPENAT2), unknown]
    for name, number in _NUMBERS.items():
        answer = [(_RETURN, 0, 0, _NOTIFY)]
        if name in ("newfstatat", "statx"):  # With this flag they ask about an open file.
            flags = (_LOAD, 0, 0, 16 + 8 * _CALLS[name][2].index("f"))
            answer = [flags, (_IF_ANY, 0, 1, _EMPTY_PATH), allow, *answer]
        program += [(_IF_EQUAL, 0, len(answer), number), *answer]
    program.append(allow)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for flags_ in (_ONLY_KILLABLE, 0):  # The first needs Linux 5.19.
        wanted = _LISTENER | _KEEP_SPECULATION | flags_
        if (listener := libc.syscall(_SECCOMP, 1, wanted, header)) >= 0:
            return int(listener)
    return None


@dataclass
class Call:
    """One that waits. Unless it is answered otherwise, it goes ahead as it was made."""

    name: str
    thread: int
    paths: list[str]  # absolute, with any links and `..` still in them
    flags: int
    mode: int
    _listener: int
    _id: int
    _buffer: int
    answered: bool = False

    def fail(self, number: int) -> None:
        self._answer(-number, 0)

    def succeed(self) -> None:
        """We have done its work."""
        self._answer(0, 0)

    def open_instead(self, path: str) -> None:
        file = os.open(path, self.flags, self.mode & 0o7777)
        try:
            addition = struct.pack("QIIII", self._id, 2, file, 0, self.flags & os.O_CLOEXEC)
            fcntl.ioctl(self._listener, _ADD_FILE, addition)
            self.answered = True
        finally:
            os.close(file)

    def stat_instead(self, path: str) -> None:
        answer = ctypes.create_string_buffer(256 if self.name == "statx" else _STAT_BYTES)
        libc, name = ctypes.CDLL(None, use_errno=True), os.fsencode(path)
        if self.name == "statx":
            failed = libc.syscall(_NUMBERS["statx"], AT_FDCWD, name, 0, self.mode, answer)
        else:
            failed = libc.syscall(_NUMBERS["newfstatat"], AT_FDCWD, name, answer, 0)
        if failed:
            return self.fail(ctypes.get_errno())
        with open(f"/proc/{self.thread}/mem", "wb", buffering=0) as memory:
            os.pwrite(memory.fileno(), answer.raw, self._buffer)
        return self.succeed()

    def _answer(self, error: int, go_ahead: int) -> None:
        self.answered = True
        with contextlib.suppress(OSError):  # It was killed meanwhile.
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, 0, error, go_ahead))


def calls(listener: int) -> Iterator[Call]:
    """Until every watched process has ended."""
    with contextlib.suppress(OSError):  # From Linux 6.6 on, the two sides can share a core.
        fcntl.ioctl(listener, _SET_FLAGS, 1)
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        try:
            fcntl.ioctl(listener, _RECEIVE, message := bytearray(80))
        except OSError:  # A signal has interrupted it.
            continue
        id_, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", message)
        name = _NAMES[number]
        named = dict(zip(_CALLS[name][2], arguments, strict=False))
        flags, mode = (named.get(key, 0) & 0x7FFFFFFF for key in "fm")
        call = Call(name, thread, [], flags, mode, listener, id_, named.get("b", 0))
        with contextlib.suppress(OSError, OverflowError):  # The system will say what is wrong.
            call.paths = list(_paths(thread, _CALLS[name][2], arguments))
        if call.paths and all(call.paths):
            yield call
        if not call.answered:
            call._answer(0, 1)


def _paths(thread: int, shape: str, arguments: list[int]) -> Iterator[str]:
    memory, folder = os.open(f"/proc/{thread}/mem", os.O_RDONLY), AT_FDCWD
    try:
        for kind, argument in zip(shape, arguments, strict=False):
            if kind == "d":
                folder = ctypes.c_int(argument).value
            elif kind == "p":
                if b"\0" not in (text := os.pread(memory, 256, argument)):
                    text = os.pread(memory, 4096, argument)
                path = os.fsdecode(text.partition(b"\0")[0])
                if path and not path.startswith("/"):
                    start = "cwd" if folder == AT_FDCWD else f"fd/{folder}"
                    path = f"{os.readlink(f'/proc/{thread}/{start}')}/{path}"
                yield path
    finally:
        os.close(memory)
