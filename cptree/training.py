"""One trial: a model trained on a task, an epoch at a time."""

from __future__ import annotations

import io
import math
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from typing import final

import numpy as np
import torch
from torch import Tensor

from cptree.batches import root_probabilities, training_batches
from cptree.catalogue import Model
from cptree.engines import engine_device, make_engine
from cptree.engines.readout import Readout
from cptree.errors import Diverged, InputError
from cptree.heads import Target
from cptree.kernels import Kernels, kernels_for
from cptree.network import Network
from cptree.optimiser import Optimiser
from cptree.saved import SavedModel
from cptree.settings import Settings, best_epoch
from cptree.task import Task

CHECKPOINT_FORMAT = 1
_NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "ALLOC_FAILED")

Score = Callable[[np.ndarray, np.ndarray], float]
"""(predictions, targets) -> a score, of which higher is better."""


@dataclass(frozen=True)
class Epoch:
    loss: float
    validation: float
    seconds: float  # of training alone
    validation_seconds: float


@dataclass(frozen=True)
class Evaluation:
    score: float
    probabilities: np.ndarray  # [examples, outputs]
    predictions: np.ndarray  # [examples] a class's index, or a score


def use_one_thread() -> None:
    """Trials run side by side, one on each core."""
    torch.set_num_threads(1)


@final
class Trainer:
    """All randomness follows from the seed and the epoch's number, so resuming is exact."""

    def __init__(
        self,
        task: Task,
        model: Model,
        settings: Settings,
        seed: int,
        device: str | torch.device = "cpu",
        kernels: Kernels = None,
        score: Score | None = None,
    ) -> None:
        self.task, self.model, self.settings, self.seed = task, model, settings, seed
        self.history: list[Epoch] = []
        self.device = engine_device(settings.engine, torch.device(device))
        if self.device.type == "cuda":  # Or a user's cell would lose digits in cuDNN's layers.
            torch.backends.cudnn.allow_tf32 = False
        self.kernels = kernels or kernels_for(self.device)
        target = Target(task.pair, task.labels, task.score_range)
        self.score = score or target.score
        with _memory_errors(), self._randomness(0):
            self.network = Network(
                model.build(settings), target, task.vectors, settings, self.device
            )
            self.engine = make_engine(settings.engine, self.network, self.kernels)
            self.optimiser = Optimiser(self.network, settings, self.kernels)
            truths, self._answers = target.truths(task.splits["train"].targets)
            self.readout = Readout(self.network, truths, self.kernels)
            self._live = {"weights": self.network.weights}
            if settings.tune_vectors:
                self._live["vectors"] = self.network.vectors
            self._best = {name: values.clone() for name, values in self._live.items()}

    @property
    def scores(self) -> list[float]:
        return [epoch.validation for epoch in self.history]

    @property
    def finished(self) -> bool:
        return self.settings.stops_after(self.scores, len(self.task.splits["train"]))

    @property
    def best_epoch(self) -> int:
        return best_epoch(self.scores)

    @property
    def validation(self) -> float:
        return max(self.scores)

    @property
    def parameters(self) -> dict[str, int]:
        return self.network.parameter_counts()

    def run_epoch(self) -> Epoch:
        """Train for an epoch, validate, and keep the weights if they are the best so far."""
        number = len(self.history) + 1
        with _memory_errors():
            start = time.perf_counter()
            loss = float(self.train(number))
            trained = time.perf_counter()
            if not math.isfinite(loss):
                raise Diverged(f"the loss was {loss} in epoch {number}")
            average = self.optimiser.state.get("average")
            with self._using({} if average is None else {"weights": average}):
                score = self._evaluate("validation").score
                if score > max(self.scores, default=-math.inf):
                    for name, values in self._live.items():
                        self._best[name].copy_(values)
        self.history.append(Epoch(loss, score, trained - start, time.perf_counter() - trained))
        return self.history[-1]

    def train(self, epoch: int) -> Tensor:
        """One pass over the training split, in this epoch's order."""
        with self._randomness(epoch) as random, _flushing_denormals():
            order = random.permutation(len(self.task.splits["train"]))
            return self.train_on(order, int(random.integers(2**63)))

    def train_on(self, order: np.ndarray, seed: int) -> Tensor:
        """Train on these examples and return the mean loss, without ever waiting for a GPU."""
        forest, bs = self.task.splits["train"].forests[self.model.shape], self.settings.bs
        self.readout.start_epoch(self.settings.dropout, seed)
        rate = self.settings.vector_dropout
        draw = self.kernels.dropout(rate, seed + 1) if rate else None
        swapped = self._swapped(seed + 2)
        for batch in training_batches(forest, self._answers, self.task.pair, order, bs, swapped):
            states, answers = self.engine.forward(batch, draw)
            word_gradient = self.engine.backward(self.readout(states, answers))
            self.optimiser.step(word_gradient)
            self.engine.refresh()
        return self.readout.total / self.settings.updates_per_epoch(len(order))

    def test(self) -> Evaluation:
        """The best epoch's results on the test split."""
        with _memory_errors(), self._using(self._best):
            return self._evaluate("test")

    def export(self) -> dict[str, bytes]:
        """The files of a saved model with the best epoch's weights."""
        with self._using(self._best):
            return SavedModel.of(
                self.task, self.model, self.settings, self.seed, self.network
            ).files()

    def checkpoint(self) -> bytes:
        """All that `restore` needs, as an .npz file."""
        buffer = io.BytesIO()
        arrays = {name: values.cpu().numpy() for name, values in self._state().items()}
        arrays["history"] = np.array([astuple(epoch) for epoch in self.history])
        arrays["format"] = np.array(CHECKPOINT_FORMAT)
        np.savez(buffer, allow_pickle=False, **arrays)
        return buffer.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        """Carry on from a checkpoint of the same trial. A damaged one changes nothing."""
        state = self._state()
        try:
            arrays = dict(np.load(io.BytesIO(checkpoint), allow_pickle=False))
            if arrays["format"] != CHECKPOINT_FORMAT:
                raise ValueError(f"its format is {arrays['format']}, from a newer cptree")
            if any(arrays[name].shape != values.shape for name, values in state.items()):
                raise ValueError("it belongs to another trial")
            self.history = [Epoch(*row) for row in arrays["history"].tolist()]
        except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot use this checkpoint: {error}") from None
        for name, values in state.items():
            values.copy_(torch.from_numpy(arrays[name]))
        updates = self.settings.updates_per_epoch(len(self.task.splits["train"]))
        self.optimiser.steps = len(self.history) * updates
        self.engine.refresh()

    def _swapped(self, seed: int) -> np.ndarray | None:
        """A random half of the pairs whose label holds in either order."""
        label = self.settings.swap_label
        if not (label and self.task.pair and self.settings.pairs == "ordered"):
            return None
        coins = np.random.default_rng(seed).random(len(self._answers))
        return np.isin(self._answers, self.task.labelled(label)) & (coins < 0.5)

    def _state(self) -> dict[str, Tensor]:
        best = {f"best_{name}": values for name, values in self._best.items()}
        return self._live | best | self.optimiser.state

    def _evaluate(self, name: str) -> Evaluation:
        split, target = self.task.splits[name], self.network.target
        probabilities = root_probabilities(
            self.network, self.engine, split.forests[self.model.shape]
        )
        if not np.isfinite(probabilities).all():
            raise Diverged(f"the {name} predictions were not finite")
        predictions = target.predictions(probabilities)
        return Evaluation(self.score(predictions, split.targets), probabilities, predictions)

    @contextmanager
    def _using(self, other: dict[str, Tensor]) -> Iterator[None]:
        """Put other weights into the network for a while."""
        own = {name: self._live[name].clone() for name in other}
        try:
            self._load(other)
            yield
        finally:
            self._load(own)

    def _load(self, tensors: dict[str, Tensor]) -> None:
        for name, values in tensors.items():
            self._live[name].copy_(values)
        self.engine.refresh()

    @contextmanager
    def _randomness(self, epoch: int) -> Iterator[np.random.Generator]:
        """Seed numpy and torch for this epoch, and leave the caller's generators as they were."""
        random = np.random.default_rng([self.seed, epoch])
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            seed = int(random.integers(2**63))
            torch.default_generator.manual_seed(seed)
            if self.device.type == "cuda":
                with torch.cuda.device(self.device):
                    torch.cuda.manual_seed(seed)
            yield random


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Long products and decaying averages reach subnormal numbers, which slow a CPU severalfold."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def _memory_errors() -> Iterator[None]:
    """Torch, CUDA and its libraries report a lack of memory as a `RuntimeError`."""
    try:
        yield
    except RuntimeError as error:
        if any(sign in str(error) for sign in _NO_MEMORY):
            raise MemoryError(str(error).splitlines()[0]) from None
        raise
