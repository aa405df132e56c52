"""The Stanford Sentiment Treebank (Socher et al. 2013), whose sentences are parsed again."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from cptree.data.brackets import read_labelled
from cptree.data.corpus import Corpus, Example, phrase_labels
from cptree.data.download import Mirror, Published
from cptree.data.messages import at, cause
from cptree.errors import InputError

FILES = (
    Published(
        "sst/trainDevTestTrees_PTB.zip",
        "5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
        (Mirror("https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip"),),
    ),
)
_MEMBERS = {"train": "trees/train.txt", "validation": "trees/dev.txt", "test": "trees/test.txt"}
_CLASSES = {
    "sst5": {
        "0": "very negative",
        "1": "negative",
        "2": "neutral",
        "3": "positive",
        "4": "very positive",
    },
    "sst2": {"0": "negative", "1": "negative", "3": "positive", "4": "positive"},
}
_TOKEN = re.compile(r"\(\d ([^ ()]+)\)")


def read(task: str, paths: Sequence[Path]) -> Corpus:
    splits, phrases, classes = {}, {}, _CLASSES[task]
    for split, member in _MEMBERS.items():
        examples, trees = [], []
        for number, line in enumerate(_lines(paths[0], member), 1):
            with at(f"{paths[0]}, {member}, line {number}"):
                tree, marks = read_labelled(line)
            spans = {span: classes[mark] for span, mark in marks.items() if mark in classes}
            trees.append((tree.words, spans))
            if root := spans.get((0, len(tree.words))):
                # The treebank's own escapes stay in the text, which is the key of parses.tsv.
                examples.append(Example((" ".join(_TOKEN.findall(line)),), root, spans))
        splits[split], phrases[split] = examples, phrase_labels(trees)
    labels = tuple(dict.fromkeys(classes.values()))
    return Corpus(splits, labels, tokenized=True, phrases=phrases)


def _lines(path: Path, member: str) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.read(member).decode().rstrip().split("\n")
    except (OSError, zipfile.BadZipFile, zlib.error, KeyError, UnicodeError) as error:
        raise InputError(f"{path} is corrupt: {cause(error)}") from None
