"""`cptree submit`."""

from __future__ import annotations

import json
import shutil
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from search.commands.flags import search_flags, to_spec
from search.commands.launch import Typed, run
from search.spec.options import Spec
from tracking.redaction import redact

if TYPE_CHECKING:
    from search.cluster.client import Jobs, JobsClient
    from search.cluster.slurm.client import SlurmClient

_ACTIONS = ("attach", "stop", "listing")
_HELP = {
    "address": "The dashboard of the cluster's head: http://HEAD:8265.",
    "out": "The study's folder. On a Ray head, a relative one is kept in ~/cptree-studies.",
    "tracking_uri": "MLflow, as the head reaches it. Default: mlflow.db in the study.",
}

_say = partial(click.echo, err=True)


@click.command("submit", cls=Typed)
@search_flags
@click.option(
    "--slurm", metavar="OPTIONS", help='Run under Slurm, as in "--nodes=2 --time=4:00:00".'
)
@click.option("--dry-run", is_flag=True, help="Print the plan, as the head sees it.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option("--detach", is_flag=True, help="Print the job's name and leave it running.")
@click.option("--attach", metavar="JOB", help="Follow a job that was submitted earlier.")
@click.option("--stop", metavar="JOB", help="Stop a job. The same command resumes it.")
@click.option("--list", "listing", is_flag=True, help="List the cluster's searches.")
@click.pass_context
def command(
    context: click.Context, dry_run: bool, as_json: bool, detach: bool, **given: Any
) -> int:
    """Run `launch` on a Ray cluster or under Slurm, follow its log and return its exit code.

    To a Ray cluster, your code and your data go with it. Ctrl-C leaves the job running.
    """
    from search.cluster import submission
    from search.cluster.client import JobsClient
    from search.cluster.slurm.client import SlurmClient

    attach, stop, listing, slurm = (given.pop(name) for name in (*_ACTIONS, "slurm"))
    _require_one_action(context)
    spec, typed = to_spec(given), context.meta["command"]
    on_slurm = _is_for_slurm(spec, slurm, attach or stop, listing)
    client = SlurmClient(_say) if on_slurm else JobsClient(spec.address)
    if attach is not None:
        return submission.follow(client, client.state(attach).id)
    if stop is not None:
        _say(submission.stop(client, stop))
        if as_json:
            click.echo(json.dumps(asdict(client.state(stop))))
    elif listing:
        _list(client, as_json)
    elif on_slurm and dry_run:
        _plan_for_slurm(spec, slurm, as_json)
    else:
        if isinstance(client, SlurmClient):
            job = _send_to_slurm(client, spec, typed, slurm, given, as_json)
        else:
            job = _send(client, spec, typed, dry_run, as_json)
        if not detach:
            return submission.follow(client, job)
        click.echo(json.dumps({"id": job}) if as_json else job)
    return 0


for _option in command.params:
    if isinstance(_option, click.Option) and _option.name in _HELP:
        _option.help = _HELP[_option.name]


def _require_one_action(context: click.Context) -> None:
    typed = {
        option.name: option.opts[0]
        for option in context.command.params
        if context.get_parameter_source(str(option.name)) is ParameterSource.COMMANDLINE
        and option.name not in ("address", "slurm", "as_json", "config")
    }
    action = next((typed[name] for name in _ACTIONS if name in typed), None)
    if action and (others := [flag for flag in typed.values() if flag != action]):
        raise click.UsageError(f"{action} starts no search, and cannot go with {others[0]}")


def _is_for_slurm(spec: Spec, slurm: str | None, job: str | None, listing: bool) -> bool:
    """A search that has been submitted is found again without --slurm."""
    from search.cluster.client import address_from_environment
    from search.cluster.slurm.client import submitted

    if spec.address and slurm is not None:
        raise click.UsageError("--slurm starts a Ray of its own, and cannot go with --address")
    if spec.address or slurm is not None:
        return slurm is not None
    if address_from_environment():
        return job in submitted()
    return bool(job or listing) and bool(submitted() or shutil.which("sbatch"))


def _plan_for_slurm(spec: Spec, slurm: str, as_json: bool) -> None:
    """Here and now, since a job might wait for days."""
    from search.cluster.slurm.client import cores_for
    from search.cluster.slurm.tools import split_options

    cores = cores_for(split_options(slurm))
    workers = min(filter(None, (cores, spec.workers)), default=None)
    run(replace(spec, workers=workers, address="local"), "", 0.0, True, as_json)


def _send_to_slurm(
    client: SlurmClient, spec: Spec, typed: str, slurm: str, flags: dict[str, Any], as_json: bool
) -> str:
    from search.cluster import submission
    from search.cluster.slurm.ticket import Ticket, config_hash
    from search.cluster.slurm.tools import split_options
    from search.experiment.inputs import Inputs

    options, study = split_options(slurm), str(Path(spec.out).expanduser().resolve())
    Inputs.find(spec)  # A mistake must not wait in the queue.
    ticket = Ticket(
        name=submission.new_job(),
        options=options,
        folder=str(Path.cwd()),
        study=study,
        flags=flags,
        config_hash=config_hash(flags["config"], study),
        command=redact(typed, spec.tracking_uri),
        as_json=as_json,
    )
    client.submit(ticket)
    _say(f"Submitted job {ticket.name}. {submission.how_to_return(client, ticket.name)}")
    return ticket.name


def _send(client: JobsClient, spec: Spec, typed: str, dry_run: bool, as_json: bool) -> str:
    from search.cluster import submission
    from search.cluster.order import Order, credentials, inputs_here

    inputs = inputs_here(spec, dry_run, _say)
    shown, job = redact(typed, spec.tracking_uri), submission.new_job()
    # That address was the dashboard's, and the head may not know Windows' backslashes.
    spec = replace(spec, address=None, out=PurePath(spec.out).as_posix())
    submission.send(client, job, Order(spec, inputs, shown, dry_run, as_json, credentials(spec)))
    if sent := [dataset.name for dataset in inputs.datasets if dataset.has_data and dataset.ready]:
        _say(f"Sent {', '.join(sent)}, as prepared here.")
    _say(f"Submitted job {job}. {submission.how_to_return(client, job)}")
    if not (spec.tracking_uri or dry_run):
        _say("The study stays on the head. With --tracking-uri you could report on it from here.")
    return job


def _list(client: Jobs, as_json: bool) -> None:
    jobs = client.jobs()
    if as_json:
        click.echo(json.dumps({"jobs": list(map(asdict, jobs))}))
        return
    for job in jobs:
        click.echo(f"{job.id}  {job.status.lower():9}  {job.command}")
    if not jobs:
        _say(f"No search has been submitted to {client.address}.")
