"""SICK's sentence pairs, in the SemEval-2014 edition (Marelli et al. 2014)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from cptree.data.cache import read_bytes
from cptree.data.corpus import SPLITS, Corpus, Example, single_spaced
from cptree.data.download import Mirror, Published
from cptree.errors import InputError

LABELS = ("CONTRADICTION", "ENTAILMENT", "NEUTRAL")

_PUBLISHER = "https://alt.qcri.org/semeval2014/task1/data/uploads"
_MIRROR = "https://raw.githubusercontent.com/brmson/dataset-sts/master/data/sts/sick2014"
FILES = tuple(
    Published(
        f"sick/SICK_{part}.txt",
        sha256,
        (
            Mirror(f"{_PUBLISHER}/sick_{part}.zip", zipped=True),
            Mirror(f"{_MIRROR}/SICK_{part}.txt"),
        ),
    )
    for part, sha256 in {
        "train": "266cf8047149bd1d68138dd30439f3122bff30069740ac6705bb6197d9f1b48e",
        "trial": "5a88cfb62f8c6bd2a3cce0f2421ba2cb8c2be5ab4a800f6f01e2c64aafb7db56",
        "test_annotated": "2b8aa806658d6fc23c6824c83776c2d4fee7556000817b5ec0f982861413b7d0",
    }.items()
)
_ROW = re.compile(
    rf"[^\t]*\t *(\S[^\t]*)\t *(\S[^\t]*)\t([1-5](?:\.\d*)?)\t({'|'.join(LABELS)})\s*"
)


def read(task: str, paths: Sequence[Path]) -> Corpus:
    scored = task == "sick-r"
    splits = {split: _pairs(path, scored) for split, path in zip(SPLITS, paths, strict=True)}
    return Corpus(splits, () if scored else LABELS)


def _pairs(path: Path, scored: bool) -> list[Example]:
    examples = []
    for number, line in enumerate(read_bytes(path).splitlines(), 1):
        if row := _ROW.fullmatch(line.decode(errors="replace")):
            sentences = single_spaced(row[1]), single_spaced(row[2])
            examples.append(Example(sentences, float(row[3]) if scored else row[4]))
        elif number > 1 and line.strip():
            raise InputError(
                f"{path}, line {number} is corrupt: "
                "expected an id, two sentences, a score and a judgment"
            )
    return examples
