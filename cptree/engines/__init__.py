"""Engines run an encoder over a batch of trees. They differ in speed, and in nothing else."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cptree.errors import InputError

if TYPE_CHECKING:
    import torch

    from cptree.engines.base import Engine
    from cptree.kernels import Kernels
    from cptree.network import Network


def has_dgl() -> bool:
    return find_spec("dgl") is not None


def require_engine(name: str) -> None:
    if name == "dgl" and not has_dgl():
        version = ".".join(map(str, sys.version_info[:2]))
        raise InputError(
            f"--engine dgl needs DGL, which is not installed (this is Python {version}, and DGL's "
            "wheels stop at 3.11); the default engine computes the same"
        )


def engine_device(name: str, wanted: torch.device) -> torch.device:
    """Where that engine will run, when asked for `wanted`."""
    require_engine(name)
    if name == "fast":
        return wanted
    from cptree.engines.messages import usable_device

    return usable_device(wanted)


def make_engine(name: str, network: Network, kernels: Kernels) -> Engine:
    require_engine(name)
    if name == "dgl":
        from cptree.engines.messages import DGLEngine

        return DGLEngine(network, kernels)
    from cptree.engines.fast import FastEngine

    return FastEngine(network, kernels)
