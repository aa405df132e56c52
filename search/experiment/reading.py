"""From what a user wrote to a `Spec`. Flags, a file and keywords are checked alike."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from cptree.errors import InputError
from search.experiment import toml
from search.models.trees import plugin
from search.spec.options import OPTIONS, NamedRow, Spec, parse_list
from search.spec.space import Axis, parse_axis

_LIMITS = {"samples": ("tpe", "race"), "trials": ("auto",)}  # and the strategies that read them


def read_spec(values: Mapping[str, Any], config: str | Path | None = None) -> Spec:
    """`values` have the keys of `study.toml`, and override the file `config`."""
    filed = _checked(toml.read(Path(config)), f"{config}: ") if config else {}
    given = _checked({key: value for key, value in values.items() if value is not None}, "")
    merged = filed | given
    if merged.get("minimize") and merged.get("maximize"):
        if bool(given.get("minimize")) == bool(given.get("maximize")):
            raise InputError("--minimize and --maximize contradict each other")
        del merged["minimize" if given.get("maximize") else "maximize"]  # the file's
    for key, readers in _LIMITS.items():
        if key in merged and merged.get("search") not in readers:
            # A flag may override the strategy of a file that was written for another.
            if key in given or "search" not in given:
                raise InputError(f"--{key} needs --search {' or --search '.join(readers)}")
            del merged[key]
    shared = given.get("set", {})
    flagged = {key.replace("-", "_") for key in shared}
    grids = {
        model: {key: axis for key, axis in grid.items() if key.replace("-", "_") not in flagged}
        for model, grid in filed.get("grid", {}).items()
    }
    for model, grid in given.get("grid", {}).items():
        grids[model] = grids.get(model, {}) | grid
    return Spec(
        built_in={key: merged[key] for key in plugin.OPTIONS if key in merged},
        axes=filed.get("set", {}) | shared,
        grids=grids,
        named_rows=filed.get("row", {}) | given.get("row", {}),
        **{key: merged[key] for key in OPTIONS if key in merged},
    )


def as_call(values: Mapping[str, Any]) -> str:
    """The `search.run` that was given these."""
    given = ", ".join(f"{key}={value!r}" for key, value in values.items() if value is not None)
    return re.sub(r"<function (?:\S+\.)?(\S+) at 0x\w+>", r"\1", f"search.run({given})")


def did_you_mean(name: str, names: Collection[str], otherwise: str = "") -> str:
    near = difflib.get_close_matches(name, names, 1)
    return f"did you mean {near[0]}?" if near else otherwise or f"choose from {', '.join(names)}"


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
        wanted = error if isinstance(error, InputError) else "text"
        raise InputError(f"--{key.replace('_', '-')} needs {wanted}, not {given!r}") from None


def _row(name: str, given: Any) -> NamedRow:
    table = _table(given, f"row.{name}")
    models = parse_list(table.pop("model", ()))
    if len(models) != 1 or not name.strip():
        raise InputError(f'row.{name} needs a name and one model, as in model = "train.py:train"')
    most = table.pop("max-parameters", table.pop("max_parameters", None))
    most = None if most is None else _parse("max_parameters", most)
    return NamedRow(models[0], _axes(table, f"row.{name}"), most)


def _axes(given: Any, place: str) -> dict[str, Axis]:
    table = _table(given, place)
    try:
        return {key.strip(): parse_axis(key.strip(), values) for key, values in table.items()}
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _table(given: Any, place: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{place} must be a table of names and values, not {given!r}")
    return {str(key): value for key, value in given.items()}
