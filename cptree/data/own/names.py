"""The names that people give to columns and splits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

from cptree.errors import InputError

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
# Unlike PAIRS, these are a pair only if the passage's column holds sentences.
QUESTIONS, PASSAGES = ("question", "query"), ("passage", "context", "paragraph")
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
# No column is chosen by these, but a row that has them is more likely a header than a sentence.
OTHER_NAMES = (
    *("id", "idx", "index", "name", "type", "body", "title", "abstract", "description", "summary"),
    *("mail", "email", "sms", "post", "string", "feedback", "answer", "response", "column"),
)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(
        ("dev", "devel", "development", "val", "valid", "validation", "trial"), "validation"
    ),
    **dict.fromkeys(("test", "testing"), "test"),
}
_ANSWERS = {"yes": True, "true": True, "no": False, "false": False}
# Lines that open with these are sentences, and their first words no labels.
_OPENERS = re.compile(
    "the|an|a|this|that|these|those|i|we|you|he|she|it|they|my|our|your|his|her|their|there|is|are"
    "|do|does|can|what|who|how|why|when|where|which|in|on|if|and|but",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What the user said about their files. A column goes by its header or its number from 1."""

    text_column: str | None = None
    second_column: str | None = None
    label_column: str | None = None
    score_column: str | None = None
    split_column: str | None = None
    split_values: str | None = None
    no_label: str | None = None
    header: str | None = None
    tags: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.label_column and self.score_column:
            raise InputError("a task has one target: give --label-column or --score-column")
        _ = self.has_header, self.has_tags, self.splits
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {self.encoding!r} is unknown; try a name such as cp1251 or gbk"
            ) from None

    @property
    def target(self) -> str | None:
        return self.label_column or self.score_column

    @property
    def has_header(self) -> bool | None:
        return _answer("--header", self.header)

    @property
    def has_tags(self) -> bool | None:
        return _answer("--tags", self.tags)

    @property
    def splits(self) -> dict[str, str]:
        """The split of each value that `--split-values` lists."""
        splits: dict[str, str] = {}
        for part in self.split_values.split(",") if self.split_values else ():
            name, _, values = part.partition("=")
            if not (split := split_in(name)) or not values.strip():
                raise InputError(
                    f"--split-values takes a list such as train=1+2,dev=3,test=4, not {part!r}"
                )
            for value in values.split("+"):
                if splits.setdefault(value.strip().casefold(), split) != split:
                    raise InputError(f"--split-values puts {value!r} in two splits")
        return splits


def _answer(flag: str, given: str | None) -> bool | None:
    if given is not None and given.lower() not in _ANSWERS:
        raise InputError(f"{flag} must be yes or no, not {given!r}")
    return None if given is None else _ANSWERS[given.lower()]


def split_in(name: str) -> str | None:
    """The one split that a name mentions, as `dev_matched` and `TrainSet2` do."""
    words = (re.sub("(set|data)$", "", word) for word in words_in(name))
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def words_in(name: str) -> list[str]:
    """Those of `email_text`, `emailText` or `Email text 2`."""
    apart = re.sub("(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+", apart.casefold())


def may_be_labels(words: Sequence[str]) -> bool:
    """Whether the first words of these lines are few, and unlike the openings of sentences."""
    distinct = set(words)
    openers = sum(bool(_OPENERS.fullmatch(word)) for word in distinct)
    letters = all(len(word) == 1 for word in distinct)  # The classes A, B and C.
    return 2 * len(distinct) <= min(len(words), 200) and (letters or not openers)


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()


SENTENCES = {*TREES, *TEXTS, *(name for pair in PAIRS for name in pair)}
TARGETS = {*LABELS, *SCORES}


def roles_named(cells: Sequence[str], wanted: Wanted) -> int:
    """How many of the two roles, sentence and target, these cells have a name for."""
    names = {plain(cell) for cell in cells if len(cell) < 200}
    flags = (wanted.text_column or wanted.second_column, wanted.target)
    return sum(
        bool(names & (usual | flagged_names(flag)))
        for usual, flag in zip((SENTENCES, TARGETS), flags, strict=True)
    )


def flagged_names(*flags: str | None) -> set[str]:
    """The headers that column flags mention."""
    parts = (part for flag in flags if flag for part in (flag, *flag.split("+")))
    return {plain(part) for part in parts if not plain(part).isdecimal()} - {""}
