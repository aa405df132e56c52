"""Ctrl-C and SIGTERM end a launch at once. Every write is atomic, so any moment is safe."""

from __future__ import annotations

import signal
import threading
from typing import Any

from search.errors import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)

received = threading.Event()


class Signals:
    def __init__(self, message: str) -> None:
        self._message = message
        received.clear()
        self._before: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Signals:
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.getsignal(number) for number in _SIGNALS}
        self.install()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        # Libraries turn an interruption into errors of their own.
        if error and (received.is_set() or isinstance(error, KeyboardInterrupt)):
            raise Interrupted(self._message) from None

    def install(self) -> None:
        """Again after `ray.init`, which sets a handler of its own."""
        for number in self._before:
            signal.signal(number, self._handle)

    def check(self) -> None:
        """For a signal whose exception was swallowed, as in a destructor."""
        if received.is_set():
            raise KeyboardInterrupt

    def _handle(self, number: int, frame: object) -> None:
        received.set()
        raise KeyboardInterrupt
