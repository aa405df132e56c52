import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cptree.cells.base import Affine
from cptree.kernels import compiled, portable

sizes = st.integers(1, 140)


@given(st.integers(0, 900), sizes, sizes, st.integers(1, 3), st.booleans())
def test_products_of_any_shape_match_torch_and_stay_inside_their_rows(
    rows, inputs, outputs, maps, add
):
    torch.manual_seed(0)
    affine = Affine(inputs, outputs, maps)
    x, dy = torch.randn(rows, maps * inputs, requires_grad=True), torch.randn(rows, maps * outputs)
    expected = torch.cat(
        [p @ w + b for p, w, b in zip(x.chunk(maps, 1), affine.weight, affine.bias, strict=True)], 1
    )
    expected.backward(dy)
    d_weight, d_bias = affine.weight.grad.clone(), affine.bias.grad.clone()
    affine.zero_grad(set_to_none=False)

    product = compiled.Product(affine)
    product.refresh()
    y, dx = torch.ones(rows + 2, maps * outputs), torch.ones(rows + 2, maps * inputs)
    product.forward(x.detach().numpy(), y.numpy()[1:-1])
    product.backward(dy.numpy(), dx.numpy()[1:-1], add)
    product.gradients(x.detach().numpy(), dy.numpy())

    found = y[1:-1], dx[1:-1], affine.weight.grad, affine.bias.grad
    torch.testing.assert_close(
        found, (expected, x.grad + add, d_weight, d_bias), atol=3e-4, rtol=1e-4
    )
    assert (y[[0, -1]] == 1).all() and (dx[[0, -1]] == 1).all()


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_activations_are_accurate_everywhere(name):
    sizes = np.concatenate([np.logspace(-20, 30, 500), np.linspace(0, 20, 5000), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)[None]
    expected = getattr(torch, name)(torch.from_numpy(x).double()).numpy()
    compiled.activate(x, name)
    np.testing.assert_allclose(x, expected, rtol=5e-7, atol=1e-34)


@pytest.mark.parametrize("kernels", [compiled, portable])
def test_dropout_drops_its_share_and_keeps_the_mean(kernels):
    torch.manual_seed(0)
    draw, (first, second) = kernels.dropout(0.3, 0), torch.empty(2, 301, 333)
    draw(kernels.array(first))
    draw(kernels.array(second))
    assert float((first == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(first.mean()) == pytest.approx(1, abs=0.01)
    assert not torch.equal(first, second)


@pytest.mark.parametrize("kernels", [compiled, portable])
def test_clipping_survives_squares_that_overflow(kernels):
    gradient = kernels.array(torch.full((1, 100), 1e25))
    assert float(kernels.clip_scale([gradient], 10.0)) == pytest.approx(1e-25, rel=1e-5, abs=0)


@pytest.mark.slow
def test_a_plain_processor_without_dgl_or_ray_gets_the_same_values(tmp_path):
    """The kernels are built for the narrowest vectors, beside torch, numpy and numba alone."""
    code = """
import sys
sys.modules.update(dict.fromkeys(["dgl", "ray", "mlflow", "nltk", "safetensors", "click", "rich"]))
import cptree, cptree.doctor, cptree.training.packs.counting, cptree.training.packs.packer
from cptree.kernels.lanes import LANES
cptree.check_cell(cptree.models.catalogue.CELLS["invariant-cp"], d=37, r=11)
print(LANES)
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | plain, text=True, capture_output=True
    )
    assert result.stdout == "8\n", result.stderr
