"""Checks before a driver joins a cluster. Ray itself would retry for minutes, or abort."""

from __future__ import annotations

import socket
from typing import Any
from urllib.parse import urlsplit

from cptree.errors import InputError
from search.backend import internals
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
    if not any(map(internals.is_this_machine, _nodes(address))):
        raise SearchError(
            f"this machine is not a node of the cluster at {address}: use `cptree submit`, "
            f"or join with `ray start --address {address} --num-cpus 0`"
        )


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
    import grpc
    from ray.exceptions import AuthenticationError

    cluster = f"the Ray cluster at {address}"
    try:
        return internals.list_nodes(address, _SECONDS)
    except AuthenticationError:
        raise SearchError(f"{cluster} needs a token: {TOKEN_HELP}") from None
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.UNAUTHENTICATED:
            raise SearchError(f"{cluster} refused the token: {TOKEN_HELP}") from None
        raise SearchError(
            f"what answers at {address} is not a Ray head, whose port is usually 6379; "
            "for a dashboard's address use `cptree submit`"
        ) from None
