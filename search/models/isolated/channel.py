"""Messages between a worker, its keeper and their host. They are pickled, and never stored."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, Any, Protocol

from search.isolation.inside.journal import Journal
from search.models.messages import Entry, Report, Request
from search.models.trial import Trial
from search.source import CODE_ROOT

# Our own packages go first on the path: the user's folder may hold a `search.py`.
_START = (
    "import sys; sys.path.insert(0, {root!r}); import cptree, search, tracking; del sys.path[0]; "
    "from search.models.isolated.{module} import main; main()"
)


def command(module: str) -> list[str]:
    return [sys.executable, "-P", "-u", "-c", _START.format(root=str(CODE_ROOT), module=module)]


class Loadable(Protocol):
    @property
    def name(self) -> str: ...

    def load(self, journal: Journal | None) -> Callable[[Trial], Any]:
        """Run its top-level code, and give its training function. A run by hand has no journal."""


@dataclass(frozen=True)
class Start:
    """Of a trial."""

    request: Request
    device: str
    data: bytes | None = field(repr=False)  # pickled; None if it is that of the last trial
    folder: str = ""
    generators: Mapping[str, Any] | None = None  # their states at its checkpoint


@dataclass(frozen=True)
class News:
    """What a trial has added to its report."""

    fields: Mapping[str, Any] = field(default_factory=dict)
    first: int = 0  # the place of the first of `entries`, which replace all from there on
    entries: list[Entry] | None = None
    checkpoint: bytes | None = None  # Unless it is empty, the trial waits for an answer.
    generators: Mapping[str, Any] | None = None
    urgent: bool = False  # whether the trial pauses at this checkpoint
    outbox: Mapping[str, str] = field(default_factory=dict)  # the files to keep, by name

    @property
    def ends(self) -> bool:
        return self.fields.get("status", "running") != "running"

    def added_to(self, report: Report) -> Report:
        kept = report.entries
        entries = kept if self.entries is None else [*kept[: self.first], *self.entries]
        return replace(report, **self.fields, entries=entries)


class Pausing:
    """A trial's question at the end of each epoch."""


class Channel:
    def __init__(self, inward: IO[bytes] | None, outward: IO[bytes] | None) -> None:
        assert inward and outward
        self._inward, self._outward = inward, outward

    @classmethod
    def to_parent(cls) -> Channel:
        """Standard input and output, after which all that is printed goes to standard error."""
        inward, outward = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        return cls(inward, outward)

    def send(self, message: Any) -> None:
        """A reader that has died shows at the next `receive`."""
        try:
            self._outward.write(pickle.dumps(message))
            self._outward.flush()
        except OSError:
            return

    def receive(self) -> Any:
        """EOFError once the other side is gone."""
        try:
            return pickle.load(self._inward)
        except (OSError, pickle.UnpicklingError) as error:  # It died in the middle of one.
            raise EOFError from error

    def ask(self, message: Any) -> Any:
        self.send(message)
        return self.receive()
