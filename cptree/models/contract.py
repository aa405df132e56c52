"""A quick check that a cell or an encoder keeps the contract in its base class's docstring."""

from __future__ import annotations

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from cptree.cells.base import Cell, State
from cptree.errors import InputError
from cptree.models.encoders import Encoder

_NODES = 7
_Module = TypeVar("_Module", bound=nn.Module)


def require_contract(cell: Cell, d: int) -> None:
    """Raises `InputError`, or whatever the cell itself raises. The cell is left as it was."""
    cell = _copy(cell)
    buffers = [buffer.clone() for buffer in cell.buffers()]
    generator = torch.Generator().manual_seed(0)
    for children in (2, 3, 5) if cell.shape == "nary" else (2,):
        h, c = torch.rand(2, _NODES, children, d, generator=generator) - 0.5
        together, alone = _run(cell, h, c), _run(cell, h[:1], c[:1])
        _require_unchanged(buffers, cell)
        if not all(a.allclose(b[:1], atol=1e-5) for a, b in zip(alone, together, strict=True)):
            raise InputError(
                "a node's state must depend on its children alone: "
                "use no dropout, no batch statistics and no sum over the first axis"
            )


@torch.enable_grad()
def require_encoder_contract(encoder: Encoder, dimension: int, d: int) -> None:
    """The same for an encoder."""
    encoder = _copy(encoder)
    buffers = [buffer.clone() for buffer in encoder.buffers()]
    lengths = (_NODES, 3, 1)
    mask = torch.arange(_NODES) < torch.tensor(lengths).unsqueeze(1)
    x = torch.randn(*mask.shape, dimension, generator=torch.Generator().manual_seed(0))
    x *= mask.unsqueeze(-1)
    h = encoder.train()(x.clone().requires_grad_(), mask)
    given = f"given x of shape {list(x.shape)}, forward"
    if not (isinstance(h, Tensor) and h.shape == (len(x), d)):
        raise InputError(f"{given} must return a tensor of shape [sentences, d], with d = {d}")
    if not h.isfinite().all():
        raise InputError(f"{given} returns NaN or infinity")
    h.sum().backward()
    _require_unchanged(buffers, encoder)
    together = encoder.eval()(x, mask)
    for k, length in enumerate(lengths):
        alone = encoder(x[k : k + 1, :length], mask[k : k + 1, :length])
        if alone.shape != (1, d) or not alone[0].allclose(together[k], atol=1e-4):
            raise InputError(
                "a sentence's vector must depend on its own words alone, outside training: "
                "leave out the padding, where mask is false, and the other sentences"
            )


def _copy(module: _Module) -> _Module:
    if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
        raise InputError("lazy modules are not supported: give each layer its input size")
    return copy.deepcopy(module).float()


def _require_unchanged(buffers: list[Tensor], module: nn.Module) -> None:
    """Checkpoints and the best epoch keep parameters alone."""
    if not all(map(torch.equal, buffers, module.buffers())):
        raise InputError("forward must not change a buffer, as batch or spectral norm does")


@torch.enable_grad()
def _run(cell: Cell, h: Tensor, c: Tensor) -> State:
    """Forward and backward."""
    nodes, _, d = h.shape
    state = cell(h.clone().requires_grad_(), c.clone().requires_grad_())
    given = f"given h of shape {list(h.shape)}, forward"
    pair = isinstance(state, tuple | list) and len(state) == 2
    if not (pair and all(isinstance(x, Tensor) and x.shape == (nodes, d) for x in state)):
        raise InputError(f"{given} must return (h, c), each of shape [nodes, d]")
    if not all(x.isfinite().all() for x in state):
        raise InputError(f"{given} returns NaN or infinity")
    (state[0].sum() + state[1].sum()).backward()
    return state
