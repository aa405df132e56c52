"""Clipping and optimiser steps. The last two axes of the weights are [members, width]."""

from __future__ import annotations

import torch
from torch import Tensor

Rate = float | Tensor
"""One number, or a column with one for each member."""


def clip_scale(gradients: list[Tensor], limit: float) -> Tensor:
    """Each member's factor that brings its gradients' joint norm down to `limit`."""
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
