"""One trial: a model trained on a task, an epoch at a time."""

from __future__ import annotations

import io
import math
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass

import numpy as np
import torch
from torch import Tensor

from cptree.data.task import Task
from cptree.devices import device_errors, use_full_precision
from cptree.engines import engine_device, make_engine
from cptree.engines.base import Batch, Draws
from cptree.engines.batches import EVALUATION_BATCH, root_probabilities, training_batches
from cptree.engines.readout import Readout
from cptree.errors import Diverged, InputError
from cptree.kernels import Kernels, compiled, portable
from cptree.models.catalogue import Architecture
from cptree.models.heads import TaskTarget
from cptree.models.network import Network
from cptree.models.saved import model_files
from cptree.models.settings import Settings
from cptree.training.optimiser import Optimiser
from cptree.trees.forest import Forest

CHECKPOINT_FORMAT = 1

Score = Callable[[np.ndarray, np.ndarray], float]
"""(predictions, targets) -> a score, of which higher is better."""


@dataclass(frozen=True)
class TrainedEpoch:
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


class Learner:
    """A network and all that its steps need. `members` are one trial's settings, or a pack's."""

    def __init__(
        self, network: Network, members: Sequence[Settings], truths: np.ndarray, kernels: Kernels
    ) -> None:
        self.network, self.truths, self.kernels = network, truths, kernels
        self.engine = make_engine(members[0].engine, network, kernels)
        self.optimiser = Optimiser(network, members, kernels)
        self.readout = Readout(network, truths, kernels)

    def _learn(self, batches: Iterable[Batch], draws: Draws) -> Tensor:
        """Each member's mean loss, without ever waiting for a GPU."""
        steps = 0
        self.readout.start_epoch(draws)
        for batch in batches:
            states, answers = self.engine.forward(batch, draws.words)
            self.optimiser.step(self.engine.backward(self.readout(states, answers)))
            self.engine.refresh()
            steps += 1
        return self.readout.total / steps

    def _averaged(self) -> dict[str, Tensor]:
        average = self.optimiser.state.get("average")
        return {} if average is None else {"weights": average}

    def _validate(self, forest: Forest, batch_size: int = EVALUATION_BATCH) -> np.ndarray:
        with self._using(self._averaged()):
            return root_probabilities(self.network, self.engine, forest, batch_size)

    @contextmanager
    def _using(self, other: dict[str, Tensor]) -> Iterator[None]:
        """Put other weights into the network for a while."""
        own = {name: self.optimiser.moving[name].clone() for name in other}
        try:
            self._load(other)
            yield
        finally:
            self._load(own)

    def _load(self, tensors: dict[str, Tensor]) -> None:
        for name, values in tensors.items():
            self.optimiser.moving[name].copy_(values)
        self.engine.refresh()


class Trainer(Learner):
    """All randomness follows from the seed and the epoch's number, so a CPU resumes exactly."""

    def __init__(
        self,
        task: Task,
        model: Architecture,
        settings: Settings,
        seed: int,
        device: str | torch.device = "cpu",
        kernels: Kernels = None,
        score: Score | None = None,
    ) -> None:
        task = model.view(task, settings)
        self.task, self.model, self.settings, self.seed = task, model, settings, seed
        self.history: list[TrainedEpoch] = []
        self.device = engine_device(settings.engine, torch.device(device))
        if self.device.type == "cuda":
            use_full_precision()
        kernels = kernels or (compiled if self.device.type == "cpu" else portable)
        target = TaskTarget(task.pair, task.labels, task.score_range)
        self.score = score or target.score
        with device_errors(), self._randomness(0):
            body = model.build(settings, task.vectors.shape[1])
            network = Network(body, target, task.vectors, settings, self.device)
            truths, self._answers = target.truths(task.splits["train"].targets)
            super().__init__(network, [settings], truths, kernels)
            self._best = {name: values.clone() for name, values in self.optimiser.learned.items()}

    @property
    def scores(self) -> list[float]:
        return [epoch.validation for epoch in self.history]

    @property
    def finished(self) -> bool:
        return self.settings.stops_after(self.scores, len(self.task.splits["train"]))

    @property
    def parameters(self) -> dict[str, int]:
        return self.network.parameter_counts()

    def run_epoch(self) -> TrainedEpoch:
        """Train for an epoch, validate, and keep the weights if they are the best so far."""
        with device_errors():
            start = time.perf_counter()
            loss = float(self.train(len(self.history) + 1))
            trained = time.perf_counter()
            probabilities = self._validate(self.forest("validation"))
            seconds = trained - start, time.perf_counter() - trained
            return self.end_epoch(loss, probabilities, *seconds)

    def end_epoch(
        self, loss: float, probabilities: np.ndarray, seconds: float, validation_seconds: float
    ) -> TrainedEpoch:
        """Record an epoch, which a pack may have trained, with its validation probabilities."""
        if not math.isfinite(loss):
            raise Diverged(f"the loss was {loss} in epoch {len(self.history) + 1}")
        score = self._evaluate("validation", probabilities).score
        if score > max(self.scores, default=-math.inf):
            for name, values in (self.optimiser.learned | self._averaged()).items():
                self._best[name].copy_(values)
        self.history.append(TrainedEpoch(loss, score, seconds, validation_seconds))
        return self.history[-1]

    def train(self, epoch: int) -> Tensor:
        """One pass over the training split, in this epoch's order."""
        with self._randomness(epoch), flushing_denormals():
            return self.train_on(*self.order(epoch))

    def order(self, epoch: int) -> tuple[np.ndarray, int]:
        """The epoch's examples, and the seed of its masks and swaps."""
        random, _ = self._generator(epoch)
        return random.permutation(len(self.task.splits["train"])), int(random.integers(2**63))

    def forest(self, split: str) -> Forest:
        return self.task.splits[split].forests[self.model.shape]

    def batches(self, order: np.ndarray, seed: int) -> Iterator[Batch]:
        forest, bs, swapped = self.forest("train"), self.settings.bs, self._swapped(seed + 2)
        return training_batches(forest, self._answers, self.task.pair, order, bs, swapped)

    def draws(self, seed: int) -> Draws:
        rate, word_rate = self.settings.dropout, self.settings.vector_dropout
        head = self.kernels.dropout(rate, seed) if rate else None
        return Draws(self.kernels.dropout(word_rate, seed + 1) if word_rate else None, head, head)

    def train_on(self, order: np.ndarray, seed: int) -> Tensor:
        """Train on these examples, and return the mean loss."""
        return self._learn(self.batches(order, seed), self.draws(seed))

    def test(self) -> Evaluation:
        """The best epoch's results on the test split."""
        with device_errors(), self._using(self._best):
            probabilities = root_probabilities(self.network, self.engine, self.forest("test"))
        return self._evaluate("test", probabilities)

    def export(self) -> dict[str, bytes]:
        """The files of a saved model with the best epoch's weights."""
        with self._using(self._best):
            return model_files(self.task, self.model, self.settings, self.seed, self.network)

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
            self.history = [TrainedEpoch(*row) for row in arrays["history"].tolist()]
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
        return self.optimiser.moving | best

    def _evaluate(self, name: str, probabilities: np.ndarray) -> Evaluation:
        split, target = self.task.splits[name], self.network.target
        if not np.isfinite(probabilities).all():
            raise Diverged(f"the {name} predictions were not finite")
        predictions = target.predictions(probabilities)
        return Evaluation(self.score(predictions, split.targets), probabilities, predictions)

    def _generator(self, epoch: int) -> tuple[np.random.Generator, int]:
        """This epoch's generator, and its first draw, which seeds torch."""
        random = np.random.default_rng([self.seed, epoch])
        return random, int(random.integers(2**63))

    @contextmanager
    def _randomness(self, epoch: int) -> Iterator[None]:
        """Seed torch for this epoch, and leave the caller's generators as they were."""
        _, seed = self._generator(epoch)
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.default_generator.manual_seed(seed)
            if self.device.type == "cuda":
                with torch.cuda.device(self.device):
                    torch.cuda.manual_seed(seed)
            yield


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Long products and decaying averages reach subnormal numbers, which slow a CPU severalfold."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
