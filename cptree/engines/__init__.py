"""Engines run an encoder over a batch of trees. They differ in speed, and in nothing else."""

from __future__ import annotations

import sys
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

import torch

from cptree.engines.base import Engine
from cptree.engines.fast import FastEngine
from cptree.engines.sequences import ContextEngine, EncoderEngine
from cptree.errors import InputError
from cptree.kernels import Kernels
from cptree.models.network import Network


def has_dgl() -> bool:
    """Whether DGL works. Finding out imports it, which the default engine never needs."""
    return not _dgl_problem()


@cache
def _dgl_problem() -> str:
    if find_spec("dgl") is None:
        version = ".".join(map(str, sys.version_info[:2]))
        return f"is not installed (this is Python {version}, and DGL's wheels stop at 3.11)"
    try:
        import_module("cptree.engines.messages")
    except Exception as error:  # Its native library raises OSError and others.
        return f"fails to import ({' '.join(f'{type(error).__name__}: {error}'.split())})"
    return ""


def require_engine(name: str) -> None:
    if name == "dgl" and (problem := _dgl_problem()):
        raise InputError(
            f"--engine dgl needs DGL, which {problem}; the default engine computes the same"
        )


def engine_device(name: str, wanted: torch.device) -> torch.device:
    """Where that engine will run, when asked for `wanted`."""
    require_engine(name)
    if name == "fast":
        return wanted
    from cptree.engines.messages import usable_device

    return usable_device(wanted)


def make_engine(name: str, network: Network, kernels: Kernels) -> Engine:
    """`name` is "fast", "dgl", or "autograd" for the fast engine without hand-written passes."""
    if network.encoder is not None:
        return EncoderEngine(network, kernels)
    make = partial(_tree_engine, name, kernels)
    return make(network) if network.context is None else ContextEngine(network, kernels, make)


def _tree_engine(name: str, kernels: Kernels, network: Network) -> Engine:
    require_engine(name)
    if name == "dgl":
        from cptree.engines.messages import DGLEngine

        return DGLEngine(network, kernels)
    return FastEngine(network, kernels, hand_written=name == "fast")
