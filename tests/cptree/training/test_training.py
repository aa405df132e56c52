import copy
import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from cptree import InputError
from cptree.engines import has_dgl
from cptree.engines.base import Draws
from cptree.engines.batches import training_batches
from cptree.errors import Diverged
from cptree.kernels import compiled, portable
from cptree.models.catalogue import CELLS, Architecture
from cptree.models.heads import TaskTarget
from cptree.models.settings import PAPER_MODELS, Settings
from cptree.testing import VOCABULARY, recursion
from cptree.training.optimiser import CLIP
from cptree.training.trainer import Trainer
from cptree.trees.forest import UNLABELLED
from cptree.trees.tree import ABSENT, Tree
from tests.cptree.tasks import KINDS, tiny_task

SMALL = Settings(d=10, r=4, s=7, bs=6, min_updates=0)
PATHS = [("fast", compiled), ("fast", portable), *([("dgl", compiled)] if has_dgl() else [])]


def tree_of(forest, subtree):
    if subtree == ABSENT:
        return Tree((), (ABSENT,))
    if forest.word[subtree] >= 0:
        return Tree((list(VOCABULARY)[forest.word[subtree]],), (0,))
    below = forest.children[forest.child_offsets[subtree] : forest.child_offsets[subtree + 1]]
    parts = [tree_of(forest, child) for child in below]
    return Tree(sum((p.words for p in parts), ()), (*sum((p.arity for p in parts), ()), len(parts)))


def plain_loss(network, vectors, task, examples):
    """The method's loss, by autograd over a plain recursion."""
    split = task.splits["train"]
    forest = split.forests[network.cell.shape]
    sentences = [2 * e + k for e in examples for k in (0, 1)] if task.pair else examples
    states = [
        recursion(network, vectors, tree_of(forest, forest.roots[s]), VOCABULARY) for s in sentences
    ]
    if len(forest.labels):
        labels = np.concatenate(
            [forest.labels[slice(*forest.node_offsets[s : s + 2])] for s in sentences]
        )
        logits = network.head(torch.cat([h for tree in states for h in tree]))
        return functional.cross_entropy(
            logits, torch.tensor(labels).long(), ignore_index=UNLABELLED
        )
    logits, y = network.head(torch.cat([tree[-1] for tree in states])), split.targets[examples]
    if task.labels:
        return functional.cross_entropy(logits, torch.tensor(y).long())
    truth = torch.zeros_like(logits)
    for row, score in enumerate(y):
        truth[row, int(score) - 1], truth[row, int(score)] = 1 - score % 1, score % 1
    return functional.kl_div(logits.log_softmax(1), truth, reduction="batchmean")


def train_plainly(trainer, order):
    """Torch's own clipping and optimisers, over the whole table of vectors."""
    settings, network = trainer.settings, copy.deepcopy(trainer.network)
    vectors = network.vectors.clone().requires_grad_(settings.tune_vectors)
    groups = [
        {"params": network.parameters(), "weight_decay": settings.weight_decay},
        {"params": [vectors]},
    ]
    optimiser = torch.optim.Adadelta(groups, settings.adadelta_lr, rho=0.9, eps=1e-6)
    if settings.optimizer == "adam":
        optimiser = torch.optim.Adam(
            [{k: g[k] for k in ("params", "weight_decay")} for g in groups], settings.lr
        )
    losses, norms = [], []
    for start in range(0, len(order), settings.bs):
        optimiser.zero_grad(set_to_none=False)
        examples = order[start : start + settings.bs]
        losses.append(plain_loss(network, vectors, trainer.task, examples))
        losses[-1].backward()
        norms.append(float(torch.nn.utils.clip_grad_norm_([*network.parameters(), vectors], CLIP)))
        optimiser.step()
    return network, vectors, float(torch.stack(losses).detach().mean()), norms


def assert_trains_plainly(trainer, examples=20):
    order = np.arange(examples)
    network, vectors, loss, norms = train_plainly(trainer, order)
    assert float(trainer.train_on(order, 0)) == pytest.approx(loss, rel=1e-4)
    torch.testing.assert_close(
        trainer.network.state_dict(), network.state_dict(), atol=2e-5, rtol=0
    )
    torch.testing.assert_close(trainer.network.vectors, vectors.detach(), atol=2e-5, rtol=0)
    return norms


@pytest.mark.parametrize(("engine", "kernels"), PATHS)
@pytest.mark.parametrize(("name", "kind"), list(zip(PAPER_MODELS, KINDS, strict=True)))
@pytest.mark.parametrize("s", [0, 7])
@pytest.mark.slow
def test_steps_equal_those_of_plain_torch(name, kind, s, engine, kernels):
    settings = replace(SMALL, s=s, engine=engine, tune_vectors=bool(s))
    assert_trains_plainly(
        Trainer(tiny_task(kind), Architecture(name), settings, 0, kernels=kernels)
    )


@pytest.mark.parametrize(("engine", "kernels"), PATHS)
@pytest.mark.parametrize("optimizer", ["adadelta", "adam"])
@pytest.mark.slow
def test_words_that_sit_out_steps_end_as_with_a_dense_optimiser(optimizer, engine, kernels):
    changes = {"optimizer": optimizer, "adadelta_lr": 2, "weight_decay": 0.01, "engine": engine}
    settings = replace(SMALL, bs=1, tune_vectors=True, **changes)
    task = tiny_task("nodes", unused_words=3)
    trainer = Trainer(task, Architecture("child-sum"), settings, 0, kernels=kernels)
    assert_trains_plainly(trainer, examples=25)
    moved = (trainer.network.vectors.numpy() != task.vectors).any(axis=1)
    assert moved.tolist() == [True] * 6 + [False] * 3


@pytest.mark.parametrize("kernels", [compiled, portable])
def test_clipping_counts_the_word_vectors(kernels):
    settings = replace(SMALL, s=0, tune_vectors=True)
    trainer = Trainer(tiny_task(), Architecture("child-sum"), settings, 0, kernels=kernels)
    trainer.network.head.output.weight.data.mul_(300)
    assert max(assert_trains_plainly(trainer, examples=12)) > CLIP


@pytest.mark.parametrize("kernels", [compiled, portable])
@pytest.mark.parametrize("kind", ["sentence", "pair-class", "pair-score"])
def test_dropout_acts_before_each_layer_of_the_head(kind, kernels):
    trainer = Trainer(tiny_task(kind), Architecture("child-sum"), SMALL, 0, kernels=kernels)
    head, readout = copy.deepcopy(trainer.network.head), trainer.readout
    states = torch.randn(8 * (1 + head.pair), SMALL.d, requires_grad=True)
    answers = torch.tensor([0, 1] * 4, dtype=torch.int32)
    readout.start_epoch(Draws(None, *[kernels.dropout(0.5, 0)] * 2))
    found = readout(states.detach(), kernels.array(answers))
    for layer, mask in ((head.hidden, readout.space.x_mask), (head.output, readout.space.y_mask)):
        layer.register_forward_pre_hook(lambda _, x, mask=mask: x[0] * torch.as_tensor(mask[:8]))
    head.zero_grad()
    truth = torch.as_tensor(readout.truths)[answers]
    functional.kl_div(head(states).log_softmax(1), truth, reduction="batchmean").backward()
    torch.testing.assert_close(found, states.grad)
    for ours, plain in zip(trainer.network.head.parameters(), head.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, plain.grad)


@pytest.mark.parametrize("kernels", [compiled, portable])
@pytest.mark.parametrize(("kind", "s"), [("pair-class", 7), ("pair-score", 0)])
@pytest.mark.slow
def test_only_an_ordered_head_tells_a_pair_from_its_reverse(kind, s, kernels):
    states = torch.randn(2, SMALL.d)
    for pairs in ("symmetric", "ordered"):
        settings = replace(SMALL, s=s, pairs=pairs)
        trainer = Trainer(tiny_task(kind), Architecture("child-sum"), settings, 0, kernels=kernels)
        assert_trains_plainly(trainer)
        head = trainer.network.head
        assert torch.allclose(head(states), head(states.flip(0))) == (pairs == "symmetric")


@pytest.mark.parametrize(("engine", "kernels"), PATHS)
def test_vector_dropout_gives_each_word_of_a_batch_one_mask(engine, kernels):
    task, settings = tiny_task(), replace(SMALL, engine=engine, tune_vectors=True)
    trainer = Trainer(task, Architecture("child-sum"), settings, 0, kernels=kernels)
    forest, masks = task.splits["train"].forests["nary"], []
    batch = next(training_batches(forest, np.zeros(6, np.int32), False, np.arange(6), 6))

    def draw(mask):
        kernels.dropout(0.5, 0)(mask)
        masks.append(torch.as_tensor(mask).clone())

    states, _ = trainer.engine.forward(batch, draw)
    words = trainer.engine.backward(torch.ones_like(states))
    rows = torch.as_tensor(words.rows).flatten().long()
    vectors = trainer.network.vectors.clone().requires_grad_()
    masked = vectors.index_copy(0, rows, vectors[rows] * masks[0])
    trees = [tree_of(forest, root) for root in forest.roots[:6]]
    plain = torch.cat([recursion(trainer.network, masked, t, VOCABULARY)[-1] for t in trees])
    plain.sum().backward()
    assert set(masks[0].flatten().tolist()) == {0, 2}
    torch.testing.assert_close(states, plain)
    torch.testing.assert_close(torch.as_tensor(words.values), vectors.grad[rows])


def test_vector_dropout_acts_in_training_alone():
    task, model = tiny_task(), Architecture("child-sum")
    plain, masked = (Trainer(task, model, replace(SMALL, vector_dropout=p), 0) for p in (0, 0.5))
    assert np.array_equal(plain.test().probabilities, masked.test().probabilities)
    assert plain.run_epoch().loss != masked.run_epoch().loss


def test_each_head_has_its_activation():
    heads = {
        k: Trainer(tiny_task(k), Architecture("child-sum"), SMALL, 0).network.head for k in KINDS
    }
    activations = [heads[kind].activation for kind in ("sentence", "pair-class", "pair-score")]
    assert activations == ["relu", "tanh", "sigmoid"]


@pytest.mark.parametrize("kernels", [compiled, portable])
@pytest.mark.parametrize("kind", ["pair-class", "pair-score"])
@pytest.mark.slow
def test_a_pair_head_can_have_a_relu(kind, kernels):
    settings = replace(SMALL, head_activation="relu")
    trainer = Trainer(tiny_task(kind), Architecture("child-sum"), settings, 0, kernels=kernels)
    assert trainer.network.head.activation == "relu"
    assert_trains_plainly(trainer)


@pytest.mark.parametrize("engine", {engine: None for engine, _ in PATHS})
@pytest.mark.slow
def test_only_contradictions_are_swapped_and_anew_in_each_epoch(engine, monkeypatch):
    task = replace(tiny_task("pair-class"), labels=("neutral", "Contradiction"))
    settings = replace(SMALL, pairs="ordered", swap_label="contradiction", engine=engine)
    trainer = Trainer(task, Architecture("child-sum"), settings, 0)
    forward, batches, swapped = trainer.engine.forward, [], []
    monkeypatch.setattr(
        trainer.engine, "forward", lambda batch, draw: batches.append(batch) or forward(batch, draw)
    )
    targets = task.splits["train"].targets
    for epoch in (1, 2):
        batches.clear()
        trainer.train(epoch)
        first, second = np.concatenate([batch.sentences for batch in batches]).reshape(-1, 2).T
        assert sorted(first // 2) == list(range(len(targets))) and (first ^ second == 1).all()
        swapped.append(set(first[first > second] // 2))
    contradictions = set(np.flatnonzero(targets))
    assert all(set() < some < contradictions for some in swapped) and swapped[0] != swapped[1]


def test_a_swapped_pair_trains_as_its_reverse_would():
    trees = [Tree(("a", "b"), (0, 0, 2)), Tree(("b",), (0,))]
    gradients = []
    for pair, swapped in ((trees, [True]), (trees[::-1], [False]), (trees, [False])):
        task = tiny_task("pair-class", trees=pair)
        trainer = Trainer(task, Architecture("child-sum"), replace(SMALL, pairs="ordered"), 0)
        forest, one = task.splits["train"].forests["nary"], np.zeros(1, np.int32)
        (batch,) = training_batches(forest, one, True, one, 1, np.array(swapped))
        trainer.engine.backward(trainer.readout(*trainer.engine.forward(batch)))
        gradients.append(trainer.network.gradients)
    torch.testing.assert_close(gradients[0], gradients[1])
    assert not torch.allclose(gradients[0], gradients[2])


def test_a_score_is_the_mean_of_its_target_in_any_range():
    target, scores = TaskTarget(True, (), (-2.0, 10.0)), np.array([10, -2, 0.7, 4, 0.7])
    truths, answers = target.truths(scores)
    np.testing.assert_allclose(target.predictions(truths[answers]), scores, atol=1e-6)
    assert target.score(np.ones(5), scores) == 0


def test_a_repeated_subtree_counts_at_each_occurrence():
    task = tiny_task("nodes", trees=[Tree(tuple("acac"), (0, 0, 2, 0, 0, 2, 2))])
    forest = task.splits["train"].forests["nary"]
    (batch,) = training_batches(forest, np.zeros(1, np.int32), False, np.arange(1), 1)
    assert len(forest.word) == 4
    assert batch.answers.tolist() == [1, 0, 1, 1, 0, 1, 1]


@pytest.mark.parametrize(("name", "kind"), list(zip(CELLS, KINDS * 2, strict=False)))
@pytest.mark.slow
def test_every_model_learns(name, kind):
    settings = replace(SMALL, d=16, s=16, optimizer="adam", lr=0.02, cp_init="ones", max_epochs=12)
    trainer = Trainer(tiny_task(kind, examples=200), Architecture(name), settings, 0)
    while not trainer.finished:
        trainer.run_epoch()
    assert trainer.test().score > 85


@pytest.mark.parametrize("optimizer", ["adadelta", "adam"])
def test_a_resumed_trial_equals_an_undisturbed_one(optimizer):
    settings = replace(SMALL, optimizer=optimizer, dropout=0.5, tune_vectors=True, averaging=0.9)
    task = tiny_task("nodes", unused_words=2)
    whole, first, second, other = (
        Trainer(task, Architecture("invariant-cp"), settings, s) for s in (1, 1, 1, 2)
    )
    for trainer in (first, whole, other, whole, first, whole):
        trainer.run_epoch()
    second.restore(first.checkpoint())
    second.run_epoch()
    assert [e.loss for e in second.history] == [e.loss for e in whole.history]
    assert second.export() == whole.export()
    assert torch.equal(second.network.weights, whole.network.weights)
    assert other.history[0].loss != whole.history[0].loss


def test_a_damaged_checkpoint_is_refused_and_changes_nothing():
    trainer = Trainer(tiny_task(), Architecture("child-sum"), SMALL, 0)
    trainer.run_epoch()
    good, newer = trainer.checkpoint(), io.BytesIO()
    np.savez(newer, **dict(np.load(io.BytesIO(good))) | {"format": 2})
    foreign = Trainer(tiny_task(), Architecture("treenet"), SMALL, 0).checkpoint()
    for bad in (b"", good[:-50], good[:300] + b"xx" + good[302:], newer.getvalue(), foreign):
        with pytest.raises(InputError, match="checkpoint"):
            trainer.restore(bad)
    assert len(trainer.history) == 1


@pytest.mark.parametrize("averaging", [0, 0.9])
def test_the_best_epochs_weights_meet_the_test_set(averaging):
    task = tiny_task("pair-score")
    task = replace(task, splits={**task.splits, "test": task.splits["validation"]})
    settings = replace(SMALL, optimizer="adam", lr=0.3, patience=2, averaging=averaging)
    trainer = Trainer(task, Architecture("child-sum"), settings, 0)
    while not trainer.finished:
        trainer.run_epoch()
    assert len(trainer.history) == 1 + np.argmax(trainer.scores) + 2
    assert trainer.test().score == max(trainer.scores) != trainer.scores[-1]


def test_averaging_weighs_the_steps_and_not_the_initial_weights():
    trainer = Trainer(tiny_task(), Architecture("child-sum"), replace(SMALL, averaging=0.5), 0)
    steps = []
    for _ in range(2):
        trainer.train_on(np.arange(6), 0)
        steps.append(trainer.network.weights.clone())
    torch.testing.assert_close(trainer.optimiser.state["average"], (steps[0] + 2 * steps[1]) / 3)


def test_divergence_and_a_lack_of_memory_have_their_own_errors():
    trainer = Trainer(tiny_task(), Architecture("child-sum"), SMALL, 0)
    trainer.network.weights[0, 0] = torch.nan
    with pytest.raises(Diverged, match="epoch 1"):
        trainer.run_epoch()
    with pytest.raises(MemoryError):
        Trainer(tiny_task(), Architecture("child-sum"), replace(SMALL, d=10**7), 0)


def test_training_leaves_the_task_and_torchs_generator_alone():
    task, state = tiny_task(), torch.get_rng_state()
    task.vectors.setflags(write=False)
    before = task.vectors.copy()
    for tuned in (False, True):
        Trainer(task, Architecture("child-sum"), replace(SMALL, tune_vectors=tuned), 0).run_epoch()
    assert (task.vectors == before).all() and torch.equal(state, torch.get_rng_state())
