"""Rows that are set aside: counted and named, and never a large share without the user's word."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cptree.data.messages import counted, listed, quoted
from cptree.data.own.entries import RawExample
from cptree.data.own.names import Wanted
from cptree.data.own.numbers import readings
from cptree.data.own.table import few_places
from cptree.data.own.targets import MARKS, guess_kind, spelling
from cptree.errors import InputError

LARGE_SHARE = 0.2
RARE = 0.05
_NO_LABEL = "without a label"
_LIKELY = {"-1", "n/a", "nan"}  # marks where they are rare
_POSSIBLE = {"na", "null", "none"}  # often classes, as in stance and relation tasks
_PLACEHOLDERS = {*_LIKELY, *_POSSIBLE, "unknown", "hidden"}


def usable(
    entries: Sequence[RawExample], wanted: Wanted, scored: bool, classes: Sequence[str] = ()
) -> tuple[list[RawExample], list[str]]:
    """The entries that have a sentence and a target, and warnings about the others.

    A validation or test split may have no labels at all, and is then left out as a whole.
    `classes` are those of a trained model, which are never marks.
    """
    values = {text: _value(text) for text in {entry.target for entry in entries}}
    splits: dict[str | None, list[RawExample]] = {}
    for entry in entries:
        splits.setdefault(entry.split or "train", []).append(entry)
    counts = {name: Counter(values[e.target] for e in own) for name, own in splits.items()}
    training = counts.get("train") or sum(counts.values(), Counter[str]())
    if wanted.no_label is None:
        scored = scored or guess_kind([v for v in training if v not in MARKS], False) == "score"
        marks, notes = _marks(training, scored)
        if classes:
            marks, notes = (marks | _LIKELY) - set(map(_value, classes)), []
    else:
        marks, notes = {"", *map(_value, wanted.no_label.split(","))}, []
    kept, aside = [], []
    for name, own in splits.items():
        held_out = name != "train" and "train" in splits
        if held_out and _is_hidden(counts[name], marks, training, wanted):
            shown = listed(filter(None, (entry.target for entry in own)), 3)
            notes.append(
                f"Warning: {own[0].place.path.name} has no labels for the {name} split "
                f"({counted(len(own), 'row')})" + (f", only {shown}" if shown else "")
            )
            continue
        marked = [
            replace(e, fault=_NO_LABEL) if not e.fault and values[e.target] in marks else e
            for e in own
        ]
        check_share(marked, wanted)
        kept += [entry for entry in marked if not entry.fault]
        aside += [entry for entry in marked if entry.fault]
    return kept, notes + set_aside(aside, guessed=wanted.no_label is None)


def set_aside(entries: Sequence[RawExample], guessed: bool = False) -> list[str]:
    notes = []
    for fault in dict.fromkeys(entry.fault for entry in entries if entry.fault):
        own = [entry for entry in entries if entry.fault == fault]
        marks = [e.target for e in own if guessed and e.target and fault == _NO_LABEL]
        notes.append(
            f"Warning: set aside {counted(len(own), 'row')} {fault}: "
            + few_places([entry.place for entry in own])
            + (f'. If {listed(marks)} is a class, give --no-label ""' if marks else "")
        )
    return notes


def _value(text: str) -> str:
    return spelling(text.strip()).casefold()


def _marks(training: Counter[str], scored: bool) -> tuple[set[str], list[str]]:
    """The values that stand for no label, to judge by the classes beside them."""
    real = [value for value in training if value not in MARKS | _LIKELY | _POSSIBLE]
    rare = {value for value in _LIKELY | _POSSIBLE if training[value] <= RARE * training.total()}
    # Beside "+" or "!", a "-" or a "?" is a class too.
    signs = any(not any(map(str.isalnum, value)) for value in real)
    marks = {mark for mark in MARKS if not (signs and len(mark) in (1, 2))}
    marks |= (_LIKELY & rare) - {"-1"}
    if len(real) > 1 and all(map(readings, real)):
        marks |= (_LIKELY | _POSSIBLE) - {"-1"}
    # A rare -1 beside 0 and 1 may be the negative end of a scale, and so may one beside -2.
    scale = {*real} <= {"0", "1"} or any(value.startswith("-") for value in real)
    if not scored and "-1" in rare and not (scale and training["-1"]):
        marks.add("-1")
    doubtful = rare | ({"-1"} if {"0", "1", "2"} <= {*real} and not scale else set())
    return marks, [
        f"Warning: took {quoted(value)} for a class ({counted(training[value], 'row')}); "
        f"if it means no label, give --no-label={value}"
        for value in sorted(doubtful - marks)
        if training[value] and not scored
    ]


def _is_hidden(own: Counter[str], marks: set[str], training: Counter[str], wanted: Wanted) -> bool:
    """Whether a split has only marks, or one placeholder throughout."""
    left = own.keys() - marks
    if len(left) != 1 or wanted.no_label is not None:
        return not left
    (value,) = left
    if value in training:
        return value == "-1" and own[value] >= 10
    return value in _PLACEHOLDERS or (own[value] > 1 and bool(readings(value)))


def check_share(entries: Sequence[RawExample], wanted: Wanted) -> None:
    confirmed = _NO_LABEL if wanted.no_label is not None else ""
    faulty = [entry for entry in entries if entry.fault not in ("", confirmed)]
    if len(faulty) <= max(LARGE_SHARE * len(entries), 1) and not all(e.fault for e in entries):
        return
    faulty = faulty or list(entries)
    fault = Counter(entry.fault for entry in faulty).most_common(1)[0][0]
    own = [entry for entry in faulty if entry.fault == fault]
    marks = ",".join(sorted({entry.target for entry in own} - {""})[:5])
    remedy = "Mend them, or check that the right columns are read"
    if fault == _NO_LABEL and not confirmed:
        remedy = f'Check --label-column, or give --no-label="{marks}" to go on without them'
        remedy += ', or --no-label "" if that is a class' if marks else ""
    raise InputError(
        f"{own[0].place}: a row {fault}. In all, {len(faulty):,} of {len(entries):,} would be set "
        f"aside, which is too many. {remedy}"
    )
