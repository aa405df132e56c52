"""The names that people give to columns and splits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

TREES = ("tree", "trees", "parse", "parsetree", "constituency", "bracketing")
TEXTS = (
    *("text", "texts", "sentence", "sentences", "sent", "question", "review", "reviewtext"),
    *("tweet", "utterance", "comment", "commenttext", "content", "message", "phrase", "query"),
    *("input", "document", "headline"),
)
# Trees come first: they spare parsing.
PAIRS = (
    *((stem + a, stem + b) for stem in ("tree", "parse") for a, b in ("12", "ab")),
    ("sentence1parse", "sentence2parse"),
    *(
        (stem + a, stem + b)
        for stem in ("sentence", "sent", "s", "text", "question", "q")
        for a, b in ("12", "ab")
    ),
    ("premise", "hypothesis"),
    ("text", "hypothesis"),
    ("text", "textpair"),
    ("question", "sentence"),
    ("first", "second"),
    ("left", "right"),
)
LABELS = (
    *("label", "labels", "goldlabel", "gold", "class", "category", "target", "y", "tag"),
    *("sentiment", "polarity", "emotion", "intent", "topic", "stance", "coarselabel"),
    *("entailment", "entailmentjudgment", "entailmentlabel", "isduplicate"),
)
SCORES = (
    *("score", "scores", "goldscore", "rating", "stars", "similarity", "similarityscore"),
    *("relatedness", "relatednessscore"),
)
SPLIT_COLUMNS = ("split", "set", "subset", "partition")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(
        ("dev", "devel", "development", "val", "valid", "validation", "trial"), "validation"
    ),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Wanted:
    """The columns that the user named, each by its header or its number from 1."""

    text_column: str | None = None
    second_column: str | None = None
    label_column: str | None = None
    score_column: str | None = None

    @property
    def target(self) -> str | None:
        return self.label_column or self.score_column


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()


_SENTENCES = {*TREES, *TEXTS, *(name for pair in PAIRS for name in pair)}
_TARGETS = {*LABELS, *SCORES}


def roles_named(cells: Sequence[str], wanted: Wanted) -> int:
    """How many of the two roles, sentence and target, these cells have a name for."""
    names = {plain(cell) for cell in cells if len(cell) < 200}
    flags = (wanted.text_column or wanted.second_column, wanted.target)
    return sum(
        bool(names & usual) or bool(flag and not flag.isdigit() and plain(flag) in names)
        for usual, flag in zip((_SENTENCES, _TARGETS), flags, strict=True)
    )
