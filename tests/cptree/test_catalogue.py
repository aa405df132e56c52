import pickle
from pathlib import Path

import pytest
import torch

import cptree
from cptree.catalogue import find_model
from cptree.settings import Settings
from cptree.training import Trainer
from tests.cptree.tasks import tiny_task

EXAMPLE = Path(__file__).parents[2] / "examples" / "my_cells.py"
SOURCE = """
import torch, cptree
GAIN = 2
def squash(x):
    return torch.tanh(GAIN * x)
class A(cptree.Cell):
    def __init__(self, d, r):
        super().__init__()
        self.map = torch.nn.Sequential(torch.nn.Linear(d, r), torch.nn.Linear(r, d))
    def forward(self, h, c):
        return squash(self.map(h.mean(1))), torch.zeros_like(c[:, 0])
class B(cptree.Cell):
    shape = "binary"
    def __init__(self, d):
        super().__init__()
    def forward(self, h, c):
        return h[:, 0] * h[:, 1], c.sum(1)
"""


@pytest.fixture
def model_from(tmp_path):
    def find(source, name="A"):
        (tmp_path / "cells.py").write_text(source)
        return find_model(f"{tmp_path / 'cells.py'}:{name}")

    return find


def test_the_example_cell_passes_the_shared_tests():
    cptree.check_cell(find_model(f"{EXAMPLE}:ChildMax").cell_type)


@pytest.mark.parametrize(("name", "options"), [("A", ("r",)), ("B", ())])
def test_a_cell_without_memory_or_without_parameters_trains(model_from, name, options):
    model = pickle.loads(pickle.dumps(model_from(SOURCE, name)))  # As Ray sends it to a worker.
    assert model.options == options
    cptree.check_cell(model.cell_type)
    trainer = Trainer(tiny_task(), model, Settings(d=8, r=3), 0)
    before = trainer.network.leaf.gates.weight.clone()
    assert trainer.run_epoch().loss > 0
    assert (trainer.network.leaf.gates.weight != before).any()


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("h.mean(1)", "h.sum(1)", "A"),
        ("GAIN = 2", "GAIN = 3", "A"),
        ("torch.tanh", "torch.sin", "A"),
        ("c.sum(1)", "c.mean(1)", "B"),
        ("class B", "# A comment.\n\nimport math\nclass C: pass\nclass B", ""),
        ("GAIN = 2", "GAIN = 2\nif GAIN: GAIN += 1", "AB"),
    ],
)
def test_an_edit_renames_the_cells_that_it_can_affect(model_from, old, new, changed):
    edited = SOURCE.replace(old, new)
    renamed = [
        n for n in "AB" if model_from(SOURCE, n).fingerprint != model_from(edited, n).fingerprint
    ]
    assert "".join(renamed) == changed


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class A", "class Z", "no such class; it has Z"),
        ("A(cptree.Cell)", "A(torch.nn.Module)", "subclass of cptree.Cell"),
        (
            "def forward(self, h, c):\n        return squash",
            "def f(h):\n        return squash",
            "forward",
        ),
        ("GAIN = 2", "GAIN = = 2", "line 3"),
        ("GAIN * x", "GAINS * x", "line 5: NameError"),
        ("h.mean(1)", "h", r"\[nodes, d\]"),
        ("h.mean(1)", "h.mean(1) - h.mean((0, 1))", "its children alone"),
        ("GAIN * x", "torch.dropout(x, 0.5, True)", "no dropout"),
        ("h.mean(1)", "h.relu_().mean(1)", "line 11: RuntimeError: .* in-place"),
        ("h.mean(1)", "h.mean(1).squeeze()", r"shape \[1, 2, 240\]"),
        ("torch.nn.Linear(d, r)", "torch.nn.LazyLinear(r)", "lazy"),
        ("torch.nn.Linear(r, d)", "torch.nn.utils.spectral_norm(torch.nn.Linear(r, d))", "buffer"),
        ("class A(cptree.Cell):", "class A(cptree.Cell):\n    shape = 'ternary'", "ternary"),
    ],
)
def test_a_mistake_in_a_cell_gets_one_line(model_from, old, new, cause):
    with pytest.raises(cptree.InputError, match=cause) as raised:
        model_from(SOURCE.replace(old, new))
    assert "\n" not in str(raised.value)


def test_unknown_models_and_missing_files():
    with pytest.raises(cptree.InputError, match="unknown model 'lstm'; choose from binary-sum"):
        find_model("lstm")
    with pytest.raises(cptree.InputError, match=r"cannot read absent\.py"):
        find_model("absent.py:A")


def test_the_shared_tests_find_an_unused_parameter(model_from):
    source = SOURCE.replace("self.map =", "self.spare = torch.nn.Linear(1, 1)\n        self.map =")
    with pytest.raises(AssertionError, match=r"cell\.spare\.weight is never used"):
        cptree.check_cell(model_from(source).cell_type)


def test_the_shared_tests_find_a_tensor_that_would_stay_on_the_cpu(model_from):
    source = SOURCE.replace("GAIN * x", "x * torch.ones(x.shape)")
    with pytest.raises(AssertionError, match="on the CPU"):
        cptree.check_cell(model_from(source).cell_type)


def test_attention_passes_though_its_bias_has_no_gradient():
    class Attention(cptree.Cell):
        def __init__(self, d):
            super().__init__()
            self.score = torch.nn.Linear(d, 1)
            self.gain = torch.nn.Parameter(torch.tensor(0.5, dtype=torch.float64))

        def forward(self, h, c):
            weights = self.score(h).softmax(1)
            return self.gain * (weights * h).sum(1), (weights * c).sum(1)

    cptree.check_cell(Attention)
