"""The cells against their equations, written out again from the paper."""

import pytest
import torch

from cptree.models.catalogue import CELLS, Architecture
from cptree.models.settings import Settings
from cptree.testing import random_network

D, R = 4, 3


def cell(name):
    return random_network(CELLS[name], Settings(d=D, r=R), 0).cell.double()


def children(count):
    generator = torch.Generator().manual_seed(count)
    return torch.randn(2, count, D, generator=generator, dtype=torch.float64)


def run(module, h, c):
    return torch.cat(module(h[None], c[None]))


def factor(affine, index=0):
    """[weight; bias], which acts on homogeneous coordinates."""
    return torch.cat([affine.weight[index], affine.bias[index, None]])


def contract(tensor, h):
    """Eq. 6: the multi-affine map of a full tensor."""
    for child in h:
        tensor = torch.tensordot(torch.cat([child, child.new_ones(1)]), tensor, dims=1)
    return tensor


def state(gates, forget, c):
    i, o, u = gates
    memory = i.sigmoid() * u.tanh() + sum(
        f.sigmoid() * c_k for f, c_k in zip(forget, c, strict=True)
    )
    return torch.stack([o.sigmoid() * memory.tanh(), memory])


def each_forgets(module, h):
    return [contract(factor(module.forget), [h_k]) for h_k in h]


@pytest.mark.parametrize(("d", "r"), [(200, 50), (7, 3)])
def test_parameter_counts(d, r):
    expected = {
        "binary-sum": 10 * d * d + 5 * d,
        "binary-cp": 5 * (2 * (d + 1) * r + (r + 1) * d),
        "child-sum": 4 * d * d + 4 * d,
        "invariant-cp": 3 * ((d + 1) * r + (r + 1) * d) + d * d + d,
        "treenet": 6 * d * d + 3 * d,
        "treenet-no-sigmoid": 6 * d * d + 3 * d,
        "tensor-train": 3 * ((d + 1) * (r * r + r) + (r + 1) * d) + d * d + d,
        "binary-tucker": 5 * (2 * (d + 1) * r + r**3 + (r + 1) * d),
    }
    built = {name: Architecture(name).build(Settings(d=d, r=r)) for name in CELLS}
    assert {n: sum(p.numel() for p in m.parameters()) for n, m in built.items()} == expected
    assert {
        n: Architecture(n).composition_parameters(Settings(d=d, r=r), 9) for n in CELLS
    } == expected


def test_treenet_without_its_sigmoid_differs_in_that_alone():
    gated, linear, (h, c) = cell("treenet"), cell("treenet-no-sigmoid"), children(2)
    o, (expected, memory) = gated.gates(h.flatten())[:D], run(gated, h, c)
    torch.testing.assert_close(run(linear, h, c), torch.stack([expected * o / o.sigmoid(), memory]))


def test_binary_sum_is_equation_1():
    module, (h, c) = cell("binary-sum"), children(2)
    left, right = module.gates.weight[0].chunk(2)
    gates = (h[0] @ left + h[1] @ right + module.gates.bias[0]).chunk(5)
    torch.testing.assert_close(run(module, h, c), state(gates[:3], gates[3:], c))


def test_child_sum_is_equation_2_with_one_bias_a_node():
    module, (h, c) = cell("child-sum"), children(4)
    gates = (sum(h_k @ module.gates.weight[0] for h_k in h) + module.gates.bias[0]).chunk(3)
    torch.testing.assert_close(run(module, h, c), state(gates, each_forgets(module, h), c))


def test_treenet_is_equation_3_with_its_sigmoid():
    module, (h, c) = cell("treenet"), children(2)
    o, f_s, f_c = contract(factor(module.gates), [h.flatten()]).sigmoid().chunk(3)
    memory = f_s * c[0] + f_c * c[1]
    torch.testing.assert_close(run(module, h, c), torch.stack([o * memory.tanh(), memory]))


@pytest.mark.parametrize("name", ["binary-cp", "binary-tucker"])
def test_binary_factors_match_the_full_tensor(name):
    module, (h, c) = cell(name), children(2)
    diagonal = torch.einsum("ij,jk->ijk", *[torch.eye(R, dtype=torch.float64)] * 2)
    gates = []
    for t in range(5):
        left, right = (factor(module.factors, side).chunk(5, dim=1)[t] for side in (0, 1))
        core = module.core[t] if name == "binary-tucker" else diagonal
        tensor = torch.einsum("ai,bj,ijk,kd->abd", left, right, core, module.gates.weight[t])
        gates.append(contract(tensor, h) + module.gates.bias[t])
    torch.testing.assert_close(run(module, h, c), state(gates[:3], gates[3:], c))


@pytest.mark.parametrize("count", [2, 3, 4])
def test_invariant_cp_matches_the_full_tensor(count):
    module, (h, c) = cell("invariant-cp"), children(count)
    modes, gates = "abcd"[:count], []
    for t, shared in enumerate(factor(module.factors).chunk(3, dim=1)):
        formula = ",".join(f"{mode}r" for mode in modes) + f",rk->{modes}k"
        tensor = torch.einsum(formula, *[shared] * count, module.gates.weight[t])
        gates.append(contract(tensor, h) + module.gates.bias[t])
    torch.testing.assert_close(run(module, h, c), state(gates, each_forgets(module, h), c))


@pytest.mark.parametrize("count", [2, 3, 4])
def test_tensor_train_matches_the_full_tensor(count):
    module, (h, c) = cell("tensor-train"), children(count)
    gates = []
    for t in range(3):
        # In homogeneous coordinates, z A + β is one core of a train with rank r + 1.
        core = torch.zeros(R + 1, D + 1, R + 1, dtype=torch.float64)
        core[:R, :, :R] = factor(module.matrices).view(D + 1, 3, R, R)[:, t].transpose(0, 1)
        core[R, :, :R] = factor(module.vectors).view(D + 1, 3, R)[:, t]
        core[R, D, R] = 1
        tensor = core[R]
        for _ in range(count - 1):
            tensor = torch.tensordot(tensor, core, dims=1)
        gates.append(contract(tensor @ factor(module.gates, t), h))
    torch.testing.assert_close(run(module, h, c), state(gates, each_forgets(module, h), c))


@pytest.mark.parametrize("name", CELLS)
def test_only_the_invariant_cells_ignore_order(name):
    module = cell(name)
    h, c = children(4 if module.shape == "nary" else 2)
    same = torch.allclose(run(module, h, c), run(module, h.roll(1, 0), c.roll(1, 0)))
    assert same == (name in ("child-sum", "invariant-cp"))


def test_initial_ranges():
    d, r = 200, 50
    binary = Architecture("binary-cp").build(Settings(d=d, r=r))
    invariant = Architecture("invariant-cp").build(Settings(d=d, r=r))
    for values, fan in [
        (binary.factors.weight[..., : 3 * r], 3 * r * (d + 2)),
        (binary.factors.weight[..., 3 * r :], 2 * r * (d + 2)),
        (binary.factors.bias[..., : 3 * r], 9 * r),
        (binary.factors.bias[..., 3 * r :], 6 * r),
        (binary.gates.weight[3:], d * (r + 2)),
        (binary.gates.bias[:3], 4 * d),
        (invariant.factors.weight, d + 3 * r),
        (invariant.gates.weight, d * (r + 3)),
    ]:
        assert 0.85 < values.abs().max() / (6 / fan) ** 0.5 <= 1 + 1e-6
    ones = Architecture("invariant-cp").build(Settings(cp_init="ones"))
    assert (ones.factors.bias == 1).all() and (ones.gates.bias == 0).all()
