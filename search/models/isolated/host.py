"""The process that runs a user's top-level code, and from which each trial is forked."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import io
import logging
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from search.isolation import seccomp
from search.isolation.inside import watching
from search.isolation.inside.journal import Journal
from search.isolation.inside.waiting import when_imported
from search.isolation.processes import die_with_parent
from search.models.failures import failure
from search.models.isolated import config, forking, generators
from search.models.isolated.channel import Channel, News, Pausing, Start
from search.models.trial import Trial

_ENDED = 97  # the exit code of a fork that has left the channel in order
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_LONGEST_EXIT = 30  # seconds, for a trial's atexit handlers


_top_level_files: weakref.WeakSet[Any] = weakref.WeakSet()


class _Relayed(Trial):
    """It passes on all that it is told at once, since its process may end without warning."""

    def __init__(self, start: Start, data: Any, keeper: Channel, journal: Journal) -> None:
        self._keeper, self._journal, self._generators = keeper, journal, start.generators
        self._sent, self._pid = 0, os.getpid()
        super().__init__(start.request, data, start.device, self._ask, folder=Path(start.folder))
        self._config = config.watched(self._config, self._note_key)
        self._send_entries()

    @property
    def config(self) -> dict[str, Any]:
        self._journal.note("config")
        return self._config

    @config.setter
    def config(self, values: dict[str, Any]) -> None:
        self._config = values

    @property
    def seed(self) -> int:
        self._journal.note("given", str(self._seed))
        return self._seed

    @seed.setter
    def seed(self, value: int) -> None:
        self._seed = value

    @property
    def device(self) -> str:
        self._journal.note("device")
        return self._device

    @device.setter
    def device(self, value: str) -> None:
        self._device = value

    def __reduce__(self) -> Any:
        """For a closure that goes to another process. The copy can be read, and reports nothing."""
        self._note_key(None)
        request = replace(self._request, checkpoint=None, until=None, held=False)
        return functools.partial(Trial, folder=self.folder), (request, self._data, self.device)

    def epochs(self) -> Iterator[int]:
        if self._generators and self.restored is not None:
            generators.restore(self._generators)
        return super().epochs()

    def report(self, validation: float | None = None, **values: float) -> None:
        try:
            super().report(validation, **values)
        finally:
            self._send_entries()
        if self._entries:
            self._journal.note("scored")

    def _add(self, **fields: Any) -> None:
        super()._add(**fields)
        if fields.get("status") == "crashed" and self._due:
            self._keeper.send(News(checkpoint=self._due.pop()))
        self._keeper.send(News(fields))

    def _keep_state(self) -> None:
        self._send_entries()
        super()._keep_state()
        if self._due:
            states = generators.states()
            self._keeper.ask(
                News(checkpoint=self._due.pop(), generators=states, urgent=self._paused)
            )

    def _close(self, ending: dict[str, Any]) -> None:
        if os.getpid() != self._pid:  # A fork of the user's own has run off its end.
            os._exit(0)
        self._send_entries()
        _leave(patient=self._request.keep)
        super()._close(ending)

    def _note_key(self, key: str | None) -> None:
        self._journal.note("key", key)
        for name, value in self._request.config.items():
            if key in (None, name):
                self._journal.note("given", str(value))

    def _ask(self) -> bool:
        return bool(self._keeper.ask(Pausing()))

    def _send_entries(self) -> None:
        first, self._sent = max(self._sent - 1, 0), len(self._entries)
        self._keeper.send(News(first=first, entries=self._entries[first:]))


def main() -> None:
    keeper = Channel.to_parent()
    die_with_parent()
    for descriptor in sys.argv[1:]:
        seccomp.submit(int(descriptor))
    program, variables = keeper.receive()
    os.environ.update(variables)
    os.chdir(variables["PWD"])
    before, journal = forking.descriptors(), watching.install()
    assert journal
    if journal.opens:
        when_imported("torch.serialization", _show_saves)
    try:
        train = program.load(journal)
    except BaseException as error:
        keeper.send(failure(error))
        return
    positions = None if journal.opens else forking.positions(before, journal.view)
    keeper.send((positions is not None, folder := str(Path.cwd())))
    _top_level_files.update(_open_files())
    gc.freeze()  # Or each fork would copy the pages that a collection visits.
    data = None
    with contextlib.suppress(EOFError):
        while start := keeper.receive():
            os.chdir(folder)  # It is made anew for each trial.
            data = data if start.data is None else pickle.loads(start.data)
            trial = functools.partial(_Relayed, start, data, keeper, journal)
            if positions is None:
                _run(trial, train)
            _fork(trial, train, positions)
            keeper.send(None)


def _show_saves(serialization: Any) -> None:
    """torch.save writes from C++, where only a watched system would see it."""
    save = serialization.save

    @functools.wraps(save)
    def shown(obj: Any, f: Any, *given: Any, **named: Any) -> None:
        if isinstance(f, str | os.PathLike):
            sys.audit("open", os.fspath(f), "w", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        save(obj, f, *given, **named)

    serialization.save = shown


def _fork(trial: Callable[[], Trial], train: Any, positions: dict[int, int]) -> None:
    _flush()
    if not (child := os.fork()):
        die_with_parent()
        atexit._clear()  # Those of top-level code would take from the later trials.
        for number, position in positions.items():
            os.lseek(number, position, os.SEEK_SET)
        _run(trial, train)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code != _ENDED:  # It may have left half a message, so the keeper must start afresh.
        if code < 0:
            with contextlib.suppress(OSError):
                signal.signal(-code, signal.SIG_DFL)
            os.kill(os.getpid(), -code)
        os._exit(code)


def _run(make: Callable[[], Trial], train: Any) -> NoReturn:
    try:
        _choose_port()
        trial = make()
        generators.seed(trial._request.seed)
        trial._run(train)
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGINT)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(_ENDED)


def _choose_port() -> None:
    """For torchrun and its kin, whose default would be the same for all trials on a node."""
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", 0)) as free:
        os.environ["MASTER_PORT"] = os.environ["PET_MASTER_PORT"] = str(free.getsockname()[1])


def _leave(patient: bool) -> None:
    """What Python does at its exit. It waits for threads only if they may be saving kept files."""
    if hasattr(signal, "alarm"):
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(_LONGEST_EXIT)
    with contextlib.suppress(BaseException):
        if patient and hasattr(signal, "alarm"):
            threading._shutdown()  # type: ignore[attr-defined]
    with contextlib.suppress(BaseException):
        atexit._run_exitfuncs()
        logging.shutdown()
        gc.collect()  # It closes the files that the function left open.
    _flush(*_open_files())


def _open_files() -> list[Any]:
    """Those of this fork alone, since the others are frozen."""
    return [item for item in gc.get_objects() if type(item) in _BUFFERED]


def _flush(*files: Any) -> None:
    for stream in (sys.stdout, sys.stderr, *_top_level_files, *files):
        with contextlib.suppress(Exception):
            stream.flush()
