"""The process that looks after a function's trials for one worker, and outlives none of them."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from search.isolation import files
from search.isolation.processes import guard
from search.isolation.sandbox import Sandbox
from search.isolation.scratch import OF_TRIALS, scratch
from search.isolation.tracing import code_of, is_checkpoint
from search.models.failures import FROM_OUTSIDE
from search.models.isolated import bundle
from search.models.isolated.bundle import Bundle
from search.models.isolated.channel import Channel, Loadable, News, Pausing, Start, command
from search.models.isolated.own_mlflow import PrivateStore
from search.models.messages import Report
from search.models.trial import NO_SCORE, NO_TEST_SCORE
from tracking.study.own_log import OwnLog
from tracking.study.traces import Trace

_TAKES_ITEMS = re.compile(rb"__dict__ ?= |\b(orjson|ujson|msgspec|rapidjson)\b")
_TEXT = (".yaml", ".yml", ".toml", ".csv", ".db")  # settings and tables, whatever their names
_CHECKPOINT_SHARE = 0.02  # of the time, in bundling them


class _Worker:
    """It is heard on a thread, so that its end is noticed also while a trial hangs."""

    def __init__(self, channel: Channel, gone: Callable[[], None]) -> None:
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.send, self.receive = channel.send, inbox.get

        def listen() -> None:
            with contextlib.suppress(EOFError):
                while True:
                    inbox.put(channel.receive())
            gone()

        threading.Thread(target=listen, daemon=True).start()


class _Keeper:
    def __init__(self, program: Loadable, sandbox: Sandbox, folder: Path, worker: _Worker) -> None:
        self._program, self._sandbox, self._worker = program, sandbox, worker
        self._own, self._mlflow = folder / "trials", PrivateStore(folder)
        self._host: Channel | None = None
        self._data: bytes | None = None

    def run(self, start: Start) -> News:
        """Gives the last news of the trial, and sends the others."""
        self._data = start.data or self._data
        if not self._host:
            if refusal := self._load():
                return News(refusal)
            start = replace(start, data=self._data)
        assert self._host
        files.remove(self._own)
        (folder := self._own / start.request.id).mkdir(parents=True)
        self._sandbox.begin(self._forks, self._working_folder)
        if self._forks:
            self._mlflow.restore()
        self._folder, self._began, self._due = folder, time.monotonic(), 0.0
        self._request = start.request
        self._host.send(self._restored(replace(start, folder=str(folder))))
        report = Report(start.request.id, "running")
        try:
            while not (isinstance(news := self._host.receive(), News) and news.ends):
                if isinstance(news, Pausing):
                    self._worker.send(news)
                    self._host.send(self._worker.receive())
                    continue
                report = news.added_to(report)
                self._worker.send(self._with_bundle(news))
                if news.checkpoint:
                    self._host.send(None)
            ending = dict(news.fields)
        except EOFError:
            ending = self._death(report, start)
        return self._end(ending, start)

    def _load(self) -> dict[str, Any] | None:
        """Start a host. Gives the fields of a report if that fails."""
        self._process = process = self._sandbox.start(command("host"))
        host = Channel(process.stdout, process.stdin)
        try:
            answer = host.ask((self._program, self._sandbox.enter() | self._mlflow.enter()))
        except EOFError:
            if (code := process.wait()) in FROM_OUTSIDE:
                return {"status": "lost", "error": _cause(code)}
            answer = {"error": _cause(code)}
        if isinstance(answer, dict):
            cause = f"cannot load {self._program.name}: {answer['error']}"
            return {**answer, "status": "refused", "error": cause}
        self._host, (self._forks, self._working_folder) = host, answer
        self._sandbox.loaded()
        if self._forks:
            self._mlflow.save()
        return None

    def _restored(self, start: Start) -> Start:
        """With its checkpoint, unless something that the trial had read has changed since."""
        found = Bundle.from_bytes(start.request.checkpoint)
        if found and self._sandbox.project.changes(found.trace):
            found = None
        self._earlier = (found.trace, found.keys) if found else (Trace(), ())
        self._earlier_log = found.own_log if found else OwnLog()
        if not found:
            return replace(start, request=replace(start.request, checkpoint=None))
        for name in found.folders:
            self._sandbox.put_folder(name)
        for name, content in found.written.items():
            self._sandbox.put(name, content)
        for name, content in found.folder.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_bytes(content)
        request = replace(start.request, checkpoint=found.state)
        return replace(start, request=request, generators=found.generators)

    def _with_bundle(self, news: News) -> News:
        """The trial waits meanwhile, so that its files are those of this epoch."""
        if news.checkpoint is None:
            return news
        began, packed = time.monotonic(), None if news.checkpoint else b""
        if news.checkpoint and (news.urgent or began >= self._due):
            packed = self._bundle(news.checkpoint, news)
            self._due = began + (time.monotonic() - began) / _CHECKPOINT_SHARE
        return News(checkpoint=packed)

    def _bundle(self, state: bytes, news: News) -> bytes | None:
        kinds = self._sandbox.written(), self._own_files()
        with contextlib.suppress(OSError):  # A thread of the trial's has moved one.
            if (
                sum(Path(p).stat().st_size for some in kinds for p in some.values())
                > bundle.LARGEST
            ):
                return b""
            written, folder = ({k: Path(p).read_bytes() for k, p in some.items()} for some in kinds)
            trace, keys = self._observed()
            folders, log = self._sandbox.folders(), self._own_log()
            made = Bundle(state, trace, keys, news.generators, written, folder, folders, log)
            return made.to_bytes()
        return None

    def _observed(self) -> tuple[Trace, tuple[str, ...] | None]:
        notes, (trace, earlier) = self._sandbox.notes(), self._earlier
        keys = {key for (key,) in notes["key"]}
        trace |= self._sandbox.trace(notes, map(str, self._request.config.values()))
        # Native code can take a dict's items unseen.
        native = any(map(_TAKES_ITEMS.search, code_of(self._sandbox.project, notes)))
        if earlier is None or None in keys or (notes["config"] and (native or not keys)):
            return trace, None
        return trace, tuple(sorted({*keys, *earlier}))

    def _own_log(self) -> OwnLog:
        if not self._mlflow.used:
            return self._earlier_log
        printed = [score for (score,) in self._sandbox.notes()["test"]]
        return self._earlier_log | self._mlflow.log(self._request.final, printed)

    def _own_files(self) -> dict[str, str]:
        """Any artifact may hold a test score, so they are kept only as other files are."""
        artifacts = self._mlflow.artifacts() if self._request.keep else {}
        return files.by_name(self._folder) | artifacts

    def _death(self, report: Report, start: Start) -> dict[str, Any]:
        code, self._host = self._process.wait(), None
        ending = {"status": "crashed", "seconds": time.monotonic() - self._began}
        if code:
            return ending | {
                "status": "lost" if code in FROM_OUTSIDE else "crashed",
                "error": _cause(code),
            }
        if not report.entries or (start.request.final and report.test is None):
            return ending | {"error": NO_TEST_SCORE if report.entries else NO_SCORE}
        return ending | {"status": "finished"}  # by os._exit(0), after its scores

    def _end(self, ending: dict[str, Any], start: Start) -> News:
        try:
            if not (self._host and self._forks) or self._sandbox.accesses.left_traces:
                raise EOFError
            self._host.receive()
            self._sandbox.end_children()
        except EOFError:
            self._host = None
            self._sandbox.stop()
        trace, keys = self._observed()
        ending |= {"trace": trace, "keys": keys, "sought_gpu": self._sandbox.sought_gpu()}
        ending |= {"own_log": self._own_log(), **self._about_leftovers()}
        wanted = start.request.keep and ending["status"] != "lost"
        return News(ending, outbox=self._outbox() if wanted else {})

    def _about_leftovers(self) -> dict[str, str]:
        """A script that resumes would start every trial from the weights of a run by hand."""
        paths = self._sandbox.accesses.leftovers()
        names = [self._sandbox.project.name(path, relative=True) for path in paths]
        for name in (name for name in names if is_checkpoint(name) and not name.endswith(_TEXT)):
            cause = (
                f"{self._program.name} reads {name}, which was there before the trial and looks "
                "like its own output. Move what a run by hand has left, or save under another name"
            )
            return {"status": "refused", "error": cause}
        for name in sorted(self._sandbox.written().keys() & names) if names else ():
            cause = f"{self._program.name} reads {name} before it writes it"
            return {"warning": f"{cause}: each trial starts from the file that is there now."}
        return {}

    def _outbox(self) -> dict[str, str]:
        """One folder for both kinds of file. `trial.folder` has the first choice of names."""
        found = self._own_files()
        taken = {*found, *(str(above) for name in found for above in PurePosixPath(name).parents)}
        for name, path in self._sandbox.written().items():
            kept = PurePosixPath(*("parent" if part == ".." else part for part in name.split("/")))
            clash = str(kept) in taken or any(str(above) in found for above in kept.parents)
            found[f"working-folder/{kept}" if clash else str(kept)] = path
        return found


def _cause(code: int) -> str:
    if code >= 0:
        return f"its process ended with exit code {code}"
    return f"its process died of signal {-code} ({signal.strsignal(-code)})"


def main() -> None:
    guard()
    channel = Channel.to_parent()
    program, project = channel.receive()
    with scratch(OF_TRIALS) as folder:
        sandbox = Sandbox(project, folder)

        def leave() -> None:
            sandbox.close()
            files.remove(folder)
            os._exit(0)

        keeper = _Keeper(program, sandbox, folder, worker := _Worker(channel, leave))
        try:
            while True:
                worker.send(keeper.run(worker.receive()))
        finally:
            sandbox.close()
