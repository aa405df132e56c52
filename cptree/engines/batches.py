"""Cutting a split into batches, and running a network over all of them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch

from cptree.engines.base import Batch, Engine
from cptree.models.network import Network
from cptree.trees.forest import UNLABELLED, Forest, Indices

EVALUATION_BATCH = 100


def _sentences(examples: np.ndarray, pair: bool) -> Indices:
    return (np.add.outer(2 * examples, [0, 1]).ravel() if pair else examples).astype(np.int32)


def _roots(forest: Forest, sentences: Indices) -> Indices:
    return forest.node_offsets[sentences + 1] - 1


def training_batches(
    forest: Forest,
    answers: Indices,
    pair: bool,
    order: np.ndarray,
    size: int,
    swapped: np.ndarray | None = None,
) -> Iterator[Batch]:
    """Where nodes have labels, each occurrence of a labelled node is one output.

    `swapped` marks the pairs whose second sentence is to come first.
    """
    for start in range(0, len(order), size):
        examples = order[start : start + size]
        sentences = _sentences(examples, pair)
        if swapped is not None:
            sentences ^= swapped[examples].repeat(2)
        if len(forest.labels):
            nodes = forest.positions(sentences)
            nodes = nodes[forest.labels[nodes] != UNLABELLED]
            yield Batch(forest, sentences, nodes, forest.labels[nodes])
        else:
            yield Batch(forest, sentences, _roots(forest, sentences), answers[examples])


def root_batches(forest: Forest, pair: bool, size: int = EVALUATION_BATCH) -> Iterator[Batch]:
    """Every example in order, for evaluation."""
    examples = np.arange(len(forest) // (2 if pair else 1))
    for start in range(0, len(examples), size):
        sentences = _sentences(examples[start : start + size], pair)
        yield Batch(forest, sentences, _roots(forest, sentences))


@torch.no_grad()
def root_probabilities(
    network: Network, engine: Engine, forest: Forest, size: int = EVALUATION_BATCH
) -> np.ndarray:
    """The head's distribution for each example, as [examples, outputs]."""
    batches = root_batches(forest, network.target.pair, size)
    results = [network.head(engine.forward(batch)[0]).softmax(-1) for batch in batches]
    return torch.cat(results).cpu().numpy()
