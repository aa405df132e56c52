import random

import pytest
import torch

import cptree
from cptree import engines
from cptree.engines.passes import HAND_WRITTEN
from cptree.models.catalogue import BUILT_IN, CELLS, Architecture
from cptree.models.settings import PAPER_MODELS, Settings
from cptree.testing import check_network, random_network, random_tree
from cptree.training.benchmark import operator_calls
from cptree.training.check import check_engines
from cptree.training.trainer import Trainer
from cptree.trees.tree import Tree
from tests.cptree.tasks import KINDS, tiny_task

needs_dgl = pytest.mark.skipif(not engines.has_dgl(), reason="DGL has no wheel for this Python")


@pytest.mark.parametrize("name", CELLS)
@pytest.mark.slow
def test_every_engine_matches_the_recursion(name):
    cptree.check_cell(CELLS[name])


@pytest.mark.parametrize("name", PAPER_MODELS)
@pytest.mark.slow
def test_wide_states_and_many_rows(name):
    network = random_network(CELLS[name], Settings(d=83, r=21), 0)
    generator = random.Random(0)
    check_network(network, [random_tree(generator, 30) for _ in range(12)])


@pytest.mark.parametrize("name", ["binary-cp", "invariant-cp"])
def test_a_zero_factor_keeps_its_gradient(name):
    network = random_network(CELLS[name], Settings(d=6, r=3), 0)
    with torch.no_grad():
        # Factor 0 is zero for every child, and factor 1 for the word "a" alone.
        network.cell.factors.weight[..., 0] = 0
        network.cell.factors.bias[..., :2] = 0
        network.vectors[0] = 0
        network.leaf.gates.bias.zero_()
    check_network(network, [Tree(tuple("abc"), (0, 0, 0, 3)), Tree(tuple("aab"), (0, 0, 0, 3))])
    assert network.cell.factors.bias.grad[0, 1] != 0


@pytest.mark.parametrize("name", CELLS)
def test_a_batch_of_single_words(name):
    task = tiny_task(trees=[Tree(("a",), (0,)), Tree(("b",), (0,))])
    trainer = Trainer(task, Architecture(name), Settings(d=6, r=3), 0)
    assert trainer.run_epoch().loss > trainer.run_epoch().loss


@pytest.mark.parametrize("name", CELLS)
@pytest.mark.parametrize("cp_init", ["paper", "ones"])
@pytest.mark.slow
def test_very_deep_and_very_wide_trees_train(name, cp_init):
    deep = Tree(tuple("ab" * 1001), (0, 0, 0, 3, *(0, 2) * 1999))
    wide = Tree(tuple("bcd" * 100), (*(0,) * 300, 300))
    settings = Settings(d=8, r=3, s=4, cp_init=cp_init, tune_vectors=True)
    if cp_init == "ones" and "cp_init" not in Architecture(name).options:
        settings = Settings(d=8, r=3, s=4, optimizer="adam")
    trainer = Trainer(tiny_task(trees=[deep, wide]), Architecture(name), settings, 0)
    before = trainer.network.weights.clone()
    trainer.train(1)
    assert trainer.network.weights.isfinite().all() and trainer.network.vectors.isfinite().all()
    assert not torch.equal(before, trainer.network.weights)


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_the_check_before_a_search_passes(name):
    assert check_engines(tiny_task("pair-class"), Architecture(name), Settings(d=20, r=5)) < 1e-4


def test_the_check_before_a_search_is_not_misled_by_dropout():
    settings = Settings(d=20, dropout=0.5, vector_dropout=0.8)
    assert check_engines(tiny_task("pair-class"), Architecture("treenet"), settings) < 1e-5


def test_the_check_before_a_search_finds_a_wrong_gradient(monkeypatch):
    monkeypatch.setattr(HAND_WRITTEN[CELLS["child-sum"]], "pool_backward", lambda *_: None)
    with pytest.raises(RuntimeError, match=r"child-sum on cpu: .* autograd differ .* gradient"):
        check_engines(tiny_task(), Architecture("child-sum"), Settings(d=8))


def test_the_check_before_a_search_finds_a_forward_that_the_pass_ignores(monkeypatch):
    forward = CELLS["child-sum"].forward
    monkeypatch.setattr(CELLS["child-sum"], "forward", lambda cell, h, c: forward(cell, 2 * h, c))
    with pytest.raises(RuntimeError, match=r"autograd differ .* in states"):
        check_engines(tiny_task(), Architecture("child-sum"), Settings(d=8))


def test_the_check_before_a_search_passes_a_config_that_diverges():
    settings = Settings(d=8, optimizer="adam", lr=1e38, weight_decay=1e38)
    assert check_engines(tiny_task(), Architecture("treenet"), settings) < 1e-4


@needs_dgl
def test_a_dgl_without_cuda_says_that_it_uses_the_cpu(capsys):
    if torch.cuda.is_available():
        pytest.skip("this DGL may have CUDA")
    assert engines.engine_device("dgl", torch.device("cuda", 0)).type == "cpu"
    assert "without CUDA" in capsys.readouterr().err


def _broken_import(name):
    raise OSError("libgraphbolt.so:\nno such file")


@pytest.mark.parametrize(
    ("found", "cause"), [(None, "is not installed"), (True, "fails to import .*so: no such file")]
)
def test_without_dgl_only_its_engine_is_missing(monkeypatch, found, cause):
    monkeypatch.setattr(engines, "find_spec", lambda name: found)
    monkeypatch.setattr(engines, "import_module", _broken_import)
    monkeypatch.setattr(engines, "_dgl_problem", engines._dgl_problem.__wrapped__)
    assert check_engines(tiny_task(), Architecture("child-sum"), Settings(d=8)) < 1e-4
    with pytest.raises(cptree.InputError, match=f"needs DGL, which {cause}"):
        Trainer(tiny_task(), Architecture("child-sum"), Settings(engine="dgl"), 0)


@pytest.mark.parametrize(("name", "kind"), list(zip(CELLS, KINDS * 2, strict=False)))
@pytest.mark.parametrize("optimizer", ["adadelta", "adam"])
@pytest.mark.slow
def test_the_gpu_path_makes_one_transfer_a_step_and_reads_nothing_back(name, kind, optimizer):
    extras = {"dropout": 0.5, "vector_dropout": 0.5, "averaging": 0.9, "pairs": "ordered"}
    settings = Settings(d=8, r=3, tune_vectors=True, optimizer=optimizer, **extras)
    calls = operator_calls(tiny_task(kind, examples=50), Architecture(name), settings)
    assert calls["transfer"] == 1
    assert "_local_scalar_dense" not in calls


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("name", "leaf"), [*((name, "word") for name in BUILT_IN), ("binary-sum", "lstm")]
)
def test_a_gpu_trains_as_the_cpu_does(name, leaf):
    settings = Settings(d=20, r=5, tune_vectors=True, leaf=leaf)
    cpu, gpu = (
        Trainer(tiny_task("nodes"), Architecture(name), settings, 0, x) for x in ("cpu", "cuda")
    )
    assert gpu.run_epoch().loss == pytest.approx(cpu.run_epoch().loss, rel=1e-4)
    torch.testing.assert_close(gpu.network.weights.cpu(), cpu.network.weights, atol=1e-4, rtol=0)
