"""Checks on what was read. They catch a wrong guess, whichever one it was."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cptree.data.corpus import SPLITS, Example, score_range
from cptree.data.evidence import most, sample
from cptree.data.messages import counted, listed, quoted
from cptree.data.own.entries import RawExample
from cptree.data.own.numbers import readings
from cptree.data.own.table import few_places
from cptree.data.own.targets import label_lists
from cptree.errors import InputError

Splits = Mapping[str, Sequence[Example]]

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, in a run that is longer than a word.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{20}|[\u3040-\u9fff]{6}")


def check_alike(entries: Sequence[RawExample]) -> None:
    for entry in entries:
        if len(entry.sentences) != len(entries[0].sentences):
            raise InputError(
                f"{entry.place}: pairs and single sentences are mixed; see {entries[0].place}"
            )


def check_single_labels(entries: Sequence[RawExample], scored: bool) -> None:
    lists = label_lists([entry.target for entry in entries], scored)
    if own := [entry for entry in entries if entry.target in lists]:
        hint = ". If these are scores with a decimal comma, name their column with --score-column"
        raise InputError(
            f"{own[0].place}: a row has several labels, {quoted(own[0].target)} "
            f"({counted(len(own), 'row')} in all); keep one in each"
            + (hint if all(map(readings, lists)) else "")
        )


def check_shared_classes(entries: Sequence[RawExample], names: Mapping[str, str]) -> None:
    """A split whose labels training never saw has its columns swapped, or other names for them."""
    training = [entry for entry in entries if entry.split == "train"]
    seen = {names.get(label) for e in training for label in (e.target, *e.spans.values())}
    for split in SPLITS[1:] if training else ():
        own = [entry for entry in entries if entry.split == split]
        known = sum(names[entry.target] in seen for entry in own)
        if len(own) > 1 and 10 * known <= len(own):
            raise InputError(
                f"{own[0].place.path}: {'almost none' if known else 'none'} of its {split} labels "
                f"occurs in training: it has {listed((e.target for e in own), 3)}, and training "
                f"{listed((e.target for e in training), 3)}. Are its columns swapped, or its "
                "labels spelt in another way? If they are placeholders, name them with --no-label"
            )


def check_numbers(entries: Sequence[RawExample]) -> None:
    for split in SPLITS[1:]:
        own = [entry for entry in entries if entry.split == split]
        if own and not any(readings(entry.target) for entry in own):
            raise InputError(
                f"{own[0].place.path}: none of its {split} scores is a number: it has "
                f"{listed((e.target for e in own), 3)}. Are its columns swapped?"
            )


def check_targets(splits: Splits, labels: Sequence[str], path: Path) -> None:
    """Training needs two classes, and a correlation needs two scores in every split."""
    for name in ["train"] if labels else SPLITS:
        targets = {example.target for example in splits[name]}
        if len(targets) < 2:
            only = quoted(str(targets.pop()))
            hint = "" if name == "train" else ". If it is a placeholder, name it with --no-label"
            raise InputError(
                f"{path}: every {name} row has the target {only}; two are needed{hint}"
            )


def class_warnings(splits: Splits) -> list[str]:
    seen = {label for e in splits["train"] for label in (e.target, *e.spans.values())}
    unseen = {str(e.target) for examples in splits.values() for e in examples} - seen
    notes = [f"Warning: no training row has the label {listed(sorted(unseen))}"] if unseen else []
    return notes + [
        f"Warning: every {name} row has the label {quoted(str(own[0].target))}; if it is a "
        "placeholder, remove those rows, and the split is drawn from the training rows"
        for name, own in splits.items()
        if len(own) >= 10 and len({example.target for example in own}) == 1
    ]


def score_warnings(
    splits: Splits, entries: Sequence[RawExample], scores: Sequence[float]
) -> list[str]:
    low, high = score_range(*([float(e.target) for e in splits[name]] for name in SPLITS[:2]))
    outside = [(e, s) for e, s in zip(entries, scores, strict=True) if not low <= s <= high]
    if not outside:
        return []
    return [
        f"Warning: {counted(len(outside), 'score')}, such as {outside[0][1]:g}, outside the "
        f"training scores of {low:g} to {high:g}: {few_places([e.place for e, _ in outside])}. "
        "Training is the same as without, and predictions stay in that range"
    ]


def sentence_warnings(splits: Splits) -> list[str]:
    texts = [text for example in sample(splits["train"]) for text in example.key.split("\t")]
    notes = []
    if most(texts, lambda text: " " not in text or _UNSPACED.search(text)):
        share = "every" if not any(" " in text for text in texts) else "nearly every"
        notes.append(
            f"Warning: {share} sentence is one word or lacks spaces, such as {quoted(texts[0])}, "
            "so there are no trees to learn from. Put spaces between the words, with a segmenter "
            "for Chinese, Japanese or Thai; or give bracketed trees; or check --text-column"
        )
    given = {
        name: most((s for e in sample(own) for s in e.sentences), lambda s: not isinstance(s, str))
        for name, own in splits.items()
    }
    if len(set(given.values())) > 1:
        with_trees = " and ".join(name for name in SPLITS if given[name])
        notes.append(
            f"Warning: trees are given for {with_trees} alone; the other sentences get theirs from "
            "--parser, and may be unlike them"
        )
    return notes


def mirror_warnings(splits: Splits) -> list[str]:
    """The user's own splits are kept, even where they let the test data into training."""
    seen = {example.key for example in splits["train"]}
    return [
        f"Warning: the {name} split has {counted(count, 'pair')} whose mirror image is in training"
        for name in SPLITS[1:]
        if (count := sum(e.key not in seen and e.mirror in seen for e in splits[name]))
    ]
