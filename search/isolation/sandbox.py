"""A user's program with a working folder of its own, under watch, and with all its children."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from search.isolation import files, seccomp, sources, unwatched
from search.isolation.accesses import Accesses
from search.isolation.copied import CopiedView
from search.isolation.inside.journal import SETTINGS
from search.isolation.inside.places import outside
from search.isolation.modules import strings
from search.isolation.processes import adopt_orphans, end_descendants
from search.isolation.project import Project
from search.isolation.supervisor import Supervisor
from search.isolation.tracing import Notes, code_of, trace_of
from search.isolation.view import View
from tracking.study.traces import Trace

UNWATCHED = "CPTREE_UNWATCHED"  # Set, it gives what a system without seccomp gets.
_GPU_LIBRARY = re.compile(r"torch|jax|tensorflow|cu[a-z]|xgboost|lightgbm|catboost|numba|onnx")
_STARTUP = str(Path(__file__).with_name("startup"))


class Sandbox:
    """It runs one program at a time, and needs a process to itself, whose children it ends."""

    def __init__(self, project: Project, scratch: Path) -> None:
        self.project, self._scratch = project, str(scratch)
        self._sources, self._journal = str(scratch / "sources"), scratch / "journal"
        sources.unpack(project, self._sources)
        self._process: subprocess.Popen[bytes] | None = None
        self._top = list(dict.fromkeys([project.folder, project.home]))
        self._view = View(self._scratch, self._sources)
        self._supervisor = Supervisor(self._view, self._journal)
        self._watched, self._ending = False, threading.RLock()
        adopt_orphans()

    @property
    def accesses(self) -> Accesses:
        return self._supervisor.accesses

    @property
    def root(self) -> str:
        """Of the view."""
        return self._view.root

    def start(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        """The program must call `seccomp.submit` with each argument that this adds."""
        self.stop()
        ours, theirs = socket.socketpair()
        with self._ending, ours, theirs:
            handed = [theirs.fileno()] if sys.platform == "linux" else []
            self._process = process = subprocess.Popen(
                [*command, *map(str, handed)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=handed,
                process_group=0 if os.name == "posix" else None,
            )
            theirs.close()
            listeners: list[int] = []
            with contextlib.suppress(OSError):
                if handed and ours.recv(1):
                    wanted = seccomp.can_watch(process.pid) and not os.environ.get(UNWATCHED)
                    ours.send(bytes([wanted]))
                    listeners = socket.recv_fds(ours, 1, 1)[1]
        threading.Thread(target=self._outlive, args=[process], daemon=True).start()
        self._watched = bool(listeners)
        self._view = (View if listeners else CopiedView)(self._scratch, self._sources)
        self._journal.write_bytes(b"")
        self._supervisor = Supervisor(self._view, self._journal)
        for listener in listeners:
            threading.Thread(target=self._supervisor.serve, args=[listener], daemon=True).start()
        if not listeners:
            unwatched.before(self.accesses, self._top)
        return process

    def enter(self) -> dict[str, str]:
        """The variables that the program is to set. PWD is its working folder."""
        with self._supervisor.lock:
            folder = self._view.enter(self.project.folder)
        watch = {"path": str(self._journal), "view": self.root, "sources": self._sources}
        settings = {**watch, "project": self._top, "opens": not self._watched}
        path = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
        return {"PWD": folder, SETTINGS: json.dumps(settings), "PYTHONPATH": path}

    def loaded(self) -> None:
        """Top-level code has run, and each trial is to start from here."""
        with self._supervisor.lock:
            self._loaded = self.accesses, self._journal.stat().st_size

    def begin(self, forked: bool, folder: str) -> None:
        """A trial. `folder` is where top-level code has left its process."""
        accesses, noted = self._loaded
        with self._supervisor.lock:
            if forked:
                if self.accesses is accesses:  # before the first trial
                    self._view.settle()
                self._view.clear()
                self._view.enter(outside(self.root, folder))
                os.truncate(self._journal, noted)
            self._supervisor.accesses = accesses.for_a_trial()

    def notes(self) -> Notes:
        return Notes(self._journal.read_bytes(), self.root)

    def trace(self, notes: Notes, words: Iterable[str] = ()) -> Trace:
        """`words` are what the program was given."""
        with self._supervisor.lock:
            if not self._watched:
                unwatched.after(self.accesses, notes, self._view)
                values = (os.environ.get(name, "") for name, own in notes["variable"] if own)
                spelt = (word for text in code_of(self.project, notes) for word in strings(text))
                unwatched.named(self.accesses, [*words, *values, *spelt], self.project)
            return trace_of(self.project, self.accesses, notes)

    def sought_gpu(self) -> bool:
        """Whether it has used one or asked about one. Ask after `trace`."""
        notes = self.notes()
        variables = {name for name, _ in notes["variable"]}
        if notes["device"] or "CUDA_VISIBLE_DEVICES" in variables or self.accesses.opened_gpu:
            return True
        able = any(_GPU_LIBRARY.match(entry) for _, entry in self.accesses.libraries)
        return not self._watched and bool(able or notes["environment"])

    def written(self) -> dict[str, str]:
        """The files that it wrote by a relative path, by that path."""
        with self._supervisor.lock:
            found = {self._name(entry): entry for entry in self._view.written()}
        return {name: entry for name, entry in found.items() if "__pycache__" not in name}

    def folders(self) -> list[str]:
        """Those that it made by a relative path."""
        with self._supervisor.lock:
            return list(map(self._name, self._view.made_folders()))

    def put_folder(self, name: str) -> None:
        with self._supervisor.lock:
            self._view.make_folder(os.path.normpath(os.path.join(self.project.folder, name)))

    def put(self, name: str, content: bytes) -> None:
        """A file that an earlier stretch of the trial wrote by this relative path."""
        with self._supervisor.lock:
            self._supervisor.put(os.path.normpath(os.path.join(self.project.folder, name)), content)

    def end_children(self) -> None:
        """All but the program itself."""
        end_descendants(self._process.pid if self._process else None)

    def stop(self) -> None:
        with self._ending:
            if process := self._process:
                self.end_children()
                if os.name == "posix":  # where orphans are not ours, as on macOS
                    with contextlib.suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.wait()
                self._process = None
                self.end_children()
                for folder in self.accesses.temporary_of_top_level():
                    files.remove(folder)

    def close(self) -> None:
        """From any thread. Whoever then starts or stops a program waits for ever."""
        self._ending.acquire()
        self.stop()

    def _name(self, entry: str) -> str:
        return self.project.name(outside(self.root, entry), relative=True)

    def _outlive(self, process: subprocess.Popen[bytes]) -> None:
        """A child that it leaves behind would hold its pipes open."""
        process.wait()
        with self._ending:
            if self._process is process:
                self.stop()
