"""A column that says which split each row belongs to."""

from __future__ import annotations

from cptree.data.corpus import SPLITS
from cptree.data.messages import listed, quoted
from cptree.data.own import columns
from cptree.data.own.names import (
    SENTENCES,
    SPLIT_COLUMNS,
    SPLIT_NAMES,
    TARGETS,
    Wanted,
    plain,
    split_in,
    words_in,
)
from cptree.data.own.table import TextRow, TextTable
from cptree.errors import InputError

_HINTS = {*SPLIT_COLUMNS, *SPLIT_NAMES, "splitset", "fold", "kfold", "holdout"} - {"trial", "valid"}


def unused_note(table: TextTable, column: int) -> str:
    values = sorted(set(table.columns[column].cells))
    unknown = [value for value in values if not split_in(value)]
    free = [name for name in SPLITS if name not in map(split_in, values)]
    if len(unknown) > len(free):  # Folds: those that are not listed are for training.
        free = free[-2:]
    elif len(unknown) < len(free):
        free = [name for name in free if name != "validation"]
    example = ",".join(f"{name}={value[:20]}" for name, value in zip(free, unknown, strict=False))
    cause = f", because its values {listed(unknown)} name no split" if unknown else ""
    values_flag = f" --split-values {example}, or whichever is which" if example else ""
    return (
        f"Warning: {table.path.name}: {table.title(column)} was not used{cause}; to use it, give "
        f"--split-column {table.flag(column)}{values_flag}"
    )


def find_split_column(table: TextTable, wanted: Wanted) -> tuple[int | None, list[int]]:
    """Or else the columns that seem to be about splits, though not all their values name one."""
    if wanted.split_column:
        ignored = wanted.split_column.lower() == "none"
        return None if ignored else columns.named(table, wanted.split_column), []
    flags = {
        plain(flag or "") for flag in (wanted.text_column, wanted.second_column, wanted.target)
    }
    free = [
        k
        for k, column in enumerate(table.columns)
        if column.cells
        and plain(table.name(k)) not in SENTENCES | TARGETS
        and not {plain(table.name(k)), str(k + 1)} & (flags - {""})
    ]
    suspects = [k for k in free if _hints_at_splits(table, k)]
    found = [k for k in free if _names_splits(table, k)]
    found = [k for k in found if plain(table.name(k)) in SPLIT_COLUMNS] or found
    if wanted.split_values and not found:
        found = suspects
    if len(found) > 1 and plain(table.name(found[0])) not in SPLIT_COLUMNS:
        both = " and ".join(map(table.title, found))
        raise InputError(f"{table.path}: {both} each name splits; choose one with --split-column")
    if wanted.split_values and not found:
        raise InputError(f"{table.path}: --split-values needs --split-column to name their column")
    return (found[0], []) if found else (None, suspects)


def _hints_at_splits(table: TextTable, index: int) -> bool:
    column = table.columns[index]
    if not 1 < column.distinct <= 20:
        return False
    named = {split_in(cell) for cell in set(column.cells) if " " not in cell} - {None}
    return len(named) > 1 or not _HINTS.isdisjoint(words_in(table.name(index)))


def _names_splits(table: TextTable, index: int) -> bool:
    column = table.columns[index]
    if column.wordy and not column.repeats:
        return False
    splits = [split_in(cell) for cell in column.cells]
    if plain(table.name(index)) in SPLIT_COLUMNS:
        return any(splits)
    named = set(splits) - {None}
    in_most = 10 * splits.count(None) < len(splits) and column.distinct <= 20
    return in_most and table.width > 2 and (len(named) > 1 or column.distinct == 1)


def split_reader(table: TextTable, column: int, wanted: Wanted) -> dict[str, str | None]:
    """The split of each value. Unless some are listed as `train`, all that are not listed are."""
    listed_splits, first = wanted.splits, dict[str, TextRow]()
    for row in table.rows:
        first.setdefault(table.cell(row, column), row)
    spelt = {value: value.casefold().removesuffix(".0") for value in first if value}
    if absent := [v for v in listed_splits if v.removesuffix(".0") not in spelt.values()]:
        raise InputError(
            f"{table.path}: {table.title(column)} has no value {quoted(absent[0])} for "
            f"--split-values; it has {listed(sorted(spelt))}"
        )
    given = {value.removesuffix(".0"): split for value, split in listed_splits.items()}
    other = "train" if given and "train" not in given.values() else None
    splits = {value: given.get(key) or split_in(value) or other for value, key in spelt.items()}
    for value, split in splits.items():
        if split is None:
            raise InputError(
                f"{table.place(first[value])}: the split {quoted(value)} is not train, dev or "
                "test; say which it is with --split-values, or give --split-column none"
            )
    return splits
