from dataclasses import replace

import numpy as np
import pytest
import torch

from cptree.data.sample import sample_task
from cptree.errors import DeviceFailed, Diverged
from cptree.kernels import portable
from cptree.models.catalogue import CELLS, Architecture
from cptree.models.network import Network
from cptree.models.recipes import paper_grid
from cptree.models.settings import PAPER_MODELS, Settings
from cptree.training import benchmark
from cptree.training.benchmark import counted_calls
from cptree.training.optimiser import CLIP, Optimiser
from cptree.training.packs.counting import count, grid_packs, grid_settings, summary
from cptree.training.packs.pack import Pack
from cptree.training.packs.packer import Packer
from cptree.training.packs.sharing import pack_key
from cptree.training.packs.sizing import Sizes, divide
from cptree.training.packs.stack import positions
from cptree.training.trainer import Trainer
from tests.cptree.tasks import KINDS, tiny_task

UNLIKE = [
    {"d": 5, "r": 4, "s": 7, "lr": 0.01},
    {"d": 9, "r": 2, "s": 3, "adadelta_lr": 0.5, "weight_decay": 0.01, "cp_init": "ones"},
    {"d": 6, "r": 3, "s": 8, "lr": 0.003},
]
CHILD_SUM = Architecture("child-sum")
OWN = """
import torch, cptree

class Normed(cptree.Cell):
    def __init__(self, d):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(d, d), torch.nn.LayerNorm(d)
        self.register_buffer("noise", torch.randn(d))
        self.fixed = torch.nn.Parameter(torch.randn(d), requires_grad=False)

    def forward(self, h, c):
        return self.norm(self.linear(h.amax(1)) + self.noise).tanh() * self.fixed, c.mean(1)

class Branching(Normed):
    def forward(self, h, c):
        return super().forward(h if h.sum() > -1e9 else -h, c)

class BranchingLate(Normed):
    def forward(self, h, c):
        return super().forward(h if h.shape[1] < 3 or h.sum() > -1e9 else -h, c)
"""


def trainers(model=CHILD_SUM, kind="sentence", changes=UNLIKE, kernels=None, **shared):
    task = tiny_task(kind, examples=20, unused_words=2)
    settings = [model.settings({"bs": 7, **own, **shared}) for own in changes]
    return [Trainer(task, model, x, 3, kernels=kernels) for x in settings]


def train(members, epochs, packer=None):
    packer = packer or Packer()
    while waiting := [member for member in members if len(member.history) < epochs]:
        for outcome in packer.advance(waiting).values():
            assert not isinstance(outcome, Exception), outcome
    return members


def assert_as_alone(packed, alone):
    for ours, theirs in zip(packed, alone, strict=True):
        while len(theirs.history) < len(ours.history):
            theirs.run_epoch()
        for a, b in zip(ours.history, theirs.history, strict=True):
            assert a.loss == pytest.approx(b.loss, rel=1e-5)
            assert a.validation == pytest.approx(b.validation, abs=0.01)
        torch.testing.assert_close(ours._state(), theirs._state(), atol=3e-5, rtol=1e-3)


@pytest.fixture
def sizes(monkeypatch):
    """The number of members of each pack that has trained."""
    found, hand_back = [], Pack.hand_back
    monkeypatch.setattr(
        Pack, "hand_back", lambda pack: found.append(len(pack.members)) or hand_back(pack)
    )
    return found


@pytest.mark.parametrize(("name", "kind"), list(zip(CELLS, KINDS * 2, strict=False)))
@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.filterwarnings("ignore:grad and param")
@pytest.mark.slow
def test_members_have_their_own_gradients_in_float64(name, kind, tuned, monkeypatch):
    flatten, seen = Network.flatten, []

    def in_float64(network, *members):
        network.double().vectors = network.vectors.double()
        flatten(network, *members)

    def step(optimiser, words):
        seen.append((optimiser.network.gradients.clone(), words and words.values.clone()))

    monkeypatch.setattr(Network, "flatten", in_float64)
    monkeypatch.setattr(Optimiser, "step", step)
    members = trainers(Architecture(name), kind, kernels=portable, tune_vectors=tuned, dropout=0.3)
    for trainer in (Pack(members), *members):
        trainer.train_on(np.arange(7), 0)
    (packed, packed_words), *alone = seen
    assert packed.dtype == torch.float64
    for k, (own, (gradients, words)) in enumerate(zip(positions(members), alone, strict=True)):
        torch.testing.assert_close(packed[k, own], gradients[0], atol=1e-14, rtol=1e-10)
        assert not packed[k].index_fill(0, own, 0).any(), "the padding has a gradient"
        if tuned:
            torch.testing.assert_close(packed_words[:, k], words, atol=1e-14, rtol=1e-10)


@pytest.mark.parametrize(("name", "kind"), list(zip(PAPER_MODELS, KINDS, strict=True)))
@pytest.mark.parametrize(
    "shared",
    [
        {"s": 0, "trees": "random"},
        {"tune_vectors": True, "dropout": 0.5, "pairs": "ordered", "swap_label": "yes"},
        {"tune_vectors": True, "optimizer": "adam", "averaging": 0.9, "vector_dropout": 0.2},
    ],
)
@pytest.mark.slow
def test_members_of_unlike_sizes_train_as_they_do_alone(name, kind, shared, sizes):
    packed, alone = (trainers(Architecture(name), kind, **shared) for _ in range(2))
    assert len({pack_key(member.model, member.settings) for member in packed}) == 1
    assert_as_alone(train(packed, 2), alone)
    assert sizes == [3, 3]


def test_each_member_has_its_own_masks():
    rates = [(0.5, 0), (0.5, 0.3), (0, 0.3), (0.2, 0.1)]
    changes = [{"d": 6, "s": 4, "dropout": a, "vector_dropout": b} for a, b in rates]
    packed, alone = (trainers(kind="pair-score", changes=changes) for _ in range(2))
    assert_as_alone(train(packed, 1), alone)


def test_each_member_is_clipped_by_its_own_norm():
    packed, alone = (trainers(s=0, tune_vectors=True) for _ in range(2))
    for members in (packed, alone):
        members[0].network.head.output.weight.data.mul_(300)
    (batch,) = alone[0].batches(np.arange(7), 0)
    alone[0].engine.backward(alone[0].readout(*alone[0].engine.forward(batch)))
    assert alone[0].network.gradients.norm() > CLIP
    alone[0].network.gradients.zero_()
    assert_as_alone(train(packed, 1), alone)


def test_a_member_that_diverges_leaves_the_others_alone():
    packed, alone = (trainers(tune_vectors=True, dropout=0.5) for _ in range(2))
    packed[1].network.weights[0, 0] = torch.nan
    outcomes = Packer().advance(packed)
    assert isinstance(outcomes[packed[1]], Diverged) and not packed[1].history
    assert len(packed[0].history) == 1
    assert_as_alone(packed[::2], alone[::2])


def test_a_member_resumes_alone_or_in_another_pack(sizes):
    first, second, alone = (trainers(tune_vectors=True, optimizer="adam") for _ in range(3))
    train(first[:2], 1)
    first[1].run_epoch()
    for old, new in zip(first[:2], second, strict=False):
        new.restore(old.checkpoint())
    assert_as_alone(train(second, 3), alone)
    assert sizes == [2, 2, 3], "those behind catch up, and then all train together"


def test_a_pack_that_runs_out_of_memory_is_halved(monkeypatch, sizes):
    validate = Pack._validate

    def short(pack, *arguments):
        if len(pack.members) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return validate(pack, *arguments)

    monkeypatch.setattr(Pack, "_validate", short)
    packed, alone = (trainers(changes=UNLIKE * 2) for _ in range(2))
    assert_as_alone(train(packed, 2), alone)
    assert sizes == [2] * 6


def test_a_fatal_cuda_error_ends_the_whole_pack(monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered\nAdvice")

    monkeypatch.setattr(Optimiser, "step", fail)
    for members in (trainers(), trainers()[:1]):
        with pytest.raises(DeviceFailed, match=r"illegal memory access was encountered$"):
            Packer().advance(members)


@pytest.mark.parametrize(("name", "packs"), [("Normed", [3]), ("BranchingLate", [])])
def test_a_users_cell_packs_where_vmap_can_run_it(name, packs, sizes):
    packed, alone = (trainers(Architecture(name, OWN, "own.py"), d=6) for _ in range(2))
    assert_as_alone(train(packed, 1), alone)
    assert sizes == packs


def test_what_may_share_a_pack():
    def key(model=CHILD_SUM, **changes):
        return pack_key(model, model.settings(changes))

    assert key() == key(d=7, s=3, adadelta_lr=2, dropout=0.1, patience=2, max_epochs=3)
    apart = [{}, {"bs": 5}, {"s": 0}, {"optimizer": "adam"}, {"trees": "left"}]
    assert len({key(**changes) for changes in apart} | {key(Architecture("treenet"))}) == 6
    normed = Architecture("Normed", OWN, "own.py")
    assert key(normed) == key(normed, s=3) != key(normed, d=7)
    assert key(engine="dgl") is key(leaf="lstm") is key(Architecture("bilstm")) is None
    assert key(Architecture("Branching", OWN, "own.py")) is None


def test_packs_are_cut_where_padding_costs_more_than_calls():
    task = tiny_task()
    small = [Settings(d=d) for d in (150, 300, 200)]
    assert divide(task, CHILD_SUM, small) == [[0, 2, 1]]
    assert divide(task, CHILD_SUM, [Settings(d=20_000), *small]) == [[1, 3, 2], [0]]


def test_packs_fit_their_memory():
    task, members = tiny_task(unused_words=10_000), [Settings(d=8, tune_vectors=True)] * 6
    sizes = Sizes(task, CHILD_SUM, 25)
    one = sizes.memory(members[0])
    assert one > 7 * task.vectors.nbytes + sizes.memory(replace(members[0], tune_vectors=False))
    assert list(map(len, divide(task, CHILD_SUM, members, 3.5 * one))) == [3, 3]
    assert list(map(len, divide(task, CHILD_SUM, members, one / 2))) == [1] * 6


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), [("binary-cp", "nodes"), ("tensor-train", "pair-class")])
def test_a_pack_makes_one_transfer_a_step_and_reads_nothing_back(name, kind):
    """The `meta` device holds no values, so a read on the host would raise."""
    task, shared = tiny_task(kind), {"tune_vectors": True, "dropout": 0.5, "averaging": 0.9}
    settings = [Settings(**own, **shared) for own in UNLIKE]
    members = [Trainer(task, Architecture(name), x, 0, "meta") for x in settings]
    assert counted_calls(Pack(members).train_on, 25, 25)["transfer"] == 1


@pytest.mark.slow
def test_padding_and_calls_are_counted_over_a_grid():
    task, model = tiny_task(examples=10), Architecture("treenet")
    grid = grid_settings(model, {"s": 0}, {"d": (4, 8), "r": (1, 2), "bs": (5, 10)})
    whole, widest, single = (count(task, model, x) for x in (grid, grid[2:], grid[:2]))
    assert (len(grid), whole.packs, whole.trial_steps) == (4, 2, 6)
    assert whole.calls < 1.2 * single.calls
    assert summary([single])["padding_share"] == 0
    wasted = 1 - (single.operations + widest.operations) / (2 * widest.operations)
    assert summary([whole])["padding_share"] == pytest.approx(wasted)


@pytest.mark.slow
def test_sicks_grid_costs_at_most_30_calls_for_each_trials_step(monkeypatch):
    monkeypatch.setattr(benchmark, "_COUNTED_STEPS", 1)
    task, calls, steps = sample_task(pairs=400), 0, 0
    for model in map(Architecture, PAPER_MODELS):
        grid = paper_grid("sick-e", model.name, None)
        for pack in grid_packs(task, model, grid_settings(model, grid.base, grid.axes)):
            # The calls do not depend on the sizes, and a CPU makes them faster than `meta`.
            tiny = [replace(x, d=x.d // 100, r=x.r // 30, s=x.s // 50) for x in pack]
            members = [Trainer(task, model, x, 0) for x in tiny]
            epoch = pack[0].updates_per_epoch(4500)
            calls += epoch * sum(counted_calls(Pack(members).train_on, 400, pack[0].bs).values())
            steps += epoch * len(pack)
    assert 15 < calls / steps <= 30
