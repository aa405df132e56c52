"""One epoch of several trainers, as one model."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cptree.engines.base import Draw, Draws
from cptree.kernels import Kernels, portable
from cptree.training.packs.stack import positions, stacked_network
from cptree.training.trainer import Learner, Trainer, flushing_denormals

# The word vectors are not padded. Everything else is laid out as the weights are.
_MEMBER_AXIS = {"vectors": -2, "word_moments": -2, "word_seen": -1}


class Pack(Learner):
    """Members have one task, seed, device and `pack_key`, and have trained for as many epochs.

    They are as they were until `hand_back`, so a pack that fails has cost nothing but its time.
    """

    def __init__(self, members: Sequence[Trainer]) -> None:
        self.members, first = members, members[0]
        settings = [member.settings for member in members]
        super().__init__(stacked_network(members), settings, first.truths, portable)
        self.optimiser.steps = first.optimiser.steps
        self._positions = positions(members)
        for k, member in enumerate(members):
            for name, own in member.optimiser.moving.items():
                if name in _MEMBER_AXIS:
                    self._part(name, k).copy_(own)
                else:
                    self._part(name, k).index_copy_(-1, self._positions[k], own)
        self.engine.refresh()
        units = torch.arange(self.network.head.output.inputs)
        real = torch.stack([units < member.network.head.output.inputs for member in members])
        self.readout.real_units = real[:, None, :, None].to(self.network.weights)

    def train_on(self, order: np.ndarray, seed: int) -> Tensor:
        """As `Trainer.train_on`, with a loss for each member."""
        return self._learn(self.members[0].batches(order, seed), _packed_draws(self.members, seed))

    def run_epoch(self) -> list[tuple[float, np.ndarray, float, float]]:
        """For each member, the arguments of `end_epoch`. Members share the seconds equally."""
        first, count, start = self.members[0], len(self.members), time.perf_counter()
        with flushing_denormals(), warnings.catch_warnings():
            # Autograd would like a gradient that is no slice of the members' rows.
            warnings.filterwarnings("ignore", "grad and param do not obey the gradient layout")
            losses = self.train_on(*first.order(len(first.history) + 1)).tolist()
        trained = time.perf_counter()
        # In batches as large as training's, which is what the pack was sized for.
        probabilities = self._validate(first.forest("validation"), first.settings.bs)
        seconds = (trained - start) / count, (time.perf_counter() - trained) / count
        return [(loss, probabilities[:, k], *seconds) for k, loss in enumerate(losses)]

    def hand_back(self) -> None:
        for k, member in enumerate(self.members):
            for name, own in member.optimiser.moving.items():
                if name in _MEMBER_AXIS:
                    own.copy_(self._part(name, k))
                else:
                    torch.index_select(self._part(name, k), -1, self._positions[k], out=own)
            member.optimiser.steps = self.optimiser.steps
            member.engine.refresh()

    def _part(self, name: str, k: int) -> Tensor:
        values = self.optimiser.moving[name]
        if name in _MEMBER_AXIS:
            return values.select(_MEMBER_AXIS[name], k)
        return values.narrow(-2, k, 1)


@dataclass(frozen=True)
class _Stream:
    """Members whose masks are equal: they have one seed, and also one rate and size."""

    draw: Draw | None
    width: int
    members: list[int]


def _packed_draws(members: Sequence[Trainer], seed: int) -> Draws:
    """Dropout in a pack: each member gets the masks that it would draw alone."""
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
