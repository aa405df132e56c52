"""The tests that every cell must pass: each engine against a plain recursion on random trees."""

from __future__ import annotations

import copy
import random
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from cptree.cells.base import Cell, State
from cptree.engines import has_dgl, make_engine
from cptree.engines.base import Batch
from cptree.errors import InputError
from cptree.kernels import compiled, portable
from cptree.models.arguments import keywords_for
from cptree.models.contract import require_contract
from cptree.models.encoders import Encoder
from cptree.models.heads import TaskTarget
from cptree.models.network import Network
from cptree.models.settings import Settings
from cptree.training.check import probe, require_close, values_and_gradients
from cptree.trees.forest import Forest
from cptree.trees.tree import ABSENT, WORD, Tree

VOCABULARY = {word: index for index, word in enumerate("abcdef")}
_ENGINES = {
    "the fast engine": ("fast", compiled),
    "the fast engine's GPU path": ("fast", portable),
    "the fast engine with autograd": ("autograd", compiled),
    "the DGL engine": ("dgl", compiled),
}


def check_cell(cell_type: type[Cell], *, d: int = 10, r: int = 3, **arguments: Any) -> None:
    """Run the shared cell tests, and raise `AssertionError` at the first that fails.

    Further keywords go to the cell's constructor.

    The tests check the shapes of `forward`, that it keeps nodes apart, that every parameter gets
    a gradient, that every engine gives the values and gradients of a plain recursion, and that
    the cell makes its tensors on its inputs' device.
    """
    settings = Settings(d=d, r=r, tune_vectors=True, arguments=arguments)
    for seed in range(3):
        network = random_network(cell_type, settings, seed)
        try:
            require_contract(network.cell, d)
        except InputError as error:
            raise AssertionError(str(error)) from None
        generator = random.Random(seed)
        check_network(network, [random_tree(generator, words) for words in (1, 2, 2, 3, 5, 9, 14)])
    _check_device(network.cell, d)


def _check_device(cell: Cell, d: int) -> None:
    """Torch's `meta` device stands in for a GPU, though it lacks operators that a GPU has."""
    h = torch.zeros(2, 2, d, device="meta")
    try:
        copy.deepcopy(cell).to("meta")(h, h)
    except RuntimeError as error:
        if "expected device" in str(error) or "same device" in str(error):
            raise AssertionError(f"forward makes a tensor on the CPU: {error}") from None


def check_network(network: Network, parsed: Sequence[Tree]) -> None:
    """Compare every engine with the recursion, on these trees over `VOCABULARY`."""
    trees = [tree.shaped(network.cell.shape) for tree in parsed]
    batch = Batch.of_all_nodes(Forest.build(trees, VOCABULARY), len(trees))
    expected = _by_recursion(network, trees)
    for name, (engine, kernels) in _ENGINES.items():
        if engine == "dgl" and not has_dgl():
            continue
        found = values_and_gradients(network, make_engine(engine, network, kernels), batch)
        try:
            require_close(found, expected, f"{name} differs from a plain recursion")
        except RuntimeError as error:
            raise AssertionError(str(error)) from None


def random_network(cell_type: type[Cell | Encoder], settings: Settings, seed: int) -> Network:
    """Weights larger than the initial ones, so that every term of the cell matters."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        cell = cell_type(**keywords_for(cell_type, settings, 7))
        vectors = torch.randn(len(VOCABULARY), 7).numpy()
        target = TaskTarget(False, ("no", "yes"), None)
        network = Network(cell, target, vectors, settings, torch.device("cpu"))
        network.weights.add_(torch.randn_like(network.weights), alpha=settings.d**-0.5)
    return network


def random_tree(generator: random.Random, words: int) -> Tree:
    """Phrases have two to five children. The words are few, so subtrees repeat."""

    def arities(size: int) -> list[int]:
        if size == 1:
            return [WORD]
        cuts = sorted(generator.sample(range(1, size), generator.randint(1, min(size - 1, 4))))
        parts = [stop - start for start, stop in zip([0, *cuts], [*cuts, size], strict=True)]
        return [arity for part in parts for arity in arities(part)] + [len(parts)]

    return Tree(tuple(generator.choices(list(VOCABULARY), k=words)), tuple(arities(words)))


def recursion(
    network: Network, vectors: Tensor, tree: Tree, vocabulary: Mapping[str, int]
) -> list[Tensor]:
    """Each node's h, one node at a time and children first, sharing nothing."""
    x = vectors[[vocabulary[word.lower()] for word in tree.words]]
    if network.context is not None:
        context = network.context.states(x[None], torch.ones(1, len(x), dtype=torch.bool))
        x = torch.cat([x, context[0]], dim=1)
    states: list[State] = []
    for arity, (children, (start, _)) in zip(tree.arity, tree.nodes(), strict=True):
        if arity == ABSENT:
            states.append((vectors.new_zeros(1, network.d), vectors.new_zeros(1, network.d)))
        elif arity == WORD:
            states.append(network.leaf(x[start, None]))
        else:
            h, c = (torch.stack([states[k][part] for k in children], dim=1) for part in (0, 1))
            states.append(network.cell(h, c))
    return [h for arity, (h, _) in zip(tree.arity, states, strict=True) if arity != ABSENT]


def _by_recursion(network: Network, trees: Sequence[Tree]) -> dict[str, Tensor]:
    network = copy.deepcopy(network)
    network.zero_grad()
    vectors = network.vectors.clone().requires_grad_()
    states = torch.cat([h for tree in trees for h in recursion(network, vectors, tree, VOCABULARY)])
    states.backward(probe(states))
    assert vectors.grad is not None
    results = {"states": states.detach()}
    if network.tuned:
        used = sorted({VOCABULARY[word] for tree in trees for word in tree.words})
        results["the gradient of the vectors"] = vectors.grad[used]
    for name, parameter in network.named_parameters():
        if parameter.requires_grad and not name.startswith("head."):
            if parameter.grad is None:
                raise AssertionError(f"{name} is never used, but counts as a parameter")
            results[f"the gradient of {name}"] = parameter.grad
    return results
