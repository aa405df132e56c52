"""What the driver asks of a worker, and what comes back. The study stores a `TrialRecord`."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from search.spec.space import Values
from tracking.study.own_log import OwnLog
from tracking.study.records import Epoch, Status
from tracking.study.traces import Trace

CHECKPOINT_FORMAT = 2

Unrecorded = Literal[
    "running", "crashed", "refused", "device_failed", "lost", "wants_data", "unmatched"
]

Entry = dict[str, float | None]
"""All that a function reported with one validation score, and the seconds that it took."""


@dataclass(frozen=True)
class Request:
    """It carries all that it needs, since the worker may be on another machine."""

    id: str
    dataset: str
    config: Values
    seed: int = 0
    fold: int | None = None
    final: bool = False
    max_epochs: int = 100
    metric: str = "score"
    minimize: bool = False
    held: bool = False  # whether the user has set `max_epochs`, which then ends any loop
    will_be_tested: bool = False  # whether its row has final runs
    cpus: int = 1
    gpus: int = 1  # if it gets any
    until: int | None = None  # pause after so many validation scores
    longest: int = 0  # the most validation scores that a trial of its row has given
    checkpoint: bytes | None = field(default=None, repr=False)
    keep: bool = False  # whether the study wants the files that it writes
    unread_data: bool = False  # whether its task is a file that cptree could prepare, and has not


class Part(NamedTuple):
    """Of a file that a trial wrote."""

    name: str
    offset: int
    content: bytes


@dataclass(frozen=True)
class Report:
    """A trial so far. After a crash its row goes on; a refusal ends the launch, as bad input.

    After "device_failed", its process can never use the GPU again. One that was "lost" was killed
    from outside. One that "wants_data" has asked for `trial.data` before that was prepared. One
    that is "unmatched" has not printed a score in the form that its user named.
    """

    id: str
    status: Status | Unrecorded
    entries: Sequence[Entry] = ()
    parameters: Mapping[str, int] = field(default_factory=dict)
    seconds: float = 0.0
    host: str = ""
    device: str = "cpu"
    error: str = ""
    traceback: str = ""
    warning: str = ""  # for the user, once in a launch
    held: float = 0.0  # the share of its GPU that other processes held, when memory ran out
    test: float | None = None
    checkpoint: bytes | None = field(default=None, repr=False)  # if newer than the last one sent
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # of a final run
    parts: Sequence[Part] = field(default=(), repr=False)  # that follow those sent before
    trace: Trace | None = field(default=None, repr=False)  # of a function, at its end
    own_log: OwnLog | None = field(default=None, repr=False)  # likewise
    keys: tuple[str, ...] | None = None  # of its config that it read. None: all
    sought_gpu: bool = True  # or it would have trained alike on any device

    @property
    def history(self) -> list[tuple[float | None, ...]]:
        return [
            (e.get("loss"), e["validation"], e["seconds"], e.get("validation_seconds") or 0.0)
            for e in self.entries
        ]

    @property
    def logged(self) -> dict[str, tuple[float | None, ...]]:
        names = dict.fromkeys(name for e in self.entries for name in e if name not in Epoch._fields)
        return {name: tuple(entry.get(name) for entry in self.entries) for name in names}


class Checkpoint(NamedTuple):
    """Stored as a line with a checksum, a line of JSON, and then the function's own bytes."""

    epoch: int
    entries: list[Entry]
    state: bytes | None
    given: Mapping[str, Any] = {}  # the fields of its report: parameters, test and files

    def to_bytes(self) -> bytes:
        head = {"format": CHECKPOINT_FORMAT, "epoch": self.epoch, "entries": self.entries}
        text = json.dumps({**head, "given": self.given}, default=bytes.hex)
        body = b"%b\n%b" % (text.encode(), self.state or b"")
        return b"%d\n%b" % (zlib.crc32(body), body)

    @classmethod
    def from_bytes(cls, data: bytes | None) -> Checkpoint:
        """A damaged one is none. That costs only time, since the seed gives it again."""
        checksum, _, body = (data or b"").partition(b"\n")
        if checksum == b"%d" % zlib.crc32(body):
            line, _, state = body.partition(b"\n")
            if (head := json.loads(line))["format"] == CHECKPOINT_FORMAT:
                files = {k: bytes.fromhex(v) for k, v in head["given"].get("files", {}).items()}
                given = head["given"] | ({"files": files} if files else {})
                return cls(head["epoch"], head["entries"], state, given)
        return cls(0, [], None)
