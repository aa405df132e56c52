"""Which columns of a table hold the sentences and the target: by flag, by name or by content."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cptree.data.evidence import most, sample, spells
from cptree.data.messages import listed, quoted
from cptree.data.own import names
from cptree.data.own.names import Wanted, plain
from cptree.data.own.table import NESTED, TextColumn, TextRow, TextTable
from cptree.data.own.targets import MANY_CLASSES
from cptree.data.tags import style_among
from cptree.errors import InputError

_TARGET_FLAGS = "--label-column or --score-column"
_TEXT_FLAGS = "--text-column (and --second-column for a pair)"
_TIME = re.compile(r".{0,20}\d:\d\d.{0,20}")
_IDS = re.compile(r"((?<![A-Za-z])(?i:id|idx|index|guid)|[a-z](ID|Id))$")


class NoTargets(InputError):
    """A file has sentences alone, as a test file may."""


@dataclass(frozen=True)
class ColumnRoles:
    sentences: tuple[tuple[int, ...], ...]  # one or two, each of the columns that are joined
    target: int | None
    notes: tuple[str, ...]

    @property
    def text_columns(self) -> list[int]:
        return [column for joined in self.sentences for column in joined]

    def texts(self, table: TextTable, row: TextRow) -> tuple[str, ...]:
        parts = ([table.text(row, column) for column in joined] for joined in self.sentences)
        return tuple(" ".join(filter(None, own)) for own in parts)


def choose(table: TextTable, wanted: Wanted, aside: Collection[int], labelled: bool) -> ColumnRoles:
    """Flags come first, then usual names, then content, which is not looked for `aside`."""
    flagged = [_joined(table, flag) for flag in (wanted.text_column, wanted.second_column) if flag]
    taken = [column for joined in flagged for column in joined]
    target = _named_target(table, wanted, taken) if labelled else None
    if len({*taken, target}) <= len(taken):
        raise InputError(f"{table.path}: the column flags name one column twice")
    misnamed = _misnamed(table, {*taken, target, *aside})
    usual = () if wanted.text_column else _usual_sentences(table, {*taken, target}, misnamed)
    if len(usual) == 1 and not flagged and plain(table.name(usual[0])) in names.QUESTIONS:
        passages = [k for k in called(table, names.PASSAGES) if table.columns[k].full]
        usual += tuple(k for k in passages if k != target and _has_sentences(table, k))[:1]
    notes = []
    if labelled and target is None:
        target = _likely_target(table, {*taken, *usual, *aside}, bool(usual or wanted.text_column))
        if table.header:
            notes.append(
                f"took {table.title(target)} for the target; {_TARGET_FLAGS} names another"
            )
    if wanted.text_column:
        found: tuple[int, ...] = ()
    else:
        found = usual or _likely_sentences(table, {*taken, target, *aside, *misnamed})
        if not 1 <= len(found) <= 2 - len(flagged):
            raise _missing(table, "sentence", _TEXT_FLAGS, InputError)
        if not usual:
            notes += _text_doubts(table, found)
        notes += _left_out(table, found, {*taken, target, *aside}, misnamed, wanted)
    sentences = (*((column,) for column in found), *flagged)
    parses = _parses(table, sentences, target, wanted)
    if parses and found and not flagged:
        sentences = tuple((column,) for column in parses)
    elif (trees := parses or _tree_columns(table)) and {*trees}.isdisjoint([*found, *taken]):
        notes.append(
            f"the trees in {table.title(trees[0])} were not used; "
            f"--text-column {table.flag(trees[0])} uses them"
        )
    return ColumnRoles(sentences, target, tuple(f"Warning: {table.path.name}: {n}" for n in notes))


def named(table: TextTable, flag: str, missing: type[InputError] = InputError) -> int:
    if found := _one(table, called(table, [plain(flag)]), "its number"):
        return found[0]
    if flag.isdecimal() and 1 <= int(flag[:9]) <= len(table.columns):
        return int(flag) - 1
    raise missing(f"{table.path} has no column {quoted(flag)}; {_listing(table)}")


def called(table: TextTable, choices: Collection[str]) -> list[int]:
    return [k for k, name in enumerate(table.names) if plain(name) in choices]


def _joined(table: TextTable, flag: str) -> tuple[int, ...]:
    """`title+body` is one text."""
    whole = "+" not in flag or any(
        "+" in name and plain(name) == plain(flag) for name in table.names
    )
    return tuple(named(table, part.strip()) for part in ([flag] if whole else flag.split("+")))


def _named_target(table: TextTable, wanted: Wanted, taken: Collection[int]) -> int | None:
    if wanted.target:
        return named(table, wanted.target, NoTargets)
    found = [k for k in called(table, names.TARGETS) if k not in taken]
    return next(iter(_one(table, found, _TARGET_FLAGS)), None)


def _likely_target(table: TextTable, taken: Collection[int], has_text: bool) -> int:
    free = {k: c for k, c in enumerate(table.columns) if k not in taken and c.full}
    texts = [k for k, column in free.items() if column.wordy or column.unspaced]
    found = [k for k in free if k not in texts and not _is_id(table, k)]
    if len(found) > 1:
        found = [k for k in found if free[k].distinct > 1] or found
    if not found and len(texts) + has_text > 1:  # Labels may have several words too.
        found = [
            k for k in texts if 4 * free[k].distinct <= len(free[k].cells) and _brief(free[k].cells)
        ]
    if not found or len(free) + has_text < 2:
        raise _missing(table, "label", _TARGET_FLAGS, NoTargets)
    if len(found) > 1 and not (texts or has_text):  # Single words beside their labels.
        found = [k for k in found if free[k].repeats] or found
    return _one(table, found, _TARGET_FLAGS)[0]


def _brief(cells: Sequence[str]) -> bool:
    return most(cells, lambda cell: cell.count(" ") < 3)


def _is_id(table: TextTable, column: int) -> bool:
    named_so = _IDS.search(table.name(column)) and not table.columns[column].repeats
    return bool(named_so) or table.columns[column].ids


def _has_text(column: TextColumn) -> bool:
    """Rather than a few flags, or codes such as `doc17`."""
    flags = column.repeats and column.distinct <= MANY_CLASSES and _brief(column.cells)
    return not flags and most(
        column.cells, lambda cell: " " in cell or not (cell.isascii() and re.search(r"\d", cell))
    )


def _has_sentences(table: TextTable, index: int) -> bool:
    column = table.columns[index]
    spaced = most(column.cells, lambda cell: " " in cell and not _TIME.fullmatch(cell))
    return (spaced or column.unspaced) and _has_text(column)


def _misnamed(table: TextTable, taken: set[int | None]) -> set[int]:
    """Columns with a sentence's name and no text, if another has sentences to read instead."""
    free = {k: column for k, column in enumerate(table.columns) if k not in taken}
    if not any(column.full and _has_sentences(table, k) for k, column in free.items()):
        return set()
    tokens = {k for k, column in free.items() if column.wordy and not column.full}
    named_so = {*called(table, names.SENTENCES)} & free.keys()
    return {k for k in named_so - tokens if not _has_text(free[k])}


def _usual_sentences(
    table: TextTable, taken: set[int | None], misnamed: set[int]
) -> tuple[int, ...]:
    def one(choices: Sequence[str], but: Collection[int] = misnamed) -> tuple[int, ...]:
        found = [k for k in called(table, choices) if k not in taken and k not in but]
        return _one(table, found, "--text-column, or join them as in --text-column title+text")

    for first, second in names.PAIRS:
        # Half of a pair may be a word or two, such as a topic.
        if one([first], ()) and one([second], ()) and (one([first]) or one([second])):
            return one([first], ()) + one([second], ())
    tokens = tuple(k for k in called(table, ["tokens"]) if table.rows[0][k].startswith(NESTED))
    return one(names.TREES) or one(names.TEXTS) or tokens


def _likely_sentences(table: TextTable, taken: set[int | None]) -> tuple[int, ...]:
    """The columns in which most cells have several words. Parses of another one do not count."""
    free = {k: column for k, column in enumerate(table.columns) if k not in taken}
    found = [k for k, column in free.items() if column.wordy or column.unspaced]
    found = [k for k in found if not most(free[k].cells, _TIME.fullmatch)] or found
    if not found:  # A check on the result then says that single words make no trees.
        words = [k for k, c in free.items() if c.full and not (c.numbers or c.repeats)]
        found = words if len(words) == 1 and not _IDS.search(table.name(words[0])) else []
    texts = [k for k in found if not free[k].trees]
    if texts and _parses(table, [(k,) for k in texts], None, Wanted()):
        return tuple(texts)
    return tuple(found)


def _text_doubts(table: TextTable, found: Sequence[int]) -> list[str]:
    if len(found) == 2:
        first, second = (re.sub(r"\d|(?<![a-z])[ab]$", "", table.name(k).lower()) for k in found)
        joined = "+".join(map(table.flag, found))
        doubt = (
            f"read {table.title(found[0])} and {table.title(found[1])} as a pair of sentences; "
            f"if they are parts of one text, --text-column {joined} joins them, and "
            f"--text-column {table.flag(found[1])} reads one alone"
        )
        return [] if first and first == second else [doubt]
    if plain(table.name(found[0])) in names.SENTENCES:
        return [f"{table.title(found[0])} is named as half of a pair, and was read alone"]
    return []


def _left_out(
    table: TextTable,
    found: Sequence[int],
    taken: set[int | None],
    misnamed: set[int],
    wanted: Wanted,
) -> list[str]:
    """Trees have a warning of their own, and the text of those that are read is not lost."""
    notes, first = [], table.flag(found[0])
    for k in (k for k in range(table.width) if k not in found and k not in taken):
        own = table.flag(k)
        if k in misnamed and table.columns[k].cells:
            notes.append(
                f"took the sentences from {table.title(found[0])}, as {table.title(k)} holds "
                f"{listed(table.columns[k].cells, 3)}; --text-column {own} reads that instead"
            )
        elif (
            _has_sentences(table, k)
            and not table.columns[k].trees
            and {*found}.isdisjoint(_parses(table, [(k,)], None, wanted))
        ):
            notes.append(
                f"left out {table.title(k)}; --text-column {own}+{first} "
                + (
                    f"--second-column {table.flag(found[1])} joins it to the first sentence"
                    if len(found) > 1
                    else f"joins it to the text, and --second-column {own} makes a pair"
                )
            )
    return notes


def _tree_columns(table: TextTable) -> list[int]:
    return [k for k, column in enumerate(table.columns) if column.wordy and column.trees]


def _parses(
    table: TextTable, sentences: Sequence[tuple[int, ...]], target: int | None, wanted: Wanted
) -> list[int]:
    """For each column of text, one whose trees have its words; none unless all have one."""
    texts = [joined[0] for joined in sentences if len(joined) == 1]
    trees = [k for k in _tree_columns(table) if k != target]
    if len(texts) < len(sentences) or not trees or not set(texts).isdisjoint(trees):
        return []
    # Trees with tags come first: those without are often binarised copies of them.
    styles = {k: style_among(table.columns[k].cells, wanted.has_tags) for k in trees}
    trees.sort(key=lambda k: not styles[k].tagged)
    rows = sample(table.rows)[:50]

    def has_words(tree: int, text: int) -> bool:
        agreeing = 0
        for row in rows:
            with suppress(InputError):
                agreeing += spells(styles[tree].read(row[tree]).words, row[text])
        return 2 * agreeing > len(rows)

    found: list[int] = []
    for text in texts:
        found += [k for k in trees if k not in found and has_words(k, text)][:1]
    return found if len(found) == len(texts) else []


def _one(table: TextTable, columns: Sequence[int], remedy: str) -> tuple[int, ...]:
    if len(columns) > 1:
        both = " and ".join(table.title(column) for column in columns[:5])
        shown = "" if table.header else f"; {_listing(table)}"
        raise InputError(
            f"{_top(table)}: {both} could each be meant{shown}; choose one with {remedy}"
        )
    return tuple(columns)


def _missing(table: TextTable, what: str, flags: str, kind: type[InputError]) -> InputError:
    return kind(f"{_top(table)}: found no {what} column; {_listing(table)}. Name it with {flags}")


def _top(table: TextTable) -> str:
    return str(table.place(table.header or table.rows[0]))


def _listing(table: TextTable) -> str:
    if table.header:
        return f"the columns are {listed(table.names, 20)}"
    cells = ", ".join(quoted(table.rows[0][k], 30) for k in range(min(table.rows[0].width, 20)))
    return f"there is no header, and the first row is {cells}"
