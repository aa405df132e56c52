"""Running a saved model on trees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from cptree.data.build import spellings_of
from cptree.data.new_text import parse_texts, vectors_for
from cptree.engines import has_dgl, make_engine
from cptree.engines.base import Batch, Engine
from cptree.engines.batches import root_batches, root_probabilities
from cptree.kernels import compiled
from cptree.models.network import Network
from cptree.models.saved import SavedModel
from cptree.trees.controls import control
from cptree.trees.forest import Forest
from cptree.trees.tree import Tree


@dataclass(frozen=True)
class Prediction:
    """A class task sets `label` and a scored task `score`; the other is None.

    `probabilities` is by label or, for a score, by the five values whose mean it is.
    """

    label: str | None
    score: float | None
    probabilities: Mapping[str, float]


class Inference:
    def __init__(
        self,
        saved: SavedModel,
        parser: str | None = None,
        data_dir: Path | None = None,
        row: str | None = None,
    ) -> None:
        self.saved, self._parser, self._data_dir = saved, parser, data_dir
        self.name = row or saved.model.name
        self._row = {word: row for row, word in enumerate(saved.words)}

    def predict(self, texts: Sequence[str]) -> list[Prediction]:
        """For a model of pairs, each two texts make one input."""
        return self.describe(self.roots(*self.index(self.parse(texts)))) if texts else []

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """The state at each sentence's root, as [sentences, d]."""
        if not texts:
            return np.zeros((0, self.saved.settings.d), np.float32)
        forest, vectors = self.index(self.parse(texts))
        with self._running(vectors) as (_, engine):
            batches = root_batches(forest, pair=False)
            return torch.cat([engine.forward(batch)[0] for batch in batches]).numpy()

    def parse(self, sentences: Sequence[str | Tree]) -> list[Tree]:
        """The trees of the kind that the model was trained on."""
        texts = [sentence for sentence in sentences if isinstance(sentence, str)]
        source, kind = self.saved.source, self.saved.settings.trees
        syntax, labels = kind == "parsed", self.saved.target.labels
        parsed = iter(parse_texts(texts, source, self._parser, self._data_dir, syntax, labels))
        trees = [next(parsed) if isinstance(x, str) else x for x in sentences]
        return trees if syntax else [control(tree.words, kind) for tree in trees]

    def index(self, trees: Sequence[Tree]) -> tuple[Forest, np.ndarray]:
        """The trees in the model's shape, and vectors for their words."""
        saved, spellings = self.saved, spellings_of(trees)
        known = [word for word in spellings if word in self._row]
        new = {word: forms for word, forms in spellings.items() if word not in self._row}
        vectors = np.concatenate(
            [
                saved.vectors[[self._row[word] for word in known]],
                vectors_for(new, saved.source, saved.vectors.shape[1]),
            ]
        )
        vocabulary = {word: row for row, word in enumerate([*known, *new])}
        return Forest.build([t.shaped(saved.model.shape) for t in trees], vocabulary), vectors

    def roots(self, forest: Forest, vectors: np.ndarray) -> np.ndarray:
        with self._running(vectors) as (network, engine):
            return root_probabilities(network, engine, forest)

    def nodes(self, trees: Sequence[Tree], positions: Sequence[int]) -> list[Prediction]:
        """The head's answers at these nodes of the shaped trees; two at a time for pairs."""
        forest, vectors = self.index(trees)
        batch = Batch.of_all_nodes(forest, len(trees))
        with self._running(vectors) as (network, engine):
            states, _ = engine.forward(replace(batch, outputs=batch.outputs[list(positions)]))
            return self.describe(network.head(states).softmax(1).numpy())

    @contextmanager
    def _running(self, vectors: np.ndarray) -> Iterator[tuple[Network, Engine]]:
        """On a trial's engine and its one thread, so that even the rounding is the same."""
        network, threads = self.saved.network(vectors), torch.get_num_threads()
        engine = "dgl" if self.saved.settings.engine == "dgl" and has_dgl() else "fast"
        torch.set_num_threads(1)
        try:
            with torch.no_grad():
                yield network, make_engine(engine, network, compiled)
        finally:
            torch.set_num_threads(threads)

    def describe(self, probabilities: np.ndarray) -> list[Prediction]:
        target = self.saved.target
        names = target.labels or [f"{value:.10g}" for value in target.bins]
        return [
            Prediction(
                names[int(answer)] if target.labels else None,
                None if target.labels else float(answer),
                dict(zip(names, row.tolist(), strict=True)),
            )
            for answer, row in zip(target.predictions(probabilities), probabilities, strict=True)
        ]
