"""The head's side of `cptree submit`: fetch the order, and launch it."""

from __future__ import annotations

import contextlib
import io
import os
import socket
import sys
import time
from collections.abc import Iterator

import click

from search.cluster import OUTPUT_MARK
from search.cluster.versions import differences
from search.errors import SearchError


@click.command()
@click.argument("job")
@click.argument("parts", type=int)
@click.argument("versions", nargs=-1)
def command(job: str, parts: int, versions: tuple[str, ...]) -> None:
    started = time.time()
    with _explaining(versions):
        from search.backend.internals import take_upload
        from search.cluster.order import Order, part_name
        from search.commands.launch import run

        found = [take_upload(os.environ["RAY_ADDRESS"], part_name(job, k)) for k in range(parts)]
        if not all(found):
            raise SearchError("the job's inputs expired on the head before it ran: submit it again")
        order = Order.unpack(b"".join(filter(None, found)))
        os.environ.update(order.environment)
        with marked_output():
            run(order.spec, order.command, started, order.dry_run, order.as_json, order.inputs)


@contextlib.contextmanager
def _explaining(versions: tuple[str, ...]) -> Iterator[None]:
    """Versions may differ, but then a user's code can fail here that ran on their machine."""
    head = f"the head, {socket.gethostname()},"
    try:
        yield
    except Exception as error:
        if other := differences(versions):
            click.echo(f"Unlike the machine that sent this job, {head} has {other}.", err=True)
        if not isinstance(error, ImportError):
            raise
        if isinstance(error, ModuleNotFoundError) and "." not in str(error.name):
            cause = f"lacks the module {error.name}: install cptree-search on every node"
        else:  # The package is there, without that part.
            cause = f"has another version of a library than this job needs: {error}"
        raise SearchError(f"{head} {cause}") from None


@contextlib.contextmanager
def marked_output() -> Iterator[None]:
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
