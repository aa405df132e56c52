"""The processes of a job that `cptree submit --slurm` has made."""

from __future__ import annotations

import signal
import sys
from dataclasses import replace

import click

from search.cli import execute
from search.cluster.slurm import batch, node
from search.cluster.slurm.log import STOPPED
from search.cluster.slurm.ticket import Ticket


@click.group()
def command() -> None:
    pass


@command.command("batch")
def lead() -> int:
    return batch.lead(Ticket.take())


@command.command("node")
@click.argument("head")
@click.argument("peer")
@click.argument("folder")
def serve(head: str, peer: str, folder: str) -> None:
    node.serve(head, peer, folder)


@command.command("launch")
@click.argument("address")
@click.argument("started", type=float)
def launch(address: str, started: float) -> int:
    ticket = Ticket.take()
    try:
        from search.commands.flags import to_spec
        from search.commands.job import marked_output
        from search.commands.launch import run

        spec = replace(to_spec(ticket.flags), address=address, continued=ticket.spent > 0)
        with marked_output():
            try:
                run(spec, ticket.command, started, False, ticket.as_json)
            finally:  # Once the table is out, no further job may print it again.
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except KeyboardInterrupt:  # The job's leader knows why, and what follows.
        return STOPPED
    return 0


def main() -> None:
    sys.exit(execute(command=command))
