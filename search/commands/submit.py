"""`cptree submit`."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from search.commands.flags import search_flags, to_spec
from search.commands.launch import Typed
from search.spec.options import Spec
from tracking.redaction import redact

if TYPE_CHECKING:
    from search.cluster.client import JobsClient

_ACTIONS = ("attach", "stop", "listing")
_HELP = {
    "address": "The dashboard of the cluster's head: http://HEAD:8265.",
    "out": "The study's folder on the head. A relative one is kept in ~/cptree-studies.",
    "tracking_uri": "MLflow, as the head reaches it. Default: mlflow.db in the study.",
}

_say = partial(click.echo, err=True)


@click.command("submit", cls=Typed)
@search_flags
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
    """Run `launch` as a Ray job on a cluster, follow its log and return its exit code.

    The code, your functions and cells and your data go with it. Ctrl-C leaves the job running.
    """
    from search.cluster import submission
    from search.cluster.client import JobsClient

    attach, stop, listing = (given.pop(name) for name in _ACTIONS)
    _require_one_action(context)
    spec = to_spec(given)
    client = JobsClient(spec.address)
    if attach is not None:
        return submission.follow(client, client.state(attach).id)
    if stop is not None:
        _say(submission.stop(client, stop))
        if as_json:
            click.echo(json.dumps(asdict(client.state(stop))))
    elif listing:
        _list(client, as_json)
    else:
        job = _send(client, spec, context.meta["command"], dry_run, as_json)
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
        and option.name not in ("address", "as_json", "config")
    }
    action = next((typed[name] for name in _ACTIONS if name in typed), None)
    if action and (others := [flag for flag in typed.values() if flag != action]):
        raise click.UsageError(f"{action} starts no search, and cannot go with {others[0]}")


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


def _list(client: JobsClient, as_json: bool) -> None:
    jobs = client.jobs()
    if as_json:
        click.echo(json.dumps({"jobs": list(map(asdict, jobs))}))
        return
    for job in jobs:
        click.echo(f"{job.id}  {job.status.lower():9}  {job.command}")
    if not jobs:
        _say(f"No search has been submitted to {client.address}.")
