"""Cross-validation: all of a task's examples, split again for each fold."""

from __future__ import annotations

import hashlib
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cptree.data.corpus import LONGEST_PHRASE, SPLITS, Example, score_range
from cptree.data.splitting import hold_out
from cptree.data.task import Split, Task
from cptree.errors import InputError
from cptree.trees.forest import UNLABELLED, NodeLabeller
from cptree.trees.tree import Span, Tree

VALIDATION_SHARE = 0.1
_BINS = 10  # of a scored task's quantiles
_SMALLEST_PART = 4


@dataclass(frozen=True)
class _Pooled:
    trees: Sequence[Tree]
    target: float
    spans: Mapping[Span, int]

    @property
    def key(self) -> str:
        """Equal for repeated texts and for mirrored pairs, which must stay on one side."""
        return "\t".join(sorted(" ".join(tree.words) for tree in self.trees))


def fold_of(task: Task, fold: int, folds: int) -> Task:
    """The task that tests on part `fold`, counted from 0, and validates on a slice of the rest.

    The parts depend on the examples alone, so every model and seed gets the same ones.
    """
    examples = [example for name in SPLITS for example in _pooled(task, task.splits[name])]
    targets = dict(sorted(((e.key, e.target) for e in examples), reverse=True))
    tested = _parts(targets, folds, scored=not task.labels)[fold]
    named = str if task.labels else float
    rest = [Example((key,), named(t)) for key, t in targets.items() if key not in tested]
    _, held = hold_out(rest, max(2, round(VALIDATION_SHARE * len(rest))))
    side = dict.fromkeys(tested, "test") | {str(e.sentences[0]): "validation" for e in held}
    chosen = {name: [e for e in examples if side.get(e.key, "train") == name] for name in SPLITS}

    vocabulary = {word: index for index, word in enumerate(task.words)}
    label = _labeller(chosen["train"], chosen["validation"] + chosen["test"])
    splits = {
        name: Split.build(
            [tree for example in own for tree in example.trees],
            [example.target for example in own],
            vocabulary,
            label if name == "train" else None,
        )
        for name, own in chosen.items()
    }
    scores = [splits[name].targets.tolist() for name in ("train", "validation")]
    origin = {"fold": fold, "folds": folds, "data_hash": task.data_hash}
    return replace(
        task,
        data_hash=hashlib.sha256(repr(origin).encode()).hexdigest()[:16],
        score_range=task.score_range and score_range(*scores),
        splits=splits,
        source={**task.source, "overlap": [], "fold_of": origin},
    )


def _pooled(task: Task, split: Split) -> list[_Pooled]:
    trees, width = split.trees(task.words), 1 + task.pair
    spans = split.span_labels(trees)
    return [
        _Pooled(trees[k * width : (k + 1) * width], target, spans[k * width])
        for k, target in enumerate(split.targets.tolist())
    ]


def _parts(targets: Mapping[str, float], folds: int, scored: bool) -> list[set[str]]:
    from sklearn.model_selection import StratifiedKFold

    keys = sorted(targets, key=lambda key: hashlib.sha256(key.encode()).digest())
    strata = np.array([targets[key] for key in keys])
    largest = len(keys) if scored else max(Counter(targets.values()).values())
    most = min(len(keys) // _SMALLEST_PART, largest)
    if not 2 <= folds <= most:
        allowed = f"choose from 2 to {most}" if most >= 2 else "that is too few for any"
        in_class = f", at most {largest} in a class" if most == largest else ""
        raise InputError(
            f"cannot make {folds} folds of {len(keys)} distinct examples{in_class}: {allowed}"
        )
    if scored:
        ranks = strata.argsort(kind="stable").argsort()
        strata = ranks * min(_BINS, len(keys) // folds) // len(keys)
    with warnings.catch_warnings():  # A rare class is then missing from some parts, as it must be.
        warnings.filterwarnings("ignore", "The least populated class")
        parts = list(StratifiedKFold(folds).split(keys, strata.astype(int)))
    return [{keys[k] for k in tested} for _, tested in parts]


def _labeller(train: Sequence[_Pooled], held: Sequence[_Pooled]) -> NodeLabeller | None:
    """Preparation lets a phrase borrow its label from other sentences, which may now be held out.

    So a phrase that also stands in a held-out sentence loses its label. A word is labelled in its
    own sentence, and loses the label only if it is a whole held-out sentence.
    """
    if not any(example.spans for example in train):
        return None
    sentences = [example.trees[0].words for example in held]
    barred = set(sentences) | {
        words[start:end]
        for words in sentences
        for start in range(len(words))
        for end in range(start + 2, min(start + LONGEST_PHRASE, len(words)) + 1)
    }

    def label(sentence: int, start: int, end: int) -> int:
        example = train[sentence]
        words = example.trees[0].words
        if end - start < len(words) and words[start:end] in barred:
            return UNLABELLED
        return example.spans.get((start, end), UNLABELLED)

    return label
