"""Every private part of Ray that is used. `pyproject.toml` caps Ray at the last tested version."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch


@contextlib.contextmanager
def local_start() -> Iterator[None]:
    """Around `ray.init`: stay on loopback, and leave out what only a cluster needs.

    The autoscaler, the log forwarder, the dashboard and the agent's reporters each take a core
    for a second or two, and on a busy machine Ray gives up waiting for them.
    """
    from ray._private import node, ray_constants, services, utils

    ray_constants.ENABLE_RAY_CLUSTER = False  # Its variable comes too late once Ray is imported.
    unwanted = ("start_monitor", "start_log_monitor", "start_api_server")
    idle: dict[str, Any] = dict.fromkeys(unwanted, lambda *given, **named: None)
    # A SIGTERM to our group must not end Ray first, or Ray ends this process without a word.
    group = 0 if os.name == "posix" else None
    apart = functools.partial(services.ConsolePopen, process_group=group)
    with (
        patch.object(services, "ConsolePopen", apart),
        patch.multiple(node.Node, **idle),
        patch.object(utils, "get_dashboard_dependency_error", ImportError),
    ):
        yield


@contextlib.contextmanager
def node(head: str | None, ip: str, folder: Path, **resources: Any) -> Iterator[str]:
    """A node on free ports, which joins `head` or is one. Gives the head's address.

    `ray start` has fixed ports, and its dashboard asks the cloud metadata addresses where it is.
    """
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    settings = RayParams(gcs_address=head, node_ip_address=ip, temp_dir=str(folder), **resources)
    with local_start():
        started = Node(settings, head=head is None, shutdown_at_exit=False)
    try:
        yield started.address
    finally:
        started.kill_all_processes(check_alive=False, allow_graceful=False)


@contextlib.contextmanager
def plain_actors() -> Iterator[None]:
    """Tune gives its actors variables that a local worker inherits anyway. With them, Ray would
    end the processes that it has started ahead, and start others."""
    import ray
    from ray.tune.execution.class_cache import _ActorClassCache

    with patch.object(_ActorClassCache, "get", staticmethod(functools.cache(ray.remote))):
        yield


def list_nodes(address: str, seconds: float) -> list[Any]:
    """By a plain gRPC call, since Ray's client for it retries, and aborts without a token."""
    from ray._private.gcs_utils import create_gcs_channel
    from ray.core.generated import gcs_service_pb2
    from ray.core.generated.gcs_service_pb2_grpc import NodeInfoGcsServiceStub

    messages: Any = gcs_service_pb2  # Its classes are made at import.
    with create_gcs_channel(address) as channel:
        ask = NodeInfoGcsServiceStub(channel).GetAllNodeInfo
        return list(ask(messages.GetAllNodeInfoRequest(), timeout=seconds).node_info_list)


def is_this_machine(node: Any) -> bool:
    """Every node's socket has the same path, and a container's processes show on its host."""
    from ray._private.services import find_node_ids

    reachable = os.name == "nt" or os.access(node.raylet_socket_name, os.F_OK)
    return reachable and node.node_id.hex() in find_node_ids()


def jobs_client(address: str, request: Callable[..., Any]) -> Any:
    """Ray's own, calling through `request`: it has no time-outs, and reads a token only once."""
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        _do_request = staticmethod(request)

    # Ray prefers the variables to its argument, and seeks no token if it is given this header.
    with patch("ray.dashboard.modules.job.sdk.get_address_for_submission_client", str):
        return Client(address, headers={"Authorization": ""})


def take_upload(address: str, name: str) -> bytes | None:
    """Out of the head's memory, leaving no copy."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    store, key = GcsClient(address=address), f"gcs://{name}".encode()
    content = store.internal_kv_get(key, None)
    store.internal_kv_del(key, False, None)
    return content


def can_add_node(cpus: int, gpus: float) -> bool:
    """Whether an autoscaler has a kind of node that is so large."""
    from ray._private.state import state

    groups = getattr(state.get_cluster_config(), "node_group_configs", ())
    sizes = (group.resources for group in groups if group.max_count)
    return any(size.get("CPU", 0) >= cpus and size.get("GPU", 0) >= gpus for size in sizes)


def dead_local_process() -> str | None:
    """The raylet or the GCS, if this process started it and it has died."""
    from ray._private.worker import _global_node

    dead: list[str] = [name for name, _ in _global_node.dead_processes()] if _global_node else []
    return next((name for name in ("gcs_server", "raylet") if name in dead), None)


class Controller:
    """Tune's own, from the wrapper that it shows to a scheduler."""

    def __init__(self, wrapper: Any) -> None:
        self._tune = wrapper._tune_controller

    def keep_idle_actors(self, resources: Any, more: int) -> None:
        """Tune ends idle ones, and a new one takes seconds. `more` may be negative."""
        self._tune._actor_cache.increase_max(resources, more)

    def withdraw(self, trial: Any) -> None:
        """A pending one. Tune would go on keeping an idle actor for it."""
        if trial in self._tune._staged_trials:
            self._tune._unstage_trial_with_resources(trial)
        self._tune._schedule_trial_stop(trial)  # `stop_trial` would print a line about it.
        self._tune._live_trials.discard(trial)

    def actor(self, trial: Any) -> Any:
        """None until it has started."""
        return trial.temporary_state.ray_actor

    def end_actors(self) -> None:
        self._tune._actor_manager.cleanup()
