"""A task as it was read, before parsing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cptree.trees.tree import Span, Tree

SPLITS = ("train", "validation", "test")
LONGEST_PHRASE = 100  # Longer ones never recur, and a deep tree's would take quadratic memory.

Sentence = str | Tree
Phrases = Mapping[tuple[str, ...], str | None]


@dataclass(frozen=True)
class Example:
    sentences: tuple[Sentence, ...]
    target: str | float  # a label or a score
    spans: Mapping[Span, str] = field(default_factory=dict)  # the labels of its own nodes

    @cached_property
    def key(self) -> str:
        """Equal for examples with the same words."""
        texts = (s if isinstance(s, str) else " ".join(s.words) for s in self.sentences)
        return "\t".join(texts).lower()

    @property
    def mirror(self) -> str:
        """The key of the same pair the other way round."""
        return "\t".join(reversed(self.key.split("\t")))


@dataclass(frozen=True)
class Corpus:
    splits: Mapping[str, Sequence[Example]]
    labels: tuple[str, ...]  # empty for a scored task
    tokenized: bool = False  # Its text is tokens between spaces, which a parser must keep.
    phrases: Mapping[str, Phrases] | None = None  # by split, where nodes have labels
    notes: tuple[str, ...] = ()  # how the files were understood


def phrase_labels(trees: Iterable[tuple[Sequence[str], Mapping[Span, str]]]) -> Phrases:
    """The label of each phrase of these trees; None for one whose labels conflict."""
    phrases: dict[tuple[str, ...], str | None] = {}
    for words, spans in trees:
        for (start, end), label in spans.items():
            if end - start > LONGEST_PHRASE:
                continue
            phrase = tuple(words[start:end])
            if phrases.setdefault(phrase, label) != label:
                phrases[phrase] = None
    return phrases


def score_range(train: Iterable[float], validation: Iterable[float]) -> tuple[float, float]:
    """That of training, widened by validation scores that lie near it. Test scores have no say."""
    scores = sorted(train)
    low, high, reach = scores[0], scores[-1], (scores[-1] - scores[0]) / 4
    near = [low, high, *(score for score in validation if low - reach <= score <= high + reach)]
    return float(min(near)), float(max(near))


def single_spaced(text: str) -> str:
    """The form in which `parses.tsv` holds a sentence. Other spaces may be part of a token."""
    return " ".join(filter(None, text.split(" ")))
