"""Checks before a driver joins a cluster. Ray itself would retry for minutes, or abort."""

from __future__ import annotations

import os
import socket
from typing import Any
from urllib.parse import urlsplit

from cptree.errors import InputError
from search.errors import SearchError
from tracking.redaction import redact

_SECONDS = 20
TOKEN_HELP = (
    "set RAY_AUTH_TOKEN to what `ray get-auth-token` prints on the head, "
    "or put that in ~/.ray/auth_token"
)


def require_joinable(address: str) -> None:
    if address == "auto":  # Ray finds the cluster that this machine is a node of.
        return
    _require_listening(address)
    if not any(map(_is_here, _nodes(address))):
        raise SearchError(
            f"this machine is not a node of the cluster at {address}: use `cptree submit`, "
            f"or join with `ray start --address {address} --num-cpus 0`"
        )


def _is_here(node: Any) -> bool:
    """Every node's socket has the same path, and a container's processes show on its host."""
    from ray._private.services import find_node_ids

    reachable = os.name == "nt" or os.access(node.raylet_socket_name, os.F_OK)
    return reachable and node.node_id.hex() in find_node_ids()


def _require_listening(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port) or "/" in address or "@" in address:
        raise InputError(
            f"--address {redact('://' + address)[3:]} is not the head's HOST:PORT, such as "
            "head:6379; for a dashboard's address use `cptree submit`"
        )
    try:
        socket.create_connection((host, port), _SECONDS).close()
    except OSError as error:
        cause = str(error.strerror or error).lower()
        raise SearchError(f"no Ray cluster answers at {address} ({cause})") from None


def _nodes(address: str) -> list[Any]:
    """By a plain call, since Ray's client for it retries, and aborts without a token."""
    import grpc
    from ray._private.gcs_utils import create_gcs_channel
    from ray.core.generated import gcs_service_pb2
    from ray.core.generated.gcs_service_pb2_grpc import NodeInfoGcsServiceStub
    from ray.exceptions import AuthenticationError

    messages: Any = gcs_service_pb2  # Its classes are made at import.
    cluster = f"the Ray cluster at {address}"
    try:
        with create_gcs_channel(address) as channel:
            ask = NodeInfoGcsServiceStub(channel).GetAllNodeInfo
            nodes = ask(messages.GetAllNodeInfoRequest(), timeout=_SECONDS).node_info_list
    except AuthenticationError:
        raise SearchError(f"{cluster} needs a token: {TOKEN_HELP}") from None
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.UNAUTHENTICATED:
            raise SearchError(f"{cluster} refused the token: {TOKEN_HELP}") from None
        raise SearchError(
            f"what answers at {address} is not a Ray head, whose port is usually 6379; "
            "for a dashboard's address use `cptree submit`"
        ) from None
    return list(nodes)
