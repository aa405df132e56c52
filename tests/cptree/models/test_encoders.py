import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from cptree.engines import make_engine
from cptree.engines.base import Batch
from cptree.kernels import compiled, portable
from cptree.models.catalogue import BUILT_IN, CELLS, Architecture
from cptree.models.encoders import BiLSTM
from cptree.models.settings import Settings
from cptree.testing import VOCABULARY, check_network, random_network, random_tree
from cptree.training.check import check_engines, probe, require_close, values_and_gradients
from cptree.training.trainer import Trainer
from cptree.trees.forest import Forest
from tests.cptree.tasks import tiny_task

TREES = [random_tree(random.Random(k), words) for k, words in enumerate((3, 1, 14, 2, 2, 9, 5))]
SEQUENTIAL = [("bag-of-words", "word"), ("bilstm", "word"), ("child-sum", "lstm")]


def test_the_bilstm_equals_torch_s_on_packed_sequences():
    ours, theirs = BiLSTM(5, 6), nn.LSTM(5, 3, batch_first=True, bidirectional=True)
    backwards = {f"{name}_reverse": x for name, x in ours.leftward.state_dict().items()}
    theirs.load_state_dict(ours.rightward.state_dict() | backwards)
    lengths = torch.tensor([4, 1, 2])
    mask = torch.arange(4) < lengths[:, None]
    x = torch.randn(3, 4, 5) * mask[..., None]
    packed, _ = theirs(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
    expected, _ = pad_packed_sequence(packed, True, padding_value=-9)
    torch.testing.assert_close(ours.states(x, mask)[mask], expected[mask])
    torch.testing.assert_close(ours(x, mask), expected.amax(dim=1))


@pytest.mark.parametrize("kernels", [compiled, portable])
@pytest.mark.parametrize("name", ["bag-of-words", "bilstm"])
def test_each_node_s_state_is_that_of_its_words_alone(name, kernels):
    network = random_network(BUILT_IN[name], Settings(d=7, tune_vectors=True), 0)
    trees = [tree.shaped("binary") for tree in TREES]
    forest, chosen = Forest.build(trees, VOCABULARY), np.array([5, 1, 2, 0], np.int32)
    batch = Batch(forest, chosen, forest.positions(chosen))
    found = values_and_gradients(network, make_engine("fast", network, kernels), batch)

    network.gradients.zero_()
    vectors = network.vectors.clone().requires_grad_()
    phrases = [trees[k].words[slice(*span)] for k in chosen for _, span in trees[k].nodes()]
    inputs = [vectors[[VOCABULARY[word] for word in phrase]][None] for phrase in phrases]
    states = torch.cat([network.encoder(x, torch.ones(x.shape[:2]).bool()) for x in inputs])
    states.backward(probe(states))
    weights = network.encoder.named_parameters("the gradient of encoder")
    expected = {"states": states.detach(), "the gradient of the vectors": vectors.grad}
    assert require_close(found, expected | {k: p.grad for k, p in weights}, name) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["invariant-cp", "binary-sum", "treenet"])
@pytest.mark.parametrize("tuned", [False, True])
def test_every_engine_puts_a_bilstm_under_the_leaves_as_a_recursion_does(name, tuned):
    settings = Settings(d=7, r=3, leaf="lstm", tune_vectors=tuned)
    check_network(random_network(CELLS[name], settings, 0), TREES)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nodes", "pair-score"])
@pytest.mark.parametrize(("name", "leaf"), SEQUENTIAL)
def test_it_learns_and_resumes_exactly(name, leaf, kind):
    task, model = tiny_task(kind, examples=200), Architecture(name)
    values = {"d": 12, "s": 12, "bs": 20, "optimizer": "adam", "lr": 0.03, "leaf": leaf}
    settings = model.settings(values | {"tune_vectors": True, "vector_dropout": 0.02})
    trainer, resumed = (Trainer(task, model, settings, 0) for _ in range(2))
    assert check_engines(task, model, settings) < 1e-4
    assert trainer.parameters["composition"] == model.composition_parameters(settings, 9)
    for _ in range(7):
        trainer.run_epoch()
    resumed.restore(trainer.checkpoint())
    assert resumed.run_epoch().loss == trainer.run_epoch().loss
    assert max(trainer.scores) > 75


@pytest.mark.slow
@pytest.mark.parametrize(("name", "leaf"), SEQUENTIAL)
def test_the_gpu_path_reads_nothing_back(name, leaf):
    """The `meta` device holds no values, so reading one would raise."""
    settings = Settings(d=4, leaf=leaf, tune_vectors=True, vector_dropout=0.5)
    trainer = Trainer(tiny_task(), Architecture(name), settings, 0, "meta")
    assert trainer.train_on(np.arange(3), 0).is_meta
