"""`--dry-run`: the plan and its time. It downloads nothing, and leaves the study as it is."""

from __future__ import annotations

from typing import Any

from search.backend.connection import Connection
from search.backend.gpus import has_driver
from search.backend.placement import Capacity
from search.backend.runtime import is_local, local_cores
from search.cluster.lasting import with_lasting_study
from search.experiment.inputs import Inputs
from search.scheduling import planning
from search.scheduling.progress import estimate
from search.scheduling.reuse import Reuse
from search.scheduling.schedule import Schedule
from search.spec.options import Spec
from tracking.study.folder import Study


def dry_run(spec: Spec, inputs: Inputs | None = None) -> tuple[list[str], dict[str, Any]]:
    """As lines and as JSON. Models are timed in this process, as one worker of this machine."""
    study = Study(with_lasting_study(spec).out)
    snapshot = study.read()
    inputs = (inputs or Inputs.find(spec)).continuing(spec, snapshot.plans)
    rows = inputs.prepared(only_cached=True).rows(spec)
    with Connection(spec) as ray:
        reuse = Reuse(spec, rows, snapshot, study.trace, ray.check)
    schedule = Schedule(spec, rows, snapshot.records, snapshot.plans, reuse=reuse)
    capacity = Capacity.local(
        spec, max(local_cores(), (spec.workers or 0) * max(r.cpus for r in rows))
    )
    schedule.set_workers(capacity.total, lambda row, _: capacity.at_once(row, "cpu"))
    planning.probe(schedule)
    schedule.start()
    if spec.workers or is_local(spec.address):  # A cluster's size is not known here.
        schedule.require_time()
    lines, hours = [*reuse.lines, *planning.describe(spec, schedule, timed=True)], None
    unknown = [s.row for s in schedule.searches if s.phase != "done" and not s.costs.known]
    if schedule.done:
        lines, hours = [*lines, "Nothing is left to train."], 0.0
    elif not unknown:
        left, advice = estimate(schedule, spec.search)
        lines.append(f"About {left} on {capacity}.{advice}")
        if spec.device != "cpu" and has_driver():
            lines.append("That leaves out this machine's GPU, which a launch times first.")
        hours = round((schedule.seconds_left() or 0) / 3600, 3)
    if names := {row.dataset.name: 0 for row in rows if not row.dataset.ready}:
        lines.append(f"Run `cptree prepare` on {', '.join(names)} for an estimate of the time.")
    if not all(row.model.family for row in unknown):
        lines.append("The time of your own code is known once one of its trials has run.")
    return lines, {**planning.totals(schedule), "hours": hours}
