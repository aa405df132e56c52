"""Progress and notices on standard error, and the wording of errors about a place in a file."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from cptree.errors import InputError, printable

_SECONDS_BETWEEN_LINES = 30


def notice(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@cache
def notice_once(message: str) -> None:
    """For what is noticed anew at each look at the same files."""
    notice(message)


def show_warnings(notes: Iterable[str]) -> None:
    for note in notes:
        if note.startswith("Warning"):
            notice(note)


def quoted(text: str, width: int = 50) -> str:
    """A user's text, short and on one line."""
    return repr(text if len(text) <= width else text[: width - 1] + "…")


def listed(texts: Iterable[str], most: int = 10) -> str:
    """The first few that differ, quoted."""
    distinct = list(dict.fromkeys(texts))
    shown = ", ".join(quoted(text, 30) for text in distinct[:most])
    return f"{shown}, …" if len(distinct) > most else shown


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def cause(error: BaseException) -> str:
    """A library's error on one short line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]


@contextmanager
def at(place: object) -> Iterator[None]:
    """Say where an input error happened."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextmanager
def progress(
    title: str, total: int | None, in_bytes: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the amount done: a bar on a terminal, rare lines in a log."""
    if not sys.stderr.isatty():
        yield _lines(title, total)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn() if in_bytes else bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(printable(title), total=total)
        yield lambda done: bar.update(task, completed=done)


def _lines(title: str, total: int | None) -> Callable[[int], None]:
    notice(title)
    last = time.monotonic()

    def report(done: int) -> None:
        nonlocal last
        if total and time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            notice(f"{title}: {done / total:.0%}")

    return report
