"""The driver's end of the pipes to the process that writes to MLflow."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracking.study.records import TrialRecord

GRACE = 10.0
"""The seconds that a process has to end its runs, once the driver has let go of it."""

# Our own package goes first on the path: the user's folder may hold a `tracking.py`.
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import tracking; del sys.path[0]; "
    "from tracking.mlflow.process import main; main()"
)


class Backlog:
    """What has happened since the process was last told. Noting it takes the driver no time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._plans = False
        self._records: list[str] = []
        self._running: dict[str, TrialRecord] = {}

    def plans(self) -> None:
        with self._lock:
            self._plans = True

    def running(self, record: TrialRecord) -> None:
        with self._lock:
            self._running[record.id] = record

    def ended(self, trial: str, recorded: bool) -> None:
        with self._lock:
            self._running.pop(trial, None)
            if recorded:
                self._records.append(trial)

    def take(self) -> tuple[bool, list[str], dict[str, TrialRecord]]:
        with self._lock:
            taken = self._plans, self._records, dict(self._running)
            self._plans, self._records = False, []
        return taken


class Link:
    """One process. It begins by comparing MLflow with the study, so it may follow any other."""

    def __init__(
        self, setup: Any, env: dict[str, str], backlog: Backlog, hear: Callable[[str, Any], None]
    ) -> None:
        self._backlog, self._hear = backlog, hear
        self._wake = threading.Event()
        self._closing = self._dropped = False
        self.heard_at = time.monotonic()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(__file__).resolve().parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=env,
            text=True,
            start_new_session=True,  # Ctrl-C must not cut a run in half
        )
        self._feeder = threading.Thread(target=self._feed, args=(setup,), daemon=True)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._feeder.start()
        self._listener.start()

    def ended(self, wait: float) -> bool:
        self._listener.join(wait)
        return not self._listener.is_alive()

    def close(self) -> None:
        """Have it complete the copy, and end."""
        self._closing, self.heard_at = True, time.monotonic()
        self._wake.set()

    def drop(self) -> None:
        """End it now, with the copy as it is."""
        self._dropped = True
        self._wake.set()
        try:
            self._process.wait(GRACE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._feeder.join()  # or it might take news that is meant for the next process

    def _feed(self, setup: Any) -> None:
        assert self._process.stdin
        told: dict[str, TrialRecord] = {}
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            print(json.dumps(setup), file=pipe, flush=True)
            while not self._dropped:
                self._wake.clear()
                close = self._closing  # first, so that no news comes after it
                plans, records, running = self._backlog.take()
                new = [r.to_json() for r in running.values() if r is not told.get(r.id)]
                if close or plans or records or new or running.keys() != told.keys():
                    message = {"plans": plans, "records": records, "running": [*running]}
                    message |= {"new": new, "close": close}
                    print(json.dumps(message, default=dict), file=pipe, flush=True)
                told = running
                self._wake.wait(1.0)

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as answers, contextlib.suppress(ValueError):  # half a line
            for line in answers:
                self.heard_at = time.monotonic()
                self._hear(*json.loads(line))
