import inspect
import pickle
from pathlib import Path

import pytest
import torch

import cptree
from cptree.models import catalogue
from cptree.models.catalogue import BUILT_IN, Architecture, find_model
from cptree.models.settings import Settings
from cptree.training.trainer import Trainer
from tests.cptree.tasks import tiny_task

EXAMPLE = Path(__file__).parents[3] / "examples" / "my_cells.py"
FINGERPRINTS = {
    "binary-sum": "2083ec7d0125198e",
    "binary-cp": "56832741713ec9f4",
    "child-sum": "cd11eededec0238d",
    "invariant-cp": "27c031abea8414b8",
    "treenet": "ce44bf90998ebcb9",
    "tensor-train": "4304497c04d1134e",
    "binary-tucker": "d0f2c96b2a65c0e7",
    "treenet-no-sigmoid": "eb99acfe90093dff",
    "bag-of-words": "8b032ee82d3ecc2b",
    "bilstm": "261ef3050a7853f3",
}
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
ARGUMENTS = """
from __future__ import annotations
from typing import Literal, Optional
import torch, cptree
class A(cptree.Cell):
    def __init__(self, d, layers=1, gain: float = 1, gated=True, name="Tanh", f=torch.tanh,
                 pool: Literal["sum", "max"] = "sum", k: Optional[int] = None, x: Absent = 0.5):
        super().__init__()
        assert layers < 9, "too deep"
        self.given = dict(layers=layers, gain=gain, gated=gated, name=name, pool=pool, k=k, x=x)
        self.maps = torch.nn.Sequential(*(torch.nn.Linear(d, d) for _ in range(layers)))
    def forward(self, h, c):
        return self.maps(h.sum(1)).tanh(), c.sum(1)
"""
ENCODER = """
import torch, cptree
class A(cptree.Encoder):
    def __init__(self, dimension, d):
        super().__init__()
        self.map = torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Linear(dimension, d))
    def forward(self, x, mask):
        return self.map(x.sum(1))
"""


@pytest.fixture
def model_from(tmp_path):
    def find(source, name="A"):
        (tmp_path / "cells.py").write_text(source)
        return find_model(f"{tmp_path / 'cells.py'}:{name}")

    return find


@pytest.mark.slow
def test_the_example_cells_pass_the_shared_tests():
    cptree.check_cell(find_model(f"{EXAMPLE}:ChildMax").definition)
    cptree.check_cell(find_model(f"{EXAMPLE}:AttentiveSum").definition, forget=False)


def test_released_models_keep_their_fingerprints():
    """Stored trials are named by these, so an edit that changes one trains them all again."""
    assert {name: Architecture(name).fingerprint for name in BUILT_IN} == FINGERPRINTS
    assert find_model(f"{EXAMPLE}:ChildMax").fingerprint == "4f554704d0eb19f5"


@pytest.mark.parametrize(
    ("old", "new", "renamed"),
    [
        ("h.sum(dim=1)", "h.mean(dim=1)", ["child-sum"]),
        ("weight, 4 * d", "weight, 5 * d", ["child-sum"]),
        ("(f.reshape(c.shape).sigmoid() * c)", "c", ["child-sum", "treenet"]),
        ("lstm(i, o, u, 0.0)", "lstm(i, o, u, 1.0)", ["child-sum", "treenet"]),
        ("Eq. 2:", "Equation 2:", []),
        (": Tensor", ": object", []),
    ],
)
def test_an_edit_to_a_built_in_cell_renames_its_trials(monkeypatch, old, new, renamed):
    source = inspect.getsource
    monkeypatch.setattr(inspect, "getsource", lambda module: source(module).replace(old, new))
    monkeypatch.setattr(catalogue, "of_built_in", catalogue.of_built_in.__wrapped__)
    names = ("child-sum", "treenet", "bilstm")
    assert [n for n in names if Architecture(n).fingerprint != FINGERPRINTS[n]] == renamed


def test_a_cell_s_arguments_are_axes_with_their_own_types(model_from):
    model = model_from(ARGUMENTS)
    assert model.keys[-7:] == ("layers", "gain", "gated", "name", "pool", "k", "x")
    given = {"layers": "2", "gain": "0.5", "gated": "False", "name": "ReLU", "k": "3", "x": 2}
    settings = model.settings(given | {"d": 4, "pool": "sum"})
    typed = {"layers": 2, "gain": 0.5, "gated": False, "name": "ReLU", "k": 3, "x": 2.0}
    assert repr(model.identity(settings)) == repr({"d": 4} | typed)
    assert model.build(settings).given == typed | {"pool": "sum"}
    assert model.settings(settings.as_dict()) == settings
    defaults = model.settings({"k": "None", "gain": 1})
    assert model.identity(defaults) == {} and model.build(defaults).given["k"] is None
    assert model.composition_parameters(model.settings({"d": 10**6, "layers": 2}), 9) > 2 * 10**12
    with pytest.raises(cptree.InputError, match=r"A\(d=150, layers=9, .* line 9: .* too deep"):
        model.composition_parameters(model.settings({"layers": 9}), 9)


@pytest.mark.parametrize(
    ("key", "given", "cause"),
    [
        ("layer", 2, "unknown setting 'layer'; did you mean 'layers'"),
        ("layers", 1.5, "layers must be a whole number, not 1.5"),
        ("layers", True, "a whole number"),
        ("gain", "nan", "a number"),
        ("gated", 2, "true or false"),
        ("pool", "mean", "sum or max"),
        ("k", "few", "none or a whole number"),
    ],
)
def test_a_wrong_argument_is_refused(model_from, key, given, cause):
    with pytest.raises(cptree.InputError, match=cause):
        model_from(ARGUMENTS).value(key, given)


def test_an_argument_named_like_a_setting_keeps_its_default_and_says_so(model_from, capsys):
    model = model_from(ARGUMENTS.replace("layers", "s"))
    assert "argument 's' always keeps its default" in capsys.readouterr().err
    assert len(model.build(model.settings({"s": 3, "d": 2})).maps) == 1


def test_an_encoder_may_use_dropout_and_reads_no_trees(model_from):
    model = model_from(ENCODER)
    settings = model.settings({"d": 8, "trees": "left", "leaf": "lstm", "engine": "dgl", "r": 3})
    assert model.identity(settings) == {"d": 8}
    first, second = (Trainer(tiny_task(), model, settings, 0) for _ in range(2))
    assert first.run_epoch().loss == second.run_epoch().loss
    assert (first.test().probabilities == first.test().probabilities).all()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x.sum(1)", "x.mean(1)", "leave out the padding"),
        ("x.sum(1)", "x", r"\[sentences, d\]"),
        ("Dropout(0.3)", "BatchNorm1d(dimension)", "buffer"),
        ("dimension, d):", "dimension, d, heads):", "give its argument 'heads' a default"),
        ("import torch,", "import sys; sys.exit(3); import torch,", "line 2: SystemExit: 3"),
    ],
)
def test_a_mistake_in_an_encoder_gets_one_line(model_from, old, new, cause):
    with pytest.raises(cptree.InputError, match=cause):
        model_from(ENCODER.replace(old, new))


@pytest.mark.parametrize(("name", "options"), [("A", ("r",)), ("B", ())])
@pytest.mark.slow
def test_a_cell_without_memory_or_without_parameters_trains(model_from, name, options):
    model = pickle.loads(pickle.dumps(model_from(SOURCE, name)))  # As Ray sends it to a worker.
    assert model.options == options
    cptree.check_cell(model.definition)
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
        cptree.check_cell(model_from(source).definition)


def test_the_shared_tests_find_a_tensor_that_would_stay_on_the_cpu(model_from):
    source = SOURCE.replace("GAIN * x", "x * torch.ones(x.shape)")
    with pytest.raises(AssertionError, match="on the CPU"):
        cptree.check_cell(model_from(source).definition)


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
