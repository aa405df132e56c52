"""On a cluster, a trial's inputs are checked where trials run."""

from __future__ import annotations

from collections.abc import Mapping

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from search.errors import SearchError
from search.isolation.project import Project
from search.scheduling.reuse import Changes, check_here
from tracking.study.traces import Trace

_PATIENCE = 3600.0  # for a cloud to start a node, and for that to hash large data

_check = ray.remote(num_cpus=0)(check_here)


def check_on_nodes(project: Project, traces: Mapping[str, Trace]) -> dict[str, Changes]:
    """On each that has cores. Where none has, an autoscaler is asked for one."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    checks = [_check.options(scheduling_strategy=place) for place in places]
    given = ray.put(project), ray.put(traces)
    asked = [check.remote(*given) for check in checks or [_check.options(num_cpus=1)]]
    try:
        answers = ray.get(asked, timeout=_PATIENCE)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise SearchError(f"no node could check the trials' inputs: {cause}") from None
    found: dict[str, Changes] = {}
    for host, changes in (item for answer in answers for item in answer.items()):
        others = found.get(host, {})  # Containers on one machine may share its name.
        found[host] = {id_: [*keys, *others.get(id_, ())] for id_, keys in changes.items()}
    return found
