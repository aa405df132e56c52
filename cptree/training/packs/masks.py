"""Dropout in a pack: each member gets the masks that it would draw alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from cptree.engines.base import Draw, Draws
from cptree.kernels import Kernels
from cptree.training.trainer import Trainer


@dataclass(frozen=True)
class _Stream:
    """Members whose masks are equal: they have one seed, and also one rate and size."""

    draw: Draw | None
    width: int
    members: list[int]


def packed_draws(members: Sequence[Trainer], seed: int) -> Draws:
    for_words: dict[float, list[int]] = {}
    for_head: dict[tuple[float, int, int], list[int]] = {}
    for k, x in enumerate(member.settings for member in members):
        for_words.setdefault(x.vector_dropout, []).append(k)
        for_head.setdefault((x.dropout, x.d, x.s), []).append(k)
    first = members[0].network
    dimension, blocks = first.vectors.shape[-1], first.head.features // first.d
    words = [_Stream(members[k[0]].draws(seed).words, dimension, k) for k in for_words.values()]
    features, hidden = [], []
    for (_, d, s), alike in for_head.items():
        draws = members[alike[0]].draws(seed)
        features.append(_Stream(draws.features, d, alike))
        hidden.append(_Stream(draws.hidden, s, alike))
    kernels = members[0].kernels
    return Draws(_all(words, 1, kernels), _all(features, blocks, kernels), _all(hidden, 1, kernels))


def _all(streams: list[_Stream], blocks: int, kernels: Kernels) -> Draw | None:
    """A mask's row is `blocks` blocks, each of which is padded."""

    def draw(mask: Tensor) -> None:
        padded = mask.fill_(1).unflatten(-1, (blocks, -1))
        for stream in streams:
            if stream.draw:
                own = mask.new_empty(len(mask), blocks * stream.width)
                stream.draw(kernels.array(own))
                for k in stream.members:
                    padded[:, k, :, : stream.width].copy_(own.unflatten(-1, (blocks, -1)))

    return draw if any(stream.draw for stream in streams) else None
