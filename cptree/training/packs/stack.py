"""Members' networks as one, padded with zeros to the widest."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from cptree.models.network import Network
from cptree.models.settings import Settings
from cptree.training.packs.sharing import over_members, pads, widest
from cptree.training.trainer import Trainer

_PRIMES = {"d": 2, "r": 3, "s": 5}

Axes = list[int | str]
"""A parameter's axes, taken apart: binary-sum's [1, 2d, 5d] is [1, 2, "d", 5, "d"]."""


def stacked_network(members: Sequence[Trainer]) -> Network:
    """A network whose weights, all zero, have a row for each member."""
    first, count = members[0], len(members)
    network = _network(first, widest([member.settings for member in members])).to(first.device)
    cell, head = copy.deepcopy(network.cell), copy.deepcopy(network.head)
    network.flatten(count)
    for module, single in ((network.cell, cell), (network.head, head)):
        own = {name: p for name, p in module.named_parameters() if p.requires_grad}
        module.forward = over_members(single, own)  # type: ignore[method-assign]
    vectors = first.network.vectors.unsqueeze(1).expand(-1, count, -1)
    network.vectors = vectors.clone() if network.tuned else vectors
    return network


def positions(members: Sequence[Trainer]) -> list[Tensor]:
    """Where each member's weights lie in its padded row."""
    layout, padded = _layout(members[0]), widest([member.settings for member in members])
    shapes = [_shape(axes, padded) for axes in layout]
    sizes = [math.prod(shape) for shape in shapes]
    row = torch.arange(sum(sizes), device=members[0].device)
    blocks = [block.view(shape) for block, shape in zip(row.split(sizes), shapes, strict=True)]

    def own(settings: Settings) -> Tensor:
        corners = (tuple(map(slice, _shape(axes, settings))) for axes in layout)
        return torch.cat([x[corner].flatten() for x, corner in zip(blocks, corners, strict=True)])

    return [own(member.settings) for member in members]


def _shape(axes: Axes, settings: Settings) -> list[int]:
    return [getattr(settings, axis) if isinstance(axis, str) else axis for axis in axes]


def _layout(member: Trainer) -> list[Axes]:
    """Read off two tiny networks: one with sizes of 1, and one with a prime for each size."""
    keys = [key for key in ("drs" if pads(member.model) else "s") if getattr(member.settings, key)]
    ones, primes = (
        _network(member, replace(member.settings, **sizes))  # type: ignore[arg-type]
        for sizes in (dict.fromkeys(keys, 1), {key: _PRIMES[key] for key in keys})
    )
    pairs = zip(ones.parameters(), primes.parameters(), strict=True)
    return [_axes(one.shape, other.shape) for one, other in pairs if one.requires_grad]


def _axes(at_ones: Sequence[int], at_primes: Sequence[int]) -> Axes:
    axes: Axes = []
    for blocks, size in zip(at_ones, at_primes, strict=True):
        axes += [blocks, *_factors(size // blocks)]
    return axes


def _factors(product: int) -> list[str]:
    for key, prime in _PRIMES.items():
        if product % prime == 0:
            return [key, *_factors(product // prime)]
    return []


def _network(member: Trainer, settings: Settings) -> Network:
    """The member's network at other sizes, on the host and without its words."""
    model, own = member.model, member.network
    with torch.random.fork_rng([]):
        # A user's cell may have drawn buffers, which are the same in all members.
        cell = model.build(settings) if pads(model) else copy.deepcopy(own.cell)
        return Network(cell, own.target, member.task.vectors[:0], settings, torch.device("cpu"))
