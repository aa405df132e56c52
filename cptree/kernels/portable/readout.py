"""The heads' features, activations, dropout and loss."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from cptree.kernels.portable.nodes import sigmoid_backward, tanh_backward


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
