"""Every kernel in plain torch, with no host read and no shape that depends on a tensor's values.

Arguments are [nodes, width] for one trial and [nodes, members, width] for a pack, and results are
written in place. `children` is [nodes, arity] and holds rows of the `all_…` arguments; row 0 is ⊥,
which also pads. A backward kernel overwrites the activations that it reads with the gradients of
their inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from cptree.cells.base import Affine

sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
tanh_backward = torch.ops.aten.tanh_backward.grad_input

Rate = float | Tensor
"""One number, or a column with one for each member."""


def array(values: Tensor) -> Tensor:
    """A view that these kernels can work on."""
    return values.detach()


def upload(values: np.ndarray, device: torch.device) -> Tensor:
    """Start a copy to the device, without waiting for it."""
    host = torch.from_numpy(values)
    return (host.pin_memory() if device.type == "cuda" else host).to(device, non_blocking=True)


def clear(values: Tensor) -> None:
    values.zero_()


class BatchedProduct:
    """An `Affine` and its gradients. A pack's maps, of all its members, are one batched product."""

    def __init__(self, affine: Affine, backward: bool = True) -> None:
        assert affine.weight.grad is not None and affine.bias.grad is not None
        self._weight, self._bias = affine.weight.detach(), affine.bias.detach()
        self.d_weight, self.d_bias = affine.weight.grad, affine.bias.grad.flatten(-2)
        # A batched product needs its matrices at even steps in memory, or else a copy of them.
        self._uneven = self._weight.dim() == 4 and affine.maps > 1
        self._read()

    def refresh(self) -> None:
        """Called whenever the weights have changed."""
        if self._uneven:
            self._read()

    def forward(self, x: Tensor, y: Tensor) -> None:
        torch.baddbmm(self.bias, self._by_map(x), self.weight, out=self._by_map(y))

    def backward(self, dy: Tensor, dx: Tensor, add: bool) -> None:
        self._by_map(dx).baddbmm_(self._by_map(dy), self.weight.mT, beta=int(add))

    def gradients(self, x: Tensor, dy: Tensor) -> None:
        factors = self._by_map(x).mT, self._by_map(dy)
        if self._uneven:
            self.d_weight.copy_(torch.bmm(*factors).view_as(self.d_weight))
        else:
            torch.bmm(*factors, out=self.d_weight.flatten(0, -3))
        torch.sum(dy, dim=0, out=self.d_bias)

    def _read(self) -> None:
        self.weight, self.bias = self._weight.flatten(0, -3), self._bias.flatten(0, -2).unsqueeze(1)

    def _by_map(self, rows: Tensor) -> Tensor:
        return rows.flatten(1).unflatten(1, (len(self.weight), -1)).transpose(0, 1)


Product = BatchedProduct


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


def compare(h: Tensor, features: Tensor) -> None:
    """[|a − b|, a ⊙ b], and a − b where there is room. a and b are each two rows of `h`."""
    a, b = h.unflatten(0, (-1, 2)).unbind(1)
    distance, product, *difference = features.split(h.shape[-1], dim=-1)
    if difference:
        torch.sub(a, b, out=difference[0])
    torch.sub(a, b, out=distance).abs_()
    torch.mul(a, b, out=product)


def compare_backward(h: Tensor, d_features: Tensor, dh: Tensor) -> None:
    own, d_own = h.unflatten(0, (-1, 2)), dh.unflatten(0, (-1, 2))
    other = own.flip(1)
    d_distance, d_product, *d_difference = d_features.unsqueeze(1).split(h.shape[-1], dim=-1)
    torch.addcmul(other * d_product, (own - other).sign_(), d_distance, out=d_own)
    if d_difference:
        d_own[:, :1].add_(d_difference[0])
        d_own[:, 1:].sub_(d_difference[0])


def activate(x: Tensor, name: str) -> None:
    """Apply "relu", "tanh" or "sigmoid"."""
    getattr(x, f"{name}_")()


def activate_backward(y: Tensor, dy: Tensor, name: str) -> None:
    if name == "relu":
        dy.mul_(y > 0)
    else:
        (tanh_backward if name == "tanh" else sigmoid_backward)(dy, y, grad_input=dy)


def multiply(a: Tensor, b: Tensor, out: Tensor) -> None:
    torch.mul(a, b, out=out)


def dropout(rate: float, seed: int) -> Callable[[Tensor], object]:
    """A function that fills a mask, from a generator of its own."""

    @cache
    def generator(device: torch.device) -> torch.Generator:
        return torch.Generator("cpu" if device.type == "meta" else device).manual_seed(seed)

    return lambda mask: mask.bernoulli_(1 - rate, generator=generator(mask.device)).div_(1 - rate)


def divergence(logits: Tensor, truths: Tensor, answers: Tensor, total: Tensor) -> None:
    """Add the mean KL(truth ‖ softmax(logits)) to `total`, and leave its gradient in `logits`."""
    logits = logits.view(len(logits), len(total), -1)
    truth, log_p = truths.index_select(0, answers).unsqueeze(1), logits.log_softmax(-1)
    terms = torch.xlogy(truth, truth).addcmul(truth, log_p, value=-1)
    total.add_(terms.sum((0, 2)), alpha=1 / len(truth))
    torch.sub(log_p.exp_(), truth, out=logits).div_(len(truth))


def clip_scale(gradients: list[Tensor], limit: float) -> Tensor:
    """Each member's factor that brings its gradients' joint norm down to `limit`.

    Here and in the optimisers' steps, the last two axes are [members, width].
    """
    members = len(gradients[0])
    each = (g.view(-1, members, g.shape[-1]) for g in gradients)
    norms = [torch.linalg.vector_norm(g, dim=(0, 2), dtype=torch.float64) for g in each]
    joint = torch.linalg.vector_norm(torch.stack(norms, dim=1), dim=1, keepdim=True)
    return (limit / (joint + 1e-6)).clamp_(max=1).to(gradients[0].dtype)


def adadelta(
    w: Tensor,
    g: Tensor,
    moments: Tensor,
    scale: Tensor,
    decay: Rate,
    rates: tuple[Rate, float, float],
) -> None:
    """One step, which also clears the gradient."""
    lr, rho, eps = rates
    squares, steps = moments
    _add(g.mul_(scale), w, decay)
    squares.mul_(rho).addcmul_(g, g, value=1 - rho)
    now, before = moments + eps
    g.mul_(before.div_(now).sqrt_())
    steps.mul_(rho).addcmul_(g, g, value=1 - rho)
    _add(w, g, -lr)
    g.zero_()


def adadelta_rows(
    table: Tensor,
    rows: Tensor,
    g: Tensor,
    moments: Tensor,
    seen: Tensor,
    step: int,
    scale: Tensor,
    rates: tuple[Rate, float, float],
) -> None:
    """`adadelta` on some distinct rows. A row's averages first decay for the steps it sat out."""
    rows = rows.flatten().long()
    missed = (step - 1) - seen.index_select(0, rows)
    w, own = table.index_select(0, rows), moments.index_select(1, rows)
    adadelta(w, g, own.mul_((rates[1] ** missed).unsqueeze(-1)), scale, 0.0, rates)
    table.index_copy_(0, rows, w)
    moments.index_copy_(1, rows, own)
    seen.index_fill_(0, rows, step)


def adam(
    w: Tensor,
    g: Tensor,
    moments: Tensor,
    scale: Tensor,
    decay: Rate,
    rates: tuple[Rate, float, float, float],
) -> None:
    """Like `adadelta`. The caller folds Adam's bias corrections into `lr` and `eps`."""
    lr, beta1, beta2, eps = rates
    mean, squares = moments
    _add(g.mul_(scale), w, decay)
    mean.lerp_(g, 1 - beta1)
    squares.mul_(beta2).addcmul_(g, g, value=1 - beta2)
    _add(w, torch.div(mean, torch.sqrt(squares, out=g).add_(eps), out=g), -lr)
    g.zero_()


def _add(total: Tensor, values: Tensor, rate: Rate) -> None:
    if isinstance(rate, Tensor):
        total.addcmul_(values, rate)
    elif rate:
        total.add_(values, alpha=rate)
