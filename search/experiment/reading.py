"""From what a user wrote to a `Spec`. Flags, a file and keywords are checked alike."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cptree.errors import InputError
from search.experiment import toml
from search.models.trees import plugin
from search.spec.options import OF_A_ROW, OPTIONS, NamedRow, Spec, did_you_mean, parse_list
from search.spec.space import Axis, Range, parse_axis
from search.spec.values import read_value, split, write_value

_LIMITS = {"samples": ("tpe", "race"), "trials": ("auto",)}  # and the strategies that read them


def read_spec(values: Mapping[str, Any], config: str | Path | None = None) -> Spec:
    """`values` have the keys of `study.toml`, and override the file `config`."""
    written = toml.read(Path(config)) if config else {}
    filed = _checked(written, f"{config}: ")
    given = _checked({key: value for key, value in values.items() if value is not None}, "")
    merged = filed | given
    if merged.get("minimize") and merged.get("maximize"):
        if bool(given.get("minimize")) == bool(given.get("maximize")):
            raise InputError("--minimize and --maximize contradict each other")
        del merged["minimize" if given.get("maximize") else "maximize"]  # the file's
    shared = given.get("set", {})
    flagged = {key.replace("-", "_") for key in shared}
    grids = {
        model: {key: axis for key, axis in grid.items() if key.replace("-", "_") not in flagged}
        for model, grid in filed.get("grid", {}).items()
    }
    for model, grid in given.get("grid", {}).items():
        grids[model] = grids.get(model, {}) | grid
    axes, rows = filed.get("set", {}) | shared, filed.get("row", {}) | given.get("row", {})
    tables = [axes, *grids.values(), *(row.axes for row in rows.values())]
    if any(isinstance(axis, Range) for table in tables for axis in table.values()):
        merged.setdefault("search", "auto")
    for key, readers in _LIMITS.items():
        if key in merged and merged.get("search") not in readers:
            # A flag may override the strategy of a file that was written for another.
            if key in given or "search" not in given:
                raise InputError(f"--{key} needs --search {' or --search '.join(readers)}")
            del merged[key]
    return Spec(
        built_in={key: merged[key] for key in plugin.OPTIONS if key in merged},
        axes=axes,
        grids=grids,
        named_rows=rows,
        spellings=_shared_spellings(written) | _shared_spellings(values),
        **{key: merged[key] for key in OPTIONS if key in merged},
    )


def as_call(values: Mapping[str, Any]) -> str:
    """The `search.run` that was given these."""
    given = ", ".join(f"{key}={value!r}" for key, value in values.items() if value is not None)
    return re.sub(r"<function (?:\S+\.)?(\S+) at 0x\w+>", r"\1", f"search.run({given})")


def _checked(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    try:
        return {key: _parse(key, value) for key, value in values.items()}
    except InputError as error:
        raise InputError(f"{source}{error}") from None


def _parse(key: str, given: Any) -> Any:
    if key == "set":
        return _axes(given, key)
    if key == "grid":
        return {name: _axes(axes, f"grid.{name}") for name, axes in _table(given, key).items()}
    if key == "row":
        return {name: _row(name, table) for name, table in _table(given, key).items()}
    if key not in (options := OPTIONS | plugin.OPTIONS):
        hint = did_you_mean(key, [*options, "set", "grid", "row"], "an axis belongs under `set`")
        raise InputError(f"unknown option {key!r}; {hint}")
    try:
        return options[key].parse(given)
    except (InputError, TypeError) as error:
        if str(error).startswith("--"):  # It names its flag itself.
            raise
        wanted = error if isinstance(error, InputError) else "text"
        raise InputError(f"--{key.replace('_', '-')} needs {wanted}, not {given!r}") from None


def _row(name: str, given: Any) -> NamedRow:
    table, options = _table(given, f"row.{name}"), {}
    models = () if "command" in table else parse_list(table.pop("model", ()))
    for key in list(table):
        option = key.replace("-", "_")
        # A model may have a setting max_epochs of its own, and search it.
        is_axis = option == "max_epochs" and (key == option or not str(table[key]).isdigit())
        if option in (*OF_A_ROW, *plugin.OF_A_ROW) and not is_axis:
            options[option] = _parse(option, table.pop(key))
    if len(models) > 1 or not name.strip():
        raise InputError(f'row.{name} needs a name and one model, as in model = "train.py:train"')
    axes = _axes(table, f"row.{name}")
    return NamedRow(models[0] if models else None, axes, options, _spellings(table))


def _shared_spellings(values: Mapping[str, Any]) -> dict[tuple[str, str], str]:
    tables = values.get("set") or {}, *(values.get("grid") or {}).values()
    return {key: text for table in tables for key, text in _spellings(table).items()}


def _spellings(table: Mapping[str, Any]) -> dict[tuple[str, str], str]:
    """The text of each value that is not text itself."""
    found: dict[tuple[str, str], str] = {}
    for key, given in _flat(table).items():
        for text in split(given) if isinstance(given, str) else ():
            if not isinstance(value := read_value(text), str):
                first = found.setdefault((key.strip(), write_value(value)), text)
                if first != text and first.rstrip("0") == text.rstrip("0"):
                    raise InputError(
                        f"{key}: {first} and {text} are one number; quote them if they are text"
                    )
    return found


def _flat(table: Mapping[str, Any], above: str = "") -> dict[str, Any]:
    """TOML reads the key optim.lr as a table within a table."""
    found: dict[str, Any] = {}
    for key, value in table.items():
        inner = isinstance(value, Mapping)
        found |= _flat(value, f"{above}{key}.") if inner else {f"{above}{key}": value}
    return found


def _axes(given: Any, place: str) -> dict[str, Axis]:
    table = _flat(_table(given, place))
    try:
        return {key.strip(): parse_axis(key.strip(), values) for key, values in table.items()}
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _table(given: Any, place: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{place} must be a table of names and values, not {given!r}")
    return {str(key): value for key, value in given.items()}
