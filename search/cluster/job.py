"""The head's side of `cptree submit`: fetch the order, and launch it."""

from __future__ import annotations

import contextlib
import io
import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from search.errors import SearchError

OUTPUT_MARK = "\x02"
"""Ray merges a job's two streams. This invisible character opens each line of standard output."""


def part_name(job: str, part: int) -> str:
    return f"_ray_pkg_{job}-{part}.zip"


@click.command()
@click.argument("job")
@click.argument("parts", type=int)
def command(job: str, parts: int) -> None:
    started = time.time()
    content = _collect(job, parts)
    try:
        # In the job's own copy, which Ray clears even after a kill.
        with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder, _marked_output():
            _launch(content, Path(folder), started)
    except ModuleNotFoundError as error:
        raise SearchError(
            f"the head, {socket.gethostname()}, lacks the module {error.name}: "
            "install cptree-search on every node"
        ) from None


def _collect(job: str, parts: int) -> bytes:
    """Take the order out of the head's memory, leaving no copy."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    store = GcsClient(address=os.environ["RAY_ADDRESS"])
    keys = [f"gcs://{part_name(job, part)}".encode() for part in range(parts)]
    found = [store.internal_kv_get(key, None) for key in keys]
    for key in keys:
        store.internal_kv_del(key, False, None)
    if not all(found):
        raise SearchError("the job's inputs expired on the head before it started: submit it again")
    return b"".join(found)


def _launch(content: bytes, folder: Path, started: float) -> None:
    from search.cluster.order import Order
    from search.commands.launch import run

    order = Order.unpack(content, folder)
    os.environ.update(order.environment)
    run(order.options, order.command, started, order.dry_run, order.as_json)


@contextlib.contextmanager
def _marked_output() -> Iterator[None]:
    output = io.StringIO()
    try:
        with contextlib.redirect_stdout(output):
            yield
    finally:
        for line in io.StringIO(output.getvalue()):
            print(OUTPUT_MARK + line.rstrip("\n"), flush=True)


if __name__ == "__main__":
    from search.cli import execute

    sys.exit(execute(command=command))
