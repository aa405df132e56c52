"""TREC's questions in six coarse classes (Li and Roth 2002)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cptree.data.cache import read_bytes
from cptree.data.corpus import Corpus, Example, single_spaced
from cptree.data.download import Mirror, Published
from cptree.data.splitting import hold_out
from cptree.errors import InputError

LABELS = ("ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM")
VALIDATION_SIZE = 500

FILES = tuple(
    Published(
        f"trec/{name}", sha256, (Mirror(f"https://cogcomp.seas.upenn.edu/Data/QA/QC/{name}"),)
    )
    for name, sha256 in {
        "train_5500.label": "9e4c8bdcaffb96ed61041bd64b564183d52793a8e91d84fc3a8646885f466ec3",
        "TREC_10.label": "033f22c028c2bbba9ca682f68ffe204dc1aa6e1cf35dd6207f2d4ca67f0d0e8e",
    }.items()
)


def read(task: str, paths: Sequence[Path]) -> Corpus:
    questions, test = map(_questions, paths)
    counts = Counter(example.key for example in questions + test)
    repeated = {key for key, count in counts.items() if count > 1}
    train, validation = hold_out(questions, min(VALIDATION_SIZE, len(questions) // 10), repeated)
    return Corpus({"train": train, "validation": validation, "test": test}, LABELS, tokenized=True)


def _questions(path: Path) -> list[Example]:
    examples = []
    for number, line in enumerate(read_bytes(path).splitlines(), 1):
        # One training question has this byte in place of a space.
        tag, _, text = line.replace(b"\xf0", b" ").decode("latin-1").strip().partition(" ")
        label = tag.partition(":")[0]
        if label in LABELS and text:
            examples.append(Example((single_spaced(text),), label))
        elif tag:
            raise InputError(
                f"{path}, line {number} is corrupt: expected COARSE:fine and a question"
            )
    return examples
