"""Which files make up a data set, and what their names say about their splits and classes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cptree.data.cache import reading
from cptree.data.corpus import SPLITS
from cptree.data.messages import listed, notice_once
from cptree.data.own.formats import SUFFIXES, TABLES
from cptree.data.own.names import SPLIT_NAMES, split_in, words_in
from cptree.data.request import unpacked_name
from cptree.errors import InputError

_EXTRAS = re.compile(
    r"[.~].*|__MACOSX|__pycache__|(?i:readme([._-].*)?|licen[cs]e\.\w+|thumbs\.db|desktop\.ini)"
    r"|(LICEN[CS]E|CHANGELOG|CITATION)(\.\w+)?|unsup|parses\.tsv|(state|dataset_(infos?|dict))\.json"
)
_NOT_DATA = re.compile(
    r"\.(py|ipynb|sh|r|md|rst|pdf|html?|png|jpe?g|log|toml|ya?ml|ini|db|bak|lock|feat|vocab"
    r"|np[yz]|pkl|pt|bin|vec|tar|tgz)"
)
_SHARD = re.compile(r"\d+-of-\d+|(part|shard|chunk)[-_]?\d+|^\d+\.parquet$", re.IGNORECASE)


@dataclass(frozen=True)
class DataFile:
    path: Path
    split: str | None = None
    label: str | None = None  # the class that its name, or its folder's, gives
    whole: bool = False  # It is one text, rather than one on each line.
    labels: Path | None = None  # a file with the label of each of its lines


def sources(path: Path) -> list[DataFile]:
    """In the order of the splits."""
    if path.is_file():
        return [DataFile(path)]
    children = _children(path)
    splits = _by_split(children)
    if not splits:
        return _unsplit(path, children)
    read = {child for own in splits.values() for child in own}
    unread = [c.name for c in children if c not in read and c.is_file()]
    if unread and len(splits) < len(SPLITS):
        notice_once(
            f"Warning: did not read {listed(unread, 5)} in {path}; a file is read if its name has "
            "train, dev or test in it, and ends as the training file's does"
        )
    classes = _classes(splits["train"]) if len(splits["train"]) > 1 else {}
    return [s for name in SPLITS if name in splits for s in _group(splits[name], name, classes)]


def _listing(folder: Path) -> list[Path]:
    with reading(folder):
        found = sorted(folder.iterdir())
    return [child for child in found if not _EXTRAS.fullmatch(child.name) and child.exists()]


def _children(folder: Path) -> list[Path]:
    return [c for c in _listing(folder) if c.is_dir() or not _NOT_DATA.fullmatch(_ending(c))]


def _ending(file: Path) -> str:
    return unpacked_name(file).suffix.lower()


def _by_split(children: Sequence[Path]) -> dict[str, list[Path]]:
    """The training data sets the kind: files of known formats, other files, or folders."""
    files = [child for child in children if child.is_file()]
    usual = [
        file for file in files if _ending(file) in SUFFIXES or _ending(file)[1:] in SPLIT_NAMES
    ]
    if any(_ending(file) == ".txt" and split_in(file.name) for file in usual):
        usual += [file for file in files if _ending(file) in (".label", ".labels")]
    for kind in (usual, files, [child for child in children if child.is_dir()]):
        splits: dict[str, list[Path]] = {}
        for child in kind:
            name = unpacked_name(child)
            if split := SPLIT_NAMES.get(_ending(child)[1:]) or split_in(name.name):
                splits.setdefault(split, []).append(child)
        if "train" in splits:
            # An archive is often kept beside what came out of it.
            return {
                split: [c for c in own if unpacked_name(c) == c] or own
                for split, own in splits.items()
            }
    return {}


def _unsplit(folder: Path, children: Sequence[Path]) -> list[DataFile]:
    folders = [child for child in children if child.is_dir()]
    if len(folders) == 1 and (len(children) == 1 or _by_split(_children(folders[0]))):
        return sources(folders[0])
    if not children or any(split_in(child.name) for child in children):
        raise InputError(
            f"{folder} has no training file: expected names such as train.csv, dev.csv and test.csv"
        )
    return _inside(folder, None)


def _inside(parent: Path, split: str | None) -> list[DataFile]:
    """What a folder holds for one split, or for all."""
    children = _children(parent)
    folders, files = [c for c in children if c.is_dir()], [c for c in children if c.is_file()]
    if len(folders) > 1 or not files:
        found = [source for folder in folders for source in _class_folder(folder, split)]
    else:
        found = _group(files, split, _classes(files) if len(files) > 1 else {})
        unread = [child.name for child in _listing(parent) if child not in files]
        if unread and found[0].label:
            notice_once(f"Warning: {listed(unread, 5)} in {parent} was not read as a class")
    if not found and split in (None, "train"):
        raise InputError(f"{parent} holds no data")
    return found


def _class_folder(folder: Path, split: str | None) -> list[DataFile]:
    children = _listing(folder)
    for child in children:
        if child.is_dir() or _ending(child) in TABLES or child.stem.lower() in SPLIT_NAMES:
            raise InputError(
                f"{folder.parent} has no training file, and {folder.name}/{child.name} is no text "
                f"of a class; if {folder.name} is a data set, give that folder"
            )
    return [DataFile(file, split, folder.name, whole=len(children) > 1) for file in children]


def _group(paths: Sequence[Path], split: str | None, classes: Mapping[str, str]) -> list[DataFile]:
    """The files or the folder of one split. `classes` are those of the training files."""
    if len(paths) == 1 and paths[0].is_dir():
        return _inside(paths[0], split)
    if all(path.is_file() for path in paths):
        if all(_SHARD.search(path.name) for path in paths):
            return [DataFile(path, split) for path in paths]
        labels = [p for p in paths if {"label", "labels", "y"} & {*words_in(p.name)}]
        if len(paths) == 2 and len(labels) == 1 and not any(_ending(p) in TABLES for p in paths):
            return [DataFile(path, split, labels=labels[0]) for path in paths if path != labels[0]]
        if all(_stem(path) in classes for path in paths):
            return [DataFile(path, split, classes[_stem(path)]) for path in paths]
        if len(paths) == 1:
            return [DataFile(paths[0], split)]
    raise InputError(
        f"{paths[0].parent}: {paths[0].name} and {paths[1].name} could each be the "
        f"{split or 'training'} file; keep one, or name them train, dev and test"
    )


def _parts(file: Path) -> list[str]:
    """Of its name, without those that tell its split or its format."""
    name = unpacked_name(file)
    parts = re.split(r"(?<=[._ -])", name.stem if _ending(file) in SUFFIXES else name.name)
    return [part for part in parts if not split_in(part)]


def _stem(file: Path) -> str:
    return "".join(_parts(file)).strip("._ -")


def _classes(files: Sequence[Path]) -> dict[str, str]:
    """For each file's stem, the part in which it differs from the others: `gear.good` is good."""
    names = [_parts(file) for file in files]
    common = set.intersection(*({part.strip("._ -") for part in parts} for parts in names))
    own = [
        "".join(p for p in parts if p.strip("._ -") not in common).strip("._ -") for parts in names
    ]
    distinct = all(own) and len(set(own)) == len(own)
    return dict(zip(map(_stem, files), own, strict=True)) if distinct else {}
