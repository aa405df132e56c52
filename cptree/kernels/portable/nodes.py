"""What a cell does at a level of the trees: reading the children, and the gates."""

from __future__ import annotations

import torch
from torch import Tensor

sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
tanh_backward = torch.ops.aten.tanh_backward.grad_input


def _children(all_values: Tensor, children: Tensor) -> Tensor:
    return all_values.index_select(0, children.flatten()).unflatten(0, children.shape)


def _add_to_children(all_d: Tensor, children: Tensor, each: Tensor) -> None:
    all_d.index_add_(0, children.flatten(), each.flatten(0, 1))


def _by_child(side_by_side: Tensor, arity: int) -> Tensor:
    """A view in the shape that `_children` gives."""
    return side_by_side.unflatten(-1, (arity, -1)).movedim(-2, 1)


def gather(all_values: Tensor, children: Tensor, out: Tensor) -> None:
    """Lay each node's children side by side."""
    each = _by_child(out, children.shape[1])
    if each.is_contiguous():
        torch.index_select(all_values, 0, children.flatten(), out=each.flatten(0, 1))
    else:
        each.copy_(_children(all_values, children))


def gather_backward(all_d: Tensor, children: Tensor, d_out: Tensor) -> None:
    _add_to_children(all_d, children, _by_child(d_out, children.shape[1]))


def sum_children(all_values: Tensor, children: Tensor, out: Tensor) -> None:
    """Row 0 of `all_values` holds zeros."""
    torch.sum(_children(all_values, children), dim=1, out=out)


def sum_children_backward(all_d: Tensor, children: Tensor, d_out: Tensor) -> None:
    _add_to_children(all_d, children, d_out.unsqueeze(1).expand(*children.shape, *d_out.shape[1:]))


def multiply_children(all_values: Tensor, children: Tensor, out: Tensor) -> None:
    """Row 0 of `all_values` holds ones."""
    torch.prod(_children(all_values, children), dim=1, out=out)


def multiply_children_backward(
    all_values: Tensor, all_d: Tensor, children: Tensor, d_out: Tensor
) -> None:
    """A factor's gradient is the product of the others. Dividing would fail at a zero."""
    factors = _children(all_values, children)
    others = torch.cat([d_out.unsqueeze(1), factors[:, :-1]], dim=1).cumprod(1)
    others[:, :-1].mul_(factors[:, 1:].flip(1).cumprod(1).flip(1))
    _add_to_children(all_d, children, others)


def multiply_halves(halves: Tensor, out: Tensor) -> None:
    torch.mul(*halves.chunk(2, dim=-1), out=out)


def multiply_halves_backward(halves: Tensor, d_out: Tensor) -> None:
    pairs = _by_child(halves, 2)
    torch.mul(pairs.flip(1), d_out.unsqueeze(1), out=pairs)


def forget(f: Tensor, c: Tensor, kept: Tensor) -> None:
    """kept = σ(f) ⊙ c: what any parent will remember of these nodes."""
    torch.mul(f.sigmoid_(), c, out=kept)


def forget_backward(f: Tensor, c: Tensor, d_kept: Tensor, dc: Tensor) -> None:
    dc.addcmul_(d_kept, f)
    sigmoid_backward(d_kept * c, f, grad_input=f)


def _forget_gates(gates: Tensor, d: int) -> Tensor:
    return _by_child(gates[..., -2 * d :], 2)


def forget_pair(gates: Tensor, children: Tensor, all_c: Tensor, c: Tensor) -> None:
    """c = σ(f_l) ⊙ c_l + σ(f_r) ⊙ c_r, where f_l and f_r are the last of the gates."""
    f = _forget_gates(gates, c.shape[-1]).sigmoid_()
    torch.sum(_children(all_c, children).mul_(f), dim=1, out=c)


def forget_pair_backward(
    gates: Tensor, children: Tensor, all_c: Tensor, all_dc: Tensor, dc: Tensor
) -> None:
    f, each = _forget_gates(gates, dc.shape[-1]), dc.unsqueeze(1)
    _add_to_children(all_dc, children, f * each)
    sigmoid_backward(_children(all_c, children).mul_(each), f, grad_input=f)


def update(gates: Tensor, c: Tensor, squashed: Tensor, h: Tensor, writes: bool) -> None:
    """c += σ(i) ⊙ tanh(u) and h = σ(o) ⊙ tanh(c), for gates (i, o, u, …); or h alone for (o, …)."""
    d = c.shape[-1]
    if writes:
        i, o = gates[..., : 2 * d].sigmoid_().chunk(2, dim=-1)
        c.addcmul_(i, gates[..., 2 * d : 3 * d].tanh_())
    else:
        o = gates[..., :d].sigmoid_()
    torch.mul(o, torch.tanh(c, out=squashed), out=h)


def update_backward(gates: Tensor, squashed: Tensor, dh: Tensor, dc: Tensor, writes: bool) -> None:
    """Also completes `dc` with the gradient that arrives through h."""
    d = dc.shape[-1]
    o = gates[..., d : 2 * d] if writes else gates[..., :d]
    dc.addcmul_(o, torch.ops.aten.tanh_backward(dh, squashed))
    sigmoid_backward(dh * squashed, o, grad_input=o)
    if writes:
        i, u = gates[..., :d], gates[..., 2 * d : 3 * d]
        di, du = dc * u, dc * i
        sigmoid_backward(di, i, grad_input=i)
        tanh_backward(du, u, grad_input=u)
