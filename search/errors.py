"""The ways in which a search ends early, each with its exit code."""

import contextlib
from collections.abc import Iterator

from cptree.errors import InputError
from tracking.errors import StudyError


class SearchError(RuntimeError):
    """The search cannot go on. The message is one line and names the cause."""

    exit_code = 1


class DataWanted(BaseException):
    """A function has asked for `trial.data`, so its task must be prepared after all."""


class Ended(BaseException):
    """Ends a trial from within its code, past any `except Exception`, with this status."""

    def __init__(self, status: str, cause: str = "") -> None:
        super().__init__(status, cause)


class Interrupted(KeyboardInterrupt):
    """A signal stopped the search. The message says how to continue."""


@contextlib.contextmanager
def for_python() -> Iterator[None]:
    """Bad input is a ValueError, and any other failure a RuntimeError."""
    try:
        yield
    except StudyError as error:
        raise (InputError if error.exit_code == 2 else SearchError)(str(error)) from None
