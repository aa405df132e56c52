"""A user's file, or folder of files, as a corpus."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cptree.data.corpus import SPLITS, Corpus, Example, Phrases, phrase_labels
from cptree.data.own import checks
from cptree.data.own.columns import NoTargets
from cptree.data.own.entries import Content, RawExample, read_content
from cptree.data.own.folders import DataFile, sources
from cptree.data.own.inputs import aligned_content, class_content
from cptree.data.own.names import Wanted
from cptree.data.own.numbers import read_scores
from cptree.data.own.targets import MANY_CLASSES, class_names, guess_kind, in_order
from cptree.data.own.unusable import usable
from cptree.data.request import DataRequest
from cptree.data.splitting import hold_out
from cptree.data.tags import is_category
from cptree.errors import InputError
from cptree.trees.tree import Tree

HELD_SHARE = 0.1


def read_dataset(request: DataRequest) -> Corpus:
    files = sources(request.path)
    contents, hidden = _contents(files, request)
    named_as_score = any(content.named_as_score for content in contents)
    every = [entry for content in contents for entry in content.entries]
    entries, aside = usable(every, request, named_as_score or bool(request.score_column))
    checks.check_alike(entries)
    examples, labels = _examples(entries, request, named_as_score, by_name=bool(files[0].label))
    given = {
        name: [x for e, x in zip(entries, examples, strict=True) if e.split == name]
        for name in SPLITS
    }
    splits = _completed(given, request.path)
    checks.check_targets(splits, labels, request.path)
    notes = [*_file_notes(files, contents), *hidden, *aside]
    for name in (name for name in SPLITS if not given[name]):
        offered = any(f.split == name for f in files) or any(e.split == name for e in every)
        drawn = f"drew the {name} split from the training rows"
        notes.append(
            f"Warning: {drawn} instead, so its scores are not the official ones"
            if offered
            else drawn
        )
    if labels:
        notes += checks.class_warnings(splits)
    else:
        notes += checks.score_warnings(splits, entries, [float(x.target) for x in examples])
    notes += checks.sentence_warnings(splits) + checks.mirror_warnings(splits)
    return Corpus(splits, labels, phrases=_phrases(splits), notes=tuple(notes))


def _contents(files: Sequence[DataFile], wanted: Wanted) -> tuple[list[Content], list[str]]:
    """Each file's entries with their splits, and warnings about files without labels."""
    contents: list[Content] = []
    notes = []
    for file in files:
        try:
            content = _content(file, wanted, contents[0] if contents else None)
        except NoTargets:
            if file.split in (None, "train"):
                raise
            notes.append(f"Warning: {file.path.name} has no labels, and was left out")
            continue
        if file.split and {entry.split for entry in content.entries} - {None, file.split}:
            notes.append(
                f"Warning: {file.path.name} is the {file.split} split by its name, though a column "
                "names others; to follow the column, give that file alone"
            )
        entries = [replace(e, split=file.split or e.split or "train") for e in content.entries]
        contents.append(replace(content, entries=entries))
    return contents, notes


def _content(file: DataFile, wanted: Wanted, training: Content | None) -> Content:
    if file.label:
        return class_content(file, wanted)
    if file.labels:
        return aligned_content(file, wanted)
    return read_content(file.path, wanted, training)


def _file_notes(files: Sequence[DataFile], contents: Sequence[Content]) -> list[str]:
    notes = [note for content in contents for note in content.notes]
    if any(file.whole for file in files):
        return [f"{len(files):,} files, each a text of its folder's class", *notes[:3]]
    return notes


def _examples(
    entries: Sequence[RawExample], wanted: Wanted, named_as_score: bool, by_name: bool
) -> tuple[list[Example], tuple[str, ...]]:
    texts = [entry.target for entry in entries]
    training = [entry.target for entry in entries if entry.split == "train"]
    scored = bool(wanted.score_column) or (named_as_score and not wanted.label_column)
    checks.check_single_labels(entries, scored)
    if wanted.score_column or (
        not wanted.label_column and guess_kind(training, named_as_score) == "score"
    ):
        checks.check_numbers(entries)
        scores = read_scores(texts, [entry.place for entry in entries])
        return [Example(e.sentences, s) for e, s in zip(entries, scores, strict=True)], ()
    names = class_names([*texts, *_node_classes(entries)])
    checks.check_shared_classes(entries, names)
    labels = in_order(names.values())
    if (
        len(labels) > max(0 if by_name else MANY_CLASSES, len(entries) / 2)
        and not wanted.label_column
    ):
        remedy = (
            "each file's name was taken for a class; put the texts in a folder for each class"
            if by_name
            else "say what they are with --label-column or --score-column"
        )
        raise InputError(
            f"{entries[0].place}: {len(entries):,} rows have {len(labels):,} different labels; "
            + remedy
        )
    return [_labelled(entry, names) for entry in entries], labels


def _node_classes(entries: Sequence[RawExample]) -> list[str]:
    """The labels below the roots. Among syntactic ones, only those that a root has too."""
    inner = [label for entry in entries for label in entry.spans.values()]
    roots = {entry.target.casefold() for entry in entries}
    if any(is_category(label) for label in set(inner) if label.casefold() not in roots):
        return [label for label in inner if label.casefold() in roots]
    return inner


def _labelled(entry: RawExample, names: Mapping[str, str]) -> Example:
    spans = {span: names[label] for span, label in entry.spans.items() if label in names}
    return Example(entry.sentences, names[entry.target], spans)


def _completed(given: Mapping[str, list[Example]], path: Path) -> dict[str, list[Example]]:
    """Draw the splits that are missing from the training rows.

    A pair and its mirror image count as one only where they would else be parted: counting them
    so everywhere would change the draw of every task of pairs, and with it its trials' names.
    """
    splits = _drawn(given, path, unordered=False)
    drawn = [name for name in SPLITS if name == "train" or not given[name]]
    side = {example.key: name for name in drawn for example in splits[name]}
    parted = any(side.get(e.mirror, name) != name for name in drawn for e in splits[name])
    return _drawn(given, path, unordered=True) if parted else splits


def _drawn(
    given: Mapping[str, list[Example]], path: Path, unordered: bool
) -> dict[str, list[Example]]:
    def key(example: Example) -> str:
        return min(example.key, example.mirror) if unordered else example.key

    splits = dict(given)
    distinct = len(set(map(key, splits["train"])))
    missing = [name for name in ("test", "validation") if not splits[name]]
    count = max(round(HELD_SHARE * distinct), 2)
    if distinct < (least := 2 + count * len(missing)):
        raise InputError(f"{path} has {distinct} distinct training rows; it needs {least} or more")
    for name in missing:
        splits["train"], splits[name] = hold_out(splits["train"], count, key_of=key)
    return splits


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
