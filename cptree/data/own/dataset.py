"""A user's file, or folder of files, as a corpus."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cptree.data.cache import reading
from cptree.data.corpus import SPLITS, Corpus, Example, Phrases, phrase_labels
from cptree.data.messages import quoted
from cptree.data.own.entries import Entry, read_content
from cptree.data.own.formats import SUFFIXES
from cptree.data.own.names import SPLIT_NAMES, Wanted
from cptree.data.own.numbers import read_scores
from cptree.data.own.targets import MANY_CLASSES, class_names, guess_kind, in_order
from cptree.data.own.treebank import has_syntax
from cptree.data.request import DataRequest
from cptree.data.splitting import hold_out
from cptree.errors import InputError
from cptree.trees import Tree

HELD_SHARE = 0.1
_WHOLE = "all"


def split_files(path: Path) -> dict[str, Path]:
    """A folder's files by the split that their names mention, or one file for all."""
    if path.is_file():
        return {_WHOLE: path}
    files: dict[str, Path] = {}
    with reading(path):
        candidates = sorted(file for file in path.iterdir() if file.is_file())
    for file in candidates:
        words = re.findall("[a-z]+", file.stem.lower())
        splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
        if len(splits) != 1 or file.suffix.lower() not in SUFFIXES or file.name[0] in ".~":
            continue
        if (other := files.setdefault(split := splits.pop(), file)) != file:
            raise InputError(f"{path}: {other.name} and {file.name} could each be the {split} file")
    if "train" not in files:
        raise InputError(
            f"{path} has no training file: expected names such as train.csv, dev.csv and test.csv"
        )
    return {split: files[split] for split in SPLITS if split in files}


def read_dataset(request: DataRequest) -> Corpus:
    wanted = Wanted(
        request.text_column, request.second_column, request.label_column, request.score_column
    )
    contents = {
        name: read_content(path, wanted) for name, path in split_files(request.path).items()
    }
    entries = [
        replace(entry, split=entry.split or "train")
        if name == _WHOLE
        else replace(entry, split=name)
        for name, content in contents.items()
        for entry in content.entries
    ]
    _check_alike(entries)
    named_as_score = any(content.named_as_score for content in contents.values())
    examples, labels = _examples(entries, wanted, named_as_score)
    given = {
        name: [x for e, x in zip(entries, examples, strict=True) if e.split == name]
        for name in SPLITS
    }
    splits = _completed(given, request.path)
    _check_targets(splits, labels, request.path)
    notes = [note for content in contents.values() for note in content.notes]
    notes += [f"drew the {name} split from the training rows" for name in SPLITS if not given[name]]
    notes += _unseen_classes(splits) if labels else []
    return Corpus(splits, labels, phrases=_phrases(splits), notes=tuple(notes))


def _check_alike(entries: Sequence[Entry]) -> None:
    for entry in entries:
        if len(entry.sentences) != len(entries[0].sentences):
            raise InputError(
                f"{entry.place}: pairs and single sentences are mixed; see {entries[0].place}"
            )


def _examples(
    entries: Sequence[Entry], wanted: Wanted, named_as_score: bool
) -> tuple[list[Example], tuple[str, ...]]:
    texts = [entry.target for entry in entries]
    if wanted.score_column or (
        not wanted.label_column and guess_kind(texts, named_as_score) == "score"
    ):
        scores = read_scores(texts, [entry.place for entry in entries])
        return [Example(e.sentences, s) for e, s in zip(entries, scores, strict=True)], ()
    names = class_names([*texts, *_node_classes(entries)])
    labels = in_order(names.values())
    if len(labels) > max(MANY_CLASSES, len(entries) / 2) and not wanted.label_column:
        raise InputError(
            f"{entries[0].place}: {len(entries):,} rows have {len(labels):,} different labels; "
            "say what they are with --label-column or --score-column"
        )
    return [_labelled(entry, names) for entry in entries], labels


def _node_classes(entries: Sequence[Entry]) -> list[str]:
    """The labels below the roots. Among syntactic ones, only those that a root has too."""
    inner = [label for entry in entries for label in entry.spans.values()]
    roots = {entry.target.casefold() for entry in entries}
    if has_syntax({label for label in inner if label.casefold() not in roots}):
        return [label for label in inner if label.casefold() in roots]
    return inner


def _labelled(entry: Entry, names: Mapping[str, str]) -> Example:
    spans = {span: names[label] for span, label in entry.spans.items() if label in names}
    return Example(entry.sentences, names[entry.target], spans)


def _completed(given: Mapping[str, list[Example]], path: Path) -> dict[str, list[Example]]:
    """Draw the splits that are missing from the training rows."""
    splits = dict(given)
    distinct = len({example.key for example in splits["train"]})
    missing = [name for name in ("test", "validation") if not splits[name]]
    count = max(round(HELD_SHARE * distinct), 2)
    if distinct < (least := 2 + count * len(missing)):
        raise InputError(f"{path} has {distinct} distinct training rows; it needs {least} or more")
    for name in missing:
        splits["train"], splits[name] = hold_out(splits["train"], count)
    return splits


def _check_targets(splits: Mapping[str, list[Example]], labels: Sequence[str], path: Path) -> None:
    """Training needs two classes, and a correlation needs two scores in every split."""
    for name in ["train"] if labels else SPLITS:
        targets = {example.target for example in splits[name]}
        if len(targets) < 2:
            only = quoted(str(targets.pop()))
            raise InputError(f"{path}: every {name} row has the target {only}; two are needed")


def _unseen_classes(splits: Mapping[str, list[Example]]) -> list[str]:
    seen = {label for e in splits["train"] for label in (e.target, *e.spans.values())}
    unseen = {str(e.target) for examples in splits.values() for e in examples} - seen
    shown = ", ".join(map(quoted, sorted(unseen)[:10]))
    return [f"Warning: no training row has the label {shown}"] if unseen else []


def _phrases(splits: Mapping[str, list[Example]]) -> dict[str, Phrases] | None:
    if not any(example.spans for example in splits["train"]):
        return None
    return {
        name: phrase_labels(
            (tree.words, {**example.spans, (0, len(tree.words)): str(example.target)})
            for example in examples
            if isinstance(tree := example.sentences[0], Tree)
        )
        for name, examples in splits.items()
    }
